//! The transport for many sessions at once: each is a gRPC stream on one connection.

use crate::Connection;
use crate::answerer::Files;
use crate::fallback::NoResult;
use crate::foresight::Foresight;
use crate::session::{self, Daemon, Reply, Transport, broken_off};
use shadercache_model::{Addressee, Begin, ClientMessage, DaemonMessage, Request, RequestError};
use shadercache_proto::compiler_client::CompilerClient;
use shadercache_proto::{ClientTurn, DaemonTurn, Reassembly, Turn, from_status};
use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;
use tonic::transport::Channel;

/// A connection with the streams that are between two sessions. Opening a stream costs as much as
/// the rest of a hit.
pub struct Pool {
    pub connection: Connection,
    idle: Rc<RefCell<Vec<Stream>>>,
    foresight: Arc<Foresight>,
}

pub struct Stream {
    channel: Channel,
    /// The first message opens it.
    open: Option<Box<Open>>,
    idle: Weak<RefCell<Vec<Stream>>>,
    foresight: Arc<Foresight>,
}

struct Open {
    outgoing: mpsc::UnboundedSender<ClientTurn>,
    incoming: Streaming<DaemonTurn>,
}

impl Pool {
    pub fn new(connection: Connection) -> Self {
        Self { connection, idle: Rc::default(), foresight: Arc::default() }
    }
}

impl Daemon for Pool {
    type Transport = Stream;

    async fn request(
        &self,
        begin: impl Fn() -> Result<Begin, NoResult>,
        files: &impl Files,
    ) -> Result<Reply<Stream>, NoResult> {
        let mut begin = Begin { keep_open: true, ..begin()? };
        if self.connection.has_more_resources
            && let Request::Compile(request) = &begin.request
            && matches!(request.addressee, Addressee::Compiler { .. })
        {
            begin.preferences.cold = true;
        }
        let stream = self.idle.borrow_mut().pop().unwrap_or_else(|| Stream {
            channel: self.connection.channel.clone(),
            open: None,
            idle: Rc::downgrade(&self.idle),
            foresight: self.foresight.clone(),
        });
        session::run(stream, begin, files).await
    }
}

impl Transport for Stream {
    async fn exchange(&mut self, message: ClientMessage) -> Result<DaemonMessage, RequestError> {
        let open = match &mut self.open {
            Some(open) => {
                send(&open.outgoing, message);
                open
            }
            unopened => {
                let (outgoing, queue) = mpsc::unbounded_channel();
                send(&outgoing, message);
                let mut client = CompilerClient::new(self.channel.clone());
                let response = client.compile(UnboundedReceiverStream::new(queue)).await;
                let incoming = response.map_err(from_status)?.into_inner();
                unopened.insert(Box::new(Open { outgoing, incoming }))
            }
        };
        let mut reassembly = Reassembly::default();
        loop {
            let piece = open.incoming.message().await.map_err(from_status)?;
            if let Some(whole) =
                reassembly.add(piece.ok_or_else(broken_off)?).map_err(from_status)?
            {
                return whole.into_message().ok_or_else(broken_off);
            }
        }
    }

    fn foresight(&self) -> Option<Arc<Foresight>> {
        Some(self.foresight.clone())
    }

    fn release(self) {
        if let Some(idle) = self.idle.upgrade() {
            idle.borrow_mut().push(self);
        }
    }
}

fn send(outgoing: &mpsc::UnboundedSender<ClientTurn>, message: ClientMessage) {
    for piece in ClientTurn::from(message).into_messages() {
        // If the daemon has gone, the next receive says so.
        let _ = outgoing.send(piece);
    }
}
