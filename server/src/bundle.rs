//! The daemon as the command of an action, on a worker of a Remote Execution API service.

use crate::options::Options;
use crate::parts::Parts;
use crate::runtime;
use anyhow::{Context, Result};
use shadercache_settings::Settings;

/// A worker's first job is its slowest, and other actions want the machine's cores too.
const MAX_WORKERS: usize = 4;

/// It reads no settings, listens nowhere and leaves nothing behind but the results.
pub fn run_bundle(options: &Options) -> Result<()> {
    let scratch = tempfile::tempdir().context("cannot make a folder")?;
    let folder = scratch.path().canonicalize()?;
    let mut settings = Settings::in_folder(folder.join("cache"));
    settings.jobs = Some(settings.jobs().min(MAX_WORKERS));
    std::fs::create_dir_all(settings.places().private)?;
    runtime::start()?.block_on(async {
        let (parts, _) = Parts::open(&settings, &options.farm, false).await?;
        let outcome = shadercache_farm::run_bundle(&parts.compilers, &folder).await;
        parts.compilers.workers.runner.retire_all_workers();
        outcome
    })
}
