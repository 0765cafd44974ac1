//! The optimiser of SPIRV-Tools.

use super::spirv_tools::{CHECK_FILES, TOOL};
use crate::flags::{Flag, Flags, Role::*, Shape::*};
use shadercache_model::{Binding, Compiler, OutputKind, PersistentWorker};

pub static COMPILER: Compiler = Compiler {
    names: &["spirv-opt"],
    parse: |args| Flags::read(TABLE, args)?.invocation(Binding::Free),
    persistent: PersistentWorker::forked(
        CHECK_FILES,
        &[&["-O", "check.spv", "-o", "out.spv"], &["check.spvasm", "-o", "-"]],
    ),
    ..TOOL
};

const TABLE: &[Flag] = &[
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
         --workgroup-scalar-block-layout --wrap-opkill --convert-to-untyped --fix-opextinst-opcodes",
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
