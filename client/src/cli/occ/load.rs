//! `--test`: loading a binary on a driver. This program is static, and a driver may crash, so the
//! daemon's program does it, in a process of its own.

use super::files::print;
use crate::start;
use anyhow::{Context, Result, bail};
use shadercache_fubar::{Entry, read_spvc};
use shadercache_platform::process::{keep_status, shell_status, signal_of};
use std::io::Write;
use std::process::{Command, Stdio};

/// Says on which devices it loads, or why not.
pub fn test(binary: &[u8]) -> Result<bool> {
    if binary.starts_with(b"SPVC") {
        let results = read_spvc(binary)?.into_iter().map(|module| load(&module.spirv));
        return Ok(!results.collect::<Result<Vec<_>>>()?.contains(&false));
    }
    load(binary)
}

/// An archive is for many machines, so it passes if one entry loads on this one.
pub fn test_entries<'a>(entries: impl Iterator<Item = (usize, &'a Entry)>) -> Result<bool> {
    let mut any_loads = false;
    for (index, entry) in entries {
        print(format!("entry {index}:\n").as_bytes())?;
        any_loads |= test(&entry.payload)?;
    }
    Ok(any_loads)
}

fn load(binary: &[u8]) -> Result<bool> {
    let mut command = Command::new(start::program()?);
    keep_status(&mut command);
    let mut loader = command.arg("--load").stdin(Stdio::piped()).spawn()?;
    // If the loader has ended early, its status says why.
    let _ = loader.stdin.take().context("the loader takes no input")?.write_all(binary);
    let status = loader.wait()?;
    if let Some(signal) = signal_of(shell_status(status)) {
        bail!("the driver crashed with signal {signal}");
    }
    Ok(status.success())
}
