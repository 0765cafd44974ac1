//! The gRPC services, and the socket on which they are offered.

use crate::admin::AdminService;
use crate::caller::Caller;
use crate::compile::CompileService;
use crate::daemon::Daemon;
use crate::farm::UplinkService;
use crate::local_socket;
use anyhow::Result;
use shadercache_proto::admin_server::AdminServer;
use shadercache_proto::compiler_server::CompilerServer;
use shadercache_proto::uplink_server::UplinkServer;
use std::sync::Arc;
use tokio::net::UnixListener;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Request;
use tonic::service::{InterceptorLayer, Routes};
use tonic::transport::Server;

pub async fn routes(daemon: &Arc<Daemon>) -> Result<Routes> {
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<CompilerServer<CompileService>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(shadercache_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    Ok(Routes::new(CompilerServer::new(CompileService(daemon.clone())))
        .add_service(AdminServer::new(AdminService(daemon.clone())))
        .add_service(UplinkServer::new(UplinkService(daemon.clone())))
        .add_service(crate::harness::service(daemon))
        .add_service(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?))
}

/// Once `end` completes, running requests finish and no more are taken.
pub async fn serve_locally(
    daemon: Arc<Daemon>,
    listener: std::os::unix::net::UnixListener,
    end: impl Future<Output = ()>,
) -> Result<()> {
    listener.set_nonblocking(true)?;
    let (grpc, incoming) = mpsc::unbounded_channel();
    tokio::spawn(local_socket::accept(daemon.clone(), UnixListener::from_std(listener)?, grpc));
    let incoming = UnboundedReceiverStream::new(incoming);
    let routes = routes(&daemon).await?;
    let as_local = move |mut request: Request<()>| {
        daemon.life.note();
        request.extensions_mut().insert(Caller::local());
        Ok(request)
    };
    let mut server = Server::builder()
        .initial_connection_window_size(shadercache_proto::LOCAL_WINDOW_BYTES)
        .layer(InterceptorLayer::new(as_local));
    Ok(server.add_routes(routes).serve_with_incoming_shutdown(incoming, end).await?)
}
