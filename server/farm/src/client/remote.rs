//! Has the farm compile a miss. Whatever goes wrong there, this machine compiles it instead.

use super::link::LinkError;
use super::uplink::Uplink;
use crate::offer::{for_remote, is_withheld, offer};
use crate::packing::pack;
use bytes::Bytes;
use shadercache_actions::{Compile, Compiled, Gate, Plan};
use shadercache_engine::{Action, Context, Executed, Executor, Reuse, async_trait};
use shadercache_model::{FilePath, Outcome, RequestError, Role};
use shadercache_proto::remote_reply::Turn as Reply;
use shadercache_proto::remote_request::Turn as Request;
use shadercache_proto::{Contents, Finished, RemoteJob, convert};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

/// A local worker takes this long to start, and then works off a short queue sooner than the farm.
const HEAD_START: Duration = Duration::from_millis(200);

pub struct RemoteExecutor {
    uplink: Arc<Uplink>,
    head_start: Option<Duration>,
}

/// Why the farm did not compile. `stats` counts each text.
#[derive(Debug, thiserror::Error)]
enum RemoteError {
    #[error(transparent)]
    Caller(#[from] RequestError),
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error("the token's role is read")]
    Role,
    #[error("{0}")]
    NoCompiling(String),
    #[error("the farm does not have this build of {0}")]
    NoToolchain(&'static str),
    #[error("the farm ran past the time limit (SHADERCACHE_MAX_COMPILE_TIME)")]
    Timeout,
    #[error("the farm asked for what was not offered")]
    NotOffered,
    /// A compile that went on without the file might succeed, with another result.
    #[error("the farm asked for {0}, which is outside the build or past a limit")]
    Withheld(FilePath),
    #[error("the farm's result does not fit the files")]
    Misfit,
    #[error("the compile failed on the farm, or cannot be stored")]
    Failed,
}

#[async_trait]
impl Executor<Compile> for RemoteExecutor {
    fn is_remote(&self) -> bool {
        true
    }

    fn head_start(&self) -> Option<Duration> {
        self.head_start
    }

    async fn execute(
        &self,
        context: &Context,
        compile: &Arc<Compile>,
        _: Reuse,
    ) -> Result<Executed<Compiled>, RequestError> {
        let why = match self.attempt(context, compile).await {
            Ok(executed) => return Ok(executed),
            Err(RemoteError::Caller(error)) => return Err(error),
            Err(why) => why.to_string(),
        };
        tracing::debug!(why, "not compiled on the farm");
        self.uplink.link.note_not_remote(&why);
        match &compile.plan {
            Plan::MissingTool(missing) => Err(RequestError::MissingTool(format!(
                "{missing}. The farm cannot build it: {why}"
            ))),
            _ => Ok(Executed::Declined),
        }
    }
}

impl RemoteExecutor {
    /// Unless it `is_first`, a miss goes out only if it has to wait for a core here.
    pub(crate) fn new(uplink: Arc<Uplink>, is_first: bool) -> Self {
        Self { uplink, head_start: (!is_first).then_some(HEAD_START) }
    }

    async fn attempt(
        &self,
        context: &Context,
        compile: &Compile,
    ) -> Result<Executed<Compiled>, RemoteError> {
        let Uplink { link, engine, .. } = &*self.uplink;
        self.check_farm(compile).await?;
        let mut gate = compile.gate();
        gate.scan().await?;
        let (key, seen) = (compile.key(), gate.seen());
        let known = engine.local().lookup(key, &[]).await;
        let finished =
            tokio::time::timeout(context.limits.compile_time(), self.run(compile, &mut gate));
        let Finished { outcome, parcel } = finished.await.map_err(|_| RemoteError::Timeout)??;
        let Outcome { run, hit: was_stored, mut inputs, .. } = outcome.unwrap_or_default().into();
        // A batch goes on to watch these.
        inputs.retain(|input| gate.may_inspect(input));
        let succeeded = run.as_ref().is_some_and(|run| run.status == 0);
        let unkeyed = Executed::Unkeyed { output: Compiled::stored(run, inputs), was_stored };
        let executed = match (&compile.plan, parcel) {
            (Plan::MissingTool(_), _) => unkeyed,
            // It is replayed like any other entry, as a file may have been saved meanwhile.
            (_, Some(sent)) => {
                let found = self.uplink.candidates(key, vec![sent], false);
                let hit = engine.adopt(context, compile, &*self.uplink, &found).await?;
                Executed::Adopted { hit: hit.ok_or(RemoteError::Misfit)?, was_stored }
            }
            (Plan::Pipeline(..), None) if succeeded => unkeyed,
            // A failure may be the farm's fault, and without a manifest entry nothing shows that a
            // result is what the user's own compiler would give.
            _ => return Err(RemoteError::Failed),
        };
        tracing::info!(
            source = compile.label(),
            was_stored,
            "the farm has answered a remote compile"
        );
        link.count(|status| {
            *if was_stored { &mut status.hits } else { &mut status.remote_compiles } += 1
        });
        if let Some(known) = known.filter(|_| !was_stored) {
            compile.explain(&known.manifest, &seen, String::new());
        }
        Ok(executed)
    }

    /// Spares the farm a job that it has already said it would refuse.
    async fn check_farm(&self, compile: &Compile) -> Result<(), RemoteError> {
        let link = &self.uplink.link;
        if has_local_tools(compile) {
            link.trouble().map_or(Ok(()), Err)?;
        } else {
            // With no other way to build, even a slow farm is worth waiting for.
            link.greet().await?;
        }
        let handshake = link.handshake();
        let welcome = &handshake.welcome;
        if !handshake.may(Role::Compile) {
            return Err(RemoteError::Role);
        }
        if !welcome.no_compiling.is_empty() {
            return Err(RemoteError::NoCompiling(welcome.no_compiling.clone()));
        }
        let is_listed =
            welcome.toolchains.iter().any(|listed| listed.stands_for(&compile.job.toolchain));
        if matches!(compile.plan, Plan::Own) && !is_listed {
            return Err(RemoteError::NoToolchain(compile.job.compiler.name()));
        }
        Ok(())
    }

    async fn run(&self, compile: &Compile, gate: &mut Gate<'_>) -> Result<Finished, RemoteError> {
        let hints = &self.uplink.prefetch_hints;
        let foreseen = hints.foresee(compile, gate).await?;
        let (mut contents, has_tools) = (HashMap::new(), has_local_tools(compile));
        let job = RemoteJob {
            begin: Some(for_remote(compile)),
            offer: Some(offer(foreseen, &mut contents)),
            host: self.uplink.host.clone(),
            key: if has_tools { Bytes::from_owner(compile.key()) } else { Bytes::new() },
            ..RemoteJob::default()
        };
        let mut session = self.uplink.link.compile(compile.key(), job, has_tools).await?;
        loop {
            match session.receive().await? {
                Reply::Lack(lack) => {
                    // Each is taken out, so that a farm cannot have one file packed a million times.
                    let packed = lack.tickets.iter().map(|it| pack(&contents.remove(it)?).ok());
                    let packed = packed.collect::<Option<_>>().ok_or(RemoteError::NotOffered)?;
                    session.send(Request::Contents(Contents { packed }));
                }
                Reply::Need(need) => {
                    let queries = convert::all(need.questions);
                    hints.note(compile, gate, &queries);
                    let files = gate.need(queries).await?;
                    if let Some(withheld) = files.iter().find(|file| is_withheld(file)) {
                        return Err(RemoteError::Withheld(withheld.query.path.clone()));
                    }
                    session.send(Request::Offer(offer(files, &mut contents)));
                }
                Reply::Finished(finished) => return Ok(finished),
                Reply::Working(_) => {}
            }
        }
    }
}

fn has_local_tools(compile: &Compile) -> bool {
    !matches!(compile.plan, Plan::MissingTool(_))
}
