//! Finds many words in a text in one pass.

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use std::ops::Range;

#[derive(Clone, Debug)]
pub struct Words(AhoCorasick);

impl Words {
    pub fn new(words: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        // This kind is the quickest to build, and each one serves a single compile.
        match AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(words) {
            Ok(automaton) => Self(automaton),
            Err(error) => unreachable!("no message holds gigabytes of words: {error}"),
        }
    }

    /// Every place where a word stands, with the word's index. They may overlap.
    pub fn find(&self, text: &[u8]) -> impl Iterator<Item = (Range<usize>, u32)> {
        let searched = if self.0.patterns_len() == 0 { &[] } else { text };
        self.0
            .find_overlapping_iter(searched)
            .map(|found| (found.range(), found.pattern().as_u32()))
    }
}
