//! The order of a request's steps, from its key to its answer.

use crate::action::Action;
use crate::context::{Context, Reuse};
use crate::engine::{Engine, Hit};
use crate::executor::{Executed, Executor};
use crate::flight::Leader;
use crate::overflow::Placed;
use crate::race::Race;
use crate::request::{Answer, Found, Outcome, Place, Request};
use crate::request_id;
use crate::tier::Claim;
use futures_util::future::Either;
use shadercache_model::RequestError;
use std::future::ready;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

impl Engine {
    /// Serves the action from a tier, or has the first executor that takes it compute it.
    ///
    /// Equal requests wait for one of them to finish. Dropping the future withdraws the request, and
    /// a waiter takes over.
    pub async fn get_or_compute<A: Action>(
        &self,
        context: &Context,
        action: &Arc<A>,
        executors: &[&dyn Executor<A>],
    ) -> Result<Answer<A::Output>, RequestError> {
        let key = context.caller.scoped(action.key());
        let can_recheck = executors.iter().any(|executor| !executor.is_remote());
        let is_recheck_due =
            can_recheck && context.recheck > 0.0 && fastrand::f64() < context.recheck;
        let request = Request { engine: self, context, action, executors, key, is_recheck_due };
        // Every request's task is as large as this future, so what a hit does not need is boxed.
        let answer = match request.find_or_lead().await? {
            Found::Hit(hit) if is_recheck_due => {
                Box::pin(request_id::scope(None, request.serve(hit, None))).await
            }
            Found::Hit(hit) => Ok(request.serve_unchecked(hit, None)),
            Found::Rejection(output) => {
                self.counters.hit(A::KIND, 0);
                Ok(Answer::new(output, true, None))
            }
            Found::Nothing(leader) => Box::pin(request_id::scope(None, request.miss(leader))).await,
        }?;
        if let Some(id) = answer.entry_id {
            self.builds.note_use(context, &**action, id, answer.hit);
        }
        Ok(answer)
    }
}

/// What a request came to while it had a core of this machine.
enum Here<T> {
    Computed(Result<T, RequestError>, Duration),
    /// A shared tier's answer came late, from that position.
    Found(Hit<T>, usize),
}

impl<'a, A: Action> Request<'a, A> {
    /// The shared tiers are searched first. Once that has stalled, the executors start beside it.
    async fn miss(&self, leader: Option<Leader<'a>>) -> Outcome<A> {
        if let Some(answer) = self.find_earlier().await? {
            return Ok(answer);
        }
        let race = Race::default();
        let mut search = Box::pin(self.find_shared(&race));
        let mut may_claim = !A::KIND.is_part() && self.context.reuse != Reuse::Nothing;
        let (is_stalled, claim) = loop {
            match race.run(search.as_mut(), pin!(ready(()))).await {
                Either::Left(found) => {
                    if let Some(found) = found? {
                        return self.serve_shared(found, &race, leader).await;
                    }
                }
                Either::Right(()) => break (true, Claim::Unheard),
            }
            if !std::mem::take(&mut may_claim) {
                break (false, Claim::Unheard);
            }
            match self.claim().await {
                Claim::Ended => search = Box::pin(self.find_shared(&race)),
                claim => break (false, claim),
            }
        };
        let can_run_here = self.check_can_execute().is_ok();
        let (overflow, first): (Vec<_>, Vec<_>) = self
            .executors_that_are(Place::Remote)
            .into_iter()
            .partition(|executor| can_run_here && executor.head_start().is_some());
        let head_start = overflow.iter().filter_map(|executor| executor.head_start()).min();
        // Otherwise it may still turn out to be a hit, or another machine's work.
        let is_sure_to_run_here = !is_stalled && head_start.is_none();
        let here = async {
            if is_sure_to_run_here {
                self.count_miss();
            }
            let began = Instant::now();
            let mut compile = Box::pin(self.execute(self.context.reuse, Some(&race)));
            if is_stalled {
                match race.run(search.as_mut(), compile.as_mut()).await {
                    Either::Left(found) => {
                        if let Some((hit, position)) = found? {
                            return Ok(Here::Found(hit, position));
                        }
                    }
                    Either::Right(output) => return Ok(Here::Computed(output, began.elapsed())),
                }
            }
            Ok::<_, RequestError>(Here::Computed(compile.await, began.elapsed()))
        };
        let placed = match (self.send_out(&first).await, head_start) {
            (Some(executed), _) => Placed::Remote(executed),
            (None, None) => Placed::Here(here.await),
            (None, Some(time)) => {
                let remote = self.send_out(&overflow);
                let (overflow, priority) = (&self.engine.overflow, &self.context.priority);
                Box::pin(overflow.place(priority, time, here, remote, race.called_off())).await
            }
        };
        let answer = match placed {
            Placed::Remote(executed) => self.serve_remote(executed?, leader).await?,
            Placed::Here(here) => match here? {
                Here::Found(hit, position) => {
                    return self.serve_shared((hit, position), &race, leader).await;
                }
                Here::Computed(output, compile_time) => {
                    if !is_sure_to_run_here {
                        self.count_miss();
                    }
                    let answer = self.store(output?, leader).await?;
                    race.learn(answer.entry_id, compile_time);
                    answer
                }
            },
        };
        if let Claim::Granted(published) = claim
            && answer.entry_id.is_some()
        {
            let _ = published.send(());
        }
        Ok(answer)
    }

    /// Single flight between machines, through the first shared tier.
    async fn claim(&self) -> Claim {
        let Some(tier) = self.context.shared.first() else { return Claim::Unheard };
        let is_cheap = tier.distance().is_none_or(|distance| distance.is_worth_claiming());
        if !is_cheap || self.check_can_execute().is_err() {
            return Claim::Unheard;
        }
        tier.claim(self.key, !self.context.read_only).await
    }

    /// `None` if each of these executors declines.
    async fn send_out(
        &self,
        executors: &[&dyn Executor<A>],
    ) -> Option<Result<Executed<A::Output>, RequestError>> {
        for executor in executors {
            match executor.execute(self.context, self.action, self.context.reuse).await {
                Ok(Executed::Declined) => {}
                // With no entry to evict, the way to recheck it is to compute it here.
                Ok(Executed::Unkeyed { .. }) if self.is_recheck_due => {}
                executed => return Some(executed),
            }
        }
        None
    }

    async fn serve_remote(
        &self,
        executed: Executed<A::Output>,
        leader: Option<Leader<'a>>,
    ) -> Outcome<A> {
        drop(leader);
        let counters = &self.engine.counters;
        match executed {
            Executed::Adopted { hit, was_stored } => {
                counters.answered(A::KIND, was_stored, self.saved_micros(&hit));
                Ok(Answer { hit: was_stored, ..self.recheck_if_due(hit).await? })
            }
            Executed::Unkeyed { output, was_stored } => {
                counters.answered(A::KIND, was_stored, 0);
                Ok(Answer::new(output, was_stored, None))
            }
            Executed::Ran { .. } | Executed::Declined => {
                Err(RequestError::Aborted("a remote executor gave no entry".into()))
            }
        }
    }
}
