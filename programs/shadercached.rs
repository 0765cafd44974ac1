//! The daemon.

use clap::Parser;
use std::io::Write;
use std::process::ExitCode;

fn main() -> ExitCode {
    match shadercache_server::run(shadercache_server::Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "shadercached: {error:#}");
            ExitCode::FAILURE
        }
    }
}
