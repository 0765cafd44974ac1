//! The folders of a command line, and paths relative to them.
//!
//! A root is a folder of the command line that lies in no other one, so a path has at most one.
//! An anchor is a root whose spelling stays out of the key: another checkout may stand in for it.

use bstr::{BStr, ByteSlice};
use memchr::memmem;
use shadercache_model::{FilePath, Invocation, Word, folder_of, holds};

#[derive(Clone, Debug, Default)]
pub struct Roots {
    /// Without a closing slash, in the order of their first use.
    anchors: Vec<FilePath>,
    /// The other roots. `""` holds every relative path and `"/"` every absolute one.
    fixed: Vec<FilePath>,
}

impl Roots {
    pub fn of(invocation: &Invocation, may_move: impl Fn(&BStr) -> bool) -> Self {
        let folders: Vec<&BStr> = invocation.words.iter().filter_map(folder_in).collect();
        let mut roots = Self::default();
        for &folder in &folders {
            let outermost = folders.iter().filter(|outer| holds(outer, folder));
            let root = *outermost.min_by_key(|outer| outer.len()).unwrap_or(&folder);
            // "." and ".." cannot be found again in text, and are the same in every checkout.
            let has_name = root.iter().any(|byte| !b"./".contains(byte));
            let kind =
                if has_name && may_move(root) { &mut roots.anchors } else { &mut roots.fixed };
            if !kind.iter().any(|known| *known == root) {
                kind.push(root.into());
            }
        }
        roots
    }

    pub fn anchors(&self) -> &[FilePath] {
        &self.anchors
    }

    pub fn all(&self) -> impl Iterator<Item = &FilePath> {
        self.anchors.iter().chain(&self.fixed)
    }

    /// The path's anchor, counted from 1 or 0 for none, and the rest of it.
    pub fn split<'a>(&self, path: &'a [u8]) -> (u32, &'a [u8]) {
        let found = (1..).zip(&self.anchors).find(|(_, anchor)| holds(anchor, path));
        found.map_or((0, path), |(number, anchor)| (number, &path[anchor.len()..]))
    }

    /// The reverse of [`Self::split`]; `None` if there is no such anchor.
    pub fn join(&self, anchor: u32, rest: &[u8]) -> Option<FilePath> {
        match anchor.checked_sub(1) {
            Some(index) => Some([&self.anchors.get(index as usize)?[..], rest].concat().into()),
            None => Some(rest.into()),
        }
    }

    pub fn covers(&self, path: &[u8]) -> bool {
        self.all().any(|root| holds(root, path))
    }

    /// Whether the text may spell a path under an anchor by itself. Such a path would not move
    /// with the checkout. For an absolute anchor the top folder is enough, as macros can add the rest.
    pub fn spelled_in(&self, text: &[u8]) -> bool {
        self.anchors.iter().any(|anchor| {
            let top_end = anchor.iter().skip(1).position(|&byte| byte == b'/');
            let telling = match top_end {
                Some(end) if anchor.starts_with(b"/") => &anchor[..=end],
                _ => &anchor[..],
            };
            word_starts(text, telling).any(|start| match text.get(start + telling.len()) {
                Some(b'/') => true,
                next => anchor.starts_with(b"/") && !next.copied().is_some_and(is_path_byte),
            })
        })
    }
}

/// Where `word` occurs in `text`, other than as the end of a longer path.
pub fn word_starts<'a>(text: &'a [u8], word: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    memmem::find_iter(text, word).filter(|&start| start == 0 || !is_path_byte(text[start - 1]))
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

    fn roots(source: &str, folders: &[&str]) -> Roots {
        let folders = folders.iter().map(|&folder| Word::Folder(folder.into()));
        let words = folders.chain([Word::Source(source.into())]).collect();
        Roots::of(&Invocation { words, ..Invocation::default() }, |_| true)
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
