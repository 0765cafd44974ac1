//! The programs of SPIRV-Tools.

use crate::flags::{Flag, Flags, Role::*, Shape::*};
use bstr::BString;
use shadercache_model::{Binding, Invocation, OutputKind, Uncacheable};
use shadercache_model::{Compiler, PersistentWorker};

pub static ASSEMBLER: Compiler = Compiler {
    names: &["spirv-as"],
    parse: parse_assembler,
    persistent: PersistentWorker::forked(CHECK_FILES, &[&["check.spvasm"], &["check.spv"]]),
    ..Compiler::PLAIN
};

pub static OPTIMISER: Compiler = Compiler {
    names: &["spirv-opt"],
    parse: |args| Flags::read(OPTIMISER_TABLE, args)?.invocation(Binding::Free),
    persistent: PersistentWorker::forked(
        CHECK_FILES,
        &[&["-O", "check.spv", "-o", "out.spv"], &["check.spvasm", "-o", "-"]],
    ),
    ..Compiler::PLAIN
};

/// Only pipelines run these two, so they have no table of flags.
pub static VALIDATOR: Compiler = Compiler {
    names: &["spirv-val"],
    persistent: PersistentWorker::forked(
        CHECK_FILES,
        &[&["check.spv"], &["--target-env", "opencl1.2", "check.spv"]],
    ),
    ..Compiler::CAUTIOUS
};

pub static DISASSEMBLER: Compiler = Compiler {
    names: &["spirv-dis"],
    persistent: PersistentWorker::forked(
        CHECK_FILES,
        &[&["check.spv", "-o", "out.spvasm"], &["check.spvasm"]],
    ),
    ..Compiler::CAUTIOUS
};

pub(super) const CHECK_FILES: &[(&str, &[u8])] =
    &[("check.spvasm", include_bytes!("check.spvasm")), ("check.spv", CHECK_MODULE)];

/// `check.spvasm`, assembled.
const CHECK_MODULE: &[u8] = b"\
    \x03\x02\x23\x07\0\0\x01\0\0\0\x07\0\x05\0\0\0\0\0\0\0\x11\0\x02\0\x01\0\0\0\
    \x0e\0\x03\0\0\0\0\0\x01\0\0\0\x0f\0\x05\0\x05\0\0\0\x01\0\0\0\x6d\x61\x69\x6e\
    \0\0\0\0\x10\0\x06\0\x01\0\0\0\x11\0\0\0\x01\0\0\0\x01\0\0\0\x01\0\0\0\
    \x13\0\x02\0\x02\0\0\0\x21\0\x03\0\x03\0\0\0\x02\0\0\0\x36\0\x05\0\x02\0\0\0\
    \x01\0\0\0\0\0\0\0\x03\0\0\0\xf8\0\x02\0\x04\0\0\0\xfd\0\x01\0\x38\0\x01\0";

const ASSEMBLER_TABLE: &[Flag] = &[
    ("-o", Separate(1), Writes(OutputKind::File)),
    ("--preserve-numeric-ids", Switch, Keyed),
    ("--target-env", Separate(1), Keyed),
    ("--target-env=", Joined, Keyed),
    ("-h --help --version", Switch, TooHard),
];

fn parse_assembler(args: &[BString]) -> Result<Invocation, Uncacheable> {
    let flags = Flags::read(ASSEMBLER_TABLE, args)?;
    let mut invocation = flags.invocation(Binding::Free)?;
    if !flags.has("-o") {
        invocation.writes("out.spv", OutputKind::File);
    }
    Ok(invocation)
}

const OPTIMISER_TABLE: &[Flag] = &[
    ("-o", Separate(1), Writes(OutputKind::File)),
    ("-Oconfig=", Joined, File),
    (
        "-O -Os --amd-ext-to-khr --before-hlsl-legalization --canonicalize-ids --ccp --cfg-cleanup
         --code-sink --combine-access-chains --compact-ids --convert-local-access-chains
         --convert-relaxed-to-half --copy-propagate-arrays --descriptor-array-scalar-replacement
         --descriptor-composite-scalar-replacement --descriptor-scalar-replacement
         --eliminate-dead-branches --eliminate-dead-code-aggressive --eliminate-dead-const
         --eliminate-dead-functions --eliminate-dead-input-components --eliminate-dead-inserts
         --eliminate-dead-members --eliminate-dead-variables --eliminate-insert-extract
         --eliminate-local-multi-store --eliminate-local-single-block --eliminate-local-single-store
         --fix-func-call-param --fix-storage-class --flatten-decorations
         --fold-spec-const-op-composite --freeze-spec-const --graphics-robust-access --if-conversion
         --inline-entry-points-exhaustive --inline-entry-points-opaque --interpolate-fixup
         --legalize-hlsl --legalize-multidim-array --local-redundancy-elimination
         --loop-invariant-code-motion --loop-peeling --loop-unroll --loop-unswitch --merge-blocks
         --merge-return --preserve-bindings --preserve-interface --preserve-spec-constants
         --print-all --private-to-local --reduce-load-size --redundancy-elimination
         --relax-block-layout --relax-float-ops --relax-logical-pointer --relax-struct-store
         --remove-dont-inline --remove-duplicates --remove-unused-interface-variables
         --replace-desc-array-access-using-var-index --replace-invalid-opcode
         --resolve-binding-conflicts --scalar-block-layout --scalar-replacement
         --simplify-instructions --skip-block-layout --skip-validation
         --split-combined-image-sampler --spread-volatile-semantics --ssa-rewrite
         --strength-reduction --strip-debug --strip-nonsemantic --strip-reflect --trim-capabilities
         --unify-const --upgrade-memory-model --validate-after-all --vector-dce --workaround-1209
         --workgroup-scalar-block-layout --wrap-opkill",
        Switch,
        Keyed,
    ),
    (
        "--convert-to-sampled-image= --loop-fission= --loop-fusion= --loop-peeling-threshold=
         --loop-unroll-partial= --max-id-bound= --modify-maximal-reconvergence= --reduce-load-size=
         --scalar-replacement= --set-spec-const-default-value= --struct-packing=
         --switch-descriptorset= --target-env=",
        Joined,
        Keyed,
    ),
    (
        "--convert-to-sampled-image --loop-fission --loop-fusion --loop-peeling-threshold
         --loop-unroll-partial --set-spec-const-default-value",
        Separate(1),
        Keyed,
    ),
    ("-h --help --time-report --version", Switch, TooHard),
];
