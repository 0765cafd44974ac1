//! Links the library so that it brings nothing but libc into a program.

use std::path::PathBuf;
use std::{env, error::Error, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("TARGET")? != "x86_64-unknown-linux-gnu" {
        return Ok(());
    }
    // The system's libgcc_s would take the place of a newer one that a compiler library brings.
    let folder = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(folder.join("libgcc_s.so"), "GROUP(-l:libgcc_eh.a -l:libgcc.a)")?;
    println!("cargo::rustc-cdylib-link-arg=-L{}", folder.display());
    // Its own functions are meant even where the program has some of the same names.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic");
    Ok(())
}
