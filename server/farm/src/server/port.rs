//! What a replica serves on TCP: the `Farm` service, the daemon's own services, and its pages.

use super::guard::guard;
use super::listener::Listener;
use super::monitor;
use super::replica::Replica;
use super::service::FarmService;
use shadercache_proto::farm_server::FarmServer;
use std::sync::Arc;
use tonic::service::Routes;

/// For an entry's manifest and the rest of a message.
const ROOM_BESIDE_CONTENT: u64 = 16 << 20;

pub struct Port {
    pub(super) replica: Arc<Replica>,
    pub(super) listener: Listener,
}

impl Port {
    /// Returns when the daemon is ending and the port's connections have closed.
    pub async fn serve(self, services: Routes) -> anyhow::Result<()> {
        let Self { replica, listener } = self;
        let tokens = listener.tokens.clone();
        let largest =
            replica.limits.input_bytes.max(replica.limits.result_bytes) + ROOM_BESIDE_CONTENT;
        let farm =
            FarmServer::new(FarmService { replica: replica.clone(), tokens: tokens.clone() });
        let services = services.add_service(farm.max_decoding_message_size(largest as usize));
        if let Err(why) = replica.toolchains.ready() {
            tracing::info!("remote compiles are refused: {why}");
        }
        let ending = replica.shutdown.begun();
        let router = guard(monitor::add_routes(services.into_axum_router(), replica), tokens);
        tracing::info!("serving the farm on {}", listener.url()?);
        Ok(listener.serve(router, ending).await?)
    }
}
