//! The way to the daemon of a cache folder.

use crate::liveness::{Suspicion, Watch};
use crate::no_signal::NoSignal;
use crate::start;
use anyhow::{Context, Result};
use hyper_util::rt::TokioIo;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use shadercache_platform::process::peer_of;
use shadercache_proto::admin_client::AdminClient;
use shadercache_settings::{Places, Settings};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::AbortHandle;
use tonic::transport::{Channel, Endpoint};

/// Cheap to clone; all clones share one socket. If the daemon stops answering, all calls fail.
#[derive(Clone)]
pub struct Connection {
    pub channel: Channel,
    /// Absent if the daemon is in another namespace of processes.
    daemon_pid: Option<u32>,
    watching: Arc<Watching>,
}

struct Watching(AbortHandle);

impl Drop for Watching {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Connection {
    /// Starts the daemon if none runs.
    pub async fn open(settings: &Settings) -> Result<Self> {
        let places = settings.places();
        let socket = connect(&places).or_else(|_| start::daemon(settings))?;
        Self::over(socket, &places).await
    }

    /// `None` if no daemon runs.
    pub async fn to_running(places: &Places) -> Result<Option<Self>> {
        match connect(places) {
            Ok(socket) => Self::over(socket, places).await.map(Some),
            Err(_) => Ok(None),
        }
    }

    async fn over(socket: UnixStream, places: &Places) -> Result<Self> {
        let spare = socket.try_clone()?;
        let suspicion = Suspicion::of_peer(&socket, places);
        let daemon_pid = suspicion.daemon_pid;
        let channel = channel_over(tokio::net::UnixStream::from_std(socket)?).await?;
        let watch = Watch { channel: channel.clone(), suspicion };
        let watching = tokio::spawn(async move {
            watch.until_lost().await;
            let _ = spare.shutdown(std::net::Shutdown::Both);
        });
        let watching = Arc::new(Watching(watching.abort_handle()));
        Ok(Self { channel, daemon_pid, watching })
    }

    /// A handle that, unlike an id, never comes to mean another process.
    pub(crate) fn daemon_process(&self) -> Option<OwnedFd> {
        pidfd_open(Pid::from_raw(self.daemon_pid? as i32)?, PidfdFlags::empty()).ok()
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
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<Channel> {
    let mut socket = Some(TokioIo::new(NoSignal(socket)));
    let once = tower::service_fn(move |_| {
        std::future::ready(socket.take().ok_or_else(|| io::Error::other("the daemon has gone")))
    });
    // Each frame costs the daemon a system call.
    let endpoint = Endpoint::from_static("http://localhost").max_frame_size(256 << 10);
    let endpoint = endpoint.initial_connection_window_size(shadercache_proto::LOCAL_WINDOW_BYTES);
    let channel = endpoint.connect_with_connector(once).await;
    channel.context("cannot talk to the daemon")
}

/// Sources go to this socket and results come from it, so it must be this user's.
pub(crate) fn connect(places: &Places) -> io::Result<UnixStream> {
    // A blocking socket would wait for ever once a stopped daemon's backlog is full.
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    places.at_socket(|path| Ok(rustix::net::connect(&socket, &SocketAddrUnix::new(path)?)?))?;
    if peer_of(&socket)?.uid != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other("the daemon belongs to another user"));
    }
    Ok(socket.into())
}
