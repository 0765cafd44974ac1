//! Answers a stopped `stat` or `readlink` in the kernel's place. If the kernel looked by itself, a
//! moment later, the compiler could be told something else than the recording says.

use super::intercept::{Action, Call, Reply, StatBuffer};
use rustix::fs::{AtFlags, CWD, FileType, StatxFlags};
use rustix::io::Errno;
use shadercache_model::Digest;
use shadercache_model::{FileKind, FileState};

/// `None` if the path no longer is as `noted`.
pub fn as_noted(call: &Call, path: &[u8], noted: &FileState) -> Option<Reply> {
    let memory = call.memory();
    let fits = |mode: u32| match FileType::from_raw_mode(mode) {
        FileType::RegularFile => noted.kind == FileKind::File,
        FileType::Directory => noted.kind == FileKind::Folder,
        FileType::Symlink => noted.kind == FileKind::Link,
        _ => false,
    };
    match call.action {
        Action::Stat { follow, buffer } => {
            let flags = if follow { AtFlags::empty() } else { AtFlags::SYMLINK_NOFOLLOW };
            let written = match buffer {
                StatBuffer::Stat(address) => {
                    let stat = rustix::fs::statat(CWD, path, flags).ok();
                    memory.write(address, &[stat.filter(|stat| fits(stat.st_mode))?])
                }
                StatBuffer::Statx(address) => {
                    let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME | StatxFlags::MNT_ID;
                    let stat = rustix::fs::statx(CWD, path, flags, wanted).ok();
                    memory.write(address, &[stat.filter(|stat| fits(stat.stx_mode.into()))?])
                }
            };
            written.ok().map(|()| Reply::Return(0))
        }
        Action::ReadLink { buffer, size } if noted.kind == FileKind::Link => {
            let target = rustix::fs::readlink(path, Vec::new()).ok()?.into_bytes();
            (Some(Digest::of(&target)) == noted.digest).then_some(())?;
            let target = &target[..target.len().min(size as usize)];
            memory.write(buffer, target).ok().map(|()| Reply::Return(target.len() as i64))
        }
        Action::ReadLink { .. } => Some(Reply::Fail(Errno::INVAL)),
        _ => Some(Reply::Continue),
    }
}
