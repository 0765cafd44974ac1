//! What a program's include callback answers during one call.
//!
//! A lookup makes the calls that a stored entry lists, for as long as the answers are the stored
//! ones. On a miss the library is given those answers again, so the program is asked each question
//! once, and in the library's own order.

use crate::answerer::Files;
use bstr::ByteSlice;
use shadercache_key::{IncludeCall, KeyBuilder};
use shadercache_model::{
    AccessKind, Digest, FileKind, FileQuery, FileState, InputBudget, LimitExceeded, Observation,
    SuppliedFile,
};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

/// A program's include callback.
pub trait Resolver {
    type Answer: Answer;

    /// The arguments are those of an [`IncludeCall`]. `None` if they or the answer are malformed.
    fn resolve(&self, name: &[u8], context: &[u8]) -> Option<Self::Answer>;
}

pub trait Answer {
    /// Its digest covers all that the library can learn from the answer.
    fn state(&self) -> FileState;
    fn text(&self) -> &[u8];

    /// The name that the program gives the file, if it gives one.
    fn name(&self) -> &[u8] {
        &[]
    }
}

pub struct Includes<R: Resolver> {
    resolver: R,
    calls: RefCell<Calls<R::Answer>>,
    /// How many calls the library has made.
    position: Cell<usize>,
}

struct Calls<A> {
    answered: Vec<Answered<A>>,
    /// Where each is in `answered`, by its [`IncludeCall::earlier`].
    positions: HashMap<Digest, usize>,
    /// The [`IncludeCall::earlier`] of the next one.
    next: Digest,
}

struct Answered<A> {
    seen: Observation,
    answer: Option<Rc<A>>,
}

impl<A> Answered<A> {
    fn is_for(&self, name: &[u8], context: &[u8]) -> bool {
        let call = IncludeCall::read(&self.seen.query.path);
        call.is_some_and(|call| call.name == name && call.context == context)
    }
}

impl<R: Resolver> Includes<R> {
    pub fn new(resolver: R) -> Self {
        let calls =
            Calls { answered: Vec::new(), positions: HashMap::new(), next: Digest::default() };
        Self { resolver, calls: calls.into(), position: Cell::new(0) }
    }

    /// Answers the library's next call. The answer lives as long as `self`.
    pub fn answer(&self, name: &[u8], context: &[u8]) -> Option<Rc<R::Answer>> {
        let position = self.position.replace(self.position.get() + 1);
        let is_known = |known: &Answered<_>| known.is_for(name, context);
        if !self.calls.borrow().answered.get(position).is_some_and(is_known) {
            self.forget_from(position);
            self.ask(name, context);
        }
        self.calls.borrow().answered[position].answer.clone()
    }

    /// The calls that the library has made, and the text of each answer.
    pub(super) fn used(&self, mut visit: impl FnMut(&Observation, &[u8])) {
        for Answered { seen, answer } in &self.calls.borrow().answered[..self.position.get()] {
            visit(seen, answer.as_deref().map_or(&[], Answer::text));
        }
    }

    /// Only an entry that the library did not make leaves calls to forget.
    fn forget_from(&self, position: usize) {
        let Calls { answered, positions, next } = &mut *self.calls.borrow_mut();
        for forgotten in answered.drain(position..).rev() {
            if let Some(call) = IncludeCall::read(&forgotten.seen.query.path) {
                positions.remove(&call.earlier);
                *next = call.earlier;
            }
        }
    }

    fn ask(&self, name: &[u8], context: &[u8]) -> FileState {
        let answer = self.resolver.resolve(name, context);
        let state = answer.as_ref().map_or(FileState::of(FileKind::Other), Answer::state);
        let Calls { answered, positions, next } = &mut *self.calls.borrow_mut();
        let query = IncludeCall { name, context, earlier: *next, is_foreign: false }.query();
        positions.insert(*next, answered.len());
        *next = KeyBuilder::new("includes").field(&query.path).field(state.digest_bytes()).finish();
        answered.push(Answered { seen: Observation { query, state }, answer: answer.map(Rc::new) });
        state
    }
}

/// Answers the daemon's replay of a manifest.
pub(super) struct Replay<'a, R: Resolver> {
    pub includes: &'a Includes<R>,
    /// The source, its name and the options.
    pub texts: Vec<&'a [u8]>,
}

impl<R: Resolver> Replay<'_, R> {
    fn state(&self, call: IncludeCall) -> Option<FileState> {
        let calls = self.includes.calls.borrow();
        if call.earlier != calls.next {
            let known = &calls.answered[*calls.positions.get(&call.earlier)?];
            return known.is_for(call.name, call.context).then_some(known.seen.state);
        }
        // Another machine may not have the program look for just any file.
        let is_spelled = |part: &[u8]| {
            let answers = calls.answered.iter().filter_map(|known| known.answer.as_deref());
            let answers = answers.flat_map(|answer| [answer.name(), answer.text()]);
            let mut texts = self.texts.iter().copied().chain(answers);
            let is_number = part.iter().all(u8::is_ascii_digit);
            part == b"." || is_number || texts.any(|text| text.contains_str(part))
        };
        let is_separator = |byte: &u8| b"/\\ ".contains(byte);
        let mut parts = call.name.split(is_separator).chain(call.context.split(is_separator));
        if call.is_foreign && !parts.all(is_spelled) {
            return None;
        }
        drop(calls);
        Some(self.includes.ask(call.name, call.context))
    }
}

impl<R: Resolver> Files for Replay<'_, R> {
    fn look(&self, _: AccessKind, path: &[u8], _: u64) -> FileState {
        let state = IncludeCall::read(path).and_then(|call| self.state(call));
        state.unwrap_or(FileState::of(FileKind::Other))
    }

    fn supply(
        &self,
        query: FileQuery,
        budget: &mut InputBudget,
    ) -> Result<SuppliedFile, LimitExceeded> {
        NoFiles.supply(query, budget)
    }
}

/// No source leaves the program.
pub(super) struct NoFiles;

impl Files for NoFiles {
    fn look(&self, _: AccessKind, _: &[u8], _: u64) -> FileState {
        FileState::of(FileKind::Other)
    }

    fn supply(&self, query: FileQuery, _: &mut InputBudget) -> Result<SuppliedFile, LimitExceeded> {
        Ok(SuppliedFile { query, state: FileState::of(FileKind::Other), ..SuppliedFile::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Answers each name with itself, and notes it.
    impl Resolver for &RefCell<Vec<String>> {
        type Answer = String;

        fn resolve(&self, name: &[u8], _: &[u8]) -> Option<String> {
            self.borrow_mut().push(name.to_str_lossy().into());
            self.borrow().last().cloned()
        }
    }

    impl Answer for String {
        fn state(&self) -> FileState {
            FileState::with_digest(FileKind::File, Digest::of(self.as_bytes()))
        }

        fn text(&self) -> &[u8] {
            self.as_bytes()
        }
    }

    #[test]
    fn another_machine_can_ask_only_for_names_that_the_sources_spell() {
        let asked = RefCell::new(Vec::new());
        let includes = Includes::new(&asked);
        let replay = Replay { includes: &includes, texts: vec![b"-I/src", b"#include \"a.h\""] };
        let calls = [
            ("/home/me/a.h", ""),
            ("/src/../a.h", ""),
            ("a.h", "0 1 /home/me/a.h"),
            ("/src/./a.h", "0 1 a.h"),
        ];
        for (name, context) in calls {
            let (name, context, earlier) = (name.as_bytes(), context.as_bytes(), Digest::default());
            replay.state(IncludeCall { name, context, earlier, is_foreign: true });
        }
        assert_eq!(*asked.borrow(), ["/src/./a.h"]);
    }

    #[test]
    fn a_call_that_the_library_does_not_make_is_not_recorded() {
        let asked = RefCell::new(Vec::new());
        let recorded = |false_start: &[&str]| {
            let includes = Includes::new(&asked);
            false_start.iter().for_each(|name| _ = includes.ask(name.as_bytes(), b""));
            for name in ["a", "b"] {
                assert_eq!(*includes.answer(name.as_bytes(), b"").unwrap(), name);
            }
            let mut all = Vec::new();
            includes.used(|seen, _| all.push(seen.clone()));
            all
        };
        assert_eq!(recorded(&["a", "x", "b"]), recorded(&[]));
    }
}
