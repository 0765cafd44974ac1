//! Takes the connections of the daemon's own user, and tells gRPC from the launcher's own framing.

use super::compile::CompileService;
use super::direct;
use super::grpc_connection::GrpcConnection;
use shadercache_platform::local_socket::{Accepted, Listener};
use shadercache_proto::direct::GREETING;
use std::io;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;

/// For a process that is out of descriptors, which accepting again at once would not help.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(20);

type Grpc = mpsc::UnboundedSender<io::Result<GrpcConnection>>;

/// Passes on the gRPC connections, until nobody takes them any more.
pub async fn accept(service: Arc<CompileService>, listener: Listener, grpc: Grpc) {
    let accepting = async {
        loop {
            match listener.accept().await {
                Ok(accepted) => drop(tokio::spawn(sort(service.clone(), accepted, grpc.clone()))),
                Err(_) => tokio::time::sleep(PAUSE_AFTER_ERROR).await,
            }
        }
    };
    tokio::select! {
        () = accepting => {}
        () = grpc.closed() => {}
    }
}

async fn sort(service: Arc<CompileService>, mut accepted: Accepted, grpc: Grpc) {
    match accepted.peek().await {
        Ok(Some(first)) if first == GREETING[0] => direct::serve(service, accepted).await,
        Ok(Some(_)) => {
            let _open = service.replacement.connection();
            let _ = grpc.send(Ok(GrpcConnection { accepted, filter: Default::default(), _open }));
        }
        Ok(None) | Err(_) => {}
    }
}
