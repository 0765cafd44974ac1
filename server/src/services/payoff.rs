//! Whether a toolchain's first parts are worth running. For a small kernel, clang's front end is
//! nearly all of the compile, so running it twice would halve the speed of an empty cache.

use parking_lot::Mutex;
use shadercache_model::Digest;
use std::collections::HashMap;

/// After this many compiles that no cutoff could make twice as fast, first parts stop.
const MAX_POOR: u64 = 32;
/// One compile in this many then still has its first part, which may show that they pay again.
const SAMPLE: u64 = 16;

/// By the toolchain's digest.
#[derive(Default)]
pub struct Payoffs(Mutex<HashMap<Digest, Payoff>>);

#[derive(Default)]
struct Payoff {
    /// How many compiles did not pay for their first part, less what later ones made up for.
    poor: u64,
    first_micros: u64,
}

impl Payoffs {
    pub fn wants_first_part(&self, toolchain: Digest) -> bool {
        let poor = self.0.lock().get(&toolchain).map_or(0, |payoff| payoff.poor);
        poor < MAX_POOR || poor.is_multiple_of(SAMPLE)
    }

    pub fn note_first_part(&self, toolchain: Digest, micros: u64) {
        self.0.lock().entry(toolchain).or_default().first_micros = micros;
    }

    /// `whole_micros` is `None` for a compile that was cut off.
    pub fn note_compile(&self, toolchain: Digest, whole_micros: Option<u64>) {
        if let Some(payoff) = self.0.lock().get_mut(&toolchain) {
            let first_parts = whole_micros.map(|micros| micros / payoff.first_micros.max(1));
            payoff.poor = match first_parts {
                None => 0,
                Some(0 | 1) => payoff.poor.saturating_add(1),
                // It pays only for as many as it is long, since it may just have been preempted.
                Some(count) => payoff.poor.min(MAX_POOR).saturating_sub(count),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn first_parts_stop_while_they_do_not_pay_and_resume_for_as_long_as_a_heavy_compile_pays() {
        let (payoffs, toolchain) = (Payoffs::default(), Digest::of(b"clang"));
        payoffs.note_first_part(toolchain, 900);
        let compile = |micros| {
            let is_wanted = payoffs.wants_first_part(toolchain);
            payoffs.note_compile(toolchain, Some(micros));
            is_wanted
        };
        assert!((0..32).all(|_| compile(1000)));
        assert_eq!((0..161).filter(|_| compile(1000)).count(), 11);
        assert!(!compile(5000));
        assert_eq!((0..12).filter(|_| compile(1000)).count(), 6);
        payoffs.note_compile(toolchain, None);
        assert!((0..32).all(|_| compile(1000)));
    }
}
