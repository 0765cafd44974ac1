//! A command line is one text here. These are the rules by which the C runtime splits it.

const QUOTE: u16 = b'"' as u16;
const BACKSLASH: u16 = b'\\' as u16;

fn is_blank(unit: &u16) -> bool {
    *unit == u16::from(b' ') || *unit == u16::from(b'\t')
}

/// Adds one word, in quotes.
pub fn push_word(line: &mut Vec<u16>, word: impl IntoIterator<Item = u16>) {
    let mut backslashes = 0;
    line.push(QUOTE);
    for unit in word {
        if unit == QUOTE {
            line.extend(std::iter::repeat_n(BACKSLASH, backslashes + 1));
        }
        backslashes = if unit == BACKSLASH { backslashes + 1 } else { 0 };
        line.push(unit);
    }
    line.extend(std::iter::repeat_n(BACKSLASH, backslashes));
    line.extend([QUOTE, b' '.into()]);
}

/// What follows that many words. In the first, the program's name, a backslash escapes nothing.
pub fn after_words(mut line: &[u16], count: usize) -> &[u16] {
    for word in 0..count {
        let (mut is_quoted, mut is_escaped) = (false, false);
        let end = line.iter().position(|unit| {
            is_quoted ^= *unit == QUOTE && !is_escaped;
            is_escaped = *unit == BACKSLASH && !is_escaped && word > 0;
            is_blank(unit) && !is_quoted
        });
        line = &line[end.unwrap_or(line.len())..];
        line = &line[line.iter().take_while(|unit| is_blank(unit)).count()..];
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_skipped_as_they_were_quoted() {
        let mut line = Vec::from_iter(r#""C:\a b\"x  "#.encode_utf16());
        for word in [r"C:\a b\", r#"say \"x y""#, ""] {
            push_word(&mut line, word.encode_utf16());
        }
        line.extend(r#"-D"A=1"  b"#.encode_utf16());
        let after = |count| String::from_utf16_lossy(after_words(&line, count));
        assert_eq!(after(1), r#""C:\a b\\" "say \\\"x y\"" "" -D"A=1"  b"#);
        assert_eq!([after(4), after(5), after(7)], [r#"-D"A=1"  b"#, "b", ""]);
    }
}
