//! Runs a fork of a parked compiler as if this process had started it, stopped at the same calls.
//! The other end is `backends/run/shim/park.c`. Numbers are 32 bits, in the machine's order.
//!
//! ```text
//! job    = umask filter_flags filter_steps arguments variables word_bytes filter word*
//!          with descriptors of standard output, standard error, the working folder and a lifeline
//! answer = pid, with the listener. A byte from the client starts the job, and a byte of exit
//!          status from the fork ends it.
//! ```

use super::seccomp::{FILTER_FLAGS, Listener, filter_bytes};
use super::{Action, Call, Handler, Reply, Stopped};
use crate::Watchdog;
use bstr::{BString, ByteSlice};
use rustix::fs::{Mode, OFlags};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use rustix::process::{
    Pid, Resource, getpriority_process, getrlimit, prlimit, setpriority_process,
};
use rustix::thread::{sched_getaffinity, sched_setaffinity};
use shadercache_model::Limits;
use shadercache_platform::process::{peer_of, readable};
use shadercache_platform::{as_bytes, as_path};
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, PipeReader, Read};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::Duration;

/// For a parked compiler to answer at all.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Fork<'a> {
    /// The abstract name of the socket on which the compiler is parked.
    pub address: &'a [u8],
    pub program: &'a [u8],
    pub args: &'a [BString],
    /// Each as `NAME=VALUE`.
    pub variables: Vec<Vec<u8>>,
    pub working_folder: &'a [u8],
}

impl Fork<'_> {
    /// Returns the exit status. A crash is an error, as is a fork that could behave unlike a child.
    pub fn run<H: Handler>(
        &self,
        printed: [File; 2],
        limits: Limits,
        handler: &mut H,
    ) -> Result<i32, H::Error> {
        let system = |error| H::Error::from(Stopped::System(error));
        // Closing this pipe kills the fork.
        let (lifeline, _held) = io::pipe().map_err(system)?;
        let (mut socket, pid, listener) = self.start(printed, lifeline).map_err(system)?;
        let mut watchdog = Watchdog::new(limits);
        loop {
            let [has_ended, has_stopped] =
                readable([socket.as_fd(), listener.as_fd()]).map_err(system)?;
            if has_ended {
                let mut status = [0];
                return socket.read_exact(&mut status).map(|()| status[0].into()).map_err(system);
            }
            if watchdog.is_due() {
                watchdog.check(pid).map_err(Stopped::Limit)?;
                handler.tick()?;
            }
            if let Some(stopped) = has_stopped.then(|| listener.next()).flatten() {
                let call = Call::decode(&stopped);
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
        lifeline: PipeReader,
    ) -> io::Result<(UnixStream, u32, Listener)> {
        let socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(self.address)?)?;
        let ours = Surroundings::of("self")?;
        if Surroundings::of(&peer_of(&socket)?.pid.to_string())?.standing != ours.standing {
            return Err(io::Error::other("the parked compiler has other rights or other files"));
        }
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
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
        lifeline: PipeReader,
        umask: u32,
    ) -> io::Result<()> {
        let args = [self.program].into_iter().chain(self.args.iter().map(|arg| arg.as_slice()));
        let words = args.chain(self.variables.iter().map(Vec::as_slice));
        let words = words.flat_map(|word| [word, b"\0"]).collect::<Vec<_>>().concat();
        let filter = filter_bytes();
        let counts = [filter.len(), 1 + self.args.len(), self.variables.len(), words.len()];
        let head = [umask, FILTER_FLAGS as u32].into_iter().chain(counts.map(|count| count as u32));
        let head: Vec<u8> = head.flat_map(u32::to_ne_bytes).collect();
        let job = [&head, filter.as_flattened(), &words].concat();

        let folder =
            rustix::fs::open(self.working_folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let descriptors =
            [printed[0].as_fd(), printed[1].as_fd(), folder.as_fd(), lifeline.as_fd()];
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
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
        let loader = as_path(&crate::interpreter(self.program)?).canonicalize().ok()?;
        // A program that the fork has started is named rightly.
        (executable == loader).then(|| {
            let program = as_path(self.program).canonicalize()?;
            let name = &as_bytes(&program)[..as_bytes(&program).len().min(size as usize)];
            call.memory().write(buffer, name).map(|()| Reply::Return(name.len() as i64))
        })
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
    standing: (Vec<(u64, u64)>, Vec<Vec<u8>>),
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
        Ok(Self { standing: (view, rights), umask: umask.ok_or(io::ErrorKind::InvalidData)? })
    }
}
