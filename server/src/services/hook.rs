//! The calls of hooked programs. Only the program has the library and the callbacks, so each miss is
//! leased to it.

use super::contexts::Contexts;
use super::session::Session;
use shadercache_actions::{Compilers, HookedCall};
use shadercache_engine::{Caller, Context, Executed, Executor, Reuse, async_trait};
use shadercache_model::{HookedRequest, Outcome, Preferences, Report, RequestError};
use std::sync::Arc;

pub async fn answer(
    compilers: &Compilers,
    contexts: &Contexts,
    caller: Caller,
    preferences: &Preferences,
    request: HookedRequest,
    session: &Arc<Session>,
) -> Result<Outcome, RequestError> {
    // The daemon has only the program's word for what the library gave.
    if !caller.is_local() {
        return Err(RequestError::Denied("a hooked call needs the local socket".into()));
    }
    let (includes, journal) = (session.clone(), compilers.journal.clone());
    let call = Arc::new(HookedCall { request, includes, journal });
    if let Some(reason) = &call.request.uncacheable {
        compilers.engine.counters.uncacheable(reason);
        call.note_uncached(reason);
        return Ok(Outcome::default());
    }
    let context = contexts.of(caller, preferences).await?;
    let answer = compilers.engine.get_or_compute(&context, &call, &[&InProgram(session)]).await?;
    Ok(Outcome {
        run: answer.output.run.filter(|_| answer.hit),
        hit: answer.hit,
        notice: answer.notice.unwrap_or_default(),
        entry_id: answer.entry_id,
        ..Outcome::default()
    })
}

struct InProgram<'a>(&'a Session);

#[async_trait]
impl Executor<HookedCall> for InProgram<'_> {
    fn can_be_withdrawn(&self) -> bool {
        false
    }

    async fn execute(
        &self,
        _: &Context,
        _: &Arc<HookedCall>,
        _: Reuse,
    ) -> Result<Executed<Report>, RequestError> {
        Ok(Executed::Ran { output: self.0.lease(None, false).await?, warm: false })
    }
}
