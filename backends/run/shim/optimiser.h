#pragma once

#include <stddef.h>
#include <stdint.h>

/* What optimiser.c needs of the worker. */

/* The largest input of which the daemon wants to hear in this job, or 0. */
size_t cutoff_bytes(void);

/* Returns the optimised module for this input, which is the caller's to free. If that is NULL,
 * the daemon waits for tell_optimised. */
char *ask_optimised(const char *input, size_t size, uint32_t *module_size);

/* A size of 0 says that there is nothing to reuse. */
void tell_optimised(const void *module, size_t size);

/* How much the job has printed so far. */
size_t printed_bytes(void);
