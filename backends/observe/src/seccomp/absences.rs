//! Shortens the list of paths that a compiler looked for in vain.
//!
//! gcc looks for each of several hundred headers in each search folder, and a hit repeats every
//! query. One query for a folder that is not there stands for all paths inside it.

use crate::hasher::FileHasher;
use bstr::ByteSlice;
use shadercache_model::{AccessKind, FileKind, FileQuery, Observation};
use std::collections::{HashMap, HashSet};

/// Whenever the shorter list holds, the longer one does too.
pub fn shorten(observations: &mut Vec<Observation>, hasher: &FileHasher) {
    let mut known = HashMap::new();
    let mut is_absent = |path: &[u8]| {
        let look = || hasher.look(AccessKind::Link, path, 0).kind == FileKind::Absent;
        *known.entry(path.to_vec()).or_insert_with(look)
    };
    for Observation { query, state } in observations.iter_mut() {
        let is_search = matches!(query.access, AccessKind::Content | AccessKind::Link);
        if !is_search || state.kind != FileKind::Absent {
            continue;
        }
        let path = &query.path[..];
        let ends = path.find_iter("/").filter(|&end| end > 0);
        if let Some(outermost) = ends.map(|end| &path[..end]).find(|start| is_absent(start)) {
            *query = FileQuery::new(AccessKind::Link, outermost);
        }
    }
    let mut listed = HashSet::new();
    observations.retain(|Observation { query, state }| {
        let is_implied = || listed.contains(&FileQuery::new(AccessKind::Link, &query.path));
        state.kind != FileKind::Absent || (!is_implied() && listed.insert(query.clone()))
    });
}
