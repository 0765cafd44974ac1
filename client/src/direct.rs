//! One `Compile` dialogue in the frames of [`shadercache_proto::direct`], with no runtime or thread.

use crate::answerer::{Answerer, Files};
use crate::connection::connect;
use crate::dialogue::{CompileError, Verdict, broken_off, notice_of};
use crate::liveness::{self, Suspicion};
use crate::start;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};
use shadercache_model::Report;
use shadercache_proto::direct::{GREETING, HEAD_BYTES, Head, append_frame};
use shadercache_proto::session::{ClientMessage, DaemonMessage};
use shadercache_proto::{Begin, ClientTurn, DaemonTurn, Reassembly, Turn};
use shadercache_settings::Settings;
use std::os::unix::net::UnixStream;
use tonic::Status;

pub struct Line {
    socket: UnixStream,
    suspicion: Suspicion,
    unsent: Vec<u8>,
}

impl Line {
    /// Starts the daemon if none runs.
    pub fn open(settings: &Settings) -> anyhow::Result<Self> {
        let places = settings.places();
        let socket = connect(&places).or_else(|_| start::daemon(settings))?;
        let suspicion = Suspicion::of_peer(&socket, &places);
        Ok(Self { socket, suspicion, unsent: GREETING.to_vec() })
    }

    pub fn compile(
        mut self,
        begin: Begin,
        files: &impl Files,
    ) -> Result<Verdict<Self>, CompileError> {
        let mut answerer = Answerer::new(&begin, files);
        let mut ours = ClientMessage::Begin(begin.into());
        loop {
            ours = match self.exchange(ours)? {
                DaemonMessage::Lease { fork_server: lease } => {
                    return Ok(Verdict::Lease(lease, self));
                }
                DaemonMessage::Outcome(outcome) => return Ok(Verdict::Done(outcome)),
                question => answerer.answer(question)?,
            };
        }
    }

    /// As [`crate::dialogue::Dialogue::report`].
    pub fn report(mut self, report: Report) -> String {
        notice_of(self.exchange(ClientMessage::Report(report.into())))
    }

    fn exchange(&mut self, ours: ClientMessage) -> Result<DaemonMessage, Status> {
        for message in ClientTurn::from(ours).into_messages() {
            append_frame(&mut self.unsent, Ok(&message));
            // A daemon that refuses a request may close before it has read it all.
            if self.flush().is_err() {
                break;
            }
        }
        let mut reassembly = Reassembly::default();
        loop {
            let mut head = [0; HEAD_BYTES];
            self.fill(&mut head)?;
            let head = Head::read(head)?;
            let mut body = vec![0; head.body_bytes];
            self.fill(&mut body)?;
            if let Some(theirs) =
                reassembly.add(head.decode(body)?)?.and_then(DaemonTurn::into_message)
            {
                return Ok(theirs);
            }
        }
    }

    fn flush(&mut self) -> Result<(), Status> {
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

    fn fill(&self, mut buffer: &mut [u8]) -> Result<(), Status> {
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
    ) -> Result<usize, Status> {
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
                // Whatever is tried next on this line fails at once.
                let _ = self.socket.shutdown(std::net::Shutdown::Both);
                return Err(broken_off());
            }
        }
    }
}
