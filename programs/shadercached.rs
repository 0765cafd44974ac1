//! The daemon.

use clap::{CommandFactory, Parser};
use shadercache_server::Options;
use std::io::Write;
use std::process::ExitCode;

fn main() -> ExitCode {
    let options = Options::parse();
    // When it loads a binary for the client, it speaks for the client.
    let name = if options.load { "shadercache" } else { "shadercached" };
    let outcome = match &options.manual {
        Some(folder) => clap_mangen::generate_to(Options::command(), folder).map_err(Into::into),
        None if options.load => shadercache_server::load_standard_input(),
        None if options.bundle => shadercache_server::run_bundle(&options),
        None => shadercache_server::run(options),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "{name}: {error:#}");
            ExitCode::FAILURE
        }
    }
}
