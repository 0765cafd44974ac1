//! The transport for a single session: the frames of [`shadercache_proto::direct`]. It blocks, and
//! needs no runtime or thread.

use crate::answerer::Files;
use crate::connection::connect;
use crate::fallback::NoResult;
use crate::liveness::{self, Suspicion};
use crate::session::{self, Daemon, Reply, Transport, broken_off};
use crate::start;
use futures_util::FutureExt;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};
use shadercache_model::RequestError;
use shadercache_proto::direct::{GREETING, HEAD_BYTES, Head, append_frame};
use shadercache_proto::session::{ClientMessage, DaemonMessage};
use shadercache_proto::{Begin, ClientTurn, DaemonTurn, Reassembly, Turn, from_status};
use shadercache_settings::Settings;
use std::cell::Cell;
use std::os::unix::net::UnixStream;

/// The daemon of the cache folder, with a new socket for each session.
pub struct Direct<'a> {
    settings: &'a Settings,
    first: Cell<Option<Socket>>,
}

pub struct Socket {
    socket: UnixStream,
    suspicion: Suspicion,
    unsent: Vec<u8>,
}

/// Runs work whose sessions are all direct. Their waits block, so one poll finishes it.
pub fn block_on<T>(work: impl Future<Output = Result<T, NoResult>>) -> Result<T, NoResult> {
    work.now_or_never().unwrap_or_else(|| Err(broken_off().into()))
}

impl<'a> Direct<'a> {
    /// Connects at once, so that the daemon accepts while the client prepares its request.
    pub fn open(settings: &'a Settings) -> Result<Self, NoResult> {
        Ok(Self { settings, first: Cell::new(Some(Socket::open(settings)?)) })
    }
}

impl Daemon for Direct<'_> {
    type Transport = Socket;

    async fn request(
        &self,
        begin: impl Fn() -> Result<Begin, NoResult>,
        files: &impl Files,
    ) -> Result<Reply<Socket>, NoResult> {
        let socket = self.first.take().map_or_else(|| Socket::open(self.settings), Ok)?;
        session::run(socket, begin()?, files).await
    }
}

impl Transport for Socket {
    async fn exchange(&mut self, message: ClientMessage) -> Result<DaemonMessage, RequestError> {
        for piece in ClientTurn::from(message).into_messages() {
            append_frame(&mut self.unsent, Ok(&piece));
            // A daemon that refuses a request may close before it has read it all.
            if self.flush().is_err() {
                break;
            }
        }
        let mut reassembly = Reassembly::default();
        loop {
            let mut head = [0; HEAD_BYTES];
            self.fill(&mut head)?;
            let head = Head::read(head).map_err(from_status)?;
            let mut body = vec![0; head.body_bytes];
            self.fill(&mut body)?;
            let whole = head.decode(body).and_then(|piece| reassembly.add(piece));
            if let Some(answer) = whole.map_err(from_status)?.and_then(DaemonTurn::into_message) {
                return Ok(answer);
            }
        }
    }
}

impl Socket {
    /// Starts the daemon if none runs.
    fn open(settings: &Settings) -> Result<Self, NoResult> {
        if settings.disable {
            return Err(NoResult::Disabled);
        }
        let places = settings.places();
        let socket = connect(&places).or_else(|_| start::daemon(settings));
        let socket = socket.map_err(NoResult::unreachable)?;
        let suspicion = Suspicion::of_peer(&socket, &places);
        Ok(Self { socket, suspicion, unsent: GREETING.to_vec() })
    }

    fn flush(&mut self) -> Result<(), RequestError> {
        let frames = std::mem::take(&mut self.unsent);
        let mut rest = &frames[..];
        while !rest.is_empty() {
            let sent = self.when_ready(PollFlags::OUT, || {
                rustix::net::send(&self.socket, rest, SendFlags::NOSIGNAL)
            })?;
            rest = &rest[sent..];
        }
        Ok(())
    }

    fn fill(&self, mut buffer: &mut [u8]) -> Result<(), RequestError> {
        while !buffer.is_empty() {
            let receive =
                || Ok(rustix::net::recv(&self.socket, &mut *buffer, RecvFlags::empty())?.0);
            let received = self.when_ready(PollFlags::IN, receive)?;
            buffer = &mut buffer[received..];
        }
        Ok(())
    }

    /// Returns how many bytes `transfer` moved. Gives up on a daemon that is stopped or wedged.
    fn when_ready(
        &self,
        event: PollFlags,
        mut transfer: impl FnMut() -> rustix::io::Result<usize>,
    ) -> Result<usize, RequestError> {
        let step = Timespec { tv_sec: 0, tv_nsec: liveness::STEP.subsec_nanos().into() };
        let mut silence = self.suspicion.silence();
        loop {
            match transfer() {
                Ok(moved @ 1..) => return Ok(moved),
                Err(Errno::AGAIN | Errno::INTR) => {}
                _ => return Err(broken_off()),
            }
            if poll(&mut [PollFd::new(&self.socket, event)], Some(&step)) == Ok(0)
                && silence.is_too_long()
            {
                // Whatever is tried next on this socket fails at once.
                let _ = self.socket.shutdown(std::net::Shutdown::Both);
                return Err(broken_off());
            }
        }
    }
}
