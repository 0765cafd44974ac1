//! The program `shadercache`. Its name and first argument decide what it is: a launcher in front of
//! a compiler, or one of its own commands.

mod commands;
mod doctor;
mod entries;
mod executor;
mod explain;
mod farm;
mod hook;
mod launcher;
mod manuals;
mod messages;
mod occ;
mod purge;
mod shims;
mod stats;
mod stop;
mod storage;
mod toolchains;
mod transfer;

use anyhow::Result;
use clap::Subcommand;
use messages::complain;
use shadercache_platform::launcher::{end_by_closed_pipe, prepare};
use shadercache_platform::program::program_name;
use std::ffi::{OsStr, OsString};
use std::path::Path;

/// Returns the exit status. `hook_library` is what `shadercache hook` preloads.
pub fn main(args: Vec<OsString>, hook_library: &[u8]) -> u8 {
    prepare();
    dispatch(args, hook_library).unwrap_or_else(|error| {
        if crate::batch::is_closed_pipe(&error) {
            end_by_closed_pipe();
        }
        match error.downcast_ref::<tonic::Status>() {
            Some(status) if std::error::Error::source(status).is_some() => {
                complain(format_args!("the daemon does not answer; `shadercache stop` ends it"))
            }
            Some(status) => complain(format_args!("{}", status.message())),
            None => complain(format_args!("{error:#}")),
        }
        if error.is::<launcher::NotFound>() { 127 } else { 1 }
    })
}

fn dispatch(args: Vec<OsString>, hook_library: &[u8]) -> Result<u8> {
    let own_name = args.first().map(|path| program_name(path.as_ref())).unwrap_or_default();
    if own_name == occ::LINK {
        return occ::run(&args[1..], Some(args[0].as_ref()));
    }
    if !own_name.is_empty() && !own_name.as_encoded_bytes().starts_with(b"shadercache") {
        let tied = crate::program::tied_to(args[0].as_ref());
        return launcher::run(tied.as_deref().map_or(own_name, Path::as_os_str), &args[1..]);
    }
    match args.get(1) {
        // A build may set the launcher in two places.
        Some(program) if program_name(program.as_ref()) == "shadercache" => {
            dispatch(args[1..].to_vec(), hook_library)
        }
        Some(program) if !is_own_word(program) => launcher::run(program, &args[2..]),
        Some(flag) if occ::starts_with(flag) => occ::run(&args[1..], None),
        _ => commands::run(args, hook_library),
    }
}

fn is_own_word(word: &OsStr) -> bool {
    word.to_str().is_some_and(|word| {
        word.starts_with('-') || word == "help" || commands::Command::has_subcommand(word)
    })
}
