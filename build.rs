//! Links the client statically, where the system has a static C library: loading shared libraries
//! would be a third of a hit.
//!
//! `crt-static` cannot do this. It holds for every program of a build, and `cargo install` does not
//! read a checkout's Cargo settings. So the client alone gets a library folder in which the shared
//! libraries that Rust asks for are linker scripts that lead to the static ones.

use std::path::{Path, PathBuf};
use std::{env, error::Error, fs};

const STAND_INS: [(&str, &str); 3] = [
    ("libc.so", "GROUP(-l:libc.a -l:libgcc_eh.a -l:libgcc.a)"),
    ("libgcc_s.so", "GROUP(-l:libgcc_eh.a -l:libgcc.a)"),
    ("libm.so", "INPUT(-l:libm.a)"),
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    // Windows gives `main` a smaller stack than our futures are used to.
    match (&*env::var("CARGO_CFG_TARGET_OS")?, &*env::var("CARGO_CFG_TARGET_ENV")?) {
        ("windows", "msvc") => println!("cargo::rustc-link-arg-bins=/STACK:8388608"),
        ("windows", _) => println!("cargo::rustc-link-arg-bins=-Wl,--stack,8388608"),
        _ => {}
    }
    if env::var("CARGO_CFG_TARGET_OS")? != "linux"
        || env::var("CARGO_CFG_TARGET_ENV")? != "gnu"
        || !["libc.a", "libm.a", "libgcc_eh.a"].into_iter().all(exists)
        // Before glibc 2.34, Rust would ask for several more shared libraries.
        || exists("libpthread.so")
    {
        return Ok(());
    }
    let folder = PathBuf::from(env::var("OUT_DIR")?);
    for (name, script) in STAND_INS {
        fs::write(folder.join(name), script)?;
    }
    // A fixed address also spares the start the writing of relocations.
    for argument in [&format!("-L{}", folder.display()), "-static", "-no-pie"] {
        println!("cargo::rustc-link-arg-bin=shadercache={argument}");
    }
    Ok(())
}

fn exists(library: &str) -> bool {
    let mut compiler = cc::Build::new().cargo_metadata(false).get_compiler().to_command();
    let found = compiler.arg(format!("-print-file-name={library}")).output();
    found.is_ok_and(|found| Path::new(String::from_utf8_lossy(&found.stdout).trim()).is_absolute())
}
