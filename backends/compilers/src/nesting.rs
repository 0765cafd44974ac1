//! Follows how deep a compiler is in its includes. glslang has no limit, and on a cycle runs until
//! memory ends.
//!
//! Only the opens are seen, so each is matched with an `#include` that is still ahead in one of the
//! files being read. Where there is a choice, the lower depth is taken. The limits of time and
//! memory end a cycle that is missed for that reason.

use bstr::{BString, ByteSlice};
use shadercache_model::LimitExceeded;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// The includes of one compile.
pub struct Nesting {
    limit: u64,
    files: HashMap<BString, File>,
    stack: Vec<Frame>,
    /// glslc opens a file once to find it and once to read it. This is the first of such a pair.
    just_opened: Option<BString>,
    /// The macros that files set which were opened more than once.
    varying: HashSet<BString>,
}

#[derive(Default)]
struct File {
    includes: Rc<[Include]>,
    /// The macros in its conditions, and those that it defines or undefines.
    tested: Vec<BString>,
    set: Vec<BString>,
    has_pragma_once: bool,
    was_opened: bool,
}

struct Include {
    /// The end of the path, or `None` if a macro gives it.
    path: Option<BString>,
    /// Whether it stands under no condition but the file's include guard.
    is_certain: bool,
}

/// A file that is being read.
struct Frame {
    includes: Rc<[Include]>,
    /// How many of them lie behind.
    behind: usize,
}

impl Nesting {
    pub fn new(limit: u64) -> Self {
        let (files, stack, varying) = Default::default();
        Self { limit, files, stack, just_opened: None, varying }
    }

    /// Call it before the first [`Self::open`] of a file. Other paths are ignored.
    pub fn learn(&mut self, path: &[u8], content: &[u8]) {
        self.files.entry(path.into()).or_insert_with(|| File::scan(content));
    }

    pub fn open(&mut self, path: &[u8]) -> Result<(), LimitExceeded> {
        let Some(file) = self.files.get_mut(path.as_bstr()) else { return Ok(()) };
        if self.just_opened.take().is_some_and(|before| before == path) {
            return Ok(());
        }
        self.just_opened = Some(path.into());
        let includes = file.includes.clone();
        let mut may_be_empty = false;
        if std::mem::replace(&mut file.was_opened, true) {
            self.varying.extend(file.set.drain(..));
            // Its conditions may come out otherwise this time, as those of an include guard do.
            may_be_empty =
                file.has_pragma_once || file.tested.iter().any(|name| self.varying.contains(name));
        }
        self.return_to_includer(path);
        if may_be_empty {
            return Ok(());
        }
        if self.stack.len() as u64 > self.limit {
            let path = String::from_utf8_lossy(path).into_owned();
            return Err(LimitExceeded::Depth { path, limit: self.limit });
        }
        self.stack.push(Frame { includes, behind: 0 });
        Ok(())
    }

    /// The includer is the innermost file that is certain to include the path, or else the
    /// outermost that may.
    fn return_to_includer(&mut self, path: &[u8]) {
        let mut includer = None;
        for (depth, frame) in self.stack.iter().enumerate().rev() {
            let mut ahead = frame.includes.iter().enumerate().skip(frame.behind);
            if let Some((index, include)) = ahead.find(|(_, include)| include.may_be(path)) {
                includer = Some((depth, index));
                if include.is_certain {
                    break;
                }
            }
        }
        let Some((depth, index)) = includer else { return self.stack.clear() };
        self.stack.truncate(depth + 1);
        // A macro's include is kept, as it may not have been this one.
        let is_named = self.stack[depth].includes[index].path.is_some();
        self.stack[depth].behind = index + usize::from(is_named);
    }
}

impl Include {
    fn may_be(&self, path: &[u8]) -> bool {
        let ends_with = |end: &BString| {
            let mut given = parts(path);
            parts(end).all(|part| given.next() == Some(part))
        };
        self.path.as_ref().is_none_or(ends_with)
    }
}

/// From the file name backwards, up to the first `..`.
fn parts(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let parts = path.rsplit(|byte| b"/\\".contains(byte));
    parts.filter(|part| !matches!(part, [] | [b'.'])).take_while(|part| *part != b"..")
}

impl File {
    fn scan(content: &[u8]) -> Self {
        let (mut file, mut includes) = (Self::default(), Vec::new());
        let (mut conditions, mut guards) = (0usize, 0);
        for (number, line) in directives(content).iter().enumerate() {
            let words = line.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_');
            let mut words = words.filter(|word| !word.is_empty()).map(BString::from);
            match words.next().unwrap_or_default().as_slice() {
                b"include" => {
                    let path = line.split(|byte| b"\"<>".contains(byte)).nth(1).map(BString::from);
                    includes
                        .push(Include { is_certain: path.is_some() && conditions <= guards, path });
                }
                b"if" | b"ifdef" | b"ifndef" => {
                    conditions += 1;
                    file.tested.extend(words);
                }
                b"elif" | b"else" => {
                    guards = guards.min(conditions.saturating_sub(1));
                    file.tested.extend(words);
                }
                b"endif" => {
                    conditions = conditions.saturating_sub(1);
                    guards = guards.min(conditions);
                }
                b"define" | b"undef" => {
                    let name = words.next().unwrap_or_default();
                    guards += usize::from(number == 1 && file.tested.contains(&name));
                    file.set.push(name);
                }
                b"pragma" => {
                    file.has_pragma_once |= words.next().is_some_and(|word| word == "once")
                }
                _ => {}
            }
        }
        Self { includes: includes.into(), ..file }
    }
}

/// What follows the `#` of each line that starts with one. Comments are skipped.
fn directives(text: &[u8]) -> Vec<&[u8]> {
    let mut found = Vec::new();
    let mut at = 0;
    // Only white space and comments may stand before a directive.
    let mut is_line_blank = true;
    let end_of = |from: usize, end: &str| text[from..].find(end).map_or(text.len(), |n| from + n);
    while let Some(next) = text.get(at..).and_then(|rest| rest.find_byteset(b"#/")) {
        let (passed, start) = (&text[at..at + next], at + next);
        let line_start = passed.rfind_byteset(b"\r\n");
        let before = &passed[line_start.unwrap_or(0)..];
        is_line_blank =
            (is_line_blank || line_start.is_some()) && !before.iter().any(u8::is_ascii_graphic);
        at = match &text[start..] {
            [b'/', b'/', ..] => end_of(start, "\n"),
            [b'/', b'*', ..] => end_of(start + 2, "*/") + 2,
            rest => {
                if is_line_blank && rest[0] == b'#' {
                    let line = &rest[1..rest.find_byteset(b"\r\n").unwrap_or(rest.len())];
                    found.push(line);
                }
                is_line_blank = false;
                start + 1
            }
        };
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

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

    proptest! {
        #[test]
        fn includes_that_stay_within_the_limit_are_never_refused(
            mut files in vec((prop::bool::weighted(0.67), vec(0..8usize, 0..5)), 8),
        ) {
            // Only a guard ends a cycle.
            let guards = Vec::from_iter(files.iter().map(|(is_guarded, _)| *is_guarded));
            for (n, (_, includes)) in files.iter_mut().enumerate() {
                includes.retain(|&other| guards[other] || other > n);
            }
            let real = depth(&files, 1000).unwrap();
            prop_assert_eq!(depth(&files, real), Some(real));
        }
    }

    /// `main` includes `op.h` 300 times, and each time the compiler opens those files.
    fn side_by_side(headers: &[(&str, &str)], opens: &[&str]) -> Result<(), LimitExceeded> {
        let mut nesting = Nesting::new(8);
        nesting.learn(b"main", "#include \"op.h\"\n".repeat(300).as_bytes());
        headers.iter().for_each(|(path, text)| nesting.learn(path.as_bytes(), text.as_bytes()));
        nesting.open(b"main")?;
        opens.repeat(300).iter().try_for_each(|path| nesting.open(path.as_bytes()))
    }

    #[test]
    fn text_that_only_looks_like_a_cycle_is_none() {
        for text in [
            "// Usage: #include \"op.h\"\n",
            "/* Usage:\n#include \"op.h\"\n*/\n",
            "#define A 1 /*\n#include \"op.h\" */\n",
            "#if 0\n#include \"op.h\"\n#endif\n",
            "#ifndef NAME\n#error Set NAME, then #include \"op.h\"\n#endif\n",
            "#ifndef A\n#define A\n#else\n#include \"op.h\"\n#endif\n",
            "#include \"detail/op.h\"\n",
        ] {
            for opens in [&["op.h"][..], &["op.h", "op.h"], &["inc/op.h", "inc/op.h"]] {
                assert_eq!(side_by_side(&[(opens[0], text)], opens), Ok(()), "{text}");
            }
        }
    }

    #[test]
    fn a_recursion_that_another_file_ends_is_no_cycle_but_a_misspelt_guard_is() {
        let op = ("op.h", "#ifndef INNER\n#include \"b.h\"\n#endif\n");
        let ending = ("b.h", "#define INNER\n#include \"op.h\"\n#undef INNER\n");
        assert_eq!(side_by_side(&[op, ending], &["op.h", "b.h", "op.h"]), Ok(()));
        let misspelt = ("b.h", "#define INER\n#include \"op.h\"\n");
        assert!(side_by_side(&[op, misspelt], &["op.h", "b.h"]).is_err());
    }
}
