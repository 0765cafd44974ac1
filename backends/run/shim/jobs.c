/* The running forks of a fork server. They are not in their clients' process groups, so Ctrl-Z does
 * not reach them, and a stopped client cannot pass it on. The fork server stops them, and a
 * client that runs again continues its fork. */
#define _GNU_SOURCE
#include "jobs.h"

#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { INTERVAL_MILLIS = 100 };

/* Not on the heap, which every fork should find the same. */
static struct job {
    pid_t pid, client;
} jobs[1024];
static size_t count;

void add_job(pid_t job, pid_t client) {
    if (count < sizeof jobs / sizeof *jobs) jobs[count++] = (struct job){job, client};
}

static void remove_job(pid_t pid) {
    for (size_t i = 0; i < count; i++)
        if (jobs[i].pid == pid) jobs[i] = jobs[--count];
}

static bool is_stopped(pid_t process) {
    char path[32], status[64] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", process);
    const int file = open(path, O_RDONLY);
    if (file < 0) return false;
    const bool is_read = read(file, status, sizeof status - 1) > 0;
    close(file);
    const char *name_end = strrchr(status, ')');
    return is_read && name_end && strncmp(name_end, ") T", 3) == 0;
}

static bool is_due(void) {
    static long long last_millis;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const long long millis = now.tv_sec * 1000LL + now.tv_nsec / 1000000;
    if (millis - last_millis < INTERVAL_MILLIS) return false;
    last_millis = millis;
    return true;
}

int tend_jobs(void) {
    for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG)) > 0;) remove_job(ended);
    if (count == 0) return -1;
    if (!is_due()) return INTERVAL_MILLIS;
    for (struct job *job = jobs; job < jobs + count; job++)
        if (is_stopped(job->client)) kill(-job->pid, SIGSTOP);
    return INTERVAL_MILLIS;
}
