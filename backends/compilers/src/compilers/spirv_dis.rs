//! The disassembler of SPIRV-Tools.

use super::spirv_tools::{CHECK_FILES, TOOL};
use crate::flags::{Flag, Flags, Role::*, Shape::*};
use shadercache_model::{BatchSyntax, Binding, Compiler, OutputKind, PersistentWorker};

pub static COMPILER: Compiler = Compiler {
    names: &["spirv-dis"],
    parse: |args| Flags::read(TABLE, args)?.invocation(Binding::Free),
    adapts_to_terminal: true,
    batch: BatchSyntax { target: |target| target.only("spvasm"), ..BatchSyntax::SPIRV_TOOL },
    persistent: PersistentWorker::forked(
        CHECK_FILES,
        &[&["check.spv", "-o", "out.spvasm"], &["check.spvasm"]],
    ),
    ..TOOL
};

const TABLE: &[Flag] = &[
    ("-o", Separate(1), Writes(OutputKind::File)),
    (
        "--color --comment --handle-unknown-opcodes --nested-indent --no-color --no-header
         --no-indent --offsets --raw-id --reorder-blocks",
        Switch,
        Keyed,
    ),
    ("-h --help --version", Switch, TooHard),
];
