//! The linker of SPIRV-Tools.

use super::spirv_tools::{CHECK_FILES, TOOL, parse_with_default_output};
use crate::flags::{Flag, Role::*, Shape::*};
use shadercache_model::{Compiler, OutputKind, PersistentWorker};

pub static COMPILER: Compiler = Compiler {
    names: &["spirv-link"],
    parse: |args| parse_with_default_output(TABLE, args),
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
