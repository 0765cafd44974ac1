//! Has the client run its own compiler: a fork from a fork server, or else a new process. It also
//! gets the pipelines whose tools this daemon cannot run.

use super::session::Session;
use shadercache_actions::{Compile, Compiled, Workers};
use shadercache_engine::{Context, Executed, Executor, Reuse, async_trait, blocking};
use shadercache_model::RequestError;
use std::sync::Arc;

pub struct ClientExecutor<'a> {
    pub session: &'a Session,
    pub workers: &'a Arc<Workers>,
}

#[async_trait]
impl Executor<Compile> for ClientExecutor<'_> {
    fn can_be_withdrawn(&self) -> bool {
        false
    }

    async fn execute(
        &self,
        context: &Context,
        compile: &Arc<Compile>,
        reuse: Reuse,
    ) -> Result<Executed<Compiled>, RequestError> {
        // The daemon has only the client's word for what a leased compile gave.
        if !context.caller.is_local() || !compile.plan.can_be_leased() {
            return Ok(Executed::Declined);
        }
        // It stays alive for as long as this holds it.
        let mut fork_server = None;
        let may_fork = reuse == Reuse::All && !compile.job.invocation.needs_client();
        if may_fork && compile.job.compiler.fork_server.is_some() {
            let (workers, compile) = (self.workers.clone(), compile.clone());
            let started = blocking(move || {
                let (runner, job) = (&workers.runner, &compile.job);
                runner.fork_server(&runner.tool_of_client(job.compiler, &job.toolchain)?)
            });
            fork_server = started
                .await?
                .inspect_err(|error| tracing::debug!(%error, "leasing a cold run"))
                .ok();
        }
        let address = fork_server.as_ref().map(|server| server.address.clone().into());
        let report = self.session.lease(address).await?;
        Ok(Executed::Ran { warm: report.warm, output: compile.output(report, true) })
    }
}
