//! What a toolchain consists of, as its files and its compiler's description tell.

use super::loader::Loader;
use super::snapshot::Snapshot;
use crate::environment::Environment;
use crate::hasher::FileHasher;
use crate::identity::Guard;
use bstr::ByteSlice;
use shadercache_model::{Compiler, NotStored, Observation, folder_of};
use shadercache_platform::{as_bytes, as_path};
use std::path::PathBuf;

/// The file queries that lead to all its parts.
pub fn guards_of(
    compiler: &Compiler,
    program: &[u8],
    extra_parts: &[PathBuf],
    environment: &Environment,
    hasher: &FileHasher,
) -> Result<Vec<Guard>, NotStored> {
    let rules = compiler.portable_rules()?;
    let mut snapshot = Snapshot::new(b"", hasher);
    let mut loader = Loader::new(&mut snapshot, environment, &[]);
    loader.add_program(program, rules.late_libraries)?;
    let real = as_path(program).canonicalize().map_err(|_| NotStored::Changed)?;
    if !std::fs::read(&real).is_ok_and(|code| code.contains_str(rules.signature)) {
        return Err(NotStored::Unsure("a wrapper program"));
    }
    for pattern in rules.own_files {
        loader.add_files(folder_of(as_bytes(&real)), pattern);
    }
    extra_parts.iter().try_for_each(|helper| loader.add_program(as_bytes(helper), &[]))?;
    let seen = loader.finish();
    let guard = |seen: Observation| {
        let stamp = snapshot.stamp_of(&seen.query);
        Guard::new(seen, stamp, hasher)
    };
    let guards = seen.into_iter().map(guard).collect();
    if snapshot.still_holds() { Ok(guards) } else { Err(NotStored::Changed) }
}
