//! Compiles the shaders into `OUT_DIR`, through shadercache if it is installed.

use std::error::Error;
use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let out_dir = env::var("OUT_DIR")?;
    for name in ["transform.vert", "lighting.frag"] {
        let source = format!("../shaders/{name}");
        let output = format!("{out_dir}/{name}.spv");
        let depfile = format!("{out_dir}/{name}.d");
        let args = ["-O", "-MD", "-MT", "all", "-MF", &depfile, &source, "-o", &output];
        let status = match Command::new("shadercache").arg("glslc").args(args).status() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Command::new("glslc").args(args).status()?
            }
            status => status?,
        };
        if !status.success() {
            return Err(format!("{source} does not compile").into());
        }
        watch_inputs(depfile.as_ref())?;
    }
    Ok(())
}

/// glslc escapes nothing in a depfile, so the shaders' own paths must have no spaces.
fn watch_inputs(depfile: &Path) -> std::io::Result<()> {
    for input in fs::read_to_string(depfile)?.split_whitespace().skip(1) {
        println!("cargo::rerun-if-changed={input}");
    }
    Ok(())
}
