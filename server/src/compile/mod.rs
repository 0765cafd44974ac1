//! The `Compile` dialogue: key, look up, wait for an equal compile, compile, store, deliver.

mod build;
mod client_files;
mod dialogue;
pub mod direct;
mod explanation;
pub mod farm;
mod inputs;
mod keeping;
mod launch;
mod lookup;
mod patience;
mod recheck;
mod request;

use crate::caller::{Caller, Role};
use crate::daemon::Daemon;
use crate::farm::Whence;
use bytes::Bytes;
use dialogue::{Dialogue, Turns};
use lookup::{Found, Hit};
use patience::Patience;
use request::Request;
use shadercache_proto::compiler_server::Compiler;
use shadercache_proto::daemon_turn::Turn;
use shadercache_proto::{ClientTurn, Outcome, Report};
use std::sync::Arc;
use tonic::{Code, Response, Status, Streaming};

pub struct CompileService(pub Arc<Daemon>);

#[tonic::async_trait]
impl Compiler for CompileService {
    type CompileStream = Turns;

    async fn compile(
        &self,
        call: tonic::Request<Streaming<ClientTurn>>,
    ) -> Result<Response<Turns>, Status> {
        let (daemon, caller) = (self.0.clone(), Caller::of(&call)?);
        let client = Patience::with_sender_of(&call);
        let (dialogue, turns) = Dialogue::new(call.into_inner());
        spawn(daemon, caller, dialogue.with_patience(client))?;
        Ok(Response::new(turns))
    }
}

fn spawn(daemon: Arc<Daemon>, caller: Caller, dialogue: Dialogue) -> Result<(), Status> {
    let busy = daemon.life.admit()?;
    tokio::spawn(async move {
        let _busy = busy;
        tokio::select! {
            outcome = answer(&daemon, caller, &dialogue) => dialogue.end(outcome.map(Turn::Outcome)).await,
            () = dialogue.withdrawn() => {}
        }
    });
    Ok(())
}

async fn answer(
    daemon: &Arc<Daemon>,
    caller: Caller,
    dialogue: &Dialogue,
) -> Result<Outcome, Status> {
    let begin = dialogue.begin().await?;
    daemon.life.meet(&caller, &begin.release);
    let toolless = farm::toolless::Toolless::prepare(daemon, &caller, &begin);
    let request = match (Request::new(daemon, caller, begin).await, toolless) {
        (Err(missing), Some(toolless)) if missing.code() == Code::NotFound => {
            return toolless.build(daemon, dialogue, &missing).await;
        }
        (request, _) => Arc::new(request?),
    };
    daemon.adopt(&request.caller, &request.preferences);
    let _flight = match lookup::find_or_lead(daemon, &request, dialogue).await? {
        Found::Hit(hit) => return serve(daemon, &request, dialogue, *hit, Whence::Local).await,
        Found::Nothing(flight) => flight,
    };
    if let Some(hit) = farm::shared::find(daemon, &request, dialogue).await? {
        return serve(daemon, &request, dialogue, hit, Whence::Tier).await;
    }
    if let Some(outcome) = farm::remote::compile(daemon, &request, dialogue).await? {
        return Ok(outcome);
    }
    compile(daemon, request, dialogue).await
}

async fn compile(
    daemon: &Arc<Daemon>,
    request: Arc<Request>,
    dialogue: &Dialogue,
) -> Result<Outcome, Status> {
    daemon.statistics.miss();
    request.tier.note_miss();
    request.caller.require(Role::Compile)?;
    let compiled = match &request.plan {
        Some(plan) => build::compile(daemon, &request, plan, dialogue).await?,
        None => launch::compile(daemon, &request, dialogue).await?,
    };
    let run = compiled.report.run.clone().filter(|_| !compiled.is_delivered);
    let inputs = request.inputs_in(&compiled.report);
    let id = daemon
        .blocking(move |daemon| keeping::keep_miss(daemon, &request, &compiled.report))
        .await?;
    Ok(Outcome {
        run,
        inputs,
        entry_id: id.map(Bytes::from_owner).unwrap_or_default(),
        ..Outcome::default()
    })
}

async fn serve(
    daemon: &Arc<Daemon>,
    request: &Arc<Request>,
    dialogue: &Dialogue,
    hit: Hit,
    whence: Whence,
) -> Result<Outcome, Status> {
    request.tier.note_hit(&hit.entry, whence);
    if recheck::is_due(request) {
        return recheck::run(daemon, request, dialogue, hit).await;
    }
    daemon.statistics.hit(hit.entry.compile_micros);
    let entry_id = Bytes::from_owner(hit.entry.id);
    let inputs = request.inputs_of(&hit.entry);
    Ok(Outcome { run: Some(hit.run), hit: true, entry_id, inputs, ..Outcome::default() })
}

pub struct Compiled {
    report: Report,
    /// Whether the client ran the compiler, and so has the result already.
    is_delivered: bool,
}
