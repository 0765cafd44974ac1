//! Has a client compare its conditions with the daemon's, once its request is known to be no hit.

use super::session::Session;
use crate::replacement::Replacement;
use shadercache_actions::{Compile, Compiled, Plan};
use shadercache_engine::{Context, Executed, Executor, Reuse, async_trait};
use shadercache_model::RequestError;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct Comparer<'a> {
    session: &'a Session,
    replacement: &'a Replacement,
    is_due: AtomicBool,
    client_compiles: AtomicBool,
}

impl<'a> Comparer<'a> {
    pub fn new(session: &'a Session, replacement: &'a Replacement, is_wanted: bool) -> Self {
        Self { session, replacement, is_due: is_wanted.into(), client_compiles: false.into() }
    }

    /// Fails if the daemon makes way. Returns whether the client has more resources. A client is
    /// asked only once.
    pub async fn compare(&self) -> Result<bool, RequestError> {
        let is_due = self.is_due.swap(false, Relaxed);
        let Some(conditions) = self.replacement.conditions.clone().filter(|_| is_due) else {
            return Ok(false);
        };
        let advantages = self.session.compare(conditions).await?;
        if advantages.is_freer && self.replacement.make_way_for_freer_client(0) {
            return Err(RequestError::Unavailable("the daemon makes way for a new one".into()));
        }
        Ok(advantages.has_more_resources)
    }

    /// Whether the request was broken off, to be repeated with the compiler as the client's child.
    pub fn client_compiles(&self) -> bool {
        self.client_compiles.load(Relaxed)
    }
}

/// It stands among the remote executors, which are tried before the miss is counted. So a request
/// that is repeated counts once.
pub struct CompareFirst<'a> {
    pub comparer: &'a Comparer<'a>,
}

#[async_trait]
impl Executor<Compile> for CompareFirst<'_> {
    fn is_remote(&self) -> bool {
        true
    }

    async fn execute(
        &self,
        _: &Context,
        compile: &Arc<Compile>,
        reuse: Reuse,
    ) -> Result<Executed<Compiled>, RequestError> {
        let has_more_resources = self.comparer.compare().await?;
        let client_can_run = matches!(compile.plan, Plan::Own) && !compile.is_in_memory;
        if has_more_resources && client_can_run && reuse == Reuse::All {
            self.comparer.client_compiles.store(true, Relaxed);
            return Err(RequestError::Withdrawn);
        }
        Ok(Executed::Declined)
    }
}
