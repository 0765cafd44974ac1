//! The folders of a command line, and paths relative to them.
//!
//! A root is a folder of the command line that lies in no other one, so a path has at most one.
//! An anchor is a root whose spelling stays out of the key: another checkout may stand in for it.

use crate::search::Words;
use bstr::{BStr, ByteSlice};
use shadercache_model::{FilePath, Invocation, Word, folder_of};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Included, Unbounded};
use std::ops::Range;
use std::sync::OnceLock;

#[derive(Clone, Debug, Default)]
pub struct Roots {
    /// Without a closing slash, in the order of their first use.
    anchors: Vec<FilePath>,
    /// The same, as the command line has them. Only on Windows do they differ.
    typed_anchors: Vec<FilePath>,
    /// The other roots. `""` holds every relative path and `"/"` every absolute one.
    fixed: Vec<FilePath>,
    /// For each root, its anchor's number or 0.
    numbers: ByFolder<u32>,
    /// These two are made when a text is first searched, which a hit seldom needs.
    anchor_words: OnceLock<Words>,
    telling_words: OnceLock<Words>,
}

/// Values for folders of which none holds another.
#[derive(Clone, Debug, Default)]
struct ByFolder<T>(BTreeMap<Vec<u8>, T>);

impl<T> ByFolder<T> {
    /// A folder holds a path if its key is the start of the path's key.
    fn key(path: &[u8]) -> Vec<u8> {
        let start: &[u8] = if path.starts_with(b"/") { b"" } else { b"." };
        let end: &[u8] = if matches!(path, b"" | b"/") { b"" } else { b"/" };
        [start, path, end].concat()
    }

    fn insert(&mut self, folder: &[u8], value: T) {
        self.0.insert(Self::key(folder), value);
    }

    fn holding(&self, path: &[u8]) -> Option<&T> {
        let key = Self::key(path);
        let (before, value) =
            self.0.range::<[u8], _>((Unbounded, Included(&key[..]))).next_back()?;
        key.starts_with(before).then_some(value)
    }
}

impl Roots {
    /// `movable` gives a root as it was typed, if it may be an anchor.
    pub fn of(invocation: &Invocation, movable: impl Fn(&BStr) -> Option<FilePath>) -> Self {
        let folders: Vec<&BStr> = invocation.words.iter().filter_map(folder_in).collect();
        let mut shortest_first = folders.clone();
        shortest_first.sort_unstable_by_key(|folder| folder.len());
        let mut outermost = ByFolder(BTreeMap::new());
        for folder in shortest_first {
            if outermost.holding(folder).is_none() {
                outermost.insert(folder, folder);
            }
        }
        let mut roots = Self::default();
        for &root in folders.iter().filter_map(|folder| outermost.holding(folder)) {
            if roots.covers(root) {
                continue;
            }
            // "." and ".." cannot be found again in text, and are the same in every checkout.
            let has_name = root.iter().any(|byte| !b"./".contains(byte));
            if let Some(typed) = has_name.then(|| movable(root)).flatten() {
                roots.typed_anchors.push(typed);
                roots.anchors.push(root.into());
                roots.numbers.insert(root, roots.anchors.len() as u32);
            } else {
                roots.fixed.push(root.into());
                roots.numbers.insert(root, 0);
            }
        }
        roots
    }

    pub fn anchors(&self) -> &[FilePath] {
        &self.anchors
    }

    pub fn typed_anchors(&self) -> &[FilePath] {
        &self.typed_anchors
    }

    pub fn all(&self) -> impl Iterator<Item = &FilePath> {
        self.anchors.iter().chain(&self.fixed)
    }

    /// The path's anchor, counted from 1 or 0 for none, and the rest of it.
    pub fn split<'a>(&self, path: &'a [u8]) -> (u32, &'a [u8]) {
        match self.numbers.holding(path) {
            Some(&number @ 1..) => (number, &path[self.anchors[number as usize - 1].len()..]),
            _ => (0, path),
        }
    }

    /// The reverse of [`Self::split`]; `None` if there is no such anchor.
    pub fn join(&self, anchor: u32, rest: &[u8]) -> Option<FilePath> {
        match anchor.checked_sub(1) {
            Some(index) => Some([&self.anchors.get(index as usize)?[..], rest].concat().into()),
            None => Some(rest.into()),
        }
    }

    /// The same for a text, where the path goes on with the separator of its anchor.
    pub fn join_as_typed(&self, anchor: u32, rest: &[u8]) -> Option<FilePath> {
        let Some(index) = anchor.checked_sub(1) else { return Some(rest.into()) };
        let typed = self.typed_anchors.get(index as usize)?;
        let separator = if typed.contains(&b'\\') { "\\" } else { "/" };
        Some([&typed[..], &rest.replace("/", separator)].concat().into())
    }

    pub fn covers(&self, path: &[u8]) -> bool {
        self.numbers.holding(path).is_some()
    }

    /// Each place where the text has an anchor, with that anchor's number.
    pub fn anchors_in<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = (Range<usize>, u32)> {
        let words = (!text.is_empty())
            .then(|| self.anchor_words.get_or_init(|| Words::new(self.typed_anchors.iter())));
        let found = words.into_iter().flat_map(|words| words.find(text));
        found.map(|(span, index)| (span, index + 1))
    }

    /// For each anchor, the least that a text needs to spell a path under it.
    pub fn tellings(&self) -> impl Iterator<Item = &[u8]> {
        self.anchors.iter().map(|anchor| telling(anchor))
    }

    /// Whether the text may spell a path under an anchor by itself. Such a path would not move
    /// with the checkout. For an absolute anchor the top folder is enough, as macros can add the rest.
    pub fn spelled_in(&self, text: &[u8]) -> bool {
        if !text.contains(&b'/') {
            return false;
        }
        let words =
            self.telling_words.get_or_init(|| Words::new(self.tellings().collect::<BTreeSet<_>>()));
        let mut spans = words.find(text).filter(|(span, _)| starts_word(text, span.start));
        spans.any(|(span, _)| match text.get(span.end) {
            Some(b'/') => true,
            next => text[span.start] == b'/' && !next.copied().is_some_and(is_path_byte),
        })
    }
}

/// The top folder of an absolute anchor, and all of a relative one.
fn telling(anchor: &[u8]) -> &[u8] {
    match anchor.iter().skip(1).position(|&byte| byte == b'/') {
        Some(end) if anchor.starts_with(b"/") => &anchor[..=end],
        _ => anchor,
    }
}

/// Whether what stands at `start` is not the end of a longer path.
pub fn starts_word(text: &[u8], start: usize) -> bool {
    start == 0 || !is_path_byte(text[start - 1])
}

/// The bytes that no tool quotes or escapes.
pub fn is_path_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_./+-".contains(&byte)
}

fn folder_in(word: &Word) -> Option<&BStr> {
    let folder = match word {
        Word::Folder(path) => path,
        Word::Source(path) | Word::File(path) => folder_of(path),
        Word::Text(_) | Word::Output(_) => return None,
    };
    Some(tidy_start(folder).as_bstr())
}

/// The start of a folder, up to the first part that a compiler might spell in another way.
fn tidy_start(folder: &[u8]) -> &[u8] {
    let mut end = usize::from(folder.starts_with(b"/"));
    let mut next = end;
    let mut named = folder.starts_with(b"/");
    for part in folder[next..].split_str("/") {
        let dots = matches!(part, b"." | b"..");
        if part.is_empty() || part.contains(&b'\\') || (dots && named) {
            break;
        }
        named |= !dots;
        end = next + part.len();
        next = end + 1;
    }
    &folder[..end]
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use shadercache_model::holds;

    fn roots(source: &str, folders: &[&str]) -> Roots {
        let folders = folders.iter().map(|&folder| Word::Folder(folder.into()));
        let words = folders.chain([Word::Source(source.into())]).collect();
        Roots::of(&Invocation { words, ..Invocation::default() }, |root| Some(root.into()))
    }

    #[test]
    fn anchors_are_the_outermost_tidy_folders() {
        assert_eq!(roots("/co/a.frag", &["/co/inc", "/sdk/"]).anchors(), ["/co", "/sdk"]);
        assert_eq!(roots("/co/src//a.frag", &["/co/lib/../inc"]).anchors(), ["/co/lib", "/co/src"]);
        assert_eq!(roots("../src/a.frag", &["../src2"]).anchors(), ["../src2", "../src"]);
        assert_eq!(roots("a.frag", &["inc", "/sdk"]).anchors(), ["/sdk"]);
        assert!(roots("/a.frag", &["/sdk", ".."]).anchors().is_empty());
    }

    const PATH: &str = r"(a|b|/|/|\.|\.\.|\\){0,6}";

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(2000))]

        #[test]
        fn any_path_is_split_and_joined_without_loss(source in PATH, folder in PATH, other in PATH) {
            let roots = roots(&source, &[&folder]);
            prop_assert!(roots.covers(source.as_bytes()) && roots.covers(folder.as_bytes()));
            prop_assert!(roots.all().filter(|root| holds(root, other.as_bytes())).count() <= 1);
            let is_held = roots.all().any(|root| holds(root, other.as_bytes()));
            prop_assert_eq!(roots.covers(other.as_bytes()), is_held);
            let (anchor, rest) = roots.split(other.as_bytes());
            prop_assert_eq!(roots.join(anchor, rest).unwrap(), other.as_bytes());
        }
    }

    #[test]
    fn a_path_that_a_source_spells_by_itself_is_noticed() {
        let roots = roots("/src/game/a.frag", &["shaders"]);
        assert!(roots.spelled_in(b"#include \"/src/game/x.h\""));
        assert!(roots.spelled_in(b"#define TOP /src\n"));
        assert!(roots.spelled_in(b"#include <shaders/x.h>"));
        assert!(!roots.spelled_in(b"#include \"../src/x.h\" // all shaders need it"));
    }
}
