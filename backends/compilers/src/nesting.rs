//! Follows how deep a compiler is in its includes. glslang has no limit, and on a cycle runs until
//! memory ends.
//!
//! Only the opens are seen, so each is matched with the innermost `#include` that is still ahead.
//! Where that is in doubt the depth comes out too low, and the limits of time and memory remain.

use bstr::{BString, ByteSlice};
use shadercache_model::LimitExceeded;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

pub struct Nesting {
    limit: u64,
    files: HashMap<BString, File>,
    /// For each file that is being read: its includes, and how many of them lie behind.
    stack: Vec<(Rc<[BString]>, usize)>,
    last_opened: BString,
}

struct File {
    /// The file names in its `#include` lines.
    includes: Rc<[BString]>,
    /// Whether it tests a macro that it also sets, or has `#pragma once`.
    is_guarded: bool,
    was_opened: bool,
}

impl Nesting {
    pub fn new(limit: u64) -> Self {
        Self { limit, files: HashMap::new(), stack: Vec::new(), last_opened: BString::default() }
    }

    /// Call it before the first [`Self::open`] of a file. Other paths are ignored.
    pub fn learn(&mut self, path: &[u8], content: &[u8]) {
        self.files.entry(path.into()).or_insert_with(|| File::scan(content));
    }

    pub fn open(&mut self, path: &[u8]) -> Result<(), LimitExceeded> {
        let Some(file) = self.files.get_mut(path.as_bstr()) else { return Ok(()) };
        // glslc opens a file once to find it and once to read it.
        let is_repeat = self.last_opened == path && !file.includes.iter().any(|n| n == name(path));
        self.last_opened = path.into();
        if is_repeat || (std::mem::replace(&mut file.was_opened, true) && file.is_guarded) {
            return Ok(());
        }
        while let Some((includes, behind)) = self.stack.last_mut() {
            if let Some(ahead) = includes[*behind..].iter().position(|n| n == name(path)) {
                *behind += ahead + 1;
                break;
            }
            self.stack.pop();
        }
        if self.stack.len() as u64 > self.limit {
            let path = String::from_utf8_lossy(path).into_owned();
            return Err(LimitExceeded::Depth { path, limit: self.limit });
        }
        self.stack.push((file.includes.clone(), 0));
        Ok(())
    }
}

fn name(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| b"/\\".contains(byte)).next().unwrap_or_default()
}

impl File {
    fn scan(content: &[u8]) -> Self {
        let (mut includes, mut tested, mut set) = (Vec::new(), HashSet::new(), Vec::new());
        let mut is_once = false;
        for line in directives(content) {
            let words = line.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_');
            let mut words = words.filter(|word| !word.is_empty());
            match words.next().unwrap_or_default() {
                b"include" => {
                    let quoted = line.split(|byte| b"\"<>".contains(byte)).nth(1);
                    includes.extend(quoted.map(|path| BString::from(name(path))));
                }
                b"if" | b"ifdef" | b"ifndef" | b"elif" => tested.extend(words),
                b"define" | b"undef" => set.extend(words.next()),
                b"pragma" => is_once |= words.next() == Some(b"once"),
                _ => {}
            }
        }
        let is_guarded = is_once || set.iter().any(|name| tested.contains(name));
        Self { includes: includes.into(), is_guarded, was_opened: false }
    }
}

/// The rest of each line that has a `#`.
fn directives(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let rest = &text[text.find_byte(b'#')? + 1..];
        let (line, after) = rest.split_at(rest.find_byteset(b"\r\n").unwrap_or(rest.len()));
        text = after;
        Some(line)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Opens files as glslc would. Returns the depth that it reached, or `None` if it was stopped.
    fn include(
        nesting: &mut Nesting,
        files: &[(bool, Vec<usize>)],
        seen: &mut Vec<usize>,
        n: usize,
    ) -> Option<u64> {
        let (path, (is_guarded, includes)) = (format!("inc/{n}.h"), &files[n]);
        let guard = if *is_guarded { "# if !defined(G)\r\n#define G 1\n" } else { "" };
        let lines: String =
            includes.iter().map(|n| format!("#include \"../inc/{n}.h\"\n")).collect();
        nesting.learn(path.as_bytes(), (guard.to_owned() + &lines).as_bytes());
        nesting.open(path.as_bytes()).and(nesting.open(path.as_bytes())).ok()?;
        if *is_guarded && seen.contains(&n) {
            return Some(0);
        }
        seen.push(n);
        includes
            .iter()
            .try_fold(0, |depth, n| Some(depth.max(1 + include(nesting, files, seen, *n)?)))
    }

    fn depth(files: &[(bool, Vec<usize>)], limit: u64) -> Option<u64> {
        include(&mut Nesting::new(limit), files, &mut Vec::new(), 0)
    }

    #[test]
    fn a_chain_passes_up_to_the_limit_and_a_cycle_never() {
        let chain: Vec<_> = (1..=21).map(|next| (true, (next..21).take(1).collect())).collect();
        assert_eq!((depth(&chain, 20), depth(&chain, 19)), (Some(20), None));
        assert_eq!(depth(&[(false, vec![0])], 20), None);
        assert_eq!(
            depth(&[(true, vec![1]), (false, vec![3, 2]), (false, vec![1]), (true, vec![])], 20),
            None
        );
    }

    #[test]
    fn includes_that_stay_within_the_limit_are_never_refused() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let guards: Vec<bool> = (0..8).map(|_| random.u8(..3) > 0).collect();
            let file = |(n, is_guarded): (usize, &bool)| {
                let wanted = (0..random.usize(..5)).map(|_| random.usize(..8));
                (*is_guarded, wanted.filter(|other| guards[*other] || *other > n).collect())
            };
            let files: Vec<_> = guards.iter().enumerate().map(file).collect();
            let real = depth(&files, 1000).unwrap();
            assert_eq!(depth(&files, real), Some(real), "{files:?}");
        }
    }
}
