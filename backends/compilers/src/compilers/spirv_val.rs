//! The validator of SPIRV-Tools. Its result is its status, and what it prints.

use super::spirv_tools::{CHECK_FILES, TOOL};
use crate::flags::{Flag, Flags, Role::*, Shape::*};
use shadercache_model::{BatchError, BatchSyntax, Binding, Compiler, PersistentWorker};

pub static COMPILER: Compiler = Compiler {
    names: &["spirv-val"],
    parse: |args| Flags::read(TABLE, args)?.invocation(Binding::Free),
    batch: BatchSyntax { target: |_| Err(BatchError::NoOutput), ..BatchSyntax::SPIRV_TOOL },
    persistent: PersistentWorker::forked(
        CHECK_FILES,
        &[&["check.spv"], &["--target-env", "opencl1.2", "check.spv"]],
    ),
    ..TOOL
};

const TABLE: &[Flag] = &[
    (
        "--allow-localsizeid --allow-offset-texture-operand --allow-vulkan-32-bit-bitwise
         --before-hlsl-legalization --relax-block-layout --relax-logical-pointer
         --relax-struct-store --scalar-block-layout --skip-block-layout
         --uniform-buffer-standard-layout --workgroup-scalar-block-layout",
        Switch,
        Keyed,
    ),
    (
        "--buffer-descriptor-layout --image-descriptor-layout --sampler-descriptor-layout
         --tensor-descriptor-layout --max-access-chain-indexes --max-control-flow-nesting-depth
         --max-function-args --max-global-variables --max-id-bound --max-local-variables
         --max-struct-depth --max-struct-members --max-switch-branches --target-env",
        Separate(1),
        Keyed,
    ),
    ("-h --help --version", Switch, TooHard),
];
