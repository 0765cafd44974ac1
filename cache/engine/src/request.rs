//! One request, and the steps that it can take.

use crate::action::{Action, Comparison, Source};
use crate::context::{Context, Reuse};
use crate::engine::{Engine, Hit};
use crate::executor::{Executed, Executor};
use crate::flight::{Joined, Leader};
use crate::race::{Race, RacedTier, start_lookup};
use crate::tier::{Candidate, Candidates, Event, Subject, Tier};
use futures_util::future::Either;
use shadercache_key::Manifest;
use shadercache_model::{Digest, ManifestEntry, NotStored, RequestError, Role};
use std::future::ready;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

/// Requests with one key may need different headers. A request waits for at most this many
/// leaders whose result turns out not to be its own.
pub(crate) const MAX_WAITS: usize = 4;
/// A shared tier gives a long manifest in pages. Only this many are read.
pub(crate) const MAX_PAGES: usize = 4;

/// What a request came to.
#[derive(Debug)]
pub struct Answer<T> {
    /// The action's output. A failed compile is one too.
    pub output: T,
    /// Whether it was stored before, here or on another machine.
    pub hit: bool,
    /// The local entry that holds it.
    pub entry_id: Option<Digest>,
    /// A line for the user, such as that a recheck failed.
    pub notice: Option<String>,
}

impl<T> Answer<T> {
    pub(crate) fn new(output: T, hit: bool, entry_id: Option<Digest>) -> Self {
        Self { output, hit, entry_id, notice: None }
    }
}

pub(crate) struct Request<'a, A: Action> {
    pub engine: &'a Engine,
    pub context: &'a Context,
    pub action: &'a Arc<A>,
    pub executors: &'a [&'a dyn Executor<A>],
    /// Within the caller's namespace.
    pub key: Digest,
    pub is_recheck_due: bool,
}

pub(crate) enum Found<'a, T> {
    Hit(Hit<T>),
    Rejection(T),
    /// Equal requests wait for this one, unless it has itself given up waiting.
    Nothing(Option<Leader<'a>>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Here,
    Remote,
}

pub(crate) type Outcome<A> = Result<Answer<<A as Action>::Output>, RequestError>;

impl<'a, A: Action> Request<'a, A> {
    pub async fn find_or_lead(&self) -> Result<Found<'a, A::Output>, RequestError> {
        let Self { engine, context, action, key, .. } = *self;
        if context.reuse == Reuse::Nothing {
            return Ok(Found::Nothing(None));
        }
        let mut waits = 0;
        loop {
            let known = self.local_entries().await;
            let selected = engine.select(context, &**action, engine.local(), &known, Source::Local);
            if let Ok(hit) = selected.await? {
                return Ok(Found::Hit(hit));
            }
            let joined = engine.flights.join(key, &context.priority);
            let rejection = engine.rejections.get(&key);
            let rejection = rejection.and_then(|it| action.render(&ManifestEntry::default(), it));
            if let Some(output) = rejection {
                return Ok(Found::Rejection(output));
            }
            match joined {
                Joined::Leader(leader) => {
                    // Another leader may have finished during the lookup.
                    if !has_news(&known.manifest, &self.local_entries().await.manifest) {
                        return Ok(Found::Nothing(Some(leader)));
                    }
                }
                Joined::Waiter(_) if waits == MAX_WAITS => return Ok(Found::Nothing(None)),
                Joined::Waiter(done) => {
                    waits += 1;
                    let wait =
                        tokio::time::timeout(context.limits.compile_time(), done.cancelled());
                    if Box::pin(wait).await.is_err() {
                        return Ok(Found::Nothing(None));
                    }
                }
            }
        }
    }

    async fn local_entries(&self) -> Candidates {
        let found = self.engine.local.lookup(self.key, &[]).await;
        found.unwrap_or_else(|| Candidates { manifest: Arc::default(), more: false })
    }

    /// A hit under the key that an earlier release had for this request.
    pub async fn find_earlier(&self) -> Result<Option<Answer<A::Output>>, RequestError> {
        let Self { engine, context, .. } = *self;
        let may_reuse = context.reuse != Reuse::Nothing && !self.is_recheck_due;
        let Some(action) = self.action.earlier().filter(|_| may_reuse) else { return Ok(None) };
        let earlier = Request { action, key: context.caller.scoped(action.key()), ..*self };
        let known = earlier.local_entries().await;
        let selected = engine.select(context, &**action, engine.local(), &known, Source::Local);
        if let Ok(hit) = selected.await? {
            return Ok(Some(earlier.serve_unchecked(hit, None)));
        }
        let race = Race::default();
        let search = pin!(earlier.find_shared(&race));
        let Either::Left(found) = race.run(search, pin!(ready(()))).await else { return Ok(None) };
        Ok(found?.map(|(hit, position)| earlier.serve_unchecked(hit, Some(position))))
    }

    pub async fn serve_shared(
        &self,
        (hit, position): (Hit<A::Output>, usize),
        race: &Race,
        leader: Option<Leader<'a>>,
    ) -> Outcome<A> {
        drop(leader);
        race.learn(Some(hit.entry().id), Duration::from_micros(hit.entry().compile_micros));
        self.serve(hit, Some(position)).await
    }

    fn subject(&self) -> Subject {
        Subject { key: self.key, compiler: self.action.compiler() }
    }

    pub fn count_miss(&self) {
        self.engine.counters.miss(A::KIND);
        if !A::KIND.is_part() {
            self.context.shared.iter().for_each(|tier| self.subject().tell(&**tier, Event::Miss));
        }
        if self.check_can_execute().is_ok() {
            self.engine.counters.compiled(A::KIND);
        }
    }

    pub async fn store(&self, output: A::Output, leader: Option<Leader<'a>>) -> Outcome<A> {
        let counters = &self.engine.counters;
        let known = self.local_entries().await;
        let (output, stored) = self.engine.put(self.context, self.action, output).await?;
        drop(leader);
        if let Err(reason) = &stored {
            counters.not_stored(A::KIND, reason);
        }
        tracing::debug!(label = self.action.label(), not_stored = ?stored.as_ref().err(), "computed");
        self.action.note_miss(&known.manifest, &output, stored.as_ref().err());
        let has_user = self.context.caller.is_local() && !A::KIND.is_part();
        let notice = match stored {
            Err(NotStored::Unwritable) if has_user => counters.unwritable_notice(),
            _ => None,
        };
        Ok(Answer { notice, ..Answer::new(output, false, stored.ok()) })
    }

    /// Also returns the position of the tier that had it.
    pub async fn find_shared(
        &self,
        race: &Race,
    ) -> Result<Option<(Hit<A::Output>, usize)>, RequestError> {
        let Self { engine, context, action, key, .. } = *self;
        for (position, tier) in context.shared.iter().enumerate() {
            let prefetched = engine.builds.take(context, tier, &**action);
            // A silent tier must not keep the request from those behind it.
            let is_overdue = tier.distance().is_some_and(|distance| distance.is_overdue());
            if is_overdue && prefetched.is_none() && position + 1 < context.shared.len() {
                // Its answer will show when it is back.
                drop(start_lookup(tier.clone(), key, Vec::new()));
                continue;
            }
            let raced = RacedTier { race, tier, prefetched };
            let (mut known, mut changed_files) = (Vec::new(), Vec::new());
            for _ in 0..MAX_PAGES {
                let Some(found) = raced.lookup(key, &known).await else { break };
                known.extend(found.manifest.iter().map(|(_, candidate)| candidate.entry.id));
                match engine.select(context, &**action, &raced, &found, Source::Shared).await? {
                    Ok(hit) => return Ok(Some((hit, position))),
                    Err(changed) if changed_files.is_empty() => changed_files = changed,
                    Err(_) => {}
                }
                if !found.more {
                    break;
                }
            }
            self.subject().tell(&**tier, Event::Changed(&changed_files));
        }
        Ok(None)
    }

    pub fn executors_that_are(&self, place: Place) -> Vec<&'a dyn Executor<A>> {
        let is_there =
            |executor: &&dyn Executor<A>| executor.is_remote() == (place == Place::Remote);
        self.executors.iter().copied().filter(is_there).collect()
    }

    pub fn check_can_execute(&self) -> Result<(), RequestError> {
        self.executors_that_are(Place::Here).first().ok_or(RequestError::Absent)?;
        self.context.caller.require(Role::Compile)
    }

    pub async fn execute(
        &self,
        reuse: Reuse,
        race: Option<&Race>,
    ) -> Result<A::Output, RequestError> {
        self.check_can_execute()?;
        for executor in self.executors_that_are(Place::Here) {
            if let Some(race) = race.filter(|_| !executor.can_be_withdrawn()) {
                race.call_off();
            }
            let executed = executor.execute(self.context, self.action, reuse).await?;
            if let Executed::Ran { output, warm } = executed {
                if warm {
                    self.engine.counters.ran_warm(A::KIND);
                }
                return Ok(output);
            }
        }
        Err(RequestError::Unsupported("this daemon has no way to run it".into()))
    }

    /// A hit that is computed again saves no time.
    pub fn saved_micros(&self, hit: &Hit<A::Output>) -> u64 {
        if self.is_recheck_due { 0 } else { hit.entry().compile_micros }
    }

    fn count(&self, hit: &Hit<A::Output>, from: Option<usize>) {
        Engine::note_hit(self.context, self.subject(), hit.entry(), from);
        self.engine.counters.hit(A::KIND, self.saved_micros(hit));
    }

    pub fn serve_unchecked(&self, hit: Hit<A::Output>, from: Option<usize>) -> Answer<A::Output> {
        self.count(&hit, from);
        self.answer(hit)
    }

    fn answer(&self, hit: Hit<A::Output>) -> Answer<A::Output> {
        self.action.note_hit(hit.entry());
        let id = hit.entry().id;
        Answer::new(hit.output, true, Some(id))
    }

    pub async fn serve(&self, hit: Hit<A::Output>, from: Option<usize>) -> Outcome<A> {
        self.count(&hit, from);
        self.recheck_if_due(hit).await
    }

    /// After a recheck the caller gets what the compiler gives now.
    pub async fn recheck_if_due(&self, hit: Hit<A::Output>) -> Outcome<A> {
        let Self { engine, context, action, .. } = *self;
        if !self.is_recheck_due {
            return Ok(self.answer(hit));
        }
        self.check_can_execute()?;
        engine.counters.compiled(A::KIND);
        let mut fresh = self.execute(Reuse::Nothing, None).await?;
        let what = match action.compare(hit.manifest_entry(), &hit.output, &fresh) {
            Comparison::Differs(what) => what,
            comparison => {
                if comparison == Comparison::Same {
                    engine.counters.rechecked(false);
                }
                return Ok(Answer::new(fresh, true, None));
            }
        };
        engine.counters.rechecked(true);
        let label = action.label();
        let notice =
            format!("recheck of {label}: {what} differs from the cached result, which was evicted");
        tracing::warn!(producer = hit.entry().producer, "{notice}");
        engine.local.remove(hit.entry());
        // The next request would otherwise fetch a shared tier's copy, or the same remainder.
        if !context.shared.is_empty() || action.has_cutoff() {
            fresh = engine.put(context, action, fresh).await?.0;
        }
        action.note_eviction(&notice);
        Ok(Answer { notice: Some(notice), ..Answer::new(fresh, true, None) })
    }
}

/// Whether `now` has an entry that `before` lacks.
fn has_news(before: &Arc<Manifest<Candidate>>, now: &Arc<Manifest<Candidate>>) -> bool {
    let version = |(_, Candidate { entry, .. }): (_, &Candidate)| (entry.id, entry.created);
    let is_known = |new| before.iter().map(version).any(|old| old == new);
    !Arc::ptr_eq(before, now) && !now.iter().map(version).all(is_known)
}
