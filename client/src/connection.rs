//! The way to the daemon of a cache folder.

use crate::liveness::{Suspicion, Watch};
use crate::start::{self, StartLock};
use anyhow::{Context, Result};
use hyper_util::rt::TokioIo;
use shadercache_platform::conditions::Conditions;
use shadercache_platform::local_socket::Stream;
use shadercache_platform::process_handle::ProcessHandle;
use shadercache_proto::Empty;
use shadercache_proto::admin_client::AdminClient;
use shadercache_settings::{Places, Settings};
use std::io;
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::task::AbortHandle;
use tonic::transport::{Channel, Endpoint};

/// The most that is gathered for one write to the socket.
const WRITE_BYTES: usize = 128 << 10;

/// Cheap to clone; all clones share one socket. If the daemon stops answering, all calls fail.
#[derive(Clone)]
pub struct Connection {
    pub channel: Channel,
    socket: Arc<Stream>,
    /// Whether a compiler would have a higher priority, a higher limit or more CPUs as our own child.
    pub(crate) has_more_resources: bool,
    watching: Arc<Watching>,
}

struct Watching(AbortHandle);

impl Drop for Watching {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Connection {
    /// Starts the daemon if none runs, or if the one that runs makes way for this process.
    pub async fn open(settings: &Settings) -> Result<Self> {
        let places = settings.places();
        let mut connection = Self::over(start::connect(settings, None)?, &places).await?;
        let told = match connection.admin().get_conditions(Empty {}).await {
            Ok(told) => told,
            Err(_) if connection.is_lost() => return Ok(connection),
            // It is of an earlier release, or it has just made way for another client.
            Err(_) => return Self::over(start::connect(settings, None)?, &places).await,
        };
        let compared =
            Conditions::compare_with(&told.get_ref().encoded, connection.socket.daemon_pid);
        connection.has_more_resources = compared.has_more_resources;
        if !compared.is_freer {
            return Ok(connection);
        }
        let reserved = StartLock::reserve(&places);
        if connection.admin().make_way(Empty {}).await.is_ok_and(|it| !it.get_ref().is_ending) {
            return Ok(connection);
        }
        connection.socket.shut_down();
        Self::over(start::connect(settings, reserved)?, &places).await
    }

    /// `None` if no daemon runs.
    pub async fn to_running(places: &Places) -> Result<Option<Self>> {
        match start::connect_to_running(places)? {
            Some(socket) => Self::over(socket, places).await.map(Some),
            None => Ok(None),
        }
    }

    pub(crate) async fn over(socket: Stream, places: &Places) -> Result<Self> {
        let suspicion = Suspicion::of_peer(&socket, places);
        let channel = channel_over(socket.to_async()?).await?;
        let watch = Watch { channel: channel.clone(), suspicion };
        let socket = Arc::new(socket);
        let watched = socket.clone();
        let watching = tokio::spawn(async move {
            watch.until_lost().await;
            watched.shut_down();
        });
        let watching = Arc::new(Watching(watching.abort_handle()));
        Ok(Self { channel, socket, has_more_resources: false, watching })
    }

    pub(crate) fn daemon_process(&self) -> Option<ProcessHandle> {
        ProcessHandle::open(self.socket.daemon_pid?)
    }

    /// Whether calls fail because the daemon is stopped or wedged.
    pub fn is_lost(&self) -> bool {
        self.watching.0.is_finished()
    }

    pub fn admin(&self) -> AdminClient<Channel> {
        AdminClient::new(self.channel.clone())
    }
}

pub(crate) async fn channel_over(
    socket: impl AsyncRead + AsyncWrite + Send + 'static,
) -> Result<Channel> {
    let mut socket = Some(TokioIo::new(with_gathered_writes(socket)));
    let once = tower::service_fn(move |_| {
        std::future::ready(socket.take().ok_or_else(|| io::Error::other("the daemon has gone")))
    });
    // Each frame costs the daemon a system call.
    let endpoint = Endpoint::from_static("http://localhost").max_frame_size(256 << 10);
    let endpoint = endpoint.initial_connection_window_size(shadercache_proto::LOCAL_WINDOW_BYTES);
    let channel = endpoint.connect_with_connector(once).await;
    channel.context("cannot talk to the daemon")
}

/// HTTP/2 would make a system call for each message, so a task writes all that are ready at once.
/// Its plain writes also raise no SIGPIPE when the daemon has gone, which would end a C program.
fn with_gathered_writes(
    socket: impl AsyncRead + AsyncWrite + Send + 'static,
) -> impl AsyncRead + AsyncWrite + Send + Unpin {
    let (reader, mut writer) = tokio::io::split(socket);
    let (gathering, gathered) = tokio::io::duplex(WRITE_BYTES);
    tokio::spawn(async move {
        let mut gathered = BufReader::with_capacity(WRITE_BYTES, gathered);
        tokio::io::copy_buf(&mut gathered, &mut writer).await?;
        writer.shutdown().await
    });
    tokio::io::join(reader, gathering)
}
