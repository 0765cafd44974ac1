/* confined KIND COMMAND...: runs the command with one thing that a daemon could inherit. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static long refuse_close_range(void) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_close_range, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

static long forbid_devices(void) {
    struct landlock_ruleset_attr rules = {.handled_access_fs = LANDLOCK_ACCESS_FS_MAKE_CHAR};
    long made = syscall(SYS_landlock_create_ruleset, &rules, sizeof rules, 0);
    return syscall(SYS_landlock_restrict_self, made, 0);
}

static long silence_signals(void) {
    sigset_t all;
    sigfillset(&all);
    signal(SIGUSR1, SIG_IGN);
    signal(SIGXCPU, SIG_IGN);
    return sigprocmask(SIG_BLOCK, &all, NULL);
}

int main(int count, char **words) {
    if (count < 3) return 125;
    const char *kind = words[1];
    long failed = strcmp(kind, "signals") ? prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) : silence_signals();
    if (!strcmp(kind, "seccomp")) failed |= refuse_close_range();
    if (!strcmp(kind, "landlock")) failed |= forbid_devices();
    if (!failed) execvp(words[2], words + 2);
    perror("confined");
    return 125;
}
