//! `shadercache hook PROGRAM ARGS`. It becomes the program, with the hook's library preloaded.

use super::messages::{complain, settings};
use crate::{once, start};
use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use shadercache_model::file_name;
use shadercache_platform::{as_bytes, as_path, folders, launcher, program, replace};
use shadercache_settings::{Places, Settings};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs, io};

const PRELOAD: &str = "LD_PRELOAD";
/// What stands between the paths of that variable. It cannot be escaped.
const SEPARATORS: &[u8] = b" :";
const LIBRARY: &str = "libshadercache_hook.so";

#[derive(clap::Args)]
pub struct Options {
    /// Only start the daemon
    #[arg(long, hide = true, exclusive = true)]
    start_daemon: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM [ARGS]")]
    command: Vec<OsString>,
}

/// `library` is empty on a system that has no hook.
pub fn run(options: Options, library: &[u8]) -> Result<u8> {
    if options.start_daemon {
        return Ok(start::connect(&Settings::load()?, None).map_err(tell).is_err().into());
    }
    ensure!(
        !library.is_empty(),
        "`hook` needs Linux with glibc on x86-64. For Windows, see docs/hook.md"
    );
    let name = &options.command[0];
    let mut command = Command::new(name);
    command.args(&options.command[1..]);
    if !Settings::is_disabled_by_variable() {
        let settings = settings()?;
        if !settings.disable && has_daemon(&settings.places()) {
            let _ = preload(&mut command, &settings, library).map_err(tell);
        }
    }
    let error = launcher::exec(&mut command, name);
    complain(format_args!("cannot run {}: {error}", name.display()));
    Ok(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
}

fn tell(problem: impl std::fmt::Display) {
    let line = format!("{problem:#}");
    if once::is_news(&line) {
        complain(format_args!("{line}"));
    }
}

/// A child starts it, as this process's own children would become the program's.
fn has_daemon(places: &Places) -> bool {
    let is_running = || start::connect_to_running(places).is_ok_and(|socket| socket.is_some());
    if is_running() {
        return true;
    }
    let mut starter = Command::new(program::own_path().unwrap_or("shadercache".into()));
    // There is no status if our caller ignores its children's.
    let _ = starter.args(["hook", "--start-daemon"]).stdin(Stdio::null()).status();
    is_running()
}

fn preload(command: &mut Command, settings: &Settings, library: &[u8]) -> Result<()> {
    let path = install(settings, library)
        .context("the hook's library cannot be written. Set SHADERCACHE_DIR to another folder")?;
    // An outer hook would take this one for the compiler library.
    let before = env::var_os(PRELOAD).unwrap_or_default();
    let others = as_bytes(&before).split(|byte| SEPARATORS.contains(byte));
    let others = others.filter(|path| !path.is_empty() && file_name(path) != LIBRARY.as_bytes());
    command.env(PRELOAD, as_path(&bstr::join(":", others.chain([as_bytes(&path)]))));
    // The program may change its folder before it compiles.
    for name in ["SHADERCACHE_CONFIG", "SHADERCACHE_DIR"] {
        if let Some(value) = env::var_os(name).filter(|value| !value.is_empty()) {
            command.env(name, std::path::absolute(value)?);
        }
    }
    Ok(())
}

/// Writes the library into the cache's private folder, unless it is there and whole. If the loader
/// cannot be given that path, a private folder among the temporary files takes its place.
fn install(settings: &Settings, library: &[u8]) -> Result<PathBuf> {
    let mut folder = std::path::absolute(settings.places().private)?;
    if as_bytes(&folder).find_byteset([SEPARATORS, b"$"].concat()).is_some() {
        folder = env::temp_dir().join(format!("shadercache-{}-hook", folders::user_id()));
        Places { dir: folder.clone(), private: folder.clone() }.prepare()?;
    }
    let path = folder.join(LIBRARY);
    if !fs::read(&path).is_ok_and(|found| found == library) {
        replace::write(&path, library)?;
    }
    Ok(path)
}
