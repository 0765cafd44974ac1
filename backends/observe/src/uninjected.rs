//! The injected recorder of a system that has none.

use crate::hasher::FileHasher;
use crate::identity::Identity;
use shadercache_engine::RecordError;
use shadercache_key::Job;
use shadercache_model::{Limits, Report, Run};
use shadercache_platform::streams::Layout;
use std::io;
use std::path::Path;

/// Declines, so that the next recorder runs.
pub fn record_injected(
    _: &Identity,
    _: &FileHasher,
    _: Layout,
    _: &Job,
    _: Limits,
) -> Option<Result<(Run, Report), RecordError>> {
    None
}

/// There is no DLL that could be proved or refused.
pub fn injection_proof(_notes: &Path) -> Option<io::Result<()>> {
    None
}
