//! The `Compiler` service: the requests of the launcher, of occ's command line and of batches.

use super::comparison::{CompareFirst, Comparer};
use super::contexts::Contexts;
use super::deadline::Deadline;
use super::hook;
use super::lease::ClientExecutor;
use super::payoff::Payoffs;
use super::session::{Messages, Session};
use crate::replacement::Replacement;
use shadercache_actions::{Compilers, Plan};
use shadercache_engine::{Busy, Caller, Executor, Reuse, Shutdown};
use shadercache_farm::caller_of;
use shadercache_model::Outcome;
use shadercache_model::RequestError::{self, Aborted, MissingTool, Unsupported};
use shadercache_proto::compiler_server::Compiler;
use shadercache_proto::{Begin, ClientTurn, begin::Job, to_status};
use std::sync::Arc;
use tonic::{Request, Response, Status, Streaming};

pub struct CompileService {
    pub compilers: Arc<Compilers>,
    pub contexts: Contexts,
    pub payoffs: Payoffs,
    pub shutdown: Shutdown,
    pub replacement: Arc<Replacement>,
}

pub struct Grpc(pub Arc<CompileService>);

#[tonic::async_trait]
impl Compiler for Grpc {
    type CompileStream = Messages;

    async fn compile(
        &self,
        call: Request<Streaming<ClientTurn>>,
    ) -> Result<Response<Messages>, Status> {
        let (caller, deadline) = (caller_of(&call)?, Deadline::for_sender_of(&call));
        let (session, messages) = Session::new(call.into_inner(), deadline);
        self.0.clone().spawn(caller, session).map_err(to_status)?;
        Ok(Response::new(messages))
    }
}

impl CompileService {
    /// Serves the session until it ends or its client leaves.
    pub fn spawn(
        self: Arc<Self>,
        caller: Caller,
        session: Arc<Session>,
    ) -> Result<(), RequestError> {
        let busy = self.shutdown.admit()?;
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = session.withdrawn() => {}
                ended = self.serve(caller, &session, busy) => {
                    if let Err(error) = ended {
                        session.fail(error).await;
                    }
                }
            }
        });
        Ok(())
    }

    /// Answers one request, or as many as the client keeps the stream open for.
    async fn serve(
        &self,
        caller: Caller,
        session: &Arc<Session>,
        mut busy: Busy,
    ) -> Result<(), RequestError> {
        let mut begin = session.begin().await?;
        let mut ending = None;
        loop {
            let keep_open = begin.keep_open;
            session.conclude(self.answer(caller.clone(), begin, session).await?).await?;
            drop(busy);
            if !keep_open {
                return Ok(());
            }
            begin = tokio::select! {
                biased;
                () = ending.get_or_insert_with(|| Box::pin(self.shutdown.begun())) => return Ok(()),
                next = session.begin_again() => next?,
            };
            busy = self.shutdown.admit()?;
        }
    }

    async fn answer(
        &self,
        caller: Caller,
        mut begin: Begin,
        session: &Arc<Session>,
    ) -> Result<Outcome, RequestError> {
        if caller.is_local() {
            self.replacement.make_way_for_release(&begin.release);
        }
        if let Some(Job::Hooked(hooked)) = begin.job.take_if(|job| matches!(job, Job::Hooked(_))) {
            let (compilers, contexts) = (&self.compilers, &self.contexts);
            return Box::pin(hook::answer(compilers, contexts, caller, (begin, hooked), session))
                .await;
        }
        let is_wanted = caller.is_local() && begin.compares_conditions;
        let comparer = Comparer::new(session, &self.replacement, is_wanted);
        let answer = self.get_or_compile(caller, begin, session, &comparer).await;
        // A daemon outside this one's sandbox may find the tool or the file that this one lacks.
        if let Err(MissingTool(_) | Unsupported(_) | Aborted(_)) = answer {
            Box::pin(comparer.compare()).await?;
        }
        answer
    }

    async fn get_or_compile(
        &self,
        caller: Caller,
        mut begin: Begin,
        session: &Arc<Session>,
        comparer: &Comparer<'_>,
    ) -> Result<Outcome, RequestError> {
        let farm = &self.contexts.farm;
        let (programs, remote) = (farm.programs(&caller), farm.remote_executors(&caller, &begin));
        let preferences = begin.preferences.take().unwrap_or_default();
        let context = self.contexts.of(caller, &preferences).await?;
        let mut context = context.with_priority(begin.priority().into());
        let runs_first_part = begin.runs_first_part;
        let request = begin.try_into()?;
        let compile = self.compilers.prepare(&context, &programs, request, session.clone()).await?;
        let Compilers { workers, engine, .. } = &*self.compilers;
        let client =
            ClientExecutor { session, workers, engine, payoffs: &self.payoffs, runs_first_part };
        let remote: Vec<&dyn Executor<_>> = remote.iter().map(Box::as_ref).collect();
        let compare_first = CompareFirst { comparer };
        let mut all = remote.clone();
        if !matches!(compile.plan, Plan::MissingTool(_)) {
            all.insert(0, &compare_first);
        }
        let answer = self.compilers.answer(&context, &compile, &all, Some(&client)).await;
        if !comparer.client_compiles() {
            return answer;
        }
        context.reuse = Reuse::Results;
        Box::pin(self.compilers.answer(&context, &compile, &remote, Some(&client))).await
    }
}
