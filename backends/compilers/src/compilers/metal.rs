//! Apple's Metal compiler, a driver of clang's family. Not tested against the real one.

use super::{clang, response_file};
use crate::flags::{Flag, Flags, Role::*, Shape::*};
use bstr::BString;
use shadercache_model::Compiler;
use shadercache_model::{Binding, Invocation, Uncacheable};

pub static COMPILER: Compiler = Compiler {
    names: &["metal"],
    origin: "Apple's Metal developer tools",
    parse,
    variables: clang::VARIABLES,
    writing: clang::writing,
    response_file: Some(response_file::read_as_llvm),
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

fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    let flags = Flags::read(&[TABLE, clang::TABLE].concat(), args)?.without_empty_words();
    if !flags.has("-o") && !flags.has("-c") {
        return Err(Uncacheable::TooHard("linking without -o"));
    }
    // Nothing shows that its results are free of paths.
    clang::invocation(&flags, Binding::WorkingFolder, ".air")
}
