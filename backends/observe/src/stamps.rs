//! Takes the stamps behind many file queries, folder by folder.
//!
//! gcc looks for hundreds of headers in each of a dozen folders. A folder is opened once, and while
//! its own stamp stays the same, the names that it was seen to lack are not looked for again.

use crate::digests::AbsenceTable;
use bstr::ByteSlice;
use shadercache_key::KeyBuilder;
use shadercache_model::{AccessKind, Digest, FileQuery};
use shadercache_platform::open_folder::OpenFolder;
use shadercache_platform::stamp::{FileType, Stamp};
use std::cell::LazyCell;
use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::Path;

/// Opening and closing a folder costs as much as it saves on fewer paths.
const WORTH_OPENING: usize = 4;
const WORTH_REMEMBERING: usize = 12;

pub fn of(access: AccessKind, path: &[u8]) -> io::Result<Stamp> {
    if access == AccessKind::Link { Stamp::of_link(path) } else { Stamp::of(path) }
}

/// Gives `found` each query's index and what [`of`] would give for it, in any order.
pub fn of_all(
    queries: &[FileQuery],
    notes: &Path,
    mut found: impl FnMut(usize, io::Result<Stamp>),
) {
    let mut folders: HashMap<&[u8], Vec<usize>> = HashMap::new();
    for (index, FileQuery { access, path }) in queries.iter().enumerate() {
        match path.rfind_byte(b'/').filter(|slash| slash + 1 < path.len()) {
            Some(slash) => folders.entry(&path[..=slash]).or_default().push(index),
            None => found(index, of(*access, path)),
        }
    }
    let table = LazyCell::new(|| AbsenceTable::open(notes));
    for (path, indexes) in folders {
        let folder = (indexes.len() >= WORTH_OPENING).then(|| OpenFolder::open(path)).flatten();
        let Some(folder) = folder else {
            indexes.into_iter().for_each(|at| found(at, of(queries[at].access, &queries[at].path)));
            continue;
        };
        for indexes in indexes.chunks(256) {
            let table = if indexes.len() >= WORTH_REMEMBERING { table.as_ref() } else { None };
            let names = Vec::from_iter(indexes.iter().map(|&at| &queries[at].path[path.len()..]));
            in_folder(&folder, &names, table, |number, stamp| {
                let FileQuery { access, path } = &queries[indexes[number]];
                let is_link = stamp.as_ref().is_ok_and(|stamp| stamp.kind == FileType::Link);
                found(indexes[number], if is_link { of(*access, path) } else { stamp });
            });
        }
    }
}

/// Follows no link, since its target can appear while this folder stays as it is.
fn in_folder(
    folder: &OpenFolder,
    names: &[&[u8]],
    table: Option<&AbsenceTable>,
    mut found: impl FnMut(usize, io::Result<Stamp>),
) {
    let note = table.and_then(|table| {
        let stamp = folder.stamp()?;
        Some((table, stamp, key(&stamp, names)?))
    });
    let known = note.and_then(|(table, _, key)| table.get(&key));
    let note = note.filter(|(_, stamp, _)| known.is_none() && folder.is_proven_by(stamp));
    let mut absent = known.unwrap_or_default();
    // gcc asks whether a header is a link right before it reads it.
    let mut last: Option<(&[u8], Stamp)> = None;
    for (number, &name) in names.iter().enumerate() {
        let (byte, bit) = (&mut absent[number / 8], 1 << (number % 8));
        let stamp = match last {
            _ if *byte & bit != 0 => Err(ErrorKind::NotFound.into()),
            Some((before, stamp)) if before == name => Ok(stamp),
            _ => folder.stamp_of_link(name),
        };
        match &stamp {
            Ok(stamp) => last = Some((name, *stamp)),
            Err(error) if error.kind() == ErrorKind::NotFound => *byte |= bit,
            Err(_) => {}
        }
        found(number, stamp);
    }
    if let Some((table, stamp, key)) = note
        && folder.stamp() == Some(stamp)
    {
        table.put(&key, absent);
    }
}

fn key(folder: &Stamp, names: &[&[u8]]) -> Option<Digest> {
    // No name holds a slash, and one long field hashes faster than many short ones.
    Some(KeyBuilder::new("absences").field(folder.name()?).field(names.join(&b'/')).finish())
}

#[cfg(unix)]
#[cfg(test)]
mod tests {
    use super::*;
    use shadercache_platform::as_bytes;
    use std::fs;

    #[test]
    fn remembered_absences_follow_every_change() {
        // Not in /tmp, which may be a tmpfs, where nothing is remembered.
        let top = tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
        let at = |name: &str| top.path().join(name);
        let link = |target, name| std::os::unix::fs::symlink(target, at(name)).unwrap();
        ["a/b", "notes", "other"].map(at).iter().for_each(|it| fs::create_dir_all(it).unwrap());
        link("../other/1", "a/1");
        link("2", "a/2");
        link("a", "l");
        let names = (0..300).map(|n| n.to_string()).chain(["b", "b/", ".", ".."].map(String::from));
        let paths = names.flat_map(|name| ["a", "l", "a/b/..", "a/7"].map(|it| at(it).join(&name)));
        let both = |path| {
            [AccessKind::Link, AccessKind::Kind].map(|it| FileQuery::new(it, as_bytes(&path)))
        };
        let queries = Vec::from_iter(paths.flat_map(both));
        let check = || {
            let mut answered = 0;
            of_all(&queries, &at("notes"), |index, stamp| {
                let FileQuery { access, path } = &queries[index];
                let kind = |error: io::Error| error.kind();
                assert_eq!(stamp.map_err(kind), of(*access, path).map_err(kind), "{path}");
                answered += 1;
            });
            assert_eq!(answered, queries.len());
        };
        let changes: [&dyn Fn(); 4] = [
            &|| fs::write(at("other/1"), "").unwrap(),
            &|| fs::write(at("a/7"), "").unwrap(),
            &|| fs::rename(at("a/7"), at("a/299")).unwrap(),
            &|| fs::remove_file(at("l")).map(|()| link("other", "l")).unwrap(),
        ];
        for change in changes {
            std::thread::sleep(std::time::Duration::from_millis(130));
            check();
            check();
            change();
            check();
        }
    }
}
