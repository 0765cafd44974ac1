//! Makes the daemon a replica: its options, its object store and its TCP port.

use super::replica::Replica;
use super::service::FarmService;
use super::toolchains::Toolchains;
use crate::caller::Caller;
use crate::daemon::Daemon;
use anyhow::{Error, Result, ensure};
use shadercache_farm::bucket::Bucket;
use shadercache_farm::guard::guard;
use shadercache_farm::ledger::Ledger;
use shadercache_farm::listener::{ListenOptions, Listener};
use shadercache_farm::monitor;
use shadercache_proto::farm_server::FarmServer;
use shadercache_settings::Settings;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::signal::unix::{SignalKind, signal};

#[derive(clap::Args)]
#[command(next_help_heading = "As a farm")]
pub struct FarmOptions {
    /// Serve on TCP too. This needs --token-file, and TLS anywhere but on loopback
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,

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

    /// The object store of all replicas, such as s3://BUCKET/PREFIX?region=REGION
    #[arg(long, value_name = "URL")]
    shared_store: Option<String>,

    /// A compiler or tool that peers may have run, in a sandbox. Repeat it for each
    #[arg(long, value_name = "[NAME=]PATH", requires = "listen")]
    toolchain: Vec<String>,
}

/// Makes the daemon a replica if the options ask for it. Returns the work of serving its TCP port.
pub async fn join(
    daemon: &Arc<Daemon>,
    options: &FarmOptions,
    settings: &Settings,
) -> Result<Option<impl Future<Output = Result<()>> + use<>>> {
    let listener = options.listener().await?;
    let bucket = options.shared_store.as_deref().map(Bucket::open);
    let bucket = bucket.transpose().map_err(Error::msg)?;
    if listener.is_none() && bucket.is_none() {
        return Ok(None);
    }
    // Tokens and certificates reload by themselves, but habit sends this signal.
    drop(signal(SignalKind::hangup())?);
    let file = settings.dir.join("purges");
    let (ledger, is_damaged) = Ledger::open(file.clone());
    // A failure is logged, and the replica starts on its own disk.
    let is_synced = match &bucket {
        Some(bucket) => bucket.sync(&ledger).await.is_ok(),
        None => false,
    };
    ensure!(
        is_synced || !is_damaged,
        "{} is damaged, so purged results could be served: remove it, and repeat the purges",
        file.display()
    );
    let toolchains = Toolchains::identify(&options.toolchain, &daemon.runner)?;
    let replica = Replica::new(daemon.clone(), settings.limits(), ledger, bucket, toolchains);
    let replica = Arc::new(replica);
    *daemon.farm.replica.write() = Some(replica.clone());
    tokio::spawn(replica.clone().run());
    Ok(listener.map(|listener| serve(replica, listener)))
}

impl FarmOptions {
    async fn listener(&self) -> Result<Option<Listener>> {
        let Some(address) = self.listen.clone() else { return Ok(None) };
        let options = ListenOptions {
            address,
            token_file: self.token_file.clone(),
            certificate: self.tls_cert.clone(),
            private_key: self.tls_key.clone(),
            client_ca: self.tls_client_ca.clone(),
        };
        Ok(Some(Listener::open(&options).await?))
    }
}

async fn serve(replica: Arc<Replica>, listener: Listener) -> Result<()> {
    let tokens = listener.tokens.clone();
    let largest = replica.limits.input_bytes.max(replica.limits.result_bytes) + (16 << 20);
    let farm = FarmServer::new(FarmService { replica: replica.clone(), tokens: tokens.clone() })
        .max_decoding_message_size(largest as usize);
    let services = crate::services::routes(&replica.daemon).await?.add_service(farm);
    if let Err(why) = replica.toolchains.ready() {
        tracing::info!("remote compiles are refused: {why}");
    }
    let ending = replica.daemon.life.ending();
    let router = monitor::add_routes(services.into_axum_router(), replica);
    let router = guard(router, tokens, Caller::of_grant);
    tracing::info!("serving the farm on {}", listener.url()?);
    Ok(listener.serve(router, ending).await?)
}
