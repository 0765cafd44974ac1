//! What computes an action that no tier has.

use crate::action::Action;
use crate::context::{Context, Reuse};
use crate::engine::Hit;
use async_trait::async_trait;
use shadercache_model::RequestError;
use std::sync::Arc;
use std::time::Duration;

/// One way to compute an action. The engine tries a request's executors in their order.
#[async_trait]
pub trait Executor<A: Action>: Send + Sync {
    /// Whether the work is done on another machine. A recheck never is.
    fn is_remote(&self) -> bool {
        false
    }

    /// For a remote executor: how long a miss waits for a core of this machine before it goes there.
    /// Without one, it is tried first and this machine does not compete with it.
    fn head_start(&self) -> Option<Duration> {
        None
    }

    /// Whether a hit that arrives late can still take the place of work that has begun.
    fn can_be_withdrawn(&self) -> bool {
        true
    }

    /// Dropping the future withdraws the work. An error ends the request.
    async fn execute(
        &self,
        context: &Context,
        action: &Arc<A>,
        reuse: Reuse,
    ) -> Result<Executed<A::Output>, RequestError>;
}

/// What an executor made of an action.
pub enum Executed<T> {
    /// The next executor is to try.
    Declined,
    /// It ran on this machine, and the engine is to store it.
    Ran {
        /// What it gave.
        output: T,
        /// Whether a persistent worker or a fork server ran it.
        warm: bool,
    },
    /// Another machine gave an entry, which [`crate::Engine::adopt`] has found to hold here.
    Adopted {
        /// The entry and its output.
        hit: Hit<T>,
        /// Whether that machine had it stored already.
        was_stored: bool,
    },
    /// Another machine gave an output under a key of its own, so nothing is stored here.
    Unkeyed {
        /// What it gave.
        output: T,
        /// Whether that machine had it stored already.
        was_stored: bool,
    },
}
