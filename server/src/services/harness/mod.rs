//! The `Harness` service: shaders from memory, the caller's own entries, and CTS cache files.

mod calls;
mod cts;
mod plan;

use super::contexts::Contexts;
use super::own_thread::on_own_thread_while_heavy;
use calls::Calls;
use futures_util::future::ready;
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use shadercache_actions::Compilers;
use shadercache_engine::Shutdown;
use shadercache_farm::caller_of;
use shadercache_proto::harness_server::Harness;
use shadercache_proto::{
    CtsChunk, CtsImported, HarnessCall, HarnessContext, HarnessReply, to_status,
};
use std::sync::Arc;
use tonic::{Request, Response, Status, Streaming};

/// A stream is not read further while this many of its calls are unanswered.
const WINDOW: usize = 64;

type Answer<T> = Result<Response<T>, Status>;
type Messages<T> = BoxStream<'static, Result<T, Status>>;

pub struct HarnessService {
    pub compilers: Arc<Compilers>,
    pub contexts: Contexts,
    pub shutdown: Shutdown,
}

impl HarnessService {
    fn calls<T>(&self, call: &Request<T>) -> Result<Calls, Status> {
        Ok(Calls::new(
            self.compilers.clone(),
            self.contexts.clone(),
            self.shutdown.clone(),
            caller_of(call)?,
        ))
    }
}

#[tonic::async_trait]
impl Harness for HarnessService {
    type StreamStream = Messages<HarnessReply>;
    type ExportCtsStream = Messages<CtsChunk>;

    async fn call(&self, call: Request<HarnessCall>) -> Answer<HarnessReply> {
        let mut calls = self.calls(&call)?;
        Ok(Response::new(calls.take(call.into_inner()).await.await))
    }

    async fn stream(&self, call: Request<Streaming<HarnessCall>>) -> Answer<Self::StreamStream> {
        let (calls, is_local) = (self.calls(&call)?, caller_of(&call)?.is_local());
        let incoming = call.into_inner().take_until(Box::pin(self.shutdown.begun()));
        let taken = stream::try_unfold((calls, incoming), |(mut calls, mut incoming)| async {
            let Some(call) = incoming.try_next().await? else { return Ok(None) };
            let reply = calls.take(call).await;
            Ok(Some((async { Ok(reply.await) }, (calls, incoming))))
        });
        // A clean end would say that every call was answered.
        let cut_short = stream::once(ready(self.shutdown.clone())).filter_map(|shutdown| {
            ready(shutdown.has_begun().then(|| Err(Status::unavailable("the daemon is stopping"))))
        });
        let replies = taken.try_buffer_unordered(WINDOW).chain(cut_short).boxed();
        // A farm's peers could ask for any number of threads.
        Ok(Response::new(if is_local { on_own_thread_while_heavy(replies) } else { replies }))
    }

    async fn import_cts(&self, call: Request<Streaming<CtsChunk>>) -> Answer<CtsImported> {
        let _busy = self.shutdown.admit().map_err(to_status)?;
        cts::import(&self.contexts, caller_of(&call)?, call.into_inner()).await.map(Response::new)
    }

    async fn export_cts(&self, call: Request<HarnessContext>) -> Answer<Self::ExportCtsStream> {
        let (store, busy) = (self.contexts.store.clone(), self.shutdown.busy());
        Ok(Response::new(cts::export(store, busy, caller_of(&call)?).boxed()))
    }
}
