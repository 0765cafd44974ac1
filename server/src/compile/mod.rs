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
use crate::life::Busy;
use bytes::Bytes;
use dialogue::{Dialogue, Turns};
use lookup::{Found, Hit};
use patience::Patience;
use request::Request;
use shadercache_proto::compiler_server::Compiler;
use shadercache_proto::{Begin, ClientTurn, Outcome, Report};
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
        tokio::select! {
            biased;
            () = dialogue.withdrawn() => {}
            ended = converse(&daemon, caller, &dialogue, busy) => {
                if let Err(status) = ended {
                    dialogue.fail(status).await;
                }
            }
        }
    });
    Ok(())
}

/// Answers one request, or as many as the client keeps the stream open for.
async fn converse(
    daemon: &Arc<Daemon>,
    caller: Caller,
    dialogue: &Dialogue,
    mut busy: Busy,
) -> Result<(), Status> {
    let mut begin = dialogue.begin().await?;
    let mut ending = std::pin::pin!(daemon.life.ending());
    loop {
        let keep_open = begin.keep_open;
        dialogue.conclude(answer(daemon, caller.clone(), begin, dialogue).await?).await?;
        drop(busy);
        if !keep_open {
            return Ok(());
        }
        begin = tokio::select! {
            biased;
            () = &mut ending => return Ok(()),
            next = dialogue.begin_again() => next?,
        };
        busy = daemon.life.admit()?;
    }
}

/// Each request's task is as large as this future, so all that a hit does not need is boxed.
async fn answer(
    daemon: &Arc<Daemon>,
    caller: Caller,
    begin: Begin,
    dialogue: &Dialogue,
) -> Result<Outcome, Status> {
    daemon.life.meet(&caller, &begin.release);
    let toolless = farm::toolless::Toolless::prepare(daemon, &caller, &begin);
    let request = match (Box::pin(Request::new(daemon, caller, begin)).await, toolless) {
        (Err(missing), Some(toolless)) if missing.code() == Code::NotFound => {
            return Box::pin(toolless.build(daemon, dialogue, &missing)).await;
        }
        (request, _) => Arc::new(request?),
    };
    daemon.adopt(&request.caller, &request.preferences);
    match lookup::find_or_lead(daemon, &request, dialogue).await? {
        Found::Hit(hit) => serve(daemon, &request, dialogue, hit, Whence::Local).await,
        Found::Nothing(_flight) => Box::pin(miss(daemon, &request, dialogue)).await,
    }
}

async fn miss(
    daemon: &Arc<Daemon>,
    request: &Arc<Request>,
    dialogue: &Dialogue,
) -> Result<Outcome, Status> {
    if let Some(hit) = farm::shared::find(daemon, request, dialogue).await? {
        return serve(daemon, request, dialogue, Box::new(hit), Whence::Tier).await;
    }
    if let Some(outcome) = farm::remote::compile(daemon, request, dialogue).await? {
        return Ok(outcome);
    }
    daemon.statistics.miss();
    request.tier.note_miss();
    request.caller.require(Role::Compile)?;
    let Compiled { report, is_delivered } = match &request.plan {
        Some(plan) => build::compile(daemon, request, plan, dialogue).await?,
        None => launch::compile(daemon, request, dialogue).await?,
    };
    let (run, inputs) = (report.run.clone().filter(|_| !is_delivered), request.inputs_in(&report));
    let entry_id = keeping::keep_miss(daemon, request, report).await?;
    let entry_id = entry_id.map(Bytes::from_owner).unwrap_or_default();
    Ok(Outcome { run, inputs, entry_id, ..Outcome::default() })
}

async fn serve(
    daemon: &Arc<Daemon>,
    request: &Arc<Request>,
    dialogue: &Dialogue,
    hit: Box<Hit>,
    whence: Whence,
) -> Result<Outcome, Status> {
    request.tier.note_hit(&hit.entry, whence);
    if recheck::is_due(request) {
        return Box::pin(recheck::run(daemon, request, dialogue, *hit)).await;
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
