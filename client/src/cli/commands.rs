//! The program's own commands.

use super::messages::settings;
use super::{
    doctor, entries, explain, farm, hook, launcher, manuals, purge, shims, stats, stop, transfer,
};
use crate::runtime::block_on;
use crate::{Connection, batch, cts};
use anyhow::{Result, anyhow};
use clap::{CommandFactory, Parser};
use shadercache_proto::Empty;
use std::ffi::OsString;

/// A build cache for shaders and GPU kernels.
#[derive(Parser)]
#[command(
    name = "shadercache",
    version,
    override_usage = "shadercache COMPILER [ARGS]...\n       \
        shadercache --src FILE --target TARGET --out FILE [-- FLAGS]\n       \
        shadercache COMMAND",
    after_help = "Put it in front of a compiler, as in `shadercache glslc a.frag -o a.spv`, or call \
        it through a link named after the compiler. `shadercache --src FILE --help` lists the \
        flags of the second form."
)]
pub struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Compile the shaders and permutations of a manifest
    Batch(Box<batch::Options>),
    /// Cache any tool whose result depends only on its arguments, variables and files
    Exec(launcher::ExecOptions),
    /// Run a program with its calls into libshaderc and libdxcompiler cached
    Hook(hook::Options),
    /// Import or export the Vulkan CTS's cache file
    #[command(subcommand)]
    Cts(cts::Command),
    /// Show hits, misses, the time saved and why calls were not cached
    Stats(stats::Options),
    /// Show which compilers are found and how they run, and fail if a setting does not work
    Doctor(doctor::Options),
    /// Say why the last compile of a source or an output missed
    Explain(explain::Options),
    /// Make links named after the compilers, for builds that take one program path
    Shims(shims::Options),
    /// Check every stored byte, and remove what is damaged
    Verify,
    /// Show the entries of a source file, and what each depends on
    Show(entries::Name),
    /// Remove the entries of a source file, or one entry
    Evict(entries::Name),
    /// Write the store into one file
    Export(transfer::ExportOptions),
    /// Add the entries of exported files to the store
    Import(transfer::ImportOptions),
    /// Remove the entries that were not used for some time
    Prune(transfer::PruneOptions),
    /// Empty the store
    Clear,
    /// Wait until the farm has this machine's new results
    Flush,
    /// Void entries on the farm, and on every workstation that uses it
    Purge(purge::PurgeOptions),
    /// Flush, then stop the daemon and wait for it
    Stop,
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    Manual { dir: std::path::PathBuf },
}

pub fn run(args: Vec<OsString>, hook_library: &[u8]) -> Result<u8> {
    let command = match parse::<CommandLine>(args)?.command {
        // A launcher needs no runtime, and works in spite of wrong settings if it is disabled.
        Command::Exec(options) => return launcher::exec(options),
        Command::Hook(options) => return hook::run(options, hook_library),
        command => command,
    };
    let settings = settings()?;
    block_on(async {
        match command {
            Command::Batch(options) => return batch::run(&settings, *options).await,
            Command::Exec(_) | Command::Hook(_) => unreachable!("it has run above"),
            Command::Cts(command) => cts::run(&settings, command).await?,
            Command::Stats(options) => stats::show(&settings, options).await?,
            Command::Doctor(options) => return doctor::examine(&settings, options).await,
            Command::Explain(options) => explain::show(&settings, options).await?,
            Command::Shims(options) => shims::make(&settings, options)?,
            Command::Verify => entries::verify(&Connection::open(&settings).await?).await?,
            Command::Show(name) => entries::show(&Connection::open(&settings).await?, name).await?,
            Command::Evict(name) => {
                entries::evict(&Connection::open(&settings).await?, name).await?
            }
            Command::Export(options) => transfer::export(&settings, options).await?,
            Command::Import(options) => return transfer::import(&settings, options).await,
            Command::Prune(options) => transfer::prune(&settings, options).await?,
            Command::Clear => {
                drop(Connection::open(&settings).await?.admin().clear(Empty {}).await?)
            }
            Command::Flush => farm::flush(&settings).await?,
            Command::Purge(options) => purge::purge(&settings, options).await?,
            Command::Completions { shell } => {
                manuals::print_completions(shell, CommandLine::command())?
            }
            Command::Manual { dir } => manuals::write_pages(&dir, CommandLine::command())?,
            Command::Stop => stop::stop(&settings.places()).await?,
        }
        Ok(0)
    })?
}

/// Prints help and version and ends. A mistake becomes an error of one line.
pub fn parse<T: Parser>(args: Vec<OsString>) -> Result<T> {
    T::try_parse_from(args).map_err(|error| {
        if !error.use_stderr()
            || error.kind() == clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
        {
            error.exit();
        }
        let message = error.to_string();
        let first_paragraph = message.lines().take_while(|line| !line.is_empty()).map(str::trim);
        anyhow!("{}", first_paragraph.collect::<Vec<_>>().join(" ").trim_start_matches("error: "))
    })
}
