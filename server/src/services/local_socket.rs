//! Takes the connections of the daemon's own user, and tells gRPC from the launcher's own framing.

use super::compile::CompileService;
use super::direct;
use rustix::net::RecvFlags;
use shadercache_proto::direct::GREETING;
use std::io;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::Interest;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;

/// For a process that is out of descriptors, which accepting again at once would not help.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(20);

/// Passes on the gRPC connections, until nobody takes them any more.
pub async fn accept(
    service: Arc<CompileService>,
    listener: UnixListener,
    grpc: mpsc::UnboundedSender<io::Result<UnixStream>>,
) {
    let accepting = async {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => drop(tokio::spawn(sort(service.clone(), socket, grpc.clone()))),
                Err(_) => tokio::time::sleep(PAUSE_AFTER_ERROR).await,
            }
        }
    };
    tokio::select! {
        () = accepting => {}
        () = grpc.closed() => {}
    }
}

async fn sort(
    service: Arc<CompileService>,
    socket: UnixStream,
    grpc: mpsc::UnboundedSender<io::Result<UnixStream>>,
) -> io::Result<()> {
    let peer = socket.peer_cred()?;
    if peer.uid() != rustix::process::geteuid().as_raw() {
        return Ok(());
    }
    let mut first = [0];
    let peek = || Ok(rustix::net::recv(&socket, &mut first, RecvFlags::PEEK)?.0);
    match socket.async_io(Interest::READABLE, peek).await? {
        0 => {}
        _ if first[0] == GREETING[0] => {
            direct::serve(service, socket, peer.pid().map(|pid| pid as u32)).await
        }
        _ => drop(grpc.send(Ok(socket))),
    }
    Ok(())
}
