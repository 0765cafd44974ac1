//! The connection to a farm. The token is never sent in the clear beyond loopback.

use super::error::LinkError;
use crate::transport::{self, CONNECTION_WINDOW, STREAM_WINDOW, Wire};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use shadercache_engine::Distance;
use shadercache_model::{Certificates, is_loopback};
use std::io;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tonic::transport::{Channel, Endpoint, Uri};

#[derive(Clone)]
struct Target {
    host: String,
    port: u16,
    tls: Option<TlsConnector>,
}

/// Connects at the first call, and again whenever the connection is lost.
pub fn channel(
    url: &str,
    certificates: &Certificates,
    distance: Arc<Distance>,
) -> Result<Channel, LinkError> {
    let uri: Uri = url.parse().map_err(|_| LinkError::Address)?;
    let target = Target::of(&uri, certificates)?;
    let endpoint = Endpoint::from(uri)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .connect_timeout(Duration::from_secs(5))
        .http2_keep_alive_interval(Duration::from_secs(15))
        .keep_alive_timeout(Duration::from_secs(10));
    let connect = move |_| target.clone().connect(distance.clone());
    Ok(endpoint.connect_with_connector_lazy(tower::service_fn(connect)))
}

impl Target {
    fn of(uri: &Uri, certificates: &Certificates) -> Result<Self, LinkError> {
        let authority = uri.authority().filter(|authority| !authority.as_str().contains('@'));
        let host = authority.ok_or(LinkError::Address)?.host().trim_matches(['[', ']']);
        let (port, tls) = match uri.scheme_str() {
            Some("https") => (443, Some(Arc::new(transport::client(certificates)?).into())),
            Some("http") if is_loopback(host) => (80, None),
            _ => return Err(LinkError::Address),
        };
        Ok(Self { host: host.into(), port: uri.port_u16().unwrap_or(port), tls })
    }

    async fn connect(self, distance: Arc<Distance>) -> io::Result<TokioIo<Box<dyn Wire>>> {
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await?;
        stream.set_nodelay(true)?;
        let Some(tls) = self.tls else { return Ok(TokioIo::new(Box::new(stream))) };
        let name = ServerName::try_from(self.host).map_err(io::Error::other)?;
        let stream = tls.connect(name, stream).await?;
        // The kernel accepts a connection even for a process that hangs, but this needs the process.
        distance.note_heard();
        Ok(TokioIo::new(Box::new(stream)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_loopback_only() {
        // Only the address is judged here; nothing connects.
        let accepted = |url: &str| {
            url.parse().is_ok_and(|uri| Target::of(&uri, &Certificates::default()).is_ok())
        };
        for url in ["http://127.0.0.1:1", "http://localhost:1/", "http://[::1]:1"] {
            assert!(accepted(url), "{url}");
        }
        for url in [
            "http://farm.invalid:1",
            "http://192.0.2.1:1",
            "http://localhost.invalid",
            "http://localhost@farm.invalid",
            "127.0.0.1:1",
            "ftp://127.0.0.1",
        ] {
            assert!(!accepted(url), "{url}");
        }
    }
}
