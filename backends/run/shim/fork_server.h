#pragma once

#include <stdbool.h>

/* Whether the compiler's main is running in the fork server itself, to set up what forks share. */
bool is_warming_up(void);

/* Waits for clients, and runs the compiler's main in a fork for each. */
_Noreturn void serve_clients(void);
