//! Make's syntax, and what several compilers' depfiles and default output names have in common.

use bstr::{BString, ByteSlice};
use shadercache_model::file_name;

/// How one writer of depfiles escapes a name. All of them double each `$`.
pub struct Escapes {
    /// The bytes that get a backslash.
    pub special: &'static [u8],
    /// Those of them before which the name's own backslashes are doubled.
    pub after_backslashes: &'static [u8],
}

impl Escapes {
    /// What make and Ninja both read back as the same name.
    pub const EXACT: Self = Self { special: b" #:", after_backslashes: b" #:" };
    /// As glslang and slangc write it.
    pub(crate) const THOROUGH: Self = Self { special: br" :#[]\", after_backslashes: b"" };

    pub fn apply(&self, path: &[u8]) -> Vec<u8> {
        let mut text = Vec::with_capacity(path.len());
        let mut backslashes = 0;
        for &byte in path {
            if self.after_backslashes.contains(&byte) {
                text.extend(std::iter::repeat_n(b'\\', backslashes));
            }
            if byte == b'$' {
                text.push(b'$');
            } else if self.special.contains(&byte) {
                text.push(b'\\');
            }
            backslashes = if byte == b'\\' { backslashes + 1 } else { 0 };
            text.push(byte);
        }
        text
    }

    /// The prerequisites of each rule of a depfile that was written with these escapes.
    pub fn prerequisites(&self, text: &[u8]) -> Vec<BString> {
        let unescape = |line: &[u8]| {
            let mut names = vec![BString::default()];
            let mut rest = line;
            while let Some((&first, after)) = rest.split_first() {
                let is_escape = match (first, after.first()) {
                    (b'\\', Some(next)) => self.special.contains(next),
                    (first, next) => first == b'$' && next == Some(&b'$'),
                };
                match names.last_mut() {
                    Some(name) if first != b' ' => name.push(rest[usize::from(is_escape)]),
                    _ => names.push(BString::default()),
                }
                rest = &after[usize::from(is_escape)..];
            }
            names
        };
        split_rules(text, unescape)
    }
}

/// The words after the colon of each rule, for a compiler that escapes nothing.
pub fn plain_prerequisites(text: &[u8]) -> Vec<BString> {
    split_rules(text, |line| line.split_str(" ").map(BString::from).collect())
}

fn split_rules(text: &[u8], split: impl Fn(&[u8]) -> Vec<BString>) -> Vec<BString> {
    let text = text.replace("\r\n", "\n").replace(" \\\n", " ");
    let lists = text.lines().filter_map(|rule| rule.split_once_str(": "));
    lists.flat_map(|(_, list)| split(list)).filter(|name| !name.is_empty()).collect()
}

/// LLVM's tools drop these before they print a dependency.
pub fn without_leading_dots(mut path: &[u8]) -> &[u8] {
    while let Some(rest) = path.strip_prefix(b"./") {
        path = &rest[rest.iter().take_while(|&&byte| byte == b'/').count()..];
    }
    path
}

/// Replaces all from the last dot on, even if that dot is in a folder's name.
pub fn cut_at_last_dot(path: &[u8], ending: &str) -> BString {
    [&path[..path.rfind_byte(b'.').unwrap_or(path.len())], ending.as_bytes()].concat().into()
}

pub fn with_extension(path: &[u8], ending: &str) -> BString {
    let name = file_name(path);
    [&path[..path.len() - name.len()], &cut_at_last_dot(name, ending)].concat().into()
}
