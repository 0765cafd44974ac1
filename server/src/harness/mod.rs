//! The `Harness` service: shaders from memory, the caller's own entries, and CTS cache files.
//!
//! A [`Session`] takes calls in order and answers what is stored at once. A call that needs tools
//! becomes a `plan`, and on a `miss` a task of its own, which `execute`s the plan.

mod cts;
mod execute;
mod miss;
mod plan;
mod session;

use crate::caller::Caller;
use crate::daemon::Daemon;
use futures_util::future::{FutureExt, ready};
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use session::Session;
use shadercache_proto::harness_server::{Harness, HarnessServer};
use shadercache_proto::{
    CtsChunk, CtsImported, HarnessCall, HarnessContext, HarnessReply, MAX_HARNESS_MESSAGE_BYTES,
    Verdict,
};
use std::sync::Arc;
use tonic::{Request, Response, Status, Streaming};

/// A stream is not read further while this many of its calls are unanswered.
const WINDOW: usize = 64;

type Answer<T> = Result<Response<T>, Status>;
type Messages<T> = BoxStream<'static, Result<T, Status>>;

pub struct HarnessService(Arc<Daemon>);

pub fn service(daemon: &Arc<Daemon>) -> HarnessServer<HarnessService> {
    HarnessServer::new(HarnessService(daemon.clone()))
        .max_decoding_message_size(MAX_HARNESS_MESSAGE_BYTES)
}

#[tonic::async_trait]
impl Harness for HarnessService {
    type StreamStream = Messages<HarnessReply>;
    type ExportCtsStream = Messages<CtsChunk>;

    async fn call(&self, request: Request<HarnessCall>) -> Answer<HarnessReply> {
        let mut session = Session::new(&self.0, Caller::of(&request)?);
        Ok(Response::new(session.take(request.into_inner()).await.await))
    }

    async fn stream(&self, request: Request<Streaming<HarnessCall>>) -> Answer<Self::StreamStream> {
        let session = Session::new(&self.0, Caller::of(&request)?);
        let calls = request.into_inner().take_until(Box::pin(self.0.life.ending()));
        let taken = stream::try_unfold((session, calls), |(mut session, mut calls)| async {
            let Some(call) = calls.try_next().await? else { return Ok(None) };
            let reply = session.take(call).await;
            Ok(Some((async { Ok(reply.await) }, (session, calls))))
        });
        // A clean end would say that every call was answered.
        let cut_short = stream::once(ready(self.0.life.ending())).filter_map(|ending| {
            ready(
                ending.now_or_never().map(|()| Err(Status::unavailable("the daemon is stopping"))),
            )
        });
        Ok(Response::new(taken.try_buffer_unordered(WINDOW).chain(cut_short).boxed()))
    }

    async fn import_cts(&self, request: Request<Streaming<CtsChunk>>) -> Answer<CtsImported> {
        cts::import(&self.0, Caller::of(&request)?, request.into_inner()).await.map(Response::new)
    }

    async fn export_cts(&self, request: Request<HarnessContext>) -> Answer<Self::ExportCtsStream> {
        Ok(Response::new(cts::export(&self.0, Caller::of(&request)?).boxed()))
    }
}

/// Why a call has no result.
struct Refusal(Verdict, String);

impl Refusal {
    fn invalid(cause: impl ToString) -> Self {
        Self(Verdict::Invalid, cause.to_string())
    }

    fn failed(cause: impl ToString) -> Self {
        Self(Verdict::Failed, cause.to_string())
    }
}

impl From<Status> for Refusal {
    fn from(status: Status) -> Self {
        let denied = status.code() == tonic::Code::PermissionDenied;
        Self(if denied { Verdict::Denied } else { Verdict::Failed }, status.message().into())
    }
}

impl From<Refusal> for HarnessReply {
    fn from(Refusal(verdict, log): Refusal) -> Self {
        Self { verdict: verdict.into(), log, ..Self::default() }
    }
}
