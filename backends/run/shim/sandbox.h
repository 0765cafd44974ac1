#pragma once

/* Leaves the process its memory and its descriptors. Any other system call kills it. */
int enter_sandbox(void);
