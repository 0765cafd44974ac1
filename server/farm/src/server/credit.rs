//! Only a workstation knows whether an entry held for its files. Its word counts as far as the
//! lookups that this replica has answered for its token bear it out.

use shadercache_proto::{Candidates, Usage};
use std::collections::BTreeMap;

/// What a token may still claim.
#[derive(Default)]
pub struct Credit {
    /// Lookups that had an entry, and so came to a hit or a miss.
    found: u64,
    /// Lookups that had none.
    empty: u64,
    /// The longest compile time in each of the found ones.
    micros: u64,
    /// All that were ever found, as each may have had any changed file.
    ever_found: u64,
}

impl Credit {
    pub fn earn(&mut self, answer: &Candidates) {
        let entries = answer.parcels.iter().filter_map(|parcel| parcel.entry.as_ref());
        let Some(longest) = entries.map(|entry| entry.compile_micros).max() else {
            self.empty += 1;
            return;
        };
        self.found += 1;
        self.ever_found += 1;
        self.micros = self.micros.saturating_add(longest);
    }

    /// The part of the claim that is believed, in `by_compiler` and `changed_files`.
    pub fn spend(&mut self, mut claimed: Usage) -> Usage {
        let mut changed_files = std::mem::take(&mut claimed.changed_files);
        changed_files.values_mut().for_each(|misses| *misses = self.ever_found.min(*misses));
        changed_files.retain(|_, misses| *misses > 0);
        let mut by_compiler = std::mem::take(&mut claimed.by_compiler);
        if by_compiler.is_empty() {
            by_compiler = BTreeMap::from([(String::new(), claimed)]);
        }
        for usage in by_compiler.values_mut() {
            usage.hits = take(&mut self.found, usage.hits);
            let saved = if usage.hits > 0 { usage.saved_micros } else { 0 };
            usage.saved_micros = take(&mut self.micros, saved);
        }
        for usage in by_compiler.values_mut() {
            let empty = take(&mut self.empty, usage.misses);
            usage.misses = empty + take(&mut self.found, usage.misses - empty);
        }
        by_compiler.retain(|_, usage| usage.hits + usage.misses > 0);
        Usage { by_compiler, changed_files, ..Usage::default() }
    }
}

fn take(credit: &mut u64, wanted: u64) -> u64 {
    let taken = wanted.min(*credit);
    *credit -= taken;
    taken
}
