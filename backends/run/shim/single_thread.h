/* Whether this process has other threads. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* glibc has it from 2.32 on. */
extern char __libc_single_threaded __attribute__((weak, visibility("default")));

static inline bool is_single_threaded(void) {
    if (&__libc_single_threaded) return __libc_single_threaded;
    /* The folder has two links, and one more for each thread. */
    struct stat threads;
    return stat("/proc/self/task", &threads) == 0 && threads.st_nlink == 3;
}
