//! Spares a new machine one round trip for each request.
//!
//! A *build* is a run of requests with no long pause. When it ends, the entries that it used are
//! written to the shared tier as a *prefetch list*, under the command keys of its first requests.
//! Those survive edits, and differ between projects, configurations and compilers. A later build
//! that starts with one of those commands finds the list, and fetches its entries ahead of need.

mod fetching;
mod list;

pub(crate) use fetching::Prefetched;
#[cfg(test)]
pub(crate) use fetching::{
    FIRST_SEARCHES, MAX_RESULT_BYTES, MEMORY, MISSES_TO_START, PARALLEL_FETCHES,
};
#[cfg(test)]
pub(crate) use list::{MAX_ENTRIES, MIN_ENTRIES, PROTECTION};

use crate::action::Action;
use crate::context::Context;
use crate::tier::Tier;
use fetching::Fetcher;
use list::Usage;
use parking_lot::Mutex;
use shadercache_model::Digest;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// A pause of this length ends a build.
pub(crate) const BUILD_PAUSE: Duration = Duration::from_secs(30);

/// The builds that are under way, by the origin of their tier.
#[derive(Clone)]
pub(crate) struct Builds {
    local: Arc<dyn Tier>,
    running: Arc<Mutex<HashMap<String, Arc<Build>>>>,
}

struct Build {
    fetcher: Arc<Fetcher>,
    usage: Mutex<Usage>,
    last_request: Mutex<Instant>,
}

impl Builds {
    pub fn new(local: Arc<dyn Tier>) -> Self {
        Self { local, running: Arc::default() }
    }

    /// Hears of a request that the local tier could not serve, and gives what was fetched for it.
    pub fn take<A: Action>(
        &self,
        context: &Context,
        tier: &Arc<dyn Tier>,
        action: &A,
    ) -> Option<Prefetched> {
        let build = self.current::<A>(context, tier)?;
        build.fetcher.take(action.key(), || action.command_key())
    }

    /// Hears which entry a request has ended with.
    pub fn note_use<A: Action>(&self, context: &Context, action: &A, id: Digest, is_hit: bool) {
        for tier in &context.shared {
            let Some(build) = self.current::<A>(context, tier) else { continue };
            let is_listed = build.fetcher.note_use(action.key(), id, is_hit);
            if context.read_only {
                continue;
            }
            let mut usage = build.usage.lock();
            usage.add(action, id, is_listed, is_hit);
            if usage.is_full() {
                let (usage, tier, local) = (usage.take(), tier.clone(), self.local.clone());
                tokio::spawn(async move { usage.save(&*local, &*tier).await });
            }
        }
    }

    /// Ends the tier's build, and hands its list to the tier.
    pub async fn end(&self, tier: &dyn Tier) {
        let Some(build) = self.running.lock().remove(tier.origin()) else { return };
        build.fetcher.stop();
        let usage = build.usage.lock().take();
        usage.save(&*self.local, tier).await;
    }

    /// The requests of network peers belong to many builds at once, so they have none. A part of a
    /// compile is not needed where the whole hits.
    fn current<A: Action>(&self, context: &Context, tier: &Arc<dyn Tier>) -> Option<Arc<Build>> {
        tier.distance().filter(|_| context.caller.is_local() && !A::KIND.is_part())?;
        let mut running = self.running.lock();
        if let Some(build) = running.get(tier.origin()) {
            *build.last_request.lock() = Instant::now();
            return Some(build.clone());
        }
        let build = Arc::new(Build {
            fetcher: Arc::new(Fetcher::new(self.local.clone(), tier.clone())),
            usage: Mutex::default(),
            last_request: Mutex::new(Instant::now()),
        });
        running.insert(tier.origin().into(), build.clone());
        tokio::spawn(self.clone().end_after_pause(build.clone(), tier.clone()));
        Some(build)
    }

    async fn end_after_pause(self, build: Arc<Build>, tier: Arc<dyn Tier>) {
        let pause = async {
            loop {
                let due = *build.last_request.lock() + BUILD_PAUSE;
                if due <= Instant::now() {
                    break;
                }
                tokio::time::sleep_until(due).await;
            }
        };
        if build.fetcher.stopped.run_until_cancelled(pause).await.is_some() {
            self.end(&*tier).await;
        }
    }
}
