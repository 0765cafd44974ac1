//! Finds every name that a text can make a preprocessor look for.
//!
//! Conditions are not evaluated, and a directive inside a block comment counts too. A name too many
//! costs a file query, while a missed one could give a stale hit.

use crate::flags::Flags;
use bstr::{BString, ByteSlice};
use shadercache_model::{Directives, Include, IncludeForm};
use std::borrow::Cow;

/// For GLSL and HLSL, and the languages of C's family.
pub fn scan(content: &[u8]) -> Directives {
    let Some(text) = decoded(content) else {
        return Directives { doubt: Some("a source with zero bytes"), ..Directives::default() };
    };
    let joined = without_continuations(&text);
    let mut found = scan_lines(&joined);
    // Older versions of GLSL continue no lines, and there a comment ends before the next directive.
    if joined.len() != text.len() {
        let mut more = scan_lines(&text).includes;
        more.retain(|include| found.includes.iter().all(|known| known.name != include.name));
        found.includes.extend(more);
    }
    for start in joined.find_iter("__has_include") {
        let (_, rest) = split_word(&joined[start..]);
        let operand = skip_blanks(rest).strip_prefix(b"(").and_then(header_name);
        let name = operand.map_or_else(BString::default, |(name, _)| name.into());
        found.includes.push(Include { name, form: IncludeForm::Tested, is_conditional: true });
    }
    let hidden = [
        ("__has_embed", "#embed"),
        (".incbin", "an assembler's include"),
        ("\".include", "an assembler's include"),
        ("??=", "a trigraph"),
        ("??/", "a trigraph"),
    ];
    let hidden = hidden.into_iter().find(|(word, _)| joined.contains_str(word));
    Directives { doubt: found.doubt.or(hidden.map(|(_, doubt)| doubt)), ..found }
}

/// A `#define` for each value of that flag.
pub fn definitions(flags: &Flags, name: &str) -> BString {
    flags.all(name).flat_map(|value| definition(value)).collect()
}

/// The `#define` for `NAME=VALUE`.
pub fn definition(value: &[u8]) -> Vec<u8> {
    [b"#define ", &value.replacen("=", " ", 1)[..], b"\n"].concat()
}

/// `None` for a binary, or an encoding that is not known.
pub fn decoded(content: &[u8]) -> Option<Cow<'_, [u8]>> {
    let unit: fn([u8; 2]) -> u16 = match content {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return (!content.contains(&0)).then_some(content.into()),
    };
    let units: Vec<u16> = content.as_chunks().0.iter().copied().map(unit).collect();
    (!units.contains(&0)).then(|| String::from_utf16_lossy(&units).into_bytes().into())
}

/// Joins each line that ends in a backslash with the next.
pub fn without_continuations(text: &[u8]) -> Vec<u8> {
    let lines = text.lines_with_terminator();
    bstr::concat(lines.map(|line| line.trim_ascii_end().strip_suffix(b"\\").unwrap_or(line)))
}

fn scan_lines(text: &[u8]) -> Directives {
    let mut found = Directives::default();
    let (mut conditions, mut guards) = (0usize, 0);
    let mut guard_line: &[u8] = b"";
    for (number, (word, rest)) in directives(text).enumerate() {
        let line = rest.lines().next().unwrap_or_default();
        match word {
            b"if" | b"ifdef" | b"ifndef" => {
                conditions += 1;
                guard_line = if number == 0 { line } else { b"" };
            }
            b"define" if number == 1 => {
                guards = usize::from(guard_line.contains_str(split_word(skip_blanks(rest)).0));
            }
            b"elif" | b"else" => guards = guards.min(conditions.saturating_sub(1)),
            b"endif" => {
                conditions = conditions.saturating_sub(1);
                guards = guards.min(conditions);
            }
            b"include" | b"include_next" | b"import" => match header_name(rest) {
                Some((name, form)) => found.includes.push(Include {
                    name: name.into(),
                    form: if word == b"include_next" { IncludeForm::Anywhere } else { form },
                    is_conditional: conditions > guards,
                }),
                None => found.doubt = Some("a computed include"),
            },
            b"embed" => found.doubt = Some("#embed"),
            b"pragma" if line.contains_str("dependency") || line.contains_str("include_alias") => {
                found.doubt = Some("a pragma that names a file");
            }
            _ => {}
        }
    }
    found
}

/// The name of each directive, with all the text that follows it.
pub fn directives(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let signs = text.iter().enumerate().filter(|(_, byte)| matches!(byte, b'#' | b'%'));
    signs.filter_map(|(at, _)| {
        let rest = text[at..].strip_prefix(b"#").or(text[at..].strip_prefix(b"%:"))?;
        // A byte order mark may come first, and so may a comment.
        let last = text[..at].iter().rposition(|c| c.is_ascii_graphic() || b"\r\n".contains(c));
        let before = &text[..last.map_or(0, |last| last + 1)];
        let starts_line = matches!(before, [] | [.., b'\r' | b'\n'] | [.., b'*', b'/']);
        starts_line.then(|| split_word(skip_blanks(rest)))
    })
}

/// Passes white space and block comments, up to the end of the line.
pub fn skip_blanks(mut text: &[u8]) -> &[u8] {
    loop {
        text = match text {
            [b' ' | b'\t' | 0x0b | 0x0c, rest @ ..] => rest,
            [b'/', b'*', rest @ ..] => rest.split_once_str("*/").unwrap_or_default().1,
            _ => return text,
        };
    }
}

/// Cuts an identifier, which may be empty, off the start.
pub fn split_word(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|&&byte| is_word_byte(byte)).count())
}

/// Whether an identifier can hold it.
pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// The `"name"` or `<name>` with which the text starts.
pub fn header_name(text: &[u8]) -> Option<(&[u8], IncludeForm)> {
    let (rest, end, form) = match skip_blanks(text) {
        [b'"', rest @ ..] => (rest, "\"", IncludeForm::Quoted),
        [b'<', rest @ ..] => (rest, ">", IncludeForm::Angled),
        _ => return None,
    };
    Some((rest.lines().next()?.split_once_str(end)?.0, form))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &[u8]) -> Vec<BString> {
        let found = scan(text);
        assert_eq!(found.doubt, None, "{}", text.as_bstr());
        found.includes.into_iter().map(|include| include.name).collect()
    }

    #[test]
    fn every_spelling_of_a_directive_is_found() {
        for text in [
            "\u{feff}#include\"a.h\"",
            "x\r  # /* one\ntwo */ include /**/ <a.h> // \"b.h\"",
            "/* first */ #inc\\\r\nlude \\\n \"a.h\"",
            "// a comment \\\n#include \"a.h\"",
            "%:include_next <a.h>",
            "#if 0\n#import \"a.h\"\n#endif",
        ] {
            assert_eq!(names(text.as_bytes()), ["a.h"], "{text}");
        }
        let wide = "\u{feff}#include \"é.h\"".encode_utf16().flat_map(u16::to_le_bytes);
        assert_eq!(names(&wide.collect::<Vec<_>>()), ["é.h"]);
        assert!(names(b"// we #include NAME\n#define S(include) #include\n").is_empty());
    }

    #[test]
    fn what_cannot_be_followed_is_named() {
        for (text, doubt) in [
            ("#include NAME", "a computed include"),
            ("#embed \"a.bin\"", "#embed"),
            ("asm(\".incbin \\\"a\\\"\");", "an assembler's include"),
            ("a\0b", "a source with zero bytes"),
        ] {
            assert_eq!(scan(text.as_bytes()).doubt, Some(doubt));
        }
    }

    #[test]
    fn an_include_guard_is_no_condition() {
        let text = b"#ifndef G\n#define G\n#include <a>\n#if X\n#include <b>\n#endif\n#endif";
        let conditional = scan(text).includes.into_iter().map(|include| include.is_conditional);
        assert_eq!(conditional.collect::<Vec<_>>(), [false, true]);
    }
}
