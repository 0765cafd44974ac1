//! What a remainder is keyed on, given the output of a first part that ran as a command of its own.

use bstr::{ByteSlice, Finder};
use shadercache_key::KeyBuilder;
use shadercache_model::{Digest, FilePath, FirstPart, file_name};
use std::collections::HashMap;
use std::sync::LazyLock;

/// Arguments of a macro that go on for longer are not followed.
const MAX_CONTINUATIONS: usize = 50;

/// A source or a header that the first part read, with its content.
pub type Text = (FilePath, Vec<u8>);

/// `None` if the output does not decide all that the remainder would do.
pub fn intermediate(first_part: &FirstPart, output: &[u8], texts: &[Text]) -> Option<Digest> {
    match first_part {
        _ if output.is_empty() => None,
        FirstPart::Preprocessor(_) => of_preprocessed(output, texts),
        _ => of_module(output, texts),
    }
}

/// The assembler reads files by itself, and a pragma can silence the back end without a trace in
/// the module.
fn of_module(module: &[u8], texts: &[Text]) -> Option<Digest> {
    let reaches_back_end = |(_, text): &Text| {
        [".incbin", ".include ", "diagnostic ignored"].iter().any(|word| text.contains_str(word))
    };
    (!texts.iter().any(reaches_back_end)).then(|| Digest::of(module))
}

/// Covers dxc's preprocessed lines, without their numbers and files.
///
/// It also covers the source line behind each of them, because some warnings are not given inside
/// a macro: `if ((a == b))` has one, and a macro that expands to it has none.
fn of_preprocessed(output: &[u8], texts: &[Text]) -> Option<Digest> {
    // A marker escapes and tidies its path, so files are told apart only by their names.
    let mut lines_by_name: HashMap<&[u8], Vec<Vec<&[u8]>>> = HashMap::new();
    for (path, text) in texts {
        lines_by_name.entry(file_name(path)).or_default().push(text.lines().collect());
    }
    // Both are hashed in one piece, which is several times faster than line by line.
    let mut kept = Vec::with_capacity(output.len());
    let mut spelled = Vec::with_capacity(output.len());
    let (mut index, mut files) = (0, None);
    for line in output.lines() {
        if let Some(marker) = line.strip_prefix(b"#line ") {
            let (number, path) = marker.split_once_str(" \"")?;
            index = number.to_str().ok()?.parse::<usize>().ok()?.saturating_sub(1);
            files = lines_by_name.get(file_name(path.strip_suffix(b"\"")?));
            continue;
        }
        if !line.trim_ascii().is_empty() {
            kept.extend_from_slice(line);
            kept.push(b'\n');
            let mut files = files?.iter().filter(|lines| index < lines.len()).peekable();
            files.peek()?;
            for lines in files {
                spell(&lines[index..], &mut spelled);
            }
        }
        index += 1;
    }
    let is_decided = !lines_by_name.values().flatten().flatten().any(|line| renumbers(line))
        && !has_unnamed_type(&kept)
        && !may_expand_matrix_order(&kept, texts);
    is_decided.then(|| KeyBuilder::new("preprocessed").field(kept).field(spelled).finish())
}

/// Adds the first line without its comment, and those over which a macro's arguments may go on.
/// Each has a space in front and a line break behind, and an empty line ends them.
fn spell(lines: &[&[u8]], spelled: &mut Vec<u8>) {
    static COMMENT: LazyLock<Finder> = LazyLock::new(|| Finder::new("//"));
    let mut open = 0;
    for line in lines.iter().take(MAX_CONTINUATIONS) {
        let code = line[..COMMENT.find(line).unwrap_or(line.len())].trim_ascii();
        spelled.push(b' ');
        spelled.extend_from_slice(code);
        spelled.push(b'\n');
        let count = |wanted: u8| code.iter().filter(|&&byte| byte == wanted).count();
        open = (open + count(b'(')).saturating_sub(count(b')'));
        if open == 0 {
            break;
        }
    }
    spelled.push(b'\n');
}

/// After a `#line` of the source's own, the markers no longer lead to its lines.
fn renumbers(line: &[u8]) -> bool {
    let directive =
        line.trim_ascii_start().strip_prefix(b"#").unwrap_or_default().trim_ascii_start();
    directive.starts_with(b"line") || directive.first().is_some_and(u8::is_ascii_digit)
}

/// As a template's argument, such a type is named after its file and line in the result.
fn has_unnamed_type(text: &[u8]) -> bool {
    ["struct", "class", "enum"].iter().any(|keyword| {
        text.find_iter(keyword).any(|start| {
            text[start + keyword.len()..].trim_ascii_start().starts_with(b"{")
                && !text[..start].trim_ascii_end().ends_with(b"typedef")
        })
    })
}

/// The parser expands macros in `#pragma pack_matrix`, and the preprocessor prints them unexpanded.
fn may_expand_matrix_order(text: &[u8], texts: &[Text]) -> bool {
    if !text.contains_str("pack_matrix") {
        return false;
    }
    let mut pragmas = text.lines().filter(|line| line.contains_str("pack_matrix"));
    let is_literal = |line: &[u8]| {
        let line = line.replace(" ", "");
        line == b"#pragmapack_matrix(row_major)" || line == b"#pragmapack_matrix(column_major)"
    };
    let is_redefined = |(_, text): &Text| {
        text.lines().any(|line| line.contains_str("define") && line.contains_str("_major"))
    };
    !pragmas.all(is_literal) || texts.iter().any(is_redefined)
}
