//! Response files, as LLVM's tools read them.

use bstr::BString;
use shadercache_model::Uncacheable;

/// Splits at white space, with quotes and backslashes. What releases disagree on runs uncached.
pub fn read_as_llvm(text: &[u8]) -> Result<Vec<BString>, Uncacheable> {
    let unusual = Uncacheable::TooHard("an unusual response file");
    if text.contains(&0) || text.starts_with(b"\xff\xfe") || text.starts_with(b"\xfe\xff") {
        return Err(unusual);
    }
    let mut bytes = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text).iter().copied();
    let (mut words, mut word, mut quote) = (Vec::new(), None::<BString>, None);
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.get_or_insert_default().push(bytes.next().ok_or(unusual.clone())?),
            (b'"' | b'\'', None) => {
                word.get_or_insert_default();
                quote = Some(byte);
            }
            (_, Some(open)) if byte == open => quote = None,
            (b' ' | b'\t' | b'\r' | b'\n', None) => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.extend(word);
    if quote.is_some() || words.iter().any(|word| word.is_empty() || word.starts_with(b"@")) {
        return Err(unusual);
    }
    Ok(words)
}
