//! The transport for one session at a time: the frames of [`shadercache_proto::direct`]. It blocks,
//! and needs no runtime or thread.

use crate::answerer::Files;
use crate::fallback::NoResult;
use crate::foresight::Foresight;
use crate::liveness::{self, Suspicion};
use crate::session::{self, Daemon, Reply, Transport, broken_off};
use crate::start::{self, Cause, StartLock};
use crate::stop::Stop;
use futures_util::FutureExt;
use parking_lot::Mutex;
use shadercache_model::{Advantages, Begin, ClientMessage, DaemonMessage, RequestError};
use shadercache_platform::conditions::Conditions;
use shadercache_platform::local_socket::{Direction, Stream};
use shadercache_proto::direct::{GREETING, HEAD_BYTES, Head, append_frame};
use shadercache_proto::{ClientTurn, DaemonTurn, Reassembly, Turn, from_status};
use shadercache_settings::Settings;
use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

/// The daemon of the cache folder, with a socket of its own for each session.
pub struct Direct<'a> {
    settings: &'a Settings,
    may_start: bool,
    first: Cell<Option<Socket<'a>>>,
    /// Set for a library's call.
    shared: Option<(&'a IdleSockets, &'a Stop)>,
}

/// What the sessions of one process leave to its later ones.
#[derive(Default)]
pub struct IdleSockets {
    sockets: Mutex<Vec<Arc<Stream>>>,
    foresight: Arc<Foresight>,
}

pub struct Socket<'a> {
    settings: &'a Settings,
    socket: Arc<Stream>,
    suspicion: Suspicion,
    /// A new socket starts with the greeting here.
    unsent: Vec<u8>,
    ending: Rc<Ending>,
    shared: Option<(&'a IdleSockets, &'a Stop)>,
}

/// What is still needed of a socket when its session has failed.
#[derive(Default)]
struct Ending {
    /// Held from the moment that this client says it is freer, until the daemon goes on regardless.
    start_lock: Cell<Option<StartLock>>,
    /// Whether the daemon is stopped or wedged.
    is_silent: Cell<bool>,
}

/// Runs work whose sessions are all direct. Their waits block, so one poll finishes it.
pub fn block_on<T>(work: impl Future<Output = Result<T, NoResult>>) -> Result<T, NoResult> {
    work.now_or_never().unwrap_or_else(|| Err(broken_off().into()))
}

impl<'a> Direct<'a> {
    /// Connects at once, so that the daemon accepts while the client prepares its request.
    pub fn open(settings: &'a Settings) -> Result<Self, NoResult> {
        let daemon = Self::unopened(settings, true);
        daemon.first.set(Some(daemon.connect(None)?));
        Ok(daemon)
    }

    /// A daemon that this process starts is its child, which a hooked program must not get.
    pub fn unopened(settings: &'a Settings, may_start: bool) -> Self {
        Self { settings, may_start, first: Cell::new(None), shared: None }
    }

    /// A session then borrows one of the `idle` sockets. It fails once `stop` says so.
    pub fn sharing(self, idle: &'a IdleSockets, stop: &'a Stop) -> Self {
        let first = idle.sockets.lock().pop();
        let sharing = Self { shared: Some((idle, stop)), ..self };
        sharing.first.set(first.map(|socket| sharing.over(socket, Vec::new())));
        sharing
    }

    /// Starts the daemon if none runs, and if it may.
    fn connect(&self, reserved: Option<StartLock>) -> Result<Socket<'a>, NoResult> {
        let settings = self.settings;
        if settings.disable {
            return Err(NoResult::Disabled);
        }
        let places = settings.places();
        let socket = if self.may_start {
            start::connect(settings, reserved)
        } else {
            start::connect_to_running(&places)
                .and_then(|it| it.ok_or_else(|| Cause::Ended.at(&places)))
        };
        let socket = socket.map_err(NoResult::unreachable)?;
        Ok(self.over(socket.into(), GREETING.to_vec()))
    }

    fn over(&self, socket: Arc<Stream>, unsent: Vec<u8>) -> Socket<'a> {
        let Self { settings, shared, .. } = *self;
        let suspicion = Suspicion::of_peer(&socket, &settings.places());
        Socket { settings, socket, suspicion, unsent, ending: Rc::default(), shared }
    }

    /// Names the socket on which the session waits, so that a cancellation can close it.
    fn wait_on(&self, socket: Option<&Socket>) -> Result<(), NoResult> {
        let Some((_, stop)) = self.shared else { return Ok(()) };
        stop.wait_on(socket.map(|it| it.socket.clone())).map_err(|_| NoResult::Interrupted)
    }
}

impl<'a> Daemon for Direct<'a> {
    type Transport = Socket<'a>;

    /// If the daemon has gone or makes way, the request is repeated once, with the next one.
    async fn request(
        &self,
        begin: impl Fn() -> Result<Begin, NoResult>,
        files: &impl Files,
    ) -> Result<Reply<Socket<'a>>, NoResult> {
        let mut socket = self.first.take().map_or_else(|| self.connect(None), Ok)?;
        let mut may_repeat = true;
        loop {
            let ending = socket.ending.clone();
            let is_new = !socket.unsent.is_empty();
            let begin = Begin {
                keep_open: self.shared.is_some(),
                compares_conditions: is_new && may_repeat && self.may_start,
                ..begin()?
            };
            self.wait_on(Some(&socket))?;
            let reply = session::run(socket, begin, files).await;
            self.wait_on(None)?;
            match reply {
                Err(_) if ending.is_silent.get() => return Err(NoResult::Silent),
                Err(why) if may_repeat && why.is_worth_repeating() => may_repeat = false,
                reply => return reply,
            }
            socket = self.connect(ending.start_lock.take())?;
        }
    }
}

impl Transport for Socket<'_> {
    fn compare(&mut self, conditions: &[u8]) -> Advantages {
        let compared = Conditions::compare_with(conditions, self.socket.daemon_pid);
        if compared.is_freer {
            self.ending.start_lock.set(StartLock::reserve(&self.settings.places()));
        }
        Advantages { is_freer: compared.is_freer, has_more_resources: compared.has_more_resources }
    }

    fn foresight(&self) -> Option<Arc<Foresight>> {
        self.shared.map(|(idle, _)| idle.foresight.clone())
    }

    fn release(self) {
        // Once it is idle, a cancellation must not close it.
        if let Some((idle, stop)) = self.shared
            && stop.wait_on(None).is_ok()
        {
            idle.sockets.lock().push(self.socket);
        }
    }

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
                self.ending.start_lock.take();
                return Ok(answer);
            }
        }
    }
}

impl Socket<'_> {
    fn flush(&mut self) -> Result<(), RequestError> {
        let frames = std::mem::take(&mut self.unsent);
        let mut rest = &frames[..];
        while !rest.is_empty() {
            let sent = self.when_ready(Direction::Send, || self.socket.send(rest))?;
            rest = &rest[sent..];
        }
        Ok(())
    }

    fn fill(&self, mut buffer: &mut [u8]) -> Result<(), RequestError> {
        while !buffer.is_empty() {
            let received = self.when_ready(Direction::Receive, || self.socket.receive(buffer))?;
            buffer = &mut buffer[received..];
        }
        Ok(())
    }

    /// Returns how many bytes `transfer` moved. Gives up on a daemon that is stopped or wedged.
    fn when_ready(
        &self,
        direction: Direction,
        mut transfer: impl FnMut() -> io::Result<Option<usize>>,
    ) -> Result<usize, RequestError> {
        let mut silence = self.suspicion.silence();
        loop {
            if let Some(moved) = transfer().map_err(|_| broken_off())? {
                return Ok(moved);
            }
            let deadline = self.shared.and_then(|(_, stop)| stop.deadline);
            let left = deadline.map(|end| end.saturating_duration_since(Instant::now()));
            let step = left.map_or(liveness::STEP, |left| left.min(liveness::STEP));
            if step.is_zero() {
                return Err(broken_off());
            }
            if !self.socket.wait(direction, step) && silence.is_too_long() {
                self.ending.is_silent.set(true);
                self.socket.shut_down();
                return Err(broken_off());
            }
        }
    }
}
