//! Property tests that give our parsers edited versions of valid inputs. `PROPTEST_CASES` and
//! `PROPTEST_RNG_SEED` choose how many and which. Each finding becomes a test beside its parser.

mod archives;
mod command_lines;
mod records;

use bstr::{BString, ByteSlice};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

/// What parsers tend to stumble over, with `|` between.
const TOKENS: &[u8] =
    b"|\0|\0\0\0\0|\xff\xff\xff\xff|\xff\xff\xff\x7f|\x01\0\0\0|\x80|\xef\xbb\xbf|\
    \xc3\xa9| |\r\n|-|--|=|,|.|/|../|\\|\"|'|$|#|:|@|0|-1|256|4294967296|99999999999999999999";

#[derive(Clone, Debug)]
enum Edit {
    /// Keeps the length, and so the offsets of a binary format.
    Overwrite(BString),
    Replace(usize, BString),
    InsertWord(BString),
    Truncate,
}

impl Edit {
    fn apply(self, input: &mut Vec<u8>, at: usize) {
        let (start, length, text) = match self {
            Self::Overwrite(text) => (at, text.len(), text.into()),
            Self::Replace(length, text) => (at, length, text.into()),
            Self::InsertWord(word) => {
                (input[..at].rfind_byte(b' ').unwrap_or(input.len()), 0, [b" ", &word[..]].concat())
            }
            Self::Truncate => (at, input.len(), Vec::new()),
        };
        input.splice(start..input.len().min(start + length), text);
    }
}

/// One of the samples after up to three edits.
fn edited<T: AsRef<[u8]>>(samples: &[T]) -> impl Strategy<Value = BString> + use<T> {
    let samples: Vec<BString> = samples.iter().map(|sample| sample.as_ref().into()).collect();
    let words = samples.iter().flat_map(|sample| sample.split_str(" ")).map(BString::from);
    let word = select(Vec::from_iter(words));
    let text = prop_oneof![
        select(Vec::from_iter(TOKENS.split_str("|").map(BString::from))),
        any::<u8>().prop_map(|byte| BString::from([byte])),
    ];
    let edit = prop_oneof![
        4 => text.clone().prop_map(Edit::Overwrite),
        4 => (0..12_usize, text).prop_map(|(length, text)| Edit::Replace(length, text)),
        3 => word.prop_map(Edit::InsertWord),
        1 => Just(Edit::Truncate),
    ];
    (select(samples), vec((any::<Index>(), edit), 0..4)).prop_map(|(mut input, edits)| {
        for (place, edit) in edits {
            let at = place.index(input.len() + 1);
            edit.apply(&mut input, at);
        }
        input
    })
}

/// Runs a property on edited samples. It says whether the input was accepted, which each sample
/// must be.
#[track_caller]
fn for_edits_of(samples: &[impl AsRef<[u8]>], cases: u32, property: impl Fn(&[u8]) -> bool) {
    for sample in samples {
        assert!(property(sample.as_ref()), "refused: {:?}", sample.as_ref().as_bstr());
    }
    proptest!(ProptestConfig::with_cases(cases), |(input in edited(samples))| {
        property(&input);
    });
}
