//! The compilers that the launcher knows: one module and one line of [`ALL`] each.

mod clang;
mod dxc;
mod glslang;
mod glslc;
mod llvm_spirv;
mod metal;
mod occ;
mod response_file;
mod slangc;
mod spirv_cross;
mod spirv_tools;
#[cfg(test)]
mod tests;

use shadercache_model::Compiler;

pub(crate) use glslc::FLAGS as GLSLC_FLAGS;
pub use spirv_tools::{DISASSEMBLER, VALIDATOR};

pub static ALL: &[&Compiler] = &[
    &clang::COMPILER,
    &dxc::COMPILER,
    &glslc::GLSLC,
    &glslang::COMPILER,
    &llvm_spirv::COMPILER,
    &metal::COMPILER,
    &occ::COMPILER,
    &slangc::COMPILER,
    &spirv_cross::COMPILER,
    &spirv_tools::ASSEMBLER,
    &spirv_tools::OPTIMISER,
];

/// Finds the compiler for a program's file name.
pub fn named(program: &str) -> Option<&'static Compiler> {
    let is_version = |text: &str| text.bytes().all(|c| c.is_ascii_digit() || c == b'.');
    let name = match program.rsplit_once('-') {
        Some((name, version)) if is_version(version) => name,
        _ => program,
    };
    ALL.iter().copied().find(|compiler| compiler.names.contains(&name))
}
