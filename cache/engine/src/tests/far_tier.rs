//! A tier across a network, and an action of which a build can have many.

use super::fakes::*;
use crate::*;
use bytes::Bytes;
use parking_lot::Mutex;
use shadercache_model::{Digest, Entry};
use std::io;
use std::sync::Arc;
use std::time::Duration;

pub const TIMEOUT: Duration = Duration::from_millis(250);
pub const NEVER: u64 = 1_000_000;

/// One machine's view of a service. Each call takes one round trip.
pub struct FarTier {
    service: Arc<FakeTier>,
    pub round_trip_millis: Mutex<u64>,
    pub distance: Distance,
}

impl FarTier {
    pub fn new(service: &Arc<FakeTier>, round_trip_millis: u64) -> Arc<Self> {
        let (service, distance) = (service.clone(), Distance::new(TIMEOUT));
        Arc::new(Self { service, round_trip_millis: round_trip_millis.into(), distance })
    }

    pub fn context(self: &Arc<Self>) -> Context {
        Context { shared: vec![self.clone()], ..local() }
    }

    async fn travel(&self) {
        let time = Duration::from_millis(*self.round_trip_millis.lock());
        tokio::time::sleep(time).await;
    }
}

#[async_trait]
impl Tier for FarTier {
    fn origin(&self) -> &str {
        self.service.origin
    }

    fn distance(&self) -> Option<&Distance> {
        Some(&self.distance)
    }

    async fn lookup(&self, key: Digest, known: &[Digest]) -> Option<Candidates> {
        // An upload that leaves later does not overtake it.
        let found = self.service.lookup(key, known).await;
        self.travel().await;
        found
    }

    async fn fetch(&self, candidate: &Candidate, max_bytes: u64) -> Option<Bytes> {
        self.travel().await;
        self.service.fetch(candidate, max_bytes).await
    }

    async fn put(&self, entry: &Entry, result: &Bytes) -> io::Result<()> {
        self.service.put(entry, result).await
    }

    async fn claim(&self, key: Digest, will_publish: bool) -> Claim {
        self.service.claim(key, will_publish).await
    }

    fn note(&self, event: Event) {
        self.service.note(event);
    }
}

pub fn shaders(numbers: std::ops::Range<usize>) -> Vec<Arc<Compile>> {
    numbers.map(|number| compile(format!("shader {number}").leak())).collect()
}

/// A machine whose compiler takes this long.
pub fn machine(prefix: &'static str, compile_millis: u64) -> Machine {
    let mut machine = Machine::new(prefix);
    machine.compiler.time = Duration::from_millis(compile_millis);
    machine
}

/// A service on which another machine has built these shaders, and flushed.
pub async fn service_with(shaders: &[Arc<Compile>]) -> Arc<FakeTier> {
    let service = farm("farm");
    machine("there", 1).build(&FarTier::new(&service, 0), shaders).await;
    service.events.lock().clear();
    service
}

impl Machine {
    /// Runs one request after another, and flushes. Returns the milliseconds of the requests.
    pub async fn build(&self, tier: &Arc<FarTier>, shaders: &[Arc<Compile>]) -> u128 {
        let began = tokio::time::Instant::now();
        for shader in shaders {
            self.run(&tier.context(), shader).await;
        }
        let took = began.elapsed().as_millis();
        self.engine.save_prefetch_list(&**tier).await;
        took
    }
}
