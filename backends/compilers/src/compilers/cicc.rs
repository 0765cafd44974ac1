//! NVIDIA's compiler from preprocessed CUDA to PTX, which is a step of nvcc.

use super::nvidia;
use bstr::BString;
use shadercache_model::{Compiler, Invocation, Uncacheable};

pub static COMPILER: Compiler = Compiler {
    names: &["cicc"],
    origin: "NVIDIA's CUDA toolkit",
    parse,
    variables: VARIABLES,
    idle_clock_readers: &["cicc"],
    is_heavy: true,
    temporary_inputs: Some(nvidia::TEMPORARY_PREFIX),
    // Its source has been through the preprocessor.
    has_clock_macros: false,
    ..Compiler::CAUTIOUS
};

#[rustfmt::skip]
pub const VARIABLES: &[&str] = &[
    "EDG_AUXILIARY_INFO_DIR_NAME", "EDG_BASE", "EDG_COLORS", "EDG_MODULES_PATH",
    "EDG_SUPPRESS_ASSERTION_LINE_NUMBER", "LIBNVVM_DISABLE_CONCURRENT_API", "LLVM_OVERRIDE_PRODUCER",
    "NOCOLOR", "NVVMCCWIZ", "NVVM_IR_VER_CHK", "NV_NVVM_VERSION", "USR_INCLUDE",
];

const OUTPUT_FLAGS: [&str; 5] =
    ["-o", "-olto", "--gen_c_file_name", "--gen_device_file_name", "--stub_file_name"];

/// The source stands before `-o`.
fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    let source = args.windows(2).position(|pair| pair[1] == "-o" && pair[0].ends_with(b".ii"));
    let source = source.ok_or(Uncacheable::NoSource)?;
    Ok(nvidia::step_invocation(args, source, &OUTPUT_FLAGS))
}
