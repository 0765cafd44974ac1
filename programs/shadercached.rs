//! The daemon.

use clap::Parser;
use std::io::Write;
use std::process::ExitCode;

fn main() -> ExitCode {
    let options = shadercache_server::Options::parse();
    let (name, outcome) = match options.load {
        true => ("shadercache", shadercache_server::load_standard_input()),
        false => ("shadercached", shadercache_server::run(options)),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "{name}: {error:#}");
            ExitCode::FAILURE
        }
    }
}
