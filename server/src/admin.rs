//! The `Admin` service.

use crate::caller::Caller;
use crate::daemon::Daemon;
use crate::inspect::{self, Replies};
use crate::pulse;
use shadercache_command::Compiler;
use shadercache_proto::admin_server::Admin;
use shadercache_proto::{
    Build, Empty, EntryName, Evicted, Launch, Residency, ShownEntry, Statistics, StatsRequest,
    Stopping, Tools, UncacheableCall, VerifyProgress,
};
use std::sync::Arc;
use tonic::{Request, Response, Status};

pub struct AdminService(pub Arc<Daemon>);

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl Admin for AdminService {
    type VerifyStream = Replies<VerifyProgress>;
    type ShowStream = Replies<ShownEntry>;

    async fn stats(&self, request: Request<StatsRequest>) -> Answer<Statistics> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        caller.require_local()?;
        self.0.adopt(&caller, &request.preferences.unwrap_or_default());
        let usage = self.0.blocking(|daemon| daemon.cache.store.usage()).await?;
        Ok(Response::new(Statistics {
            entries: usage.entries,
            bytes: usage.bytes,
            daemon_pid: std::process::id(),
            ..self.0.statistics.read(request.zero)
        }))
    }

    async fn count_uncacheable(&self, request: Request<UncacheableCall>) -> Answer<Empty> {
        Caller::of(&request)?.require_local()?;
        let UncacheableCall { reason, call } = request.into_inner();
        self.0.statistics.uncacheable(&reason);
        if let Some(call) = call {
            self.0.journal.note(call, self.0.cache.store.max_size());
        }
        Ok(Response::new(Empty {}))
    }

    async fn check_residency(&self, request: Request<Launch>) -> Answer<Residency> {
        Caller::of(&request)?.require_local()?;
        let launch = request.into_inner();
        let compiler = Compiler::named(&launch.compiler)
            .ok_or_else(|| Status::not_found("unknown compiler"))?;
        let check = move |daemon: &Daemon| {
            let tool =
                daemon.runner.tool_of_client(compiler, &launch.toolchain.unwrap_or_default());
            daemon.runner.check_residency(&tool.map_err(|error| error.to_string())?)
        };
        let verdict = self.0.on_a_core(check).await?;
        Ok(Response::new(Residency {
            warm: verdict.is_ok(),
            reason: verdict.err().unwrap_or_default(),
        }))
    }

    async fn ping(&self, request: Request<Empty>) -> Answer<Empty> {
        Caller::of(&request)?.require_local()?;
        pulse::beat(&self.0).await;
        let _ = std::fs::remove_file(self.0.places.unresponsive_note());
        Ok(Response::new(Empty {}))
    }

    async fn verify(&self, request: Request<Empty>) -> Answer<Self::VerifyStream> {
        Caller::of(&request)?.require_local()?;
        Ok(Response::new(inspect::verify(&self.0)))
    }

    async fn show(&self, request: Request<EntryName>) -> Answer<Self::ShowStream> {
        Caller::of(&request)?.require_local()?;
        Ok(Response::new(inspect::show(&self.0, request.into_inner())))
    }

    async fn evict(&self, request: Request<EntryName>) -> Answer<Evicted> {
        Caller::of(&request)?.require_local()?;
        let evict = move |daemon: &Daemon| inspect::evict(&daemon.cache.store, request.get_ref());
        Ok(Response::new(Evicted { entries: self.0.blocking(evict).await? }))
    }

    async fn find_tools(&self, request: Request<Build>) -> Answer<Tools> {
        Caller::of(&request)?.require_local()?;
        let tools = crate::toolbox::survey(request.get_ref()).map_err(Status::not_found)?;
        Ok(Response::new(Tools { tools }))
    }

    async fn clear(&self, request: Request<Empty>) -> Answer<Empty> {
        Caller::of(&request)?.require_local()?;
        self.0.blocking(|daemon| daemon.cache.clear()).await??;
        Ok(Response::new(Empty {}))
    }

    async fn stop(&self, request: Request<Empty>) -> Answer<Stopping> {
        Caller::of(&request)?.require_local()?;
        self.0.life.end("asked to stop");
        Ok(Response::new(Stopping { daemon_pid: std::process::id() }))
    }
}
