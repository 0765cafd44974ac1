//! The calls of hooked programs. Only the program has the library and the callbacks, so each miss is
//! leased to it.

use super::contexts::Contexts;
use super::session::Session;
use shadercache_actions::{Compilers, HookedCall};
use shadercache_engine::{Caller, Context, Executed, Executor, Reuse, async_trait};
use shadercache_model::{Digest, Outcome, RELEASE, Report, RequestError};
use shadercache_proto::{Begin, Hooked};
use std::sync::Arc;

/// `hooked` is the job of `begin`.
pub async fn answer(
    compilers: &Compilers,
    contexts: &Contexts,
    caller: Caller,
    (begin, hooked): (Begin, Hooked),
    session: &Arc<Session>,
) -> Result<Outcome, RequestError> {
    // The daemon has only the program's word for what the library gave.
    if !caller.is_local() {
        return Err(RequestError::Denied("a hooked call needs the local socket".into()));
    }
    if begin.release != RELEASE {
        return Err(RequestError::Unsupported(format!("the daemon is of release {RELEASE}")));
    }
    let source = Digest::from_slice(&hooked.source);
    let call = Arc::new(HookedCall {
        library: hooked.library,
        toolchain: hooked.toolchain.unwrap_or_default().into(),
        options: begin.args.iter().map(|arg| arg[..].into()).collect(),
        source_name: hooked.source_name[..].into(),
        source: source.ok_or_else(|| RequestError::Invalid("the source has no digest".into()))?,
        working_folder: begin.working_folder[..].into(),
        includes: session.clone(),
        journal: compilers.journal.clone(),
    });
    if !hooked.uncacheable.is_empty() {
        compilers.engine.counters.uncacheable(&hooked.uncacheable);
        call.note_uncached(&hooked.uncacheable);
        return Ok(Outcome::default());
    }
    let context = contexts.of(caller, &begin.preferences.unwrap_or_default()).await?;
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
