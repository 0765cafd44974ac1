//! `shadercache explain`. It reads the daemon's journal, so it needs no daemon.

use anyhow::{Result, bail};
use shadercache_key::explain::{concerns, explain};
use shadercache_model::Miss;
use shadercache_platform::as_bytes;
use shadercache_proto::journal;
use shadercache_settings::Settings;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

#[derive(clap::Args)]
pub struct Options {
    /// A source or an output; without one, the last miss
    file: Option<PathBuf>,
}

pub fn show(settings: &Settings, options: Options) -> Result<()> {
    let read = |name| std::fs::read(settings.places().private.join(name)).unwrap_or_default();
    let misses: Vec<Miss> = journal::decode(&journal::FILES.map(read).concat()).collect();
    let here = std::env::current_dir()?;
    let last_of = |file: &Path, exactly| {
        misses.iter().rposition(|miss| concerns(miss, as_bytes(&here), as_bytes(file), exactly))
    };
    let index = match &options.file {
        Some(file) => last_of(file, true).or_else(|| last_of(file, false)),
        None => misses.len().checked_sub(1),
    };
    let Some(index) = index else {
        let of = options.file.map(|file| format!(" of {}", file.display())).unwrap_or_default();
        bail!("no miss{of} is on record");
    };
    let miss = &misses[index];
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
    let age = humantime::format_duration(Duration::from_secs(now.saturating_sub(miss.seconds)));
    let out = &mut std::io::stdout().lock();
    if miss.manifest_key.is_none() {
        writeln!(out, "{} ran uncached {age} ago, in {}:", miss.compiler, miss.working_folder)?;
    } else {
        writeln!(out, "{} missed {age} ago ({}):", miss.sources.join(", "), miss.compiler)?;
    }
    for cause in explain(miss, &misses[..index]) {
        writeln!(out, "  {cause}")?;
    }
    if let Some(micros) = miss.cutoff_micros {
        let millis = micros as f64 / 1e3;
        writeln!(
            out,
            "It was cut off, which saved {millis:.1} ms: the compiler's first part gave what it had given before"
        )?;
    }
    if !miss.not_stored.is_empty() {
        writeln!(out, "Its result was not stored: {}", miss.not_stored)?;
    }
    Ok(())
}
