//! The `Compiler` service: the requests of the launcher, of occ's command line and of batches.

use super::comparison::{CompareFirst, Comparer};
use super::contexts::Contexts;
use super::deadline::Deadline;
use super::hook;
use super::lease::ClientExecutor;
use super::payoff::Payoffs;
use super::session::{Messages, Opening, Session};
use crate::replacement::Replacement;
use shadercache_actions::{Compilers, Plan};
use shadercache_engine::{Busy, Caller, Context, Executor, Reuse, Shutdown};
use shadercache_farm::caller_of;
use shadercache_model::RequestError::{self, Aborted, MissingTool, Unsupported};
use shadercache_model::{self as model, Begin, CompileRequest, Outcome, Preferences, RELEASE};
use shadercache_proto::compiler_server::Compiler;
use shadercache_proto::{ClientTurn, to_status};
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
        let (session, messages) = Session::new(call.into_inner(), deadline, &caller);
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
        let mut opening = session.begin().await?;
        let mut ending = None;
        loop {
            let begin = match opening {
                Opening::Begin(begin) => *begin,
                Opening::OtherRelease(release) => {
                    if caller.is_local() {
                        self.replacement.make_way_for_release(&release);
                    }
                    return Err(Unsupported(format!("the daemon is of release {RELEASE}")));
                }
            };
            let keep_open = begin.keep_open;
            session.conclude(self.answer(caller.clone(), begin, session).await?).await?;
            drop(busy);
            if !keep_open {
                return Ok(());
            }
            opening = tokio::select! {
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
        begin: Begin,
        session: &Arc<Session>,
    ) -> Result<Outcome, RequestError> {
        let Begin { request, preferences, priority, compares_conditions, runs_first_part, .. } =
            begin;
        let is_wanted = caller.is_local() && compares_conditions;
        let request = match request {
            model::Request::Compile(request) => request,
            model::Request::Hooked(request) => {
                let answer = hook::answer(
                    &self.compilers,
                    &self.contexts,
                    caller,
                    &preferences,
                    request,
                    session,
                );
                return Box::pin(answer).await;
            }
        };
        let context = self.contexts.of(caller, &preferences).await?.with_priority(priority);
        let comparer = Comparer::new(session, &self.replacement, is_wanted);
        let Compilers { workers, engine, .. } = &*self.compilers;
        let client =
            ClientExecutor { session, workers, engine, payoffs: &self.payoffs, runs_first_part };
        let answer = self.get_or_compile(context, &preferences, request, client, &comparer).await;
        // A daemon outside this one's sandbox may find the tool or the file that this one lacks.
        if let Err(MissingTool(_) | Unsupported(_) | Aborted(_)) = answer {
            Box::pin(comparer.compare()).await?;
        }
        answer
    }

    async fn get_or_compile(
        &self,
        mut context: Context,
        preferences: &Preferences,
        request: CompileRequest,
        client: ClientExecutor<'_>,
        comparer: &Comparer<'_>,
    ) -> Result<Outcome, RequestError> {
        let farm = &self.contexts.farm;
        let (programs, files) = (farm.programs(&context.caller), client.session.clone());
        let compile = self.compilers.prepare(&context, &programs, request, files).await?;
        let remote = farm.remote_executors(&context.caller, preferences, &compile.plan);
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
