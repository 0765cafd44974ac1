//! The TCP port. It opens only with tokens, and without TLS only on loopback.

use crate::server::reloading::Reloading;
use crate::server::tokens::Tokens;
use crate::transport::{self, CONNECTION_WINDOW, STREAM_WINDOW, Wire};
use rustls::ServerConfig;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::Routes;
use tonic::transport::server::{Connected, Server};

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct ListenOptions {
    /// Serve on TCP too. This needs --token-file, and TLS anywhere but on loopback
    #[arg(long, value_name = "HOST:PORT")]
    pub listen: Option<String>,

    /// A line `ROLE TOKEN [NAMESPACE [NAME]]` for each token. ROLE is read, compile or write
    #[arg(long, value_name = "FILE", requires = "listen")]
    token_file: Option<PathBuf>,

    /// The certificate chain, in PEM form
    #[arg(long, value_name = "FILE", requires = "listen")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key, in PEM form
    #[arg(long, value_name = "FILE", requires = "listen")]
    tls_key: Option<PathBuf>,

    /// Admit only clients with a certificate from this CA
    #[arg(long, value_name = "FILE", requires = "listen")]
    tls_client_ca: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "--listen needs --token-file FILE, with a line `ROLE TOKEN [NAMESPACE]` for each token; \
         make one with: echo \"write $(openssl rand -hex 24)\" > FILE"
    )]
    NoTokens,
    #[error(
        "{0} is not a loopback address, so it needs TLS: add --tls-cert FILE and --tls-key FILE, \
         or listen on 127.0.0.1"
    )]
    NoTls(SocketAddr),
    #[error("TLS needs both --tls-cert FILE and --tls-key FILE")]
    HalfTls,
    #[error("cannot listen on {0} (expected HOST:PORT): {1}")]
    Address(String, io::Error),
    #[error("{0}")]
    File(anyhow::Error),
}

/// Each request on it gets the peer's address in its extensions, as an `Option<SocketAddr>`.
trait Connection: Wire {
    fn socket(&self) -> &TcpStream;
}

impl Connection for TcpStream {
    fn socket(&self) -> &TcpStream {
        self
    }
}

impl Connection for TlsStream<TcpStream> {
    fn socket(&self) -> &TcpStream {
        self.get_ref().0
    }
}

impl Connected for Box<dyn Connection> {
    type ConnectInfo = Option<SocketAddr>;

    fn connect_info(&self) -> Self::ConnectInfo {
        self.socket().peer_addr().ok()
    }
}

pub struct Listener {
    socket: TcpListener,
    tls: Option<Reloading<ServerConfig>>,
    pub tokens: Arc<Tokens>,
}

impl Listener {
    /// `None` if the options ask for no port.
    pub async fn open(options: &ListenOptions) -> Result<Option<Self>, Refusal> {
        let Some(address) = &options.listen else { return Ok(None) };
        let unusable = |error| Refusal::Address(address.clone(), error);
        let addresses: Vec<_> = address.to_socket_addrs().map_err(unusable)?.collect();
        let token_file = options.token_file.as_ref().ok_or(Refusal::NoTokens)?;
        let tokens = Arc::new(Tokens::open(token_file).map_err(Refusal::File)?);
        let tls = open_tls(options)?;
        if tls.is_none() {
            check_loopback(&addresses)?;
        }
        let socket = TcpListener::bind(&addresses[..]).await.map_err(unusable)?;
        Ok(Some(Self { socket, tls, tokens }))
    }

    pub fn port(&self) -> io::Result<u16> {
        Ok(self.socket.local_addr()?.port())
    }

    pub fn url(&self) -> io::Result<String> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        Ok(format!("{scheme}://{}", self.socket.local_addr()?))
    }

    /// Serves gRPC and plain HTTP side by side until `stop`, and then lets calls finish.
    pub async fn serve(
        self,
        router: axum::Router,
        stop: impl Future<Output = ()>,
    ) -> Result<(), tonic::transport::Error> {
        let (ready, connections) = mpsc::channel(64);
        let accepting = tokio::spawn(self.accept(ready));
        let stop = async {
            stop.await;
            // Closes the port, so that a balancer turns to another replica at once.
            accepting.abort();
        };
        Server::builder()
            .accept_http1(true)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_concurrent_streams(1024)
            .http2_keepalive_interval(Some(Duration::from_secs(30)))
            .add_routes(Routes::from(router))
            .serve_with_incoming_shutdown(ReceiverStream::new(connections), stop)
            .await
    }

    async fn accept(self, ready: mpsc::Sender<io::Result<Box<dyn Connection>>>) {
        loop {
            let (stream, peer) = match self.socket.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    // Most likely out of descriptors, which trying again at once does not cure.
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(200)).await;
                    continue;
                }
            };
            let (tls, ready) = (self.tls.as_ref().map(Reloading::current), ready.clone());
            tokio::spawn(async move {
                match handshake(stream, tls).await {
                    Ok(wire) => drop(ready.send(Ok(wire)).await),
                    Err(error) => tracing::debug!(%peer, "no handshake: {error}"),
                }
            });
        }
    }
}

fn check_loopback(addresses: &[SocketAddr]) -> Result<(), Refusal> {
    let exposed = addresses.iter().find(|address| !address.ip().to_canonical().is_loopback());
    exposed.map_or(Ok(()), |&address| Err(Refusal::NoTls(address)))
}

fn open_tls(options: &ListenOptions) -> Result<Option<Reloading<ServerConfig>>, Refusal> {
    match (&options.tls_cert, &options.tls_key, &options.tls_client_ca) {
        (None, None, None) => Ok(None),
        (Some(certificate), Some(key), ca) => {
            let files = [certificate, key].into_iter().chain(ca).cloned().collect();
            Reloading::open(files, |files| Ok(transport::server(files)?))
                .map(Some)
                .map_err(Refusal::File)
        }
        _ => Err(Refusal::HalfTls),
    }
}

async fn handshake(
    stream: TcpStream,
    tls: Option<Arc<ServerConfig>>,
) -> io::Result<Box<dyn Connection>> {
    stream.set_nodelay(true)?;
    let Some(config) = tls else { return Ok(Box::new(stream)) };
    let accepted = tokio::time::timeout(HANDSHAKE_TIME, TlsAcceptor::from(config).accept(stream));
    Ok(Box::new(accepted.await??))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_may_go_without_tls() {
        // Only the addresses are judged here; nothing is bound.
        let check = |list: &str| {
            let addresses: Vec<_> = list.split(' ').map(|it| it.parse().unwrap()).collect();
            check_loopback(&addresses).map_err(|refusal| refusal.to_string())
        };
        assert_eq!(check("127.0.0.1:1 127.8.0.1:1 [::1]:1 [::ffff:127.0.0.1]:1"), Ok(()));
        for list in ["0.0.0.0:1", "[::]:1", "127.0.0.1:1 192.0.2.1:1"] {
            assert!(check(list).unwrap_err().contains("add --tls-cert FILE and --tls-key FILE"));
        }
    }
}
