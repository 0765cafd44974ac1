//! The replies of one stream. A lease among them gives way to the result of building it.

use super::local::Local;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{Stream, StreamExt};
use shadercache_proto::HarnessReply;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use tonic::transport::Channel;
use tonic::{Status, Streaming};

/// No further reply is read while this many leased calls are being built.
const MAX_LEASES: usize = 16;

pub struct Replies {
    /// Absent once it has ended.
    incoming: Option<Streaming<HarnessReply>>,
    leases: FuturesUnordered<BoxFuture<'static, HarnessReply>>,
    local: Option<Arc<Local>>,
    channel: Channel,
}

impl Replies {
    pub fn new(
        incoming: Streaming<HarnessReply>,
        local: Option<Arc<Local>>,
        channel: Channel,
    ) -> Self {
        Self { incoming: Some(incoming), leases: FuturesUnordered::new(), local, channel }
    }
}

impl Stream for Replies {
    type Item = Result<HarnessReply, Status>;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<Option<Self::Item>> {
        let Self { incoming, leases, local, channel } = &mut *self;
        loop {
            if !leases.is_empty()
                && let Poll::Ready(built) = leases.poll_next_unpin(task)
            {
                return Poll::Ready(built.map(Ok));
            }
            let stream = match incoming {
                None if leases.is_empty() => return Poll::Ready(None),
                Some(stream) if leases.len() < MAX_LEASES => stream,
                _ => return Poll::Pending,
            };
            let Some(mut reply) = ready!(stream.poll_next_unpin(task)).transpose()? else {
                *incoming = None;
                continue;
            };
            let leased = reply.lease.take().and_then(|call| Some((call.work?, local.clone()?)));
            let Some((work, local)) = leased else { return Poll::Ready(Some(Ok(reply))) };
            let channel = channel.clone();
            leases.push(Box::pin(async move {
                HarnessReply { id: reply.id, ..local.build_leased(work, channel).await }
            }));
        }
    }
}
