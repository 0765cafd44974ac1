//! What holds a sandboxed tool even if its input has taken it over.
//!
//! Landlock leaves it the files that it consists of. A list of system calls leaves it no network,
//! and no way to signal, trace or outlive another process or to change a file's attributes.

use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError,
    RulesetStatus, path_beneath_rules,
};
use libc::c_long;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
};
use shadercache_observe::intercept::{ForkSandbox, WATCHED};
use std::collections::BTreeMap;
use std::io;
use std::path::Path;

const NEWEST: ABI = ABI::V5;

/// Calls on the process itself and on descriptors that it has. Those that name a path are answered
/// by the daemon. The thread that starts the tool is bound too, and needs a few of these.
#[rustfmt::skip]
const HARMLESS: &[c_long] = &[
    libc::SYS_read, libc::SYS_readv, libc::SYS_pread64, libc::SYS_write, libc::SYS_writev,
    libc::SYS_pwrite64, libc::SYS_lseek, libc::SYS_close, libc::SYS_close_range, libc::SYS_dup,
    libc::SYS_dup3, libc::SYS_pipe2, libc::SYS_ppoll, libc::SYS_fstat, libc::SYS_fstatfs,
    libc::SYS_newfstatat, libc::SYS_statx, libc::SYS_ftruncate, libc::SYS_fsync, libc::SYS_umask,
    libc::SYS_socketpair, libc::SYS_recvfrom, libc::SYS_getcwd,
    libc::SYS_brk, libc::SYS_mmap, libc::SYS_munmap, libc::SYS_mremap, libc::SYS_mprotect,
    libc::SYS_madvise, libc::SYS_msync,
    libc::SYS_futex, libc::SYS_rseq, libc::SYS_set_robust_list, libc::SYS_set_tid_address,
    libc::SYS_sched_yield, libc::SYS_sched_getaffinity,
    libc::SYS_rt_sigaction, libc::SYS_rt_sigprocmask, libc::SYS_rt_sigreturn,
    libc::SYS_sigaltstack, libc::SYS_restart_syscall,
    libc::SYS_clock_gettime, libc::SYS_clock_getres, libc::SYS_clock_nanosleep,
    libc::SYS_nanosleep, libc::SYS_gettimeofday, libc::SYS_times, libc::SYS_getrusage,
    libc::SYS_getpid, libc::SYS_getppid, libc::SYS_gettid, libc::SYS_getuid, libc::SYS_geteuid,
    libc::SYS_getgid, libc::SYS_getegid, libc::SYS_getrandom, libc::SYS_sysinfo, libc::SYS_uname,
    libc::SYS_pidfd_open,
    libc::SYS_wait4, libc::SYS_waitid, libc::SYS_exit, libc::SYS_exit_group,
    libc::SYS_prctl, libc::SYS_seccomp,
];

#[cfg(target_arch = "x86_64")]
const LEGACY: &[c_long] =
    &[libc::SYS_arch_prctl, libc::SYS_dup2, libc::SYS_pipe, libc::SYS_poll, libc::SYS_vfork];
#[cfg(not(target_arch = "x86_64"))]
const LEGACY: &[c_long] = &[];

#[derive(Debug, thiserror::Error)]
pub enum NoSandbox {
    #[error("Landlock is not available (Linux 5.13 or later, with `landlock` in lsm=)")]
    NoLandlock,
    #[error(transparent)]
    System(#[from] io::Error),
}

/// Whether this machine can hold a tool that a network peer feeds.
pub fn check_sandbox() -> Result<(), NoSandbox> {
    let on_a_thread = std::thread::Builder::new().spawn(|| restrict([]))?;
    match on_a_thread.join().map_err(|_| io::Error::other("a thread panicked"))?? {
        RulesetStatus::NotEnforced => Err(NoSandbox::NoLandlock),
        _ => Ok(()),
    }
}

/// Binds this thread and its children for good. Without Landlock only the system calls are bound.
pub fn restrict<'a>(readable: impl IntoIterator<Item = &'a Path>) -> io::Result<RulesetStatus> {
    let status =
        rules(readable).and_then(RulesetCreated::restrict_self).map_err(io::Error::other)?;
    let filter = filter().map_err(io::Error::other)?;
    seccompiler::apply_filter(&filter).map_err(io::Error::other)?;
    Ok(status.ruleset)
}

/// The same as [`restrict`], for a fork to put on itself before it reads any input.
pub fn for_fork<'a>(readable: impl IntoIterator<Item = &'a Path>) -> io::Result<ForkSandbox> {
    let steps = filter().map_err(io::Error::other)?.into_iter();
    let steps = steps.map(|step| libc::sock_filter {
        code: step.code,
        jt: step.jt,
        jf: step.jf,
        k: step.k,
    });
    let landlock_rules = rules(readable).map_err(io::Error::other)?.into();
    Ok(ForkSandbox { landlock_rules, filter: steps.collect() })
}

fn rules<'a>(readable: impl IntoIterator<Item = &'a Path>) -> Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        .handle_access(AccessFs::from_all(NEWEST))?
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(NEWEST)))?
        .add_rules(path_beneath_rules(["/dev/null"], AccessFs::WriteFile))
}

fn filter() -> Result<BpfProgram, seccompiler::BackendError> {
    const SET_LISTENER_FLAGS: u64 = 0x4008_2104;
    const NEW_NAMESPACES: u64 = 0x7e02_0000;
    let only_if = |argument: u8, comparison, value: u64| {
        let condition = SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value);
        SeccompRule::new(vec![condition?])
    };
    let always = [HARMLESS, LEGACY].into_iter().chain(WATCHED.iter().copied()).flatten();
    let mut rules: BTreeMap<_, _> = always.map(|&call| (call, Vec::new())).collect();
    // Other commands could have the kernel signal a process, or disarm the lifeline.
    let commands =
        [libc::F_GETFD, libc::F_SETFD, libc::F_GETFL, libc::F_DUPFD, libc::F_DUPFD_CLOEXEC];
    let commands = commands.into_iter().map(|command| only_if(1, Eq, command as u64));
    rules.insert(libc::SYS_fcntl, commands.collect::<Result<_, _>>()?);
    rules.insert(libc::SYS_ioctl, vec![only_if(1, Eq, SET_LISTENER_FLAGS)?]);
    rules.insert(libc::SYS_clone, vec![only_if(0, MaskedEq(NEW_NAMESPACES), 0)?]);
    rules.insert(libc::SYS_prlimit64, vec![only_if(0, Eq, 0)?]);
    // Programs do without a call that the kernel seems to lack, as with `clone3`.
    let refusal = SeccompAction::Errno(libc::ENOSYS as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(rules, refusal, SeccompAction::Allow, architecture)?.try_into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    #[test]
    fn a_call_that_got_past_the_virtual_file_system_reaches_only_the_own_parts() {
        let folder = tempfile::tempdir().unwrap();
        let [part, secret, new] = ["part", "secret", "new"].map(|name| folder.path().join(name));
        fs::write(&part, "part").and_then(|()| fs::write(&secret, "secret")).unwrap();
        let attempts = move || {
            restrict([part.as_path()]).unwrap();
            let (read, write) = (|path| fs::read(path).is_ok(), |path| fs::write(path, "").is_ok());
            [read(&part), read(&secret), write(&part), write(&new), fs::remove_file(&part).is_ok()]
        };
        let succeeded = std::thread::spawn(attempts).join().unwrap();
        assert_eq!(succeeded, [true, false, false, false, false]);
    }
}
