//! Compares a compiler's table with the flags that its help lists, to find those of a newer release.

use bstr::BString;
use shadercache_model::{Compiler, Uncacheable};
use std::collections::BTreeSet;

/// Descriptions are indented further than this.
const MAX_INDENT: usize = 8;

/// The flags of a help text that make a command run uncached because the table lacks them.
pub fn unknown_flags<'a>(compiler: &Compiler, help: &'a str) -> BTreeSet<&'a str> {
    let is_unknown = |word: &str| {
        // More words than any flag takes as values.
        let args = [word, "1", "1", "1", "1", "1"].map(BString::from);
        matches!((compiler.parse)(&args), Err(Uncacheable::UnknownFlag(_)))
    };
    let listed = help.lines().flat_map(flags_of_line);
    listed.filter(|flag| is_unknown(flag) && is_unknown(&format!("{flag}=1"))).collect()
}

/// The flags with which a line starts, as in `-o, --output FILE` or `[--a] [--b]`.
fn flags_of_line(line: &str) -> impl Iterator<Item = &str> {
    let text = line.trim_start();
    let text = if line.len() - text.len() > MAX_INDENT { "" } else { text };
    let words = text.split([' ', '\t', ',', '|']).filter(|word| !word.is_empty());
    let words = words.map(|word| word.trim_start_matches('['));
    words.take_while(|word| word.starts_with('-')).filter_map(|word| {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        let (name, rest) = word.split_at(word.find(|c| !is_in_name(c)).unwrap_or(word.len()));
        // `-fvk-<class>-shift` and `-dump-*` stand for several flags.
        let is_pattern = rest.starts_with(['<', '{', '*']);
        (!is_pattern && name.contains(char::is_alphabetic)).then_some(name)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_flags_that_the_table_lacks_are_named() {
        let help = "Options, such as -prose:\n  -c, --compile  Compile\n  -std=<value>\n  -Dmacro[=v]\n\
            \t[--newer <n>]: as -older\n  -f<kind>-base\n            -described here\n  - an item\n";
        let unknown = unknown_flags(crate::named("glslc").unwrap(), help);
        assert_eq!(Vec::from_iter(unknown), ["--compile", "--newer"]);
    }
}
