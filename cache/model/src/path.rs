//! Paths as keys, manifests and messages spell them. Nothing here touches a file system.

use bstr::{BString, ByteSlice};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Deref;

/// A path as a compiler spelled it, with `/` between its parts. It is cheap to clone.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FilePath(Bytes);

impl FilePath {
    /// Copies the spelling.
    pub fn new(path: impl AsRef<[u8]>) -> Self {
        Self(Bytes::copy_from_slice(path.as_ref()))
    }

    /// The spelling, without a copy.
    pub fn into_bytes(self) -> Bytes {
        self.0
    }
}

impl<T: Into<Bytes>> From<T> for FilePath {
    fn from(path: T) -> Self {
        Self(path.into())
    }
}

impl Deref for FilePath {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for FilePath {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl PartialEq<[u8]> for FilePath {
    fn eq(&self, other: &[u8]) -> bool {
        self.0 == other
    }
}

impl PartialEq<&[u8]> for FilePath {
    fn eq(&self, other: &&[u8]) -> bool {
        self.0 == other
    }
}

impl PartialEq<&str> for FilePath {
    fn eq(&self, other: &&str) -> bool {
        self.0 == other
    }
}

impl fmt::Display for FilePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_bstr().fmt(f)
    }
}

impl fmt::Debug for FilePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_bstr().fmt(f)
    }
}

/// Whether `path` is spelled as `folder` or something in it.
pub fn holds(folder: &[u8], path: &[u8]) -> bool {
    match folder {
        b"" => !path.starts_with(b"/"),
        b"/" => path.starts_with(b"/"),
        _ => path.strip_prefix(folder).is_some_and(|rest| matches!(rest, [] | [b'/', ..])),
    }
}

pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit_once_str("/").map_or(path, |(_, name)| name)
}

/// The absolute path without `.` and `..`, as it would be if there were no links.
pub fn resolved(working_folder: &[u8], path: &[u8]) -> BString {
    let start = if path.starts_with(b"/") { b"" } else { working_folder };
    let mut parts = Vec::new();
    for part in start.split_str("/").chain(path.split_str("/")) {
        match part {
            b"" | b"." => {}
            b".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    [b"/", &bstr::join("/", parts)[..]].concat().into()
}

/// Such as `libdxil.so` or `libLLVM.so.22.1`.
pub fn is_library(path: &[u8]) -> bool {
    let is_version = |text: &[u8]| text.iter().all(|&byte| byte == b'.' || byte.is_ascii_digit());
    path.rsplit_once_str(".so").is_some_and(|(_, rest)| is_version(rest))
}
