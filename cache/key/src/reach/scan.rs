//! A guess at the files that a source includes. No result depends on it: a wrong guess costs a
//! round trip, or a local compile.

use bstr::ByteSlice;
use shadercache_model::{FilePath, folder_of, joined};

const DIRECTIVES: [&str; 3] = ["include", "import", "embed"];

/// For each include of a file, the paths at which a compiler is likely to look, in their order.
pub fn includes_of<'a>(
    path: &'a [u8],
    content: &'a [u8],
    search_folders: &'a [impl AsRef<[u8]>],
) -> impl Iterator<Item = impl Iterator<Item = FilePath>> {
    included_names(content).map(move |name| {
        let folders = [folder_of(path)].into_iter().chain(search_folders.iter().map(AsRef::as_ref));
        folders.map(move |folder| joined(folder, name))
    })
}

/// The names after every directive, whatever the conditions around it.
fn included_names(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let after = move |word: &'static str| {
        let starts = text.find_iter(word).filter(move |&start| opens_directive(&text[..start]));
        starts.filter_map(move |start| name_in(text[start + word.len()..].lines().next()?))
    };
    DIRECTIVES.into_iter().flat_map(after)
}

fn opens_directive(before: &[u8]) -> bool {
    let before = before.trim_end_with(|c| c == ' ' || c == '\t');
    before.ends_with(b"#") || before.ends_with(b"__has_")
}

fn name_in(rest: &[u8]) -> Option<&[u8]> {
    let rest = rest.split_str("//").next().filter(|code| !code.contains(&b'"')).unwrap_or(rest);
    let Some(open) = rest.find_byteset("\"<") else {
        // A macro makes the path, as in `#include QUOTE(FOLDER/common.h)`.
        return words(rest).filter(|word| word.contains(&b'.')).last();
    };
    let close = if rest[open] == b'<' { b'>' } else { b'"' };
    let name = &rest[open + 1..];
    name.find_byte(close).map(|end| &name[..end]).filter(|name| !name.is_empty())
}

/// Whether `name` stands in `text` as a whole.
pub fn mentions(text: &[u8], name: &[u8]) -> bool {
    text.find_iter(name).any(|start| {
        let (before, after) = (text[..start].last(), text.get(start + name.len()));
        !before.into_iter().chain(after).copied().any(is_name_byte)
    })
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| !is_name_byte(byte))
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_.-+".contains(&byte)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directives_are_found_and_prose_is_not() {
        let text = b"#include \"a b.h\"\r\n  #  include_next <sys/c.h> // \"no\"\n\
            #if __has_include(\"../d.h\")\n#include M2S(PATH/e.h) // see f.h\n\
            // we include \"g.h\" later\n#include NAME\n#include \"\"\n#include \"open";
        let names: Vec<_> = included_names(text).map(|name| name.to_str_lossy()).collect();
        assert_eq!(names, ["a b.h", "sys/c.h", "../d.h", "e.h"]);
    }
}
