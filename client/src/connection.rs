//! The way to the daemon of a cache folder.

use crate::start;
use anyhow::{Context, Result};
use hyper_util::rt::TokioIo;
use shadercache_proto::admin_client::AdminClient;
use shadercache_settings::{Places, Settings};
use std::io;
use std::os::unix::net::UnixStream;
use tonic::transport::{Channel, Endpoint};

/// Cheap to clone; all clones share one socket.
#[derive(Clone)]
pub struct Connection {
    pub channel: Channel,
}

impl Connection {
    /// Starts the daemon if none runs.
    pub async fn open(settings: &Settings) -> Result<Self> {
        let socket = connect(&settings.places()).or_else(|_| start::daemon(settings))?;
        Self::over(socket).await
    }

    /// `None` if no daemon runs.
    pub async fn to_running(places: &Places) -> Result<Option<Self>> {
        match connect(places) {
            Ok(socket) => Self::over(socket).await.map(Some),
            Err(_) => Ok(None),
        }
    }

    async fn over(socket: UnixStream) -> Result<Self> {
        socket.set_nonblocking(true)?;
        let mut socket = Some(TokioIo::new(tokio::net::UnixStream::from_std(socket)?));
        let once = tower::service_fn(move |_| {
            std::future::ready(socket.take().ok_or_else(|| io::Error::other("the daemon has gone")))
        });
        let channel = Endpoint::from_static("http://localhost").connect_with_connector(once).await;
        Ok(Self { channel: channel.context("cannot talk to the daemon")? })
    }

    pub fn admin(&self) -> AdminClient<Channel> {
        AdminClient::new(self.channel.clone())
    }
}

/// Sources go to this socket and results come from it, so it must be this user's.
pub(crate) fn connect(places: &Places) -> io::Result<UnixStream> {
    let socket = places.at_socket(|path| UnixStream::connect(path))?;
    if rustix::net::sockopt::socket_peercred(&socket)?.uid != rustix::process::geteuid() {
        return Err(io::Error::other("the daemon belongs to another user"));
    }
    Ok(socket)
}

/// A daemon on a temporary folder, for work that only a daemon can do when the cache is out of order.
/// It ends soon after this is dropped.
pub struct PrivateDaemon {
    pub connection: Connection,
    _folder: tempfile::TempDir,
}

impl PrivateDaemon {
    pub async fn start(settings: &Settings) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let settings = Settings { dir: folder.path().into(), ..settings.clone() };
        Ok(Self { connection: Connection::open(&settings).await?, _folder: folder })
    }
}
