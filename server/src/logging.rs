//! Where the daemon's log goes.

use shadercache_farm::ACCESS_LOG;
use shadercache_settings::Places;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{self, MakeWriter};
use tracing_subscriber::prelude::*;

/// The log is at most two files of this size.
const FILE_BYTES: u64 = 256 << 10;
const LINE_BYTES: usize = 4 << 10;

#[derive(clap::Args)]
pub struct LogOptions {
    /// With json, each event is one JSON object on a line
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: Format,

    /// Log each call that comes over TCP, whatever the log level
    #[arg(long)]
    access_log: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn to_standard_error(options: &LogOptions, level: Level) {
    start(options, level, std::io::stderr);
}

pub fn to_file(options: &LogOptions, places: &Places, level: Level) {
    start(options, level, std::sync::Mutex::new(BoundedLog(places.log())));
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}

fn start<W>(options: &LogOptions, level: Level, writer: W)
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    let lines = fmt::layer().with_ansi(false).log_internal_errors(false).with_writer(writer);
    let lines = match options.log_format {
        Format::Text => lines.boxed(),
        Format::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    // The libraries' debug events would drown ours, and may show a request's headers.
    let filter = Targets::new()
        .with_default(level.min(Level::INFO))
        .with_target("shadercache", level)
        .with_target(ACCESS_LOG, options.access_log.then_some(Level::INFO));
    tracing_subscriber::registry().with(lines).with(filter).init();
}

/// The file is opened for each line, so it may be deleted, and the disk may fill, at any time.
struct BoundedLog(PathBuf);

impl Write for BoundedLog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let cut = line.get(..LINE_BYTES).map(|start| [start, b"...\n"].concat());
        let text = cut.as_deref().unwrap_or(line);
        if fs::metadata(&self.0).is_ok_and(|log| log.len() + text.len() as u64 > FILE_BYTES) {
            fs::rename(&self.0, self.0.with_added_extension("old"))?;
        }
        File::options().append(true).create(true).open(&self.0)?.write_all(text)?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_stays_within_two_files_and_keeps_the_newest_lines() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = BoundedLog(folder.path().join("daemon.log"));
        for number in 0..1000 {
            log.write_all(format!("{number} {}\n", "x".repeat(number * 10)).as_bytes()).unwrap();
        }
        let files: Vec<_> = fs::read_dir(&folder).unwrap().flatten().collect();
        assert_eq!(files.len(), 2);
        assert!(files.iter().all(|file| file.metadata().unwrap().len() <= FILE_BYTES));
        assert!(fs::read_to_string(&log.0).unwrap().lines().last().unwrap().starts_with("999 x"));
    }
}
