//! What several compilers' depfiles and default output names have in common.

use bstr::{BString, ByteSlice};
use shadercache_model::file_name;

/// Doubles each `$` and puts a backslash before each of `special`.
pub fn escaped(path: &[u8], special: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(path.len());
    for &byte in path {
        if byte == b'$' {
            text.push(b'$');
        } else if special.contains(&byte) {
            text.push(b'\\');
        }
        text.push(byte);
    }
    text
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
