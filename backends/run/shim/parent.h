#pragma once

/* Forks for each socket that the daemon sends through `control`. It returns only in a fork, which
 * gets that socket. */
int fork_workers(int control);
