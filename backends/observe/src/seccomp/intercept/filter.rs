//! Which system calls are stopped.
//!
//! The tables cover every call up to [`NEWEST_KNOWN`]. One that is not listed acts only on the
//! process itself, on its relatives or on a descriptor that it holds, or names no path and asks
//! about the machine.

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long,
    sock_filter,
};

#[cfg(target_arch = "x86_64")]
pub const AUDIT_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
pub const AUDIT_ARCH: u32 = 0xc000_00b7;

/// Calls that change what paths mean, or reach files in ways that are not followed.
const OPAQUE: &[c_long] = &[
    libc::SYS_chroot,
    libc::SYS_execveat,
    libc::SYS_io_uring_setup,
    libc::SYS_mount,
    libc::SYS_open_by_handle_at,
    libc::SYS_pivot_root,
    libc::SYS_setns,
    libc::SYS_truncate,
    libc::SYS_unshare,
];

const DECODED: &[c_long] = &[
    libc::SYS_connect,
    libc::SYS_chdir,
    libc::SYS_execve,
    libc::SYS_faccessat,
    libc::SYS_faccessat2,
    libc::SYS_getcwd,
    libc::SYS_getdents64,
    libc::SYS_linkat,
    libc::SYS_mkdirat,
    libc::SYS_openat,
    libc::SYS_openat2,
    libc::SYS_readlinkat,
    libc::SYS_renameat2,
    libc::SYS_setpgid,
    libc::SYS_symlinkat,
    libc::SYS_unlinkat,
];

/// The older forms, without a folder descriptor.
#[cfg(target_arch = "x86_64")]
const LEGACY: &[c_long] = &[
    libc::SYS_access,
    libc::SYS_creat,
    libc::SYS_getdents,
    libc::SYS_link,
    libc::SYS_lstat,
    libc::SYS_mkdir,
    libc::SYS_open,
    libc::SYS_readlink,
    libc::SYS_rename,
    RENAMEAT,
    libc::SYS_rmdir,
    libc::SYS_stat,
    libc::SYS_symlink,
    libc::SYS_unlink,
];
#[cfg(target_arch = "aarch64")]
const LEGACY: &[c_long] = &[RENAMEAT];
pub const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

/// The calls that are stopped for every program.
pub const WATCHED: &[&[c_long]] = &[OPAQUE, DECODED, LEGACY];

/// The calls that a sandbox refuses or renders harmless, and that a recorder has to see too.
#[rustfmt::skip]
const RECORDED: &[c_long] = &[
    libc::SYS_fchdir, libc::SYS_umask, libc::SYS_newfstatat, libc::SYS_statx,
    // Attributes of files.
    libc::SYS_fchmod, libc::SYS_fchmodat, libc::SYS_fchown, libc::SYS_fchownat,
    libc::SYS_utimensat, libc::SYS_statfs, libc::SYS_getxattr, libc::SYS_lgetxattr,
    libc::SYS_listxattr, libc::SYS_llistxattr, libc::SYS_setxattr, libc::SYS_lsetxattr,
    libc::SYS_fsetxattr, libc::SYS_removexattr, libc::SYS_lremovexattr, libc::SYS_fremovexattr,
    // Other uses of a path.
    libc::SYS_mknodat, libc::SYS_name_to_handle_at, libc::SYS_inotify_add_watch,
    libc::SYS_fanotify_mark, libc::SYS_acct, libc::SYS_swapon, libc::SYS_swapoff,
    libc::SYS_quotactl, libc::SYS_bpf,
    // Mounts.
    libc::SYS_umount2, libc::SYS_open_tree, libc::SYS_move_mount, libc::SYS_fsopen,
    libc::SYS_fsconfig, libc::SYS_fsmount, libc::SYS_fspick, libc::SYS_mount_setattr,
    // The rights with which files are opened.
    libc::SYS_setuid, libc::SYS_setgid, libc::SYS_setreuid, libc::SYS_setregid,
    libc::SYS_setresuid, libc::SYS_setresgid, libc::SYS_setfsuid, libc::SYS_setfsgid,
    libc::SYS_setgroups, libc::SYS_capset, libc::SYS_landlock_restrict_self, libc::SYS_seccomp,
    // Ways to other processes.
    libc::SYS_socket, libc::SYS_bind, libc::SYS_shmget, libc::SYS_shmat, libc::SYS_semget,
    libc::SYS_msgget, libc::SYS_msgrcv, libc::SYS_mq_open, libc::SYS_mq_unlink, libc::SYS_add_key,
    libc::SYS_request_key, libc::SYS_keyctl, libc::SYS_ptrace, libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev, libc::SYS_pidfd_getfd,
];

#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const RECORDED_LEGACY: &[c_long] = &[
    libc::SYS_chmod, libc::SYS_chown, libc::SYS_lchown, libc::SYS_futimesat, libc::SYS_utime,
    libc::SYS_utimes, libc::SYS_mknod, libc::SYS_uselib,
];
#[cfg(target_arch = "aarch64")]
const RECORDED_LEGACY: &[c_long] = &[];

/// Calls that read, each with the argument that is its descriptor. They stop for descriptor 0.
#[rustfmt::skip]
pub const READS: &[(c_long, u32)] = &[
    (libc::SYS_read, 0), (libc::SYS_readv, 0), (libc::SYS_pread64, 0), (libc::SYS_preadv, 0),
    (libc::SYS_preadv2, 0), (libc::SYS_recvfrom, 0), (libc::SYS_recvmsg, 0), (libc::SYS_splice, 0),
    (libc::SYS_tee, 0), (libc::SYS_copy_file_range, 0), (SENDFILE, 1),
];
const SENDFILE: c_long = if cfg!(target_arch = "x86_64") { 40 } else { 71 };

/// Calls that may copy the descriptor that is their first argument. They too stop for descriptor 0.
pub const COPIES: &[c_long] = &[
    libc::SYS_dup,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_dup2,
    libc::SYS_dup3,
    libc::SYS_fcntl,
];

/// `cachestat`. A call with a higher number could do anything, unless it is listed below.
const NEWEST_KNOWN: u32 = 451;

/// `map_shadow_stack`, the three new calls of futexes, and `mseal`.
const NEWER_AND_HARMLESS: [u32; 5] = [453, 454, 455, 456, 462];

/// A transparent filter also stops the calls that only a recorder has to see.
pub fn filter(is_transparent: bool) -> Vec<sock_filter> {
    // Offsets in the kernel's `seccomp_data`.
    let (number, architecture, argument) = (0, 4, |index: u32| 16 + 8 * index);
    let step = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| step(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
    let test = |kind, value, if_so, if_not| step(BPF_JMP | kind | BPF_K, value, if_so, if_not);
    let stop = step(BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0, 0);
    let allow = step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0);
    let mut filter = vec![load(architecture), test(BPF_JEQ, AUDIT_ARCH, 1, 0), stop, load(number)];
    let mut stopped = WATCHED.concat();
    if is_transparent {
        stopped.extend([RECORDED, RECORDED_LEGACY].concat());
        let copies = COPIES.iter().map(|&call| (call, 0));
        for (call, descriptor) in READS.iter().copied().chain(copies) {
            filter.extend([test(BPF_JEQ, call as u32, 0, 4), load(argument(descriptor))]);
            filter.extend([test(BPF_JEQ, 0, 0, 1), stop, allow]);
        }
    } else {
        // With AT_EMPTY_PATH these two mostly stand for `fstat`, which names no path.
        for (call, flags) in [(libc::SYS_newfstatat, 3), (libc::SYS_statx, 2)] {
            filter.extend([test(BPF_JEQ, call as u32, 0, 4), load(argument(flags))]);
            filter.extend([test(BPF_JSET, libc::AT_EMPTY_PATH as u32, 0, 1), allow, stop]);
        }
    }
    // The kernel compiles the filter at each start, so neighbouring calls share their steps.
    stopped.sort_unstable();
    for run in stopped.chunk_by(|call, next| call + 1 == *next) {
        if let [first, .., last] = *run {
            filter.extend([test(BPF_JGE, first as u32, 0, 2), test(BPF_JGT, last as u32, 1, 0)]);
        } else {
            filter.push(test(BPF_JEQ, run[0] as u32, 0, 1));
        }
        filter.push(stop);
    }
    for call in NEWER_AND_HARMLESS {
        filter.extend([test(BPF_JEQ, call, 0, 1), allow]);
    }
    filter.extend([test(BPF_JGT, NEWEST_KNOWN, 0, 1), stop, allow]);
    filter
}
