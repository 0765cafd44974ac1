//! The include folders that gcc and clang print under `-v`.

use bstr::ByteSlice;
use shadercache_model::NotStored::Unsure;
use shadercache_model::{NotStored, Search, joined};

/// Puts the first list in `printed` in the place of the search's own folders.
pub fn adopt(search: &mut Search, printed: &[u8]) -> Result<(), NotStored> {
    let missing = Unsure("a compiler that does not print its include folders");
    let (printed, _) = printed.split_once_str("\nEnd of search list.").ok_or(missing)?;
    search.folders.clear();
    let mut list = None;
    for line in printed.lines() {
        let named = |start: &str| line.strip_prefix(start.as_bytes())?.strip_suffix(b"\"");
        if let Some(folder) = named("ignoring nonexistent directory \"") {
            search.forbidden.push(folder.into());
        } else if let Some(folder) = named("ignoring duplicate directory \"") {
            // A link may lead elsewhere later.
            search.unordered_folders.push(joined(folder, b""));
        } else if line.starts_with(b"#include \"...\"") {
            list = Some(&mut search.quoted_folders);
        } else if line.starts_with(b"#include <...>") {
            list = Some(&mut search.folders);
        } else if line.ends_with(b" (headermap)") {
            return Err(Unsure("a header map"));
        } else if let Some((list, folder)) = list.as_mut().zip(line.strip_prefix(b" ")) {
            // Frameworks come last, so they shadow nothing, and a depfile shows any use of one.
            list.extend((!folder.ends_with(b"(framework directory)")).then(|| joined(folder, b"")));
        }
    }
    Ok(())
}

/// What follows `start` in the last line that starts so.
pub fn value_of<'a>(printed: &'a [u8], start: &str) -> Option<&'a [u8]> {
    printed.lines().rev().find_map(|line| line.strip_prefix(start.as_bytes()))
}
