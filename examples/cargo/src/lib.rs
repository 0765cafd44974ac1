//! A shader that the build script has compiled.

/// `lighting.frag` as SPIR-V.
pub const LIGHTING: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/lighting.frag.spv"));
