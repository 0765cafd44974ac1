//! Which system calls name a path, and what they do with it.

use super::seccomp::{Memory, Notification};
use bstr::BString;
use libc::c_long;
use rustix::fs::{Mode, OFlags};
use shadercache_platform::as_bytes;

#[cfg(target_arch = "x86_64")]
pub const AUDIT_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
pub const AUDIT_ARCH: u32 = 0xc000_00b7;

/// Calls whose effect on files is not followed.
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
const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

pub const WATCHED: &[&[c_long]] = &[OPAQUE, DECODED, LEGACY];

pub struct Call {
    pub action: Action,
    /// As spelled; joined to its folder if the call gave a descriptor of one.
    pub path: BString,
    pub thread: u32,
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
    List,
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
    /// The path is that of a Unix socket, and empty for any other.
    Connect,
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

    pub(super) fn decode(stopped: &Notification) -> Self {
        let decoded = (stopped.data.arch == AUDIT_ARCH).then(|| decode(stopped)).flatten();
        let (action, path) = decoded.unwrap_or((Action::Opaque, BString::default()));
        Self { action, path, thread: stopped.pid }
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
    let target_of = |descriptor: u64| {
        let link = format!("/proc/{}/fd/{}", stopped.pid, descriptor as i32);
        Some(BString::from(as_bytes(&std::fs::read_link(link).ok()?)))
    };
    let at = |folder: u64, name: u64| {
        let name = memory.string(name)?;
        if folder as i32 == libc::AT_FDCWD || name.starts_with(b"/") {
            return Some(BString::from(name));
        }
        Some([target_of(folder)?.as_slice(), &name].join(&b'/').into())
    };
    let follows = |flags: u64| flags as i32 & libc::AT_SYMLINK_NOFOLLOW == 0;
    let (number, [a, b, c, d, e]) = modern(stopped);
    Some(match number {
        libc::SYS_openat => {
            let (flags, mode) =
                (OFlags::from_bits_retain(c as u32), Mode::from_bits_retain(d as u32));
            (Action::Open { flags, mode }, at(a, b)?)
        }
        libc::SYS_newfstatat => {
            (Action::Stat { follow: follows(d), buffer: StatBuffer::Stat(c) }, at(a, b)?)
        }
        // Rust programs pass no path to learn whether the call exists.
        libc::SYS_statx if b == 0 => (Action::Optional, BString::default()),
        libc::SYS_statx => {
            (Action::Stat { follow: follows(c), buffer: StatBuffer::Statx(e) }, at(a, b)?)
        }
        libc::SYS_faccessat | libc::SYS_faccessat2 => {
            (Action::Access { execute: c as i32 & libc::X_OK != 0 }, at(a, b)?)
        }
        libc::SYS_readlinkat => (Action::ReadLink { buffer: c, size: d }, at(a, b)?),
        libc::SYS_execve => (Action::Execute, memory.string(a)?.into()),
        libc::SYS_chdir => (Action::ChangeFolder, memory.string(a)?.into()),
        libc::SYS_getdents64 => (Action::List, target_of(a)?),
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
        libc::SYS_getcwd => (Action::NameWorkingFolder { buffer: a, size: b }, BString::default()),
        libc::SYS_setpgid => (Action::ChangeProcessGroup, BString::default()),
        libc::SYS_openat2 => (Action::Optional, BString::default()),
        _ => return None,
    })
}
