//! Manual pages and shell completions, from the definitions that parse the command line.

use anyhow::{Context, Result};
use clap::{Args, Command};
use clap_complete::Shell;
use shadercache_compilers::occ;
use std::io::Write;
use std::path::Path;

/// The program's own commands, with occ's flags beside them.
fn definition(own: Command) -> Command {
    own.args(occ::Args::augment_args(Command::new("occ")).get_arguments())
}

pub fn print_completions(shell: Shell, own: Command) -> Result<()> {
    // The generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut definition(own), "shadercache", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

pub fn write_pages(folder: &Path, own: Command) -> Result<()> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(definition(own), folder))
        .with_context(|| format!("cannot write to {}", folder.display()))
}
