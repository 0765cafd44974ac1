//! The compilers that the launcher knows. Each has one file here, and one line in the list below.

pub mod clang_search;
mod cudafe;
pub mod exec;
mod nvcc_host;
mod nvidia;
mod response_file;
mod spirv_tools;
#[cfg(test)]
mod tests;

use shadercache_model::{BatchSyntax, Compiler};

macro_rules! compilers {
    ($($module:ident,)*) => {
        $(pub mod $module;)*

        pub static ALL: &[&Compiler] = &[$(&$module::COMPILER),*];
    };
}

compilers! {
    cicc,
    clang,
    dxc,
    fxc,
    glslc,
    glslang,
    hipcc,
    llvm_spirv,
    matc,
    metal,
    naga,
    nvcc,
    occ,
    ocloc,
    ptxas,
    qsb,
    slangc,
    spirv_as,
    spirv_cross,
    spirv_dis,
    spirv_link,
    spirv_opt,
    spirv_remap,
    spirv_val,
}

/// Finds the compiler for a program's file name.
pub fn named(program: &str) -> Option<&'static Compiler> {
    let is_version = |text: &str| text.bytes().all(|c| c.is_ascii_digit() || c == b'.');
    let name = match program.rsplit_once('-') {
        Some((name, version)) if is_version(version) => name,
        _ => program,
    };
    let is_it = |known: &&str| known.eq_ignore_ascii_case(name);
    ALL.iter().copied().find(|compiler| compiler.names.iter().any(is_it))
}

/// Finds the compiler that a request names. Some are no program's by its name alone.
pub fn requested(name: &str) -> Option<&'static Compiler> {
    let unlisted = [&exec::COMPILER, &cudafe::COMPILER, &nvcc_host::COMPILER];
    unlisted.into_iter().find(|compiler| compiler.name() == name).or_else(|| named(name))
}

/// How a batch spells the jobs of a program. One with a name such as `dxc-nightly` runs uncached,
/// but takes the flags of the compiler that its name starts with.
pub fn batch_syntax(program: &str) -> &'static BatchSyntax {
    let starts_name = |compiler: &&&Compiler| program.starts_with(compiler.name());
    let compiler = named(program).or(ALL.iter().find(starts_name).copied());
    compiler.map_or(&BatchSyntax::COMPILER, |compiler| &compiler.batch)
}
