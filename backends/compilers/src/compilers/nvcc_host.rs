//! gcc or clang under any name, as nvcc's last step: it compiles what cudafe++ wrote to an object.

use super::{clang, nvidia};
use bstr::BString;
use shadercache_model::{Compiler, Invocation, Uncacheable};

pub static COMPILER: Compiler = Compiler {
    names: &["nvcc's host compiler"],
    parse,
    variables: VARIABLES,
    writing: nvidia::writing,
    compares_file_times: true,
    is_heavy: true,
    temporary_inputs: Some(nvidia::TEMPORARY_PREFIX),
    ..Compiler::CAUTIOUS
};

#[rustfmt::skip]
const GCC_VARIABLES: &[&str] = &[
    "BINUTILS_ROOT", "DEPENDENCIES_OUTPUT", "G++_ROOT", "GCC_COLORS", "GCC_COMPARE_DEBUG",
    "GCC_EXEC_PREFIX", "GCC_EXTRA_DIAGNOSTIC_OUTPUT", "GCC_ROOT", "GCC_URLS", "LANG", "LANGUAGE",
    "LC_ALL", "LC_CTYPE", "LC_MESSAGES", "SUNPRO_DEPENDENCIES", "TERM_URLS",
];
pub const VARIABLES: &[&str] = constcat::concat_slices!([&str]: GCC_VARIABLES, clang::VARIABLES);

/// nvcc ends the line with the source and the output.
fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    match args {
        [options @ .., source, flag, _] if source.ends_with(b".cudafe1.cpp") && flag == "-o" => {
            Ok(nvidia::step_invocation(args, options.len(), &["-o"]))
        }
        _ => Err(Uncacheable::NoSource),
    }
}
