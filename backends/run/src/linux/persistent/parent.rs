//! The process that has built a compiler's tables, and of which each of its workers is a fork.

use super::wire::{self, Wire};
use crate::error::NotWarm;
use crate::linux::preload::Preloaded;
use crate::linux::scratch::folder_with;
use crate::task::Tool;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use shadercache_model::{OPTIONS_FILE, PersistentWorker, READY_FILE, WARM_UP_FILE, WarmUp};
use shadercache_platform::as_path;
use shadercache_platform::process::kill_tree;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::{Duration, Instant};

pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/worker.so"));

/// A job frees all that it takes, and the next would fault the same pages in again.
const MALLOC_TUNING: &str = "glibc.malloc.trim_threshold=268435456:glibc.malloc.mmap_threshold=33554432:\
    glibc.malloc.top_pad=2097152:glibc.malloc.hugetlb=1";

/// For a parent that a signal has stopped.
const FORK_TIMEOUT: Duration = Duration::from_secs(10);

/// Its forks stay in its process group, and so end with it or with the daemon.
pub struct Parent {
    process: Preloaded,
    control: UnixStream,
}

impl Parent {
    pub fn start(
        tool: &Tool,
        mode: &PersistentWorker,
        warm_up: Option<&WarmUp>,
    ) -> Result<Self, NotWarm> {
        let files = |warm_up: &WarmUp| {
            folder_with(&[(OPTIONS_FILE, b""), (WARM_UP_FILE, warm_up.source.as_bytes())])
        };
        let folder = warm_up.map(files).transpose()?;
        let (control, theirs) = UnixStream::pair()?;
        let process = Preloaded::start(tool.toolchain(), LIBRARY, |command| {
            if let Some((warm_up, folder)) = warm_up.zip(folder.as_ref()) {
                command.args(warm_up.args.iter().map(|arg| as_path(arg))).current_dir(folder);
            }
            command.args(mode.start_args).env("SHADERCACHE_READY_FILE", READY_FILE);
            if mode.reentrant {
                command.env("SHADERCACHE_REENTRANT", "1").env("GLIBC_TUNABLES", MALLOC_TUNING);
            } else if warm_up.is_some() {
                command.env("SHADERCACHE_OPTIONS_FILE", OPTIONS_FILE);
            }
            command.stdout(OwnedFd::from(theirs)).stderr(Stdio::null());
        })?;
        process.wait_until_ready(&control, tool.toolchain())?;
        // A program that ignores the library may have printed something else.
        match Wire::new(control.try_clone()?)?.receive(0, || Ok(())) {
            Ok((wire::READY, _)) => Ok(Self { process, control }),
            _ => Err(NotWarm::NotReady),
        }
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn fork(&self) -> Result<(Fork, Wire), NotWarm> {
        let (ours, theirs) = UnixStream::pair()?;
        self.send(theirs)?;
        let mut wire = Wire::new(ours)?;
        let started = Instant::now();
        let watch = || {
            if started.elapsed() < FORK_TIMEOUT { Ok(()) } else { Err(NotWarm::WorkerLost.into()) }
        };
        let (_, id) = wire.receive(size_of::<i32>() as u64, watch)?;
        let id = id[..].try_into().ok().map(i32::from_ne_bytes).and_then(Pid::from_raw);
        Ok((Fork { id: id.ok_or(NotWarm::WorkerLost)? }, wire))
    }

    fn send(&self, socket: UnixStream) -> io::Result<()> {
        let sockets = [socket.as_fd()];
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut given = SendAncillaryBuffer::new(&mut room);
        given.push(SendAncillaryMessage::ScmRights(&sockets));
        sendmsg(&self.control, &[IoSlice::new(&[0])], &mut given, SendFlags::NOSIGNAL)?;
        Ok(())
    }
}

/// A child of the daemon, which is killed when this is dropped.
pub struct Fork {
    pub id: Pid,
}

impl Fork {
    pub fn pid(&self) -> u32 {
        self.id.as_raw_pid() as u32
    }

    pub fn is_alive(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        matches!(waitid(WaitId::Pid(self.id), options), Ok(None))
    }
}

impl Drop for Fork {
    fn drop(&mut self) {
        kill_tree(self.pid());
        let _ = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(self.id), WaitIdOptions::EXITED));
    }
}
