//! Apple's Metal compiler, a driver of clang's family. Not tested against the real one.

use super::{clang, clang_search, response_file};
use crate::flags::{Flag, Flags, Role::*, Shape::*};
use bstr::BString;
use shadercache_model::Compiler;
use shadercache_model::{Binding, Invocation, NotStored, PortableRules, Uncacheable};

pub static COMPILER: Compiler = Compiler {
    names: &["metal"],
    origin: "Apple's Metal developer tools",
    parse,
    variables: clang::VARIABLES,
    writing: clang::writing,
    response_file: Some(response_file::read_as_llvm),
    // It is a wrapper itself. The query names the front end that it starts, which is then recorded.
    portable: Some(PortableRules {
        query: |args| clang_search::query(&without_linker(args)?),
        plan: |request| clang_search::plan(&without_linker(request.args)?, request),
        ..PortableRules::without_includes("")
    }),
    ..Compiler::CAUTIOUS
};

const TABLE: &[Flag] = &[
    (
        "-MO -fmetal-enable-logging -fpreserve-invariance -frecord-sources -frecord-sources=yes
         -frecord-sources=no",
        Switch,
        Keyed,
    ),
    (
        "-fmetal-math-fp32-functions= -fmetal-math-mode= -mios-simulator-version-min=
         -mios-version-min= -mmacos-version-min= -mmacosx-version-min= -mtargetos=
         -mtvos-version-min=",
        Joined,
        Keyed,
    ),
];

/// How many of xcrun's arguments are its own options, if it is to run `metal`.
pub fn xcrun_options(args: &[&[u8]]) -> Option<usize> {
    match args {
        [b"metal", ..] => Some(0),
        [b"-sdk" | b"--sdk" | b"-toolchain" | b"--toolchain", _, rest @ ..] => {
            xcrun_options(rest).map(|count| count + 2)
        }
        _ => None,
    }
}

fn read(args: &[BString]) -> Result<Flags<'_>, Uncacheable> {
    Ok(Flags::read(&[TABLE, clang::TABLE].concat(), args)?.without_empty_words())
}

fn without_linker(args: &[BString]) -> Result<Flags<'_>, NotStored> {
    let flags = read(args)?;
    if flags.has("-c") || flags.has("-S") { Ok(flags) } else { Err(NotStored::Unsure("linking")) }
}

fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    let flags = read(args)?;
    if !flags.has("-o") && !flags.has("-c") {
        return Err(Uncacheable::TooHard("linking without -o"));
    }
    // Nothing shows that its results are free of paths.
    clang::invocation(&flags, Binding::WorkingFolder, ".air")
}
