//! A glance at LLVM bitcode, without LLVM.

/// The part of a module that holds its symbols' names: bitcode's string table, or else all of it.
pub(crate) fn names(module: &[u8]) -> &[u8] {
    const STRING_TABLE: u32 = 23;
    // At the top level, each block is a word with its id, a word with its length, and its content.
    let mut rest = module.strip_prefix(b"BC\xc0\xde").unwrap_or_default();
    while let Some((&[a, b, c, d, length @ ..], after)) = rest.split_first_chunk::<8>() {
        let Some((content, after)) =
            after.split_at_checked(u32::from_le_bytes(length) as usize * 4)
        else {
            break;
        };
        if u32::from_le_bytes([a, b, c, d]) >> 2 & 0xff == STRING_TABLE {
            return content;
        }
        rest = after;
    }
    module
}
