//! `shadercache stats`.

use super::executor::Executor;
use super::farm::Farm;
use super::messages::reasons;
use super::storage::Storage;
use crate::Connection;
use anyhow::Result;
use bytesize::ByteSize;
use shadercache_proto::{
    ExecutorRequest, InspectRequest, Statistics, StatsRequest, StorageRequest,
};
use shadercache_settings::Settings;
use std::io::{self, Write};

#[derive(clap::Args)]
pub struct Options {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Reset the counters after printing them
    #[arg(long)]
    zero: bool,
}

pub async fn show(settings: &Settings, options: Options) -> Result<()> {
    let request =
        StatsRequest { zero: options.zero, preferences: Some(settings.preferences.clone().into()) };
    let connection = Connection::open(settings).await?;
    let stats = connection.admin().stats(request).await?.into_inner();
    let inspect = InspectRequest { zero: options.zero, ..InspectRequest::default() };
    let farm = Farm::inspect(&connection, settings, inspect).await?;
    let inspect = StorageRequest { zero: options.zero, ..StorageRequest::default() };
    let storage = Storage::inspect(&connection, settings, inspect).await?;
    let inspect = ExecutorRequest { zero: options.zero, ..ExecutorRequest::default() };
    let executor = Executor::inspect(&connection, settings, inspect).await?;
    let out = &mut io::stdout().lock();
    match options.json {
        true => {
            let mut all = json(&stats, settings, farm.as_ref());
            all["storage"] = storage.as_ref().map(Storage::json).into();
            all["executor"] = executor.as_ref().map(Executor::json).into();
            writeln!(out, "{all:#}")?;
        }
        false => {
            table(out, &stats, settings)?;
            farm.iter().try_for_each(|farm| farm.print_counters(out))?;
            storage.iter().try_for_each(|storage| storage.print_counters(out))?;
            executor.iter().try_for_each(|executor| executor.print_counters(out))?;
        }
    }
    Ok(())
}

fn json(stats: &Statistics, settings: &Settings, farm: Option<&Farm>) -> serde_json::Value {
    serde_json::json!({
        "hits": stats.hits,
        "misses": stats.misses,
        "uncacheable": stats.uncacheable,
        "compiles": stats.compiles,
        "resident_compiles": stats.resident_compiles,
        "rechecks": stats.rechecks,
        "recheck_failures": stats.recheck_failures,
        "stages_run": stats.stages_run,
        "stages_reused": stats.stages_reused,
        "cutoffs": stats.cutoffs,
        "cutoff_seconds_saved": stats.cutoff_micros as f64 / 1e6,
        "entries": stats.entries,
        "bytes": stats.bytes,
        "max_bytes": settings.preferences.max_size,
        "seconds_saved": stats.saved_micros as f64 / 1e6,
        "uncacheable_reasons": stats.uncacheable_reasons,
        "not_stored_reasons": stats.not_stored_reasons,
        "farm": farm.map(Farm::json),
        "daemon_pid": stats.daemon_pid,
    })
}

fn table(out: &mut impl Write, stats: &Statistics, settings: &Settings) -> io::Result<()> {
    let hit_rate = 100.0 * stats.hits as f64 / (stats.hits + stats.misses).max(1) as f64;
    writeln!(out, "Hits         {} ({hit_rate:.1}%)", stats.hits)?;
    writeln!(out, "Misses       {}", stats.misses)?;
    reasons(out, "not stored: ", &stats.not_stored_reasons)?;
    writeln!(out, "Uncacheable  {}", stats.uncacheable)?;
    reasons(out, "", &stats.uncacheable_reasons)?;
    writeln!(
        out,
        "Compiles     {} ({} on resident compilers)",
        stats.compiles, stats.resident_compiles
    )?;
    if stats.cutoffs > 0 {
        let seconds = stats.cutoff_micros as f64 / 1e6;
        writeln!(out, "Cutoffs      {} ({seconds:.2} s saved)", stats.cutoffs)?;
    }
    if stats.rechecks > 0 {
        writeln!(out, "Rechecks     {} ({} differed)", stats.rechecks, stats.recheck_failures)?;
    }
    writeln!(out, "Time saved   {:.2} s", stats.saved_micros as f64 / 1e6)?;
    let (used, cap) = (ByteSize(stats.bytes), ByteSize(settings.preferences.max_size));
    writeln!(
        out,
        "Store        {} entries, {used} of {cap}, in {}",
        stats.entries,
        settings.dir.display()
    )
}
