//! Paths as keys, manifests and messages spell them. Nothing here touches a file system.
//!
//! A path has one spelling on every system: `/` separates its parts, and an absolute one starts
//! with `/`. Windows' `C:\src\a.frag` is `/C:/src/a.frag`, and `\\host\share\a.frag` is
//! `/UNC:/host/share/a.frag`. The functions here take any slice of such a path.

use bstr::{BStr, BString, ByteSlice};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Deref;
use typed_path::{WindowsPath, WindowsPrefix};

/// Stands where a drive would in the path of a network share.
const SHARE: &[u8] = b"UNC:";

/// A path as a compiler spelled it, with `/` between its parts. It is cheap to clone.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FilePath(Bytes);

impl FilePath {
    /// Copies the spelling.
    pub fn new(path: impl AsRef<[u8]>) -> Self {
        Self(Bytes::copy_from_slice(path.as_ref()))
    }

    /// Reads a path that may have a drive and either separator. It is `None` for a device, and for
    /// a path such as `C:a.frag`, which starts at a folder that only its process knows.
    pub fn from_windows(path: &[u8]) -> Option<Self> {
        let components = WindowsPath::new(path).components();
        let Some(prefix) = components.prefix() else {
            return Some(path.replace("\\", "/").into());
        };
        let rest = path[prefix.len()..].replace("\\", "/");
        let root = match prefix.kind() {
            WindowsPrefix::Disk(letter) | WindowsPrefix::VerbatimDisk(letter)
                if rest.starts_with(b"/") =>
            {
                vec![letter.to_ascii_uppercase(), b':']
            }
            WindowsPrefix::UNC(host, share) | WindowsPrefix::VerbatimUNC(host, share) => {
                [SHARE, host, share].join(&b'/')
            }
            _ => return None,
        };
        Some([b"/", &root[..], &rest].concat().into())
    }

    /// The reverse of [`Self::from_windows`].
    pub fn to_windows(&self) -> Vec<u8> {
        let native = match self.split_str("/").take(2).collect::<Vec<_>>()[..] {
            [b"", SHARE] => [b"/", &self[1 + SHARE.len()..]].concat(),
            [b"", drive] if is_drive(drive) => {
                [drive, b"/", self.get(4..).unwrap_or_default()].concat()
            }
            _ => self.to_vec(),
        };
        native.replace("/", "\\")
    }

    /// The spelling, without a copy.
    pub fn into_bytes(self) -> Bytes {
        self.0
    }
}

macro_rules! conversions {
    (taken: $($taken:ty),*; copied: $($copied:ty),*; compared: $($compared:ty),*) => {
        $(impl From<$taken> for FilePath {
            fn from(path: $taken) -> Self {
                Self(Vec::from(path).into())
            }
        })*
        $(impl From<&$copied> for FilePath {
            fn from(path: &$copied) -> Self {
                Self::new(path)
            }
        })*
        $(impl PartialEq<$compared> for FilePath {
            fn eq(&self, other: &$compared) -> bool {
                self.0 == AsRef::<[u8]>::as_ref(other)
            }
        })*
    };
}

conversions! {
    taken: String, BString;
    copied: str, [u8], BStr;
    compared: str, &str, [u8], &[u8], BStr, &BStr, BString
}

impl From<Vec<u8>> for FilePath {
    fn from(path: Vec<u8>) -> Self {
        Self(path.into())
    }
}

impl From<Bytes> for FilePath {
    fn from(path: Bytes) -> Self {
        Self(path)
    }
}

impl From<FilePath> for BString {
    fn from(path: FilePath) -> Self {
        Vec::from(path.0).into()
    }
}

impl From<&FilePath> for BString {
    fn from(path: &FilePath) -> Self {
        path.to_vec().into()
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

impl fmt::Display for FilePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if is_on_windows(self) { self.to_windows().as_bstr().fmt(f) } else { self.as_bstr().fmt(f) }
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

/// All after the last slash.
pub fn file_name(path: &[u8]) -> &[u8] {
    &path[folder_of(path).len()..]
}

/// All up to and including the last slash, or nothing.
pub fn folder_of(path: &[u8]) -> &[u8] {
    &path[..path.rfind_byte(b'/').map_or(0, |slash| slash + 1)]
}

/// Where `path` leads from `folder`. Neither is respelled.
pub fn joined(folder: &[u8], path: &[u8]) -> FilePath {
    match folder {
        _ if path.starts_with(b"/") => path.into(),
        [] | [.., b'/'] => [folder, path].concat().into(),
        _ => [folder, b"/", path].concat().into(),
    }
}

/// The absolute path without empty and `.` parts. `..` stays, since a link may come before it.
pub fn normalized(working_folder: &[u8], path: &[u8]) -> FilePath {
    from_parts(parts_from_root(working_folder, path))
}

/// The absolute path without `.` and `..`, as it would be if there were no links.
pub fn resolved(working_folder: &[u8], path: &[u8]) -> FilePath {
    let mut parts: Vec<&[u8]> = Vec::new();
    for part in parts_from_root(working_folder, path) {
        match (part, &parts[..]) {
            (b"..", [drive]) if is_drive(drive) => {}
            (b"..", [SHARE, _host, _share]) => {}
            (b"..", _) => drop(parts.pop()),
            (name, _) => parts.push(name),
        }
    }
    from_parts(parts)
}

/// The path without `.`, and with `..` only at the start of a relative one.
pub(crate) fn collapsed(path: &[u8]) -> Vec<u8> {
    if path.starts_with(b"/") {
        return resolved(b"/", path).to_vec();
    }
    let mut kept: Vec<&[u8]> = Vec::new();
    for part in parts(path) {
        if part == b".." && kept.last().is_some_and(|last| *last != b"..") {
            kept.pop();
        } else {
            kept.push(part);
        }
    }
    bstr::join("/", kept)
}

/// The way from `folder` to `path`. Both are absolute, and `folder` has no `..`.
pub fn relative(folder: &[u8], path: &[u8]) -> Vec<u8> {
    let (mut from, mut to) = (parts(folder).peekable(), parts(path).peekable());
    while from.next_if(|part| to.peek() == Some(part)).is_some() {
        to.next();
    }
    bstr::join("/", from.map(|_| &b".."[..]).chain(to))
}

/// What stands between the slashes, without empty and `.` parts.
pub fn parts(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split_str("/").filter(|part| !matches!(*part, b"" | b"."))
}

fn parts_from_root<'a>(working_folder: &'a [u8], path: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let start = if path.starts_with(b"/") { b"" } else { working_folder };
    parts(start).chain(parts(path))
}

fn from_parts<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> FilePath {
    [b"/", &bstr::join("/", parts)[..]].concat().into()
}

/// Whether the path starts at a drive or a share.
pub fn is_on_windows(path: &[u8]) -> bool {
    let first = path.strip_prefix(b"/").and_then(|rest| rest.split(|&byte| byte == b'/').next());
    first.is_some_and(|first| first == SHARE || is_drive(first))
}

fn is_drive(part: &[u8]) -> bool {
    matches!(part, [b'A'..=b'Z', b':'])
}

/// Such as `libdxil.so`, `dxil.dll` or `libLLVM.so.22.1`.
pub fn is_library(path: &[u8]) -> bool {
    let is_version = |text: &[u8]| text.iter().all(|&byte| byte == b'.' || byte.is_ascii_digit());
    let is_dll = path.last_chunk::<4>().is_some_and(|end| end.eq_ignore_ascii_case(b".dll"));
    is_dll || path.rsplit_once_str(".so").is_some_and(|(_, rest)| is_version(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn portable(windows: &str) -> Option<FilePath> {
        FilePath::from_windows(windows.as_bytes())
    }

    #[test]
    fn every_windows_spelling_of_a_path_gives_one_file_path() {
        for (spellings, expected) in [
            (&[r"C:\src\a.frag", "c:/src/a.frag", r"\\?\C:\src\a.frag"][..], "/C:/src/a.frag"),
            (
                &[r"\\host\share\a.h", "//host/share/a.h", r"\\?\UNC\host\share\a.h"],
                "/UNC:/host/share/a.h",
            ),
            (&[r"..\inc\.\a.h", r"../inc\./a.h"], "../inc/./a.h"),
        ] {
            for spelling in spellings {
                assert_eq!(portable(spelling).unwrap(), expected, "{spelling}");
            }
            assert_eq!(FilePath::new(expected).to_windows(), spellings[0].as_bytes());
        }
        assert_eq!([portable("C:a.frag"), portable(r"\\.\pipe\x")], [None, None]);
    }

    #[test]
    fn no_path_climbs_above_its_root_drive_or_share() {
        for (folder, expected) in
            [("/a", "/x"), ("/C:/a", "/C:/x"), ("/UNC:/host/share/a", "/UNC:/host/share/x")]
        {
            assert_eq!(resolved(folder.as_bytes(), b"../.././/../x"), expected);
        }
    }

    #[test]
    fn normalizing_keeps_what_a_link_could_change() {
        assert_eq!(normalized(b"/a/", b".//link/../x/"), "/a/link/../x");
        assert_eq!(normalized(b"/a", b"/"), "/");
    }
}
