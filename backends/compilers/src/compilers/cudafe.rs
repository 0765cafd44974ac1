//! NVIDIA's front end that turns preprocessed CUDA into C++ for the host, which is a step of nvcc.

use super::{cicc, nvidia};
use bstr::BString;
use shadercache_model::{Compiler, Invocation, Uncacheable};

pub static COMPILER: Compiler = Compiler {
    names: &["cudafe++"],
    parse,
    variables: cicc::VARIABLES,
    idle_clock_readers: &["cudafe++"],
    is_heavy: true,
    temporary_inputs: Some(nvidia::TEMPORARY_PREFIX),
    // Its source has been through the preprocessor.
    has_clock_macros: false,
    ..Compiler::CAUTIOUS
};

/// The source stands last.
fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    if !args.last().is_some_and(|word| word.ends_with(b".ii")) {
        return Err(Uncacheable::NoSource);
    }
    Ok(nvidia::step_invocation(args, args.len() - 1, &["--gen_c_file_name"]))
}
