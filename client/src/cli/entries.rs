//! `shadercache verify`, `show` and `evict`.

use super::messages::counted;
use crate::Connection;
use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use shadercache_key::IncludeCall;
use shadercache_model::ManifestEntry;
use shadercache_model::{FileKind, Step};
use shadercache_proto::{Empty, EntryName, ShownEntry};
use std::io::{self, Write};
use std::time::{Duration, UNIX_EPOCH};

#[derive(clap::Args)]
pub struct Name {
    /// A source file, which stands for all entries with its file name, or an entry as `show` names it
    name: String,
}

/// Succeeds if the store is sound now, whether or not it had to be repaired.
pub async fn verify(connection: &Connection) -> Result<()> {
    let style =
        ProgressStyle::with_template("Verifying {wide_bar} {bytes}/{total_bytes}, {eta} left");
    let bar = ProgressBar::new(0).with_style(style?).with_finish(ProgressFinish::AndClear);
    let mut steps = connection.admin().verify(Empty {}).await?.into_inner();
    let (last, entries) = loop {
        let step = steps.message().await?.context("the daemon broke off")?;
        bar.set_length(step.total_bytes);
        bar.set_position(step.checked_bytes);
        if let Some(entries) = step.entries {
            break (step, entries);
        }
    };
    drop(bar);
    let outcome = match last.damaged {
        0 => "no damage".into(),
        files => format!("repaired {}", counted(files, "damaged file", "damaged files")),
    };
    let (size, entries) = (ByteSize(last.total_bytes), counted(entries, "entry", "entries"));
    Ok(writeln!(io::stdout(), "Checked {size}: {outcome}. The store has {entries}.")?)
}

pub async fn show(connection: &Connection, Name { name }: Name) -> Result<()> {
    let mut entries = connection.admin().show(EntryName { name: name.clone() }).await?.into_inner();
    let mut shown = 0;
    while let Some(entry) = entries.message().await? {
        let out = &mut io::stdout().lock();
        write!(out, "{}", if shown > 0 { "\n" } else { "" })?;
        describe(out, &entry)?;
        shown += 1;
    }
    ensure!(shown > 0, "no entry matches {name}");
    Ok(())
}

pub async fn evict(connection: &Connection, Name { name }: Name) -> Result<()> {
    let evicted = connection.admin().evict(EntryName { name: name.clone() }).await?.into_inner();
    ensure!(evicted.entries > 0, "no entry matches {name}");
    Ok(writeln!(io::stdout(), "Evicted {}.", counted(evicted.entries, "entry", "entries"))?)
}

/// Names may come from other machines, so they are kept from steering the terminal.
fn describe(out: &mut impl Write, entry: &ShownEntry) -> io::Result<()> {
    let created = UNIX_EPOCH + Duration::from_secs(entry.created_seconds.min(u32::MAX.into()));
    writeln!(out, "Entry     {}", entry.name)?;
    writeln!(out, "Source    {}", entry.label.escape_debug())?;
    if !entry.options.is_empty() {
        writeln!(out, "Options   {}", entry.options.replace(char::is_control, "\u{fffd}"))?;
    }
    writeln!(out, "Key       {}", entry.key)?;
    writeln!(out, "Result    {:.16}, {} stored", entry.result, ByteSize(entry.stored_bytes))?;
    writeln!(
        out,
        "Made      {} by {}, in {:.3} s",
        humantime::format_rfc3339_seconds(created),
        entry.producer.escape_debug(),
        entry.compile_micros as f64 / 1e6
    )?;
    let Some(manifest) = entry.trace.clone().map(ManifestEntry::from) else { return Ok(()) };
    if manifest.bound_to.is_some() {
        writeln!(out, "Bound     to the paths of the build that made it")?;
    }
    manifest.steps.iter().try_for_each(|step| writeln!(out, "Needs     {}", needed(step)))
}

fn needed(step: &Step) -> String {
    let name = IncludeCall::read(&step.name).map_or(&step.name[..], |call| call.name);
    let name = name.to_str_lossy();
    let path = match step.anchor {
        0 => name.escape_debug().to_string(),
        anchor => format!("<root {anchor}>/{}", name.trim_start_matches('/').escape_debug()),
    };
    let state = match (step.kind, step.digest) {
        (_, Some(digest)) => format!("{digest:.16}"),
        (FileKind::Absent, _) => "absent".into(),
        (kind, _) => format!("{kind:?}").to_lowercase(),
    };
    format!("{state:<16}  {path}")
}
