//! Where the daemon's log goes.

use shadercache_settings::Places;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

/// The log is at most two files of this size.
const FILE_BYTES: u64 = 256 << 10;
const LINE_BYTES: usize = 4 << 10;

pub fn to_standard_error(level: Level) {
    let lines = fmt::layer().with_ansi(false).with_writer(std::io::stderr);
    tracing_subscriber::registry().with(lines).with(filter(level)).init();
}

pub fn to_file(places: &Places, level: Level) {
    let log = std::sync::Mutex::new(BoundedLog(places.log()));
    let lines = fmt::layer().with_ansi(false).log_internal_errors(false).with_writer(log);
    tracing_subscriber::registry().with(lines).with(filter(level)).init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}

/// The libraries' debug events would drown ours, and may show a request's headers.
fn filter(level: Level) -> Targets {
    Targets::new().with_default(level.min(Level::INFO)).with_target("shadercache", level)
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
