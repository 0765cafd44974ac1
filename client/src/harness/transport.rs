//! The two ways to a daemon.

use crate::Connection;
use crate::connection::channel_over;
use anyhow::{Context, Result, ensure};
use shadercache_model::is_loopback;
use shadercache_settings::Settings;
use std::net::ToSocketAddrs;
use tokio::net::TcpStream;
use tonic::transport::{Channel, Uri};

pub async fn local(settings: &Settings, start: bool) -> Result<Connection> {
    ensure!(!settings.disable, "the cache is disabled (SHADERCACHE_DISABLE)");
    if start {
        return Connection::open(settings).await;
    }
    let running = Connection::to_running(&settings.places()).await?;
    running.with_context(|| format!("no daemon runs for {}", settings.dir.display()))
}

/// Nothing here is encrypted, so neither token nor source may leave the machine.
pub async fn loopback(url: &str) -> Result<Channel> {
    let refusal = || format!("{url} is not http://HOST:PORT on loopback");
    let uri: Uri = url.parse().with_context(refusal)?;
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    ensure!(is_loopback(host) && uri.scheme_str() == Some("http"), refusal());
    let addresses =
        Vec::from_iter((host, uri.port_u16().with_context(refusal)?).to_socket_addrs()?);
    let socket = TcpStream::connect(&addresses[..])
        .await
        .with_context(|| format!("no daemon answers at {url}"))?;
    socket.set_nodelay(true)?;
    channel_over(socket).await
}
