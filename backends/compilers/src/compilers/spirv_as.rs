//! The assembler of SPIRV-Tools.

use super::spirv_tools::{CHECK_FILES, TOOL, parse_with_default_output};
use crate::flags::{Flag, Role::*, Shape::*};
use shadercache_model::{Compiler, OutputKind, PersistentWorker};

pub static COMPILER: Compiler = Compiler {
    names: &["spirv-as"],
    parse: |args| parse_with_default_output(TABLE, args),
    persistent: PersistentWorker::forked(CHECK_FILES, &[&["check.spvasm"], &["check.spv"]]),
    ..TOOL
};

const TABLE: &[Flag] = &[
    ("-o", Separate(1), Writes(OutputKind::File)),
    ("--preserve-numeric-ids", Switch, Keyed),
    ("--target-env", Separate(1), Keyed),
    ("--target-env=", Joined, Keyed),
    ("-h --help --version", Switch, TooHard),
];
