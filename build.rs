//! Tells the linker what is special about the client.

use std::path::{Path, PathBuf};
use std::{env, error::Error, fs};

const STAND_INS: [(&str, &str); 3] = [
    ("libc.so", "GROUP(-l:libc.a -l:libgcc_eh.a -l:libgcc.a)"),
    ("libgcc_s.so", "GROUP(-l:libgcc_eh.a -l:libgcc.a)"),
    ("libm.so", "INPUT(-l:libm.a)"),
];

/// The library has a section of its own, so that it lies between no pages that a hit reads.
const HOOK_ASSEMBLY: &str = r#"
    .section .hook, "a"
    .globl HOOK_START, HOOK_END
    .hidden HOOK_START, HOOK_END
HOOK_START:
    .incbin "libshadercache_hook.so"
HOOK_END:
    .section .note.GNU-stack, "", @progbits
"#;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    // Windows gives `main` a smaller stack than our futures are used to.
    match (&*env::var("CARGO_CFG_TARGET_OS")?, &*env::var("CARGO_CFG_TARGET_ENV")?) {
        ("windows", "msvc") => println!("cargo::rustc-link-arg-bins=/STACK:8388608"),
        ("windows", _) => println!("cargo::rustc-link-arg-bins=-Wl,--stack,8388608"),
        _ => {}
    }
    println!("cargo::rustc-check-cfg=cfg(has_hook)");
    embed_hook()?;
    link_statically()
}

/// `cargo install` brings only programs, so the client carries the library of `shadercache hook`.
///
/// Cargo builds that library as a dependency, but after this script, and not at all for a check. So
/// the linker is given a few lines of assembly that include it.
fn embed_hook() -> Result<(), Box<dyn Error>> {
    if env::var("TARGET")? != "x86_64-unknown-linux-gnu" {
        return Ok(());
    }
    let folder = PathBuf::from(env::var("OUT_DIR")?);
    let dependencies = folder.join("../../../deps");
    if !dependencies.is_dir() {
        println!(
            "cargo::warning=this Cargo has no folder `deps`, so `shadercache hook` is left out"
        );
        return Ok(());
    }
    let assembly = folder.join("hook.s");
    fs::write(&assembly, HOOK_ASSEMBLY)?;
    let search = format!("-I{}", dependencies.display());
    for argument in ["-Xassembler", &search, &assembly.to_string_lossy()] {
        println!("cargo::rustc-link-arg-bin=shadercache={argument}");
    }
    println!("cargo::rustc-cfg=has_hook");
    Ok(())
}

/// Links the client statically, where the system has a static C library: loading shared libraries
/// would be a third of a hit.
///
/// `crt-static` cannot do this. It holds for every program of a build, and `cargo install` does not
/// read a checkout's Cargo settings. So the client alone gets a library folder in which the shared
/// libraries that Rust asks for are linker scripts that lead to the static ones.
fn link_statically() -> Result<(), Box<dyn Error>> {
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
    gather_hot_code(&folder)
}

/// Each 64 kB of the client that a hit touches costs it a page fault, so the code that it runs is
/// put together. `bench/hot_code.py` writes the list: Rust's functions, and parts of the C library.
fn gather_hot_code(folder: &Path) -> Result<(), Box<dyn Error>> {
    // gold and mold cannot read the script.
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS")?;
    let has_own_linker = ["fuse-ld", "ld-path", "linker"].iter().any(|word| flags.contains(word))
        || ["RUSTC_LINKER", "MOLD_PATH"].iter().any(|name| env::var_os(name).is_some());
    if has_own_linker || env::var("PROFILE")? != "release" {
        return Ok(());
    }
    let rule = |name: &str| match name.ends_with(".o") {
        true => format!("*libc.a:{name}(.text .text.*)\n"),
        false => format!("*(.text.{name} .text.unlikely.{name})\n"),
    };
    let rules: String = include_str!("programs/hot-code.txt").lines().map(rule).collect();
    let script = folder.join("hot-code.ld");
    fs::write(&script, format!("SECTIONS {{ .text.hot : {{ {rules} }} }} INSERT BEFORE .text;"))?;
    println!("cargo::rustc-link-arg-bin=shadercache=-T{}", script.display());
    Ok(())
}

fn exists(library: &str) -> bool {
    let mut compiler = cc::Build::new().cargo_metadata(false).get_compiler().to_command();
    let found = compiler.arg(format!("-print-file-name={library}")).output();
    found.is_ok_and(|found| Path::new(String::from_utf8_lossy(&found.stdout).trim()).is_absolute())
}
