/* A persistent worker must get every file from the daemon, or the record of its inputs would have gaps.
 * This filter makes sure: a compiler that goes around the shim dies, and is run another way. */
#define _GNU_SOURCE
#include "sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#define ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define KILL BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)
#define CALL(name) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), ALLOW
#define CALL_IF(name, argument, test, value)                           \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 4), LOAD(args[argument]), \
        BPF_JUMP(BPF_JMP | (test) | BPF_K, (value), 0, 1), ALLOW, KILL

int enter_sandbox(void) {
    struct sock_filter filter[] = {
        LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE, 1, 0), KILL,
        LOAD(nr),
        CALL(read), CALL(write), CALL(writev), CALL(pread64), CALL(pwrite64), CALL(lseek),
        CALL(close), CALL(dup), CALL(dup3), CALL(fstat), CALL(ftruncate), CALL(memfd_create),
        CALL(brk), CALL(munmap), CALL(mremap), CALL(mprotect), CALL(madvise),
        CALL(futex), CALL(getpid), CALL(gettid), CALL(getrandom), CALL(getrusage), CALL(sysinfo),
        CALL(clock_gettime), CALL(rt_sigaction), CALL(rt_sigprocmask), CALL(rt_sigreturn),
        CALL(clone), CALL(set_robust_list), CALL(wait4), CALL(exit), CALL(exit_group),
        CALL_IF(mmap, 3, BPF_JSET, MAP_ANONYMOUS),
        CALL_IF(newfstatat, 3, BPF_JSET, AT_EMPTY_PATH),
        CALL_IF(fcntl, 1, BPF_JEQ, F_GETFL),
        CALL_IF(ioctl, 1, BPF_JEQ, TCGETS),
        KILL,
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return -1;
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program) == 0) return 0;
    /* The flag only saves time, and gVisor does not know it. */
    return errno == EINVAL ? (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) : -1;
}
