//! `shadercache explain`. It reads the daemon's journal, so it needs a daemon only for a farm.

use super::farm::Farm;
use super::toolchains::difference;
use crate::Connection;
use anyhow::{Result, bail};
use shadercache_key::explain::{concerns, explain};
use shadercache_model::{Miss, Sort};
use shadercache_platform::as_bytes;
use shadercache_proto::{InspectRequest, journal};
use shadercache_settings::Settings;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

#[derive(clap::Args)]
pub struct Options {
    /// A source or an output; without one, the last miss
    file: Option<PathBuf>,
}

pub async fn show(settings: &Settings, options: Options) -> Result<()> {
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
    let difference = difference_from_farm(settings, miss).await;
    let out = &mut std::io::stdout().lock();
    if miss.manifest_key.is_none() {
        writeln!(out, "{} ran uncached {age} ago, in {}:", miss.compiler, miss.working_folder)?;
    } else {
        writeln!(out, "{} missed {age} ago ({}):", miss.sources.join(", "), miss.compiler)?;
    }
    for cause in explain(miss, &misses[..index]).into_iter().chain(difference) {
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

/// Nothing if no farm can be asked.
async fn difference_from_farm(settings: &Settings, miss: &Miss) -> Option<String> {
    settings.preferences.farm.as_ref()?;
    let connection = Connection::open(settings).await.ok()?;
    let probe = InspectRequest { probe: true, ..InspectRequest::default() };
    let farm = Farm::inspect(&connection, settings, probe).await.ok()?;
    let parts = miss.ingredients.iter().filter(|ingredient| ingredient.sort == Sort::Part);
    let parts = Vec::from_iter(parts.cloned());
    difference(&connection, settings, farm.as_ref(), &miss.compiler, &parts).await
}
