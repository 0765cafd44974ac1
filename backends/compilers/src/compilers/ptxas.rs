//! NVIDIA's assembler of PTX, called by itself or as a step of nvcc.

use super::nvidia;
use crate::flags::{Flag, Flags, Role::*, Shape::*};
use bstr::BString;
use shadercache_model::{Binding, Compiler, Invocation, OutputKind, Uncacheable};

pub static COMPILER: Compiler = Compiler {
    names: &["ptxas"],
    origin: "NVIDIA's CUDA toolkit",
    parse,
    variables: VARIABLES,
    help: &["--help"],
    response_file: Some(nvidia::read_options_file),
    response_file_flags: nvidia::RESPONSE_FILE_FLAGS,
    without_noise: nvidia::without_noise,
    is_heavy: true,
    ..Compiler::PLAIN
};

pub const VARIABLES: &[&str] = &["DUMP_KNOBS_TO_FILE", "PTXAS_KNOBS_DEFAULTS"];

const TABLE: &[Flag] = &[
    ("-o --output-file", Separate(1), Writes(OutputKind::File)),
    ("-g --device-debug -lineinfo --generate-line-info", Switch, Binds(Binding::WorkingFolder)),
    ("-O -m", JoinedOrSeparate, Keyed),
    (
        "-arch --gpu-name --opt-level --machine -Ofc --Ofast-compile -allow-expensive-optimizations
         --allow-expensive-optimizations -dlcm --def-load-cache -dscm --def-store-cache -flcm
         --force-load-cache -fscm --force-store-cache -func-maxrregcount
         --device-function-maxrregcount -device-stack-protector --device-stack-protector -e --entry
         -fmad --fmad -maxntid --maxntid -maxrregcount --maxrregcount -minnctapersm --minnctapersm
         -pic --position-independent-code -regUsageLevel --register-usage-level -split-compile
         --split-compile",
        Separate(1),
        Keyed,
    ),
    (
        "-astoolspatch --compile-as-tools-patch -c --compile-only -annotate --compiler-annotations
         -disable-optimizer-consts --disable-optimizer-constants -w --disable-warnings -no-bb-merge
         --dont-merge-basicblocks -ewp --extensible-whole-program -g-tmem-access-check
         --g-tensor-memory-access-check -legacy-bar-warp-wide-behavior
         --legacy-bar-warp-wide-behavior -make-errors-visible-at-exit --make-errors-visible-at-exit
         -opt-fp-atomics --optimize-float-atomics -override-directive-values
         --override-directive-values -preserve-relocs --preserve-relocs -ret-end --return-at-end
         -sp-bounds-check --sp-bounds-check -suppress-async-bulk-multicast-advisory-warning
         --suppress-async-bulk-multicast-advisory-warning -suppress-debug-info --suppress-debug-info
         -suppress-double-demote-warning --suppress-double-demote-warning
         -suppress-stack-size-warning --suppress-stack-size-warning -v --verbose -warn-double-usage
         --warn-on-double-precision-use -warn-lmem-usage --warn-on-local-memory-usage -warn-spills
         --warn-on-spills -Werror --warning-as-error",
        Switch,
        Keyed,
    ),
    ("-ias --input-as-string -optf --options-file", Separate(1), TooHard),
    ("-h --help -V --version", Switch, TooHard),
];

fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    let args = nvidia::with_separate_values(TABLE, args);
    let flags = Flags::read(TABLE, &args)?;
    let mut invocation = flags.invocation(Binding::Free)?;
    if nvidia::value_of(&flags, ["-o", "--output-file"])?.is_none() {
        invocation.writes("elf.o", OutputKind::File);
    }
    Ok(invocation)
}
