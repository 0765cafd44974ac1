//! `shadercache export`, `import` and `prune`.

use super::messages::counted;
use crate::Connection;
use anyhow::{Context, Result, anyhow, ensure};
use shadercache_platform::replace::Draft;
use shadercache_proto::{Age, ImportPiece, Imported};
use shadercache_settings::Settings;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio_stream::wrappers::ReceiverStream;

const PIECE_BYTES: u64 = 256 << 10;

#[derive(clap::Args)]
pub struct ExportOptions {
    /// The file to write. It is replaced only once it is whole
    file: PathBuf,
    /// Only the entries that were stored or hit within this time, such as 12h or 30d
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
    used_within: Option<Duration>,
}

#[derive(clap::Args)]
pub struct ImportOptions {
    /// Files that `shadercache export` wrote
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct PruneOptions {
    /// Remove the entries that were neither stored nor hit for this long, such as 12h or 30d
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
    older_than: Duration,
}

pub async fn export(settings: &Settings, options: ExportOptions) -> Result<()> {
    let path = &options.file;
    let unwritable = || format!("cannot write {}", path.display());
    ensure!(!path.exists() || path.is_file(), "{}: it is no plain file", unwritable());
    let draft = Draft::beside(path).with_context(unwritable)?;
    let connection = Connection::open(settings).await?;
    let age = age(options.used_within.unwrap_or(Duration::MAX));
    let mut pieces = connection.admin().export(age).await?.into_inner();
    let entries = loop {
        let piece = pieces.message().await?.context("the daemon broke off")?;
        draft.file().write_all(&piece.data).with_context(unwritable)?;
        if let Some(entries) = piece.entries {
            break entries;
        }
    };
    draft.replace(path).with_context(unwritable)?;
    Ok(writeln!(io::stdout(), "Exported {}.", counted(entries, "entry", "entries"))?)
}

/// A file that fails does not keep the others from being imported.
pub async fn import(settings: &Settings, options: ImportOptions) -> Result<u8> {
    let connection = open_for_writing(settings).await?;
    let mut status = 0;
    for path in &options.files {
        match import_file(&connection, settings, path).await {
            Ok(Imported { added, known, refused }) => {
                let (added, path) = (counted(added, "entry", "entries"), path.display());
                let rest = format!("{known} known already, {refused} purged or too large");
                writeln!(io::stdout(), "Imported {added} from {path} ({rest}).")?;
            }
            Err(error) => {
                super::messages::complain(format_args!(
                    "cannot import {}: {error}",
                    path.display()
                ));
                status = 1;
            }
        }
    }
    Ok(status)
}

async fn import_file(
    connection: &Connection,
    settings: &Settings,
    path: &Path,
) -> Result<Imported> {
    let (file, max_result_bytes) = (File::open(path)?, settings.limits().result_bytes);
    let (sender, pieces) = tokio::sync::mpsc::channel(2);
    let sending = async move {
        loop {
            let mut data = Vec::new();
            let is_over = (&file).take(PIECE_BYTES).read_to_end(&mut data)? == 0;
            let piece = ImportPiece { data: data.into(), max_result_bytes };
            if is_over || sender.send(piece).await.is_err() {
                return anyhow::Ok(());
            }
        }
    };
    let importing = async {
        let imported = connection.admin().import(ReceiverStream::new(pieces)).await;
        imported.map_err(|status| anyhow!("{}", status.message()))
    };
    Ok(tokio::try_join!(sending, importing)?.1.into_inner())
}

pub async fn prune(settings: &Settings, options: PruneOptions) -> Result<()> {
    let connection = open_for_writing(settings).await?;
    let pruned = connection.admin().prune(age(options.older_than)).await?.into_inner();
    Ok(writeln!(io::stdout(), "Pruned {}.", counted(pruned.entries, "entry", "entries"))?)
}

async fn open_for_writing(settings: &Settings) -> Result<Connection> {
    ensure!(!settings.preferences.read_only, "SHADERCACHE_READ_ONLY is set");
    ensure!(settings.private.is_none(), "{} is mounted read-only", settings.dir.display());
    Connection::open(settings).await
}

fn age(time: Duration) -> Age {
    Age { micros: time.as_micros().try_into().unwrap_or(u64::MAX) }
}
