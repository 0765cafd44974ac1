#pragma once

/* From now on, small blocks come from slabs. Does nothing in a process that has had threads, and
 * the sandbox lets it start none later. */
void use_slabs(void);
