//! `shadercache cts`: the Vulkan CTS's cache file, into the store and out of it.

mod file;

use crate::harness::{Address, Client};
use anyhow::{Context, Result, anyhow, bail};
use file::Reader;
use shadercache_platform::interruption::{self, Deferral};
use shadercache_platform::replace::Draft;
use shadercache_proto::{CtsImported, MAX_HARNESS_MESSAGE_BYTES};
use shadercache_settings::Settings;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

const CHUNKS_IN_FLIGHT: usize = 16;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add the chunks of cache files to the store
    Import {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Write all imported chunks as one cache file
    Export { file: PathBuf },
}

pub async fn run(settings: &Settings, command: Command) -> Result<()> {
    let address = Address::With { settings: Box::new(settings.clone()), start: true };
    let client = Client::connect(&address).await?;
    match command {
        Command::Import { files } => {
            let mut failures = Vec::new();
            for path in files {
                let imported = import(&client, settings, &path).await;
                failures.extend(
                    imported
                        .err()
                        .map(|error| format!("cannot import {}: {error:#}", path.display())),
                );
            }
            if failures.is_empty() { Ok(()) } else { Err(anyhow!(failures.join("\n"))) }
        }
        Command::Export { file } => export(&client, &file)
            .await
            .with_context(|| format!("cannot export to {}", file.display())),
    }
}

async fn import(client: &Client, settings: &Settings, path: &Path) -> Result<()> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    let max_chunk =
        settings.limits().result_bytes.min(MAX_HARNESS_MESSAGE_BYTES as u64 - (1 << 20));
    let (mut context, (chunks, queue)) = (client.preferences(), mpsc::channel(CHUNKS_IN_FLIGHT));
    let reading = tokio::task::spawn_blocking(move || {
        let mut reader = Reader::new(BufReader::new(file), max_chunk);
        while let Some(mut chunk) = reader.next_chunk()? {
            chunk.context = context.take();
            if chunks.blocking_send(chunk).is_err() {
                break;
            }
        }
        io::Result::Ok((reader.offset, reader.damage))
    });
    let imported = client.stub().import_cts(ReceiverStream::new(queue)).await;
    let CtsImported { added, known, replaced } =
        imported.map_err(crate::harness::Error::from)?.into_inner();
    let (name, (offset, damage)) = (path.display(), reading.await??);
    if let Some(damage) = damage {
        if offset == 0 {
            bail!("it does not start with a chunk of a CTS cache: {damage}");
        }
        let rest = length
            .checked_sub(offset)
            .map_or("the rest was".into(), |rest| format!("{rest} bytes were"));
        writeln!(
            io::stderr(),
            "shadercache: warning: {name}: {damage} at byte {offset}; {rest} left out"
        )?;
    }
    let chunks = added + known + replaced;
    Ok(writeln!(
        io::stdout(),
        "{name}: {chunks} chunks: {added} new, {known} known, {replaced} replaced"
    )?)
}

/// A plain file is replaced once the new one is whole. A pipe or a device is written through.
async fn export(client: &Client, path: &Path) -> Result<()> {
    let target = path.canonicalize().unwrap_or_else(|_| path.into());
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return write_chunks(client, &File::create(path)?).await.map(drop);
    }
    fs::create_dir_all(target.parent().unwrap_or(&target))?;
    let _until_named = Deferral::begin();
    let draft = Draft::beside(&target)?;
    if let Some(old) = old {
        draft.file().set_permissions(old.permissions())?;
    }
    let (chunks, bytes) = write_chunks(client, draft.file()).await?;
    draft.replace(&target)?;
    Ok(writeln!(io::stdout(), "{}: {chunks} chunks, {bytes} bytes", path.display())?)
}

/// Returns the number of chunks and of bytes.
async fn write_chunks(client: &Client, file: &File) -> Result<(u64, u64)> {
    let context = client.preferences().unwrap_or_default();
    let mut stream = client.stub().export_cts(context).await?.into_inner();
    let (mut out, mut chunks, mut bytes) = (BufWriter::new(file), 0, 0);
    while let Some(chunk) = stream.message().await? {
        anyhow::ensure!(!interruption::is_pending(), "interrupted");
        bytes += file::write_chunk(&mut out, &chunk)?;
        chunks += 1;
    }
    out.flush()?;
    Ok((chunks, bytes))
}
