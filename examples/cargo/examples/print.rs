//! `cargo run --example print` writes the shader to standard output.

use std::io::{self, Write};

fn main() -> io::Result<()> {
    io::stdout().write_all(shaders::LIGHTING)
}
