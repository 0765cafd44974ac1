//! Notices a result that depends on memory which the compiler never wrote.
//!
//! With only `GL_EXT_shader_16bit_storage`, glslang folds `float16_t(0)` into a double whose upper
//! half is whatever lay there. What a new process finds there cannot be known, so the shim leaves a
//! pattern, and a result that shows it is made again in a new process.

use bstr::ByteSlice;

/// The upper three bytes of the float that the shim's pattern becomes; then the same as hexadecimal
/// and as decimal text.
const SIGNS: [&[u8]; 3] = [&[0x1f, 0x2d, 0x46], b"0x462d1f", b"11079.8"];

pub fn shows_in(output: &[u8]) -> bool {
    SIGNS.iter().any(|sign| output.contains_str(sign))
}
