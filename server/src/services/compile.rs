//! The `Compiler` service: the requests of the launcher, of occ's command line and of batches.

use super::contexts::Contexts;
use super::deadline::Deadline;
use super::lease::ClientExecutor;
use super::session::{Messages, Session};
use shadercache_actions::Compilers;
use shadercache_engine::{Busy, Caller, Executor, Shutdown};
use shadercache_farm::caller_of;
use shadercache_model::{RELEASE, RequestError};
use shadercache_proto::compiler_server::Compiler;
use shadercache_proto::session::Outcome;
use shadercache_proto::{Begin, ClientTurn, to_status};
use std::sync::Arc;
use tonic::{Request, Response, Status, Streaming};

pub struct CompileService {
    pub compilers: Arc<Compilers>,
    pub contexts: Contexts,
    pub shutdown: Shutdown,
    /// Whether a client started this daemon, and so would start another.
    pub is_replaceable: bool,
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
            self.make_way_for(&begin.release);
        }
        let farm = &self.contexts.farm;
        let (programs, remote) = (farm.programs(&caller), farm.remote_executor(&caller, &begin));
        let context = self.contexts.of(caller, &begin.preferences.take().unwrap_or_default()).await;
        let compile = self.compilers.prepare(&context, &programs, begin, session.clone()).await?;
        let client = ClientExecutor { session, workers: &self.compilers.workers };
        let remote = remote.as_ref().map(|remote| remote as &dyn Executor<_>);
        self.compilers.answer(&context, &compile, remote, Some(&client)).await
    }

    /// Ends for the daemon of a client of another release, if that is an upgrade or this program
    /// has been replaced. Two installations that share a cache do not take turns for ever.
    fn make_way_for(&self, release: &str) {
        let is_newer =
            || semver::Version::parse(release).ok() > semver::Version::parse(RELEASE).ok();
        let is_replaced = || !std::env::current_exe().is_ok_and(|program| program.exists());
        if self.is_replaceable && release != RELEASE && (is_newer() || is_replaced()) {
            self.shutdown.begin("a client of another release has come");
        }
    }
}
