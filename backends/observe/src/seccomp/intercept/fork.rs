//! The client of a fork server. It runs a fork as if this process had started it, stopped at the same
//! calls. The server is `backends/run/shim/fork_server.c`. Numbers have 32 bits, in the machine's order.
//!
//! ```text
//! job    = umask filter_flags filter_steps sandbox_steps arguments variables word_bytes
//!          filter sandbox_filter word*
//!          with descriptors of standard output, standard error, the working folder, a lifeline
//!          and, for a sandbox, Landlock's rules
//! answer = pid, with the listener. A byte from the client starts the job, and a byte of exit
//!          status from the fork ends it.
//! ```

use super::call::{Action, Call};
use super::filter::filter;
use super::listener::{Listener, Reply, filter_flags};
use super::supervisor::Handler;
use crate::executable::interpreter;
use crate::watchdog::Watchdog;
use bstr::{BString, ByteSlice};
use rustix::fs::{Mode, OFlags};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use rustix::process::{
    Pid, Resource, Signal, getpriority_process, getrlimit, kill_process_group, prlimit,
    setpriority_process,
};
use rustix::thread::{sched_getaffinity, sched_setaffinity};
use shadercache_engine::RecordError;
use shadercache_model::Limits;
use shadercache_platform::process::{is_stopped, peer_of, readable};
use shadercache_platform::{as_bytes, as_path};
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, PipeReader, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::Duration;

/// A fork server that is stopped or stuck must not hold up the compile for long.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// One job for a fork server.
pub struct Fork<'a> {
    /// The abstract name of the fork server's socket.
    pub address: &'a [u8],
    pub program: &'a [u8],
    pub args: &'a [BString],
    /// Each as `NAME=VALUE`.
    pub variables: Vec<Vec<u8>>,
    pub working_folder: &'a [u8],
    pub sandbox: Option<ForkSandbox>,
}

/// What a fork puts on itself before it enters the compiler's `main`.
pub struct ForkSandbox {
    /// `None` on a kernel without Landlock.
    pub landlock_rules: Option<OwnedFd>,
    pub filter: Vec<libc::sock_filter>,
}

impl Fork<'_> {
    /// Returns the exit status. A crash is an error, as is a fork that could behave unlike a child.
    pub fn run<H: Handler>(
        &self,
        printed: [File; 2],
        limits: Limits,
        handler: &mut H,
    ) -> Result<i32, H::Error> {
        let system = |error| H::Error::from(RecordError::System(error));
        // Closing the writer kills the fork. It is dropped before our reader, which keeps that so
        // even if the fork has closed its own.
        let (lifeline, _held) = io::pipe().map_err(system)?;
        let (mut socket, pid, listener) = self.start(printed, &lifeline).map_err(system)?;
        let mut watchdog = Watchdog::new(limits);
        loop {
            let [has_ended, has_stopped] =
                readable([socket.as_fd(), listener.as_fd()]).map_err(system)?;
            if H::IS_TRANSPARENT {
                listener.require_all_answered().map_err(system)?;
            }
            if has_ended {
                let mut status = [0];
                return socket.read_exact(&mut status).map(|()| status[0].into()).map_err(system);
            }
            if watchdog.is_due() {
                continue_if_stopped(pid);
                watchdog.check(pid).map_err(RecordError::Limit)?;
                handler.tick()?;
            }
            if let Some(stopped) = has_stopped.then(|| listener.next()).flatten() {
                let call = Call::decode(&stopped);
                // Yama lets us read the memory of the fork, but not that of its children.
                if call.action == Action::Opaque && call.thread != pid {
                    return Err(system(io::ErrorKind::PermissionDenied.into()));
                }
                let reply = match self.name_program(&call, pid) {
                    Some(named) => named.map_err(system)?,
                    None => handler.call(&call)?,
                };
                listener.reply(&stopped, reply).map_err(system)?;
            }
        }
    }

    fn start(
        &self,
        printed: [File; 2],
        lifeline: &PipeReader,
    ) -> io::Result<(UnixStream, u32, Listener)> {
        let socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(self.address)?)?;
        let ours = Surroundings::of("self")?;
        if Surroundings::of(&peer_of(&socket)?.pid.to_string())?.access != ours.access {
            return Err(io::Error::other("the fork server has other rights or other files"));
        }
        socket.set_read_timeout(Some(ANSWER_TIMEOUT))?;
        socket.set_write_timeout(Some(ANSWER_TIMEOUT))?;
        self.send_job(&socket, printed, lifeline, ours.umask)?;
        let (mut pid, mut room) =
            ([0; 4], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let (bytes, mut given) = (IoSliceMut::new(&mut pid), RecvAncillaryBuffer::new(&mut room));
        rustix::net::recvmsg(&socket, &mut [bytes], &mut given, RecvFlags::CMSG_CLOEXEC)?;
        let listener = given.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        let listener = Listener::from(listener.ok_or(io::ErrorKind::UnexpectedEof)?);
        let pid = u32::from_ne_bytes(pid);
        pass_on_resources(Pid::from_raw(pid as i32).ok_or(io::ErrorKind::InvalidData)?)?;
        rustix::net::send(&socket, &[0], SendFlags::NOSIGNAL)?;
        Ok((socket, pid, listener))
    }

    fn send_job(
        &self,
        socket: &UnixStream,
        printed: [File; 2],
        lifeline: &PipeReader,
        umask: u32,
    ) -> io::Result<()> {
        let args = [self.program].into_iter().chain(self.args.iter().map(|arg| arg.as_slice()));
        let words = args.chain(self.variables.iter().map(Vec::as_slice));
        let words = words.flat_map(|word| [word, b"\0"]).collect::<Vec<_>>().concat();
        // A sandbox refuses the calls that only a recorder has to see.
        let filter = filter(self.sandbox.is_none());
        let sandbox_filter = self.sandbox.as_ref().map_or(&[][..], |sandbox| &sandbox.filter);
        let counts = [
            filter.len(),
            sandbox_filter.len(),
            1 + self.args.len(),
            self.variables.len(),
            words.len(),
        ];
        let head =
            [umask, filter_flags() as u32].into_iter().chain(counts.map(|count| count as u32));
        let head: Vec<u8> = head.flat_map(u32::to_ne_bytes).collect();
        let filters: Vec<u8> = filter.iter().chain(sandbox_filter).flat_map(step_bytes).collect();
        let job = [head, filters, words].concat();

        let folder =
            rustix::fs::open(self.working_folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let mut descriptors =
            vec![printed[0].as_fd(), printed[1].as_fd(), folder.as_fd(), lifeline.as_fd()];
        let landlock_rules =
            self.sandbox.as_ref().and_then(|sandbox| sandbox.landlock_rules.as_ref());
        descriptors.extend(landlock_rules.map(AsFd::as_fd));
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(5))];
        let mut given = SendAncillaryBuffer::new(&mut room);
        given.push(SendAncillaryMessage::ScmRights(&descriptors));
        match rustix::net::sendmsg(socket, &[IoSlice::new(&job)], &mut given, SendFlags::NOSIGNAL)?
        {
            sent if sent == job.len() => Ok(()),
            _ => Err(io::ErrorKind::WriteZero.into()),
        }
    }

    /// The compiler was started through its loader, which the kernel would name here.
    fn name_program(&self, call: &Call, pid: u32) -> Option<io::Result<Reply>> {
        let Action::ReadLink { buffer, size } = call.action else { return None };
        let process = call.path.strip_prefix(b"/proc/")?.strip_suffix(b"/exe")?;
        (process == b"self" || process == pid.to_string().as_bytes()).then_some(())?;
        let executable = std::fs::read_link(format!("/proc/{}/exe", call.thread)).ok()?;
        let loader = as_path(&interpreter(self.program)?).canonicalize().ok()?;
        // A program that the fork has started is named rightly.
        (executable == loader).then(|| {
            let program = as_path(self.program).canonicalize()?;
            let name = &as_bytes(&program)[..as_bytes(&program).len().min(size as usize)];
            call.memory().write(buffer, name).map(|()| Reply::Return(name.len() as i64))
        })
    }
}

fn step_bytes(step: &libc::sock_filter) -> [u8; 8] {
    let [a, b] = step.code.to_ne_bytes();
    let [c, d, e, f] = step.k.to_ne_bytes();
    [a, b, step.jt, step.jf, c, d, e, f]
}

/// The fork server stops a fork while its client is stopped, as by Ctrl-Z.
fn continue_if_stopped(fork: u32) {
    if let Some(group) = Pid::from_raw(fork as i32).filter(|_| is_stopped(fork)) {
        // It may have been killed meanwhile.
        let _ = kill_process_group(group, Signal::CONT);
    }
}

/// What `nice`, `taskset` and `ulimit` have set. It fails where the daemon has less to give.
fn pass_on_resources(fork: Pid) -> io::Result<()> {
    setpriority_process(Some(fork), getpriority_process(None)?)?;
    sched_setaffinity(Some(fork), &sched_getaffinity(None)?)?;
    for resource in [
        Resource::As,
        Resource::Core,
        Resource::Cpu,
        Resource::Data,
        Resource::Fsize,
        Resource::Stack,
    ] {
        prlimit(Some(fork), resource, getrlimit(resource))?;
    }
    Ok(())
}

/// A fork makes some calls by itself, such as for temporary files. They must have the outcome that
/// they would have here.
struct Surroundings {
    /// The view of the file system, and the rights.
    access: (Vec<(u64, u64)>, Vec<Vec<u8>>),
    umask: u32,
}

impl Surroundings {
    fn of(process: &str) -> io::Result<Self> {
        const VIEW: [&str; 4] = ["root", "ns/mnt", "ns/pid", "ns/user"];
        const RIGHTS: [&str; 4] = ["Uid:", "Gid:", "Groups:", "CapEff:"];
        let identity = |name| {
            let found = rustix::fs::stat(format!("/proc/{process}/{name}"))?;
            Ok((found.st_dev, found.st_ino))
        };
        let view = VIEW.into_iter().map(identity).collect::<io::Result<_>>()?;
        let status = std::fs::read(format!("/proc/{process}/status"))?;
        let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name.as_bytes()));
        let rights = RIGHTS.into_iter().filter_map(field).map(Vec::from).collect();
        let umask = field("Umask:").and_then(|digits| digits.trim_ascii().to_str().ok());
        let umask = umask.and_then(|digits| u32::from_str_radix(digits, 8).ok());
        Ok(Self { access: (view, rights), umask: umask.ok_or(io::ErrorKind::InvalidData)? })
    }
}
