//! Paths compared by their spelling alone.

use bstr::ByteSlice;

/// An absolute path without empty and `.` parts. `..` stays, since a link may come before it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tidy(Vec<u8>);

impl Tidy {
    pub fn new(working_folder: &[u8], path: &[u8]) -> Self {
        let base = if path.starts_with(b"/") { b"" } else { working_folder };
        Self::from_parts(base.split_str("/").chain(path.split_str("/")))
    }

    fn from_parts<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let parts = parts.into_iter().filter(|part| !matches!(*part, b"" | b"."));
        Self(parts.flat_map(|part| [b"/", part]).flatten().copied().collect())
    }

    /// As a compiler spells it that resolves `..` by itself.
    pub fn collapsed(&self) -> Self {
        let mut parts = Vec::new();
        for part in self.0.split_str("/") {
            match part {
                b".." => drop(parts.pop()),
                _ => parts.push(part),
            }
        }
        Self::from_parts(parts)
    }

    /// The parts that lead from `folder` to this path, if they only lead down.
    pub fn below(&self, folder: &Self) -> Option<Vec<&[u8]>> {
        let rest = self.0.strip_prefix(&folder.0[..])?;
        let mut parts = rest.split_str("/");
        parts.next().is_none_or(<[u8]>::is_empty).then_some(())?;
        parts.map(|part| (part != b"..").then_some(part)).collect()
    }

    pub fn join(&self, name: &[u8]) -> Self {
        Self::from_parts(self.0.split_str("/").chain(name.split_str("/")))
    }

    /// Without its last part.
    pub fn parent(&self) -> Self {
        Self(self.0[..self.0.rfind_byte(b'/').unwrap_or(0)].into())
    }

    /// Its start, through the last `..`.
    pub fn last_climb(&self) -> Option<Self> {
        let parts: Vec<_> = self.0.split_str("/").collect();
        let last = parts.iter().rposition(|part| *part == b"..")?;
        Some(Self::from_parts(parts[..=last].iter().copied()))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// The folder of `path` with its closing slash, or nothing.
pub fn folder_of(path: &[u8]) -> &[u8] {
    &path[..path.rfind_byte(b'/').map_or(0, |slash| slash + 1)]
}

pub fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    match folder {
        _ if name.starts_with(b"/") => name.into(),
        [] | [.., b'/'] => [folder, name].concat(),
        _ => [folder, b"/", name].concat(),
    }
}
