#pragma once

#include <sys/types.h>

/* `job` is a child of this process, and is to lead a process group. */
void add_job(pid_t job, pid_t client);

/* Reaps the jobs that have ended, and stops those whose clients are stopped. Returns the
 * milliseconds until it should be called again, or -1 if no job is left. */
int tend_jobs(void);
