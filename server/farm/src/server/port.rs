//! What a replica serves on TCP: the `Farm` service, the daemon's own services, and its pages.

use super::guard::guard;
use super::listener::Listener;
use super::monitor;
use super::replica::Replica;
use super::service::FarmService;
use shadercache_model::Role;
use shadercache_proto::farm_server::FarmServer;
use std::sync::Arc;
use tonic::service::Routes;

pub struct Port {
    pub(super) replica: Arc<Replica>,
    pub(super) listener: Listener,
}

impl Port {
    /// Returns when the daemon is ending and the port's connections have closed.
    pub async fn serve(self, services: Routes) -> anyhow::Result<()> {
        let Self { replica, listener } = self;
        let tokens = listener.tokens.clone();
        let largest = replica.shares.largest_message(Role::Write);
        let farm =
            FarmServer::new(FarmService { replica: replica.clone(), tokens: tokens.clone() });
        let services = services.add_service(farm.max_decoding_message_size(largest as usize));
        if let Err(why) = replica.toolchains.ready() {
            tracing::info!("remote compiles are refused: {why}");
        }
        let ending = replica.shutdown.begun();
        tokio::spawn(replica.clone().keep_reporting());
        let router = monitor::add_pages(services.into_axum_router(), &replica, &tokens);
        let router = monitor::add_probes(guard(router, &replica, &tokens), &replica, &tokens);
        tracing::info!("serving the farm on {}", listener.url()?);
        Ok(listener.serve(router, ending).await?)
    }
}
