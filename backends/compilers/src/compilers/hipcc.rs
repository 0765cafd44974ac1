//! AMD's hipcc, a wrapper around clang, when it makes a code object.

use super::clang;
use crate::flags::{Flag, Flags, Role::*, Shape::*};
use bstr::BString;
use shadercache_model::{Compiler, Invocation, Uncacheable};

pub static COMPILER: Compiler = Compiler {
    names: &["hipcc"],
    origin: "Debian's hipcc",
    parse,
    variables: clang::VARIABLES,
    check_variables: super::nvcc::check_variables,
    // Without a target it would ask the machine for its GPUs.
    probe: &["--offload-arch=gfx900", "--version"],
    writing: clang::writing,
    is_heavy: true,
    ..Compiler::CAUTIOUS
};

const TABLE: &[Flag] = constcat::concat_slices!(
    [Flag]: clang::TABLE,
    clang::GPU_TABLE,
    &[("--genco", Switch, Keyed), ("--amdgpu-target=", Joined, Keyed)]
);

fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    if !args.iter().any(|word| word == "--genco") {
        return Err(Uncacheable::TooHard("hipcc without --genco"));
    }
    let flags = Flags::read(TABLE, args)?;
    if !flags.has("--offload-arch=") && !flags.has("--amdgpu-target=") {
        return Err(Uncacheable::TooHard("a native processor"));
    }
    clang::device_invocation(&flags)
}
