//! What a stopped system call is about to do.

use super::filter::{AUDIT_ARCH, COPIES, READS, RENAMEAT};
use super::memory::Memory;
use bstr::BString;
use libc::c_long;
use rustix::fs::{Mode, OFlags};
use shadercache_platform::as_bytes;

/// A call as the kernel reports it.
pub type Notification = libc::seccomp_notif;

pub struct Call {
    pub action: Action,
    /// As spelled; joined to its folder if the call gave a descriptor of one.
    pub path: BString,
    pub thread: u32,
    /// As the kernel has them.
    arguments: [u64; 6],
}

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Open {
        flags: OFlags,
        mode: Mode,
    },
    Stat {
        follow: bool,
        buffer: StatBuffer,
    },
    Access {
        execute: bool,
    },
    ReadLink {
        buffer: u64,
        size: u64,
    },
    Execute,
    /// Starts a program by a descriptor. The path leads to it for as long as the call is stopped.
    ExecuteDescriptor,
    List,
    /// The path is empty if the folder is given by a descriptor.
    ChangeFolder,
    NameWorkingFolder {
        buffer: u64,
        size: u64,
    },
    ChangeProcessGroup,
    Rename {
        to: BString,
    },
    Remove,
    MakeFolder,
    MakeLink,
    /// Uses a socket. The path is that of a Unix socket, and empty for any other.
    Connect,
    /// Asks for something that no file state holds, such as an extended attribute.
    Inspect,
    /// Sets a file's mode, owner, times or attributes. The path is empty unless the file is given
    /// by a descriptor.
    Alter,
    SetUmask(u32),
    /// Reads from descriptor 0.
    ReadInput,
    /// Copies descriptor 0. Reads of the copy are not stopped.
    CopyInput {
        /// Whether it looks like a shell's, which saves its input from a redirection at 10 or above.
        is_saved: bool,
    },
    /// Installs a seccomp listener, which the kernel refuses under ours.
    Listen,
    /// Stopped only because a filter cannot tell it from another call, as with `fstat`.
    Harmless,
    /// A newer form of a call, which programs do without on older kernels.
    Optional,
    /// Anything else that could reach a file, and calls whose arguments cannot be read.
    Opaque,
}

/// The address at which a `stat` call wants its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatBuffer {
    Stat(u64),
    Statx(u64),
}

impl Call {
    pub fn memory(&self) -> Memory {
        Memory(self.thread)
    }

    /// For an [`Action::Execute`], the new program's words and its `NAME=VALUE` pairs.
    pub fn arguments_and_variables(&self) -> Option<[Vec<BString>; 2]> {
        let [_, words, variables, ..] = self.arguments;
        Some([self.memory().strings(words)?, self.memory().strings(variables)?])
    }

    pub(super) fn decode(stopped: &Notification) -> Self {
        let decoded = (stopped.data.arch == AUDIT_ARCH).then(|| decode(stopped)).flatten();
        let (action, path) = decoded.unwrap_or((Action::Opaque, BString::default()));
        Self { action, path, thread: stopped.pid, arguments: stopped.data.args }
    }
}

/// The call in its form with folder descriptors.
fn modern(stopped: &Notification) -> (c_long, [u64; 5]) {
    let [a, b, c, d, e, _] = stopped.data.args;
    #[cfg(target_arch = "x86_64")]
    {
        const HERE: u64 = libc::AT_FDCWD as u64;
        const CREATE: u64 = (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u64;
        const NO_FOLLOW: u64 = libc::AT_SYMLINK_NOFOLLOW as u64;
        match c_long::from(stopped.data.nr) {
            libc::SYS_access => return (libc::SYS_faccessat, [HERE, a, b, 0, 0]),
            libc::SYS_creat => return (libc::SYS_openat, [HERE, a, CREATE, b, 0]),
            libc::SYS_getdents => return (libc::SYS_getdents64, [a, 0, 0, 0, 0]),
            libc::SYS_chmod
            | libc::SYS_chown
            | libc::SYS_futimesat
            | libc::SYS_lchown
            | libc::SYS_utime
            | libc::SYS_utimes => return (libc::SYS_fchmodat, [0; 5]),
            libc::SYS_link | libc::SYS_symlink => return (libc::SYS_symlinkat, [a, HERE, b, 0, 0]),
            libc::SYS_lstat => return (libc::SYS_newfstatat, [HERE, a, b, NO_FOLLOW, 0]),
            libc::SYS_mkdir => return (libc::SYS_mkdirat, [HERE, a, b, 0, 0]),
            libc::SYS_open => return (libc::SYS_openat, [HERE, a, b, c, 0]),
            libc::SYS_readlink => return (libc::SYS_readlinkat, [HERE, a, b, c, 0]),
            libc::SYS_rename => return (RENAMEAT, [HERE, a, HERE, b, 0]),
            libc::SYS_rmdir | libc::SYS_unlink => return (libc::SYS_unlinkat, [HERE, a, 0, 0, 0]),
            libc::SYS_stat => return (libc::SYS_newfstatat, [HERE, a, b, 0, 0]),
            _ => {}
        }
    }
    (stopped.data.nr.into(), [a, b, c, d, e])
}

pub(super) fn open_flags(stopped: &Notification) -> i32 {
    modern(stopped).1[2] as i32
}

fn decode(stopped: &Notification) -> Option<(Action, BString)> {
    let memory = Memory(stopped.pid);
    let link_of = |descriptor: u64| format!("/proc/{}/fd/{}", stopped.pid, descriptor as i32);
    let at = |folder: u64, name: u64| {
        let name = memory.string(name)?;
        if folder as i32 == libc::AT_FDCWD || name.starts_with(b"/") {
            return Some(BString::from(name));
        }
        // An empty name may stand for the descriptor itself.
        let folder = path_behind(&link_of(folder)).filter(|_| !name.is_empty())?;
        Some([folder.as_slice(), &name].join(&b'/').into())
    };
    let is_descriptor = |name: u64, flags: u64| {
        flags as i32 & libc::AT_EMPTY_PATH != 0 && memory.string(name).is_none_or(|n| n.is_empty())
    };
    let alone = |action| (action, BString::default());
    let follows = |flags: u64| flags as i32 & libc::AT_SYMLINK_NOFOLLOW == 0;
    let (number, [a, b, c, d, e]) = modern(stopped);
    Some(match number {
        libc::SYS_openat => {
            let (flags, mode) =
                (OFlags::from_bits_retain(c as u32), Mode::from_bits_retain(d as u32));
            (Action::Open { flags, mode }, at(a, b)?)
        }
        libc::SYS_newfstatat if is_descriptor(b, d) => alone(Action::Harmless),
        libc::SYS_newfstatat => {
            (Action::Stat { follow: follows(d), buffer: StatBuffer::Stat(c) }, at(a, b)?)
        }
        // Rust programs pass no path to learn whether the call exists.
        libc::SYS_statx if b == 0 || is_descriptor(b, c) => alone(Action::Harmless),
        libc::SYS_statx => {
            (Action::Stat { follow: follows(c), buffer: StatBuffer::Statx(e) }, at(a, b)?)
        }
        libc::SYS_faccessat | libc::SYS_faccessat2 => {
            (Action::Access { execute: c as i32 & libc::X_OK != 0 }, at(a, b)?)
        }
        libc::SYS_readlinkat => (Action::ReadLink { buffer: c, size: d }, at(a, b)?),
        libc::SYS_execve => (Action::Execute, memory.string(a)?.into()),
        libc::SYS_chdir => (Action::ChangeFolder, memory.string(a)?.into()),
        libc::SYS_fchdir => alone(Action::ChangeFolder),
        libc::SYS_execveat if is_descriptor(b, e) => (Action::ExecuteDescriptor, link_of(a).into()),
        libc::SYS_execveat => (Action::ExecuteDescriptor, at(a, b)?),
        libc::SYS_getdents64 => (Action::List, path_behind(&link_of(a))?),
        libc::SYS_renameat2 if e as u32 & !libc::RENAME_NOREPLACE != 0 => return None,
        libc::SYS_renameat2 | RENAMEAT => (Action::Rename { to: at(c, d)? }, at(a, b)?),
        libc::SYS_unlinkat => (Action::Remove, at(a, b)?),
        libc::SYS_mkdirat => (Action::MakeFolder, at(a, b)?),
        libc::SYS_linkat => (Action::MakeLink, at(c, d)?),
        libc::SYS_symlinkat => (Action::MakeLink, at(b, c)?),
        libc::SYS_connect => {
            let is_unix = memory.string(b)? == [libc::AF_UNIX as u8];
            (
                Action::Connect,
                if is_unix { memory.string(b + 2)?.into() } else { BString::default() },
            )
        }
        // Such a socket reaches nobody without `connect` or `bind`.
        libc::SYS_socket if a as i32 == libc::AF_UNIX && b as i32 & 0xf == libc::SOCK_STREAM => {
            alone(Action::Harmless)
        }
        libc::SYS_socket | libc::SYS_bind => alone(Action::Connect),
        libc::SYS_statfs
        | libc::SYS_getxattr
        | libc::SYS_lgetxattr
        | libc::SYS_listxattr
        | libc::SYS_llistxattr => (Action::Inspect, memory.string(a)?.into()),
        libc::SYS_fchmod | libc::SYS_fchown | libc::SYS_fsetxattr | libc::SYS_fremovexattr => {
            (Action::Alter, link_of(a).into())
        }
        libc::SYS_utimensat if b == 0 => (Action::Alter, link_of(a).into()),
        libc::SYS_utimensat | libc::SYS_fchmodat | libc::SYS_fchownat => alone(Action::Alter),
        libc::SYS_umask => alone(Action::SetUmask(a as u32)),
        libc::SYS_seccomp if b & libc::SECCOMP_FILTER_FLAG_NEW_LISTENER != 0 => {
            alone(Action::Listen)
        }
        libc::SYS_getcwd => alone(Action::NameWorkingFolder { buffer: a, size: b }),
        libc::SYS_setpgid => alone(Action::ChangeProcessGroup),
        libc::SYS_openat2 => alone(Action::Optional),
        libc::SYS_fcntl if matches!(b as i32, libc::F_DUPFD | libc::F_DUPFD_CLOEXEC) => {
            alone(Action::CopyInput { is_saved: c as i32 >= 10 })
        }
        libc::SYS_fcntl => alone(Action::Harmless),
        _ if COPIES.contains(&number) => alone(Action::CopyInput { is_saved: false }),
        _ if READS.iter().any(|&(call, _)| call == number) => alone(Action::ReadInput),
        _ => return None,
    })
}

/// Where a link under `/proc` leads, if that place still has a name.
pub fn path_behind(link: &str) -> Option<BString> {
    let path = BString::from(as_bytes(&std::fs::read_link(link).ok()?));
    (path.starts_with(b"/") && !path.ends_with(b" (deleted)")).then_some(path)
}
