//! The gRPC services, and the socket on which they are offered.

mod admin;
mod authority;
mod comparison;
mod compile;
mod contexts;
mod deadline;
mod direct;
mod grpc_connection;
mod harness;
mod hook;
mod inspect;
mod lazy;
mod lease;
mod library;
mod local_socket;
mod own_thread;
mod payoff;
mod session;
mod transfer;
mod verdict;

use crate::parts::Parts;
use admin::AdminService;
use anyhow::Result;
use compile::CompileService;
use contexts::Contexts;
use harness::HarnessService;
use lazy::Lazy;
use shadercache_engine::Caller;
use shadercache_farm::{StorageService, UplinkService};
use shadercache_platform::local_socket::Listener;
use shadercache_proto::admin_server::AdminServer;
use shadercache_proto::compiler_server::CompilerServer;
use shadercache_proto::harness_server::HarnessServer;
use shadercache_proto::library_server::LibraryServer;
use shadercache_proto::storage_server::StorageServer;
use shadercache_proto::uplink_server::UplinkServer;
use shadercache_proto::{DESCRIPTORS, LOCAL_WINDOW_BYTES, MAX_HARNESS_MESSAGE_BYTES};
use shadercache_settings::Settings;
use std::sync::Arc;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Request;
use tonic::service::{InterceptorLayer, Routes};
use tonic::transport::Server;

const OUR_DESCRIPTORS: &str = "the build has made these descriptors";

#[derive(Clone)]
pub struct Services {
    pub routes: Routes,
    /// It is also reached without gRPC.
    compile: Arc<CompileService>,
}

impl Services {
    pub async fn new(parts: &Parts, settings: &Settings) -> Self {
        let Parts { store, compilers, farm, shutdown, .. } = parts;
        let own = Arc::new(settings.into());
        let contexts = Contexts { farm: farm.clone(), store: store.clone(), own };
        let compile = Arc::new(CompileService {
            compilers: compilers.clone(),
            contexts: contexts.clone(),
            payoffs: payoff::Payoffs::default(),
            shutdown: shutdown.clone(),
            replacement: parts.replacement.clone(),
        });
        let admin = AdminService {
            compilers: compilers.clone(),
            contexts: contexts.clone(),
            local_tier: parts.local_tier.clone(),
            purges: parts.purges.clone(),
            shutdown: shutdown.clone(),
            replacement: parts.replacement.clone(),
            unresponsive_note: parts.places.unresponsive_note(),
        };
        let library = library::Calls {
            compilers: compilers.clone(),
            contexts: contexts.clone(),
            shutdown: shutdown.clone(),
        };
        let harness =
            HarnessService { compilers: compilers.clone(), contexts, shutdown: shutdown.clone() };
        let (reporter, health) = tonic_health::server::health_reporter();
        reporter.set_serving::<CompilerServer<compile::Grpc>>().await;
        let routes = Routes::new(CompilerServer::new(compile::Grpc(compile.clone())))
            .add_service(AdminServer::new(admin))
            .add_service(UplinkServer::new(UplinkService(farm.clone())))
            .add_service(StorageServer::new(StorageService(farm.clone())))
            .add_service(
                HarnessServer::new(harness).max_decoding_message_size(MAX_HARNESS_MESSAGE_BYTES),
            )
            .add_service(
                LibraryServer::new(library).max_decoding_message_size(MAX_HARNESS_MESSAGE_BYTES),
            )
            .add_service(health)
            .add_service(Lazy::new(|| reflection().build_v1().expect(OUR_DESCRIPTORS)))
            .add_service(Lazy::new(|| reflection().build_v1alpha().expect(OUR_DESCRIPTORS)));
        Self { routes, compile }
    }

    /// Once the daemon is ending, running requests finish and no more are taken.
    pub async fn serve_locally(self, listener: Listener) -> Result<()> {
        let shutdown = self.compile.shutdown.clone();
        let (grpc, incoming) = mpsc::unbounded_channel();
        tokio::spawn(local_socket::accept(self.compile, listener, grpc));
        let end = shutdown.begun();
        let as_local = move |mut request: Request<()>| {
            // Even a call that is over at once starts the idle time again.
            drop(shutdown.busy());
            request.extensions_mut().insert(Caller::local());
            Ok(request)
        };
        let server = Server::builder().initial_connection_window_size(LOCAL_WINDOW_BYTES);
        let router = server.layer(InterceptorLayer::new(as_local)).add_routes(self.routes);
        Ok(router.serve_with_incoming_shutdown(UnboundedReceiverStream::new(incoming), end).await?)
    }
}

/// Reading the descriptors would be a tenth of the daemon's start, and few callers ask for them.
fn reflection() -> tonic_reflection::server::Builder<'static> {
    tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(DESCRIPTORS)
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
}
