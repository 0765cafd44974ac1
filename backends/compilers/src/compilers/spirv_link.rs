//! The linker of SPIRV-Tools.

use super::spirv_tools::{CHECK_FILES, TOOL};
use crate::flags::{Flag, Flags, Role::*, Shape::*};
use bstr::BString;
use shadercache_model::{Binding, Compiler, Invocation, OutputKind, PersistentWorker, Uncacheable};

pub static COMPILER: Compiler = Compiler {
    names: &["spirv-link"],
    parse,
    persistent: PersistentWorker::forked(CHECK_FILES, &[&["check.spv"], &["check.spvasm"]]),
    ..TOOL
};

const TABLE: &[Flag] = &[
    ("-o", Separate(1), Writes(OutputKind::File)),
    (
        "--allow-partial-linkage --allow-pointer-mismatch --create-library --use-highest-version
         --verify-ids",
        Switch,
        Keyed,
    ),
    ("--target-env", Separate(1), Keyed),
    ("--target-env=", Joined, Keyed),
    // Their tables name the modules by their paths.
    ("--fnvar-", Joined, TooHard),
    ("-h --help --version", Switch, TooHard),
];

fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    let flags = Flags::read(TABLE, args)?;
    let mut invocation = flags.invocation(Binding::Free)?;
    if !flags.has("-o") {
        invocation.writes("out.spv", OutputKind::File);
    }
    Ok(invocation)
}
