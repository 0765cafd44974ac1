//! Manual pages and shell completions, from the definitions that parse the command line.

use super::commands::CommandLine;
use anyhow::{Context, Result};
use clap::{Args, CommandFactory};
use clap_complete::Shell;
use shadercache_compilers::occ;
use std::io::Write;
use std::path::Path;

/// The program's own commands, with occ's flags beside them.
fn definition() -> clap::Command {
    CommandLine::command().args(occ::Args::augment_args(clap::Command::new("occ")).get_arguments())
}

pub fn print_completions(shell: Shell) -> Result<()> {
    // The generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut definition(), "shadercache", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

pub fn write_pages(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(definition(), folder))
        .with_context(|| format!("cannot write to {}", folder.display()))
}
