//! Writes a shader that the build script has compiled to standard output.

use std::io::{self, Write};

const LIGHTING: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/lighting.frag.spv"));

fn main() -> io::Result<()> {
    io::stdout().write_all(LIGHTING)
}
