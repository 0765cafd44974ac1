//! Links LLVM 22 if it is installed. Without it, the worker is built to say what it lacks.

use std::env;
use std::path::PathBuf;
use std::process::Command;

const PREFIX: &str = "LLVM_SYS_221_PREFIX";

fn ask(config: &PathBuf, flag: &str) -> Option<String> {
    let output = Command::new(config).arg(flag).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}

fn main() {
    println!("cargo:rerun-if-env-changed={PREFIX}");
    println!("cargo:rustc-check-cfg=cfg(has_llvm)");
    // In a cross build, llvm-config would describe the host's library.
    let is_native = env::var("HOST") == env::var("TARGET");
    if !is_native || !env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        return;
    }
    let candidates = match env::var_os(PREFIX) {
        Some(prefix) => vec![PathBuf::from(prefix).join("bin/llvm-config")],
        None => vec!["llvm-config-22".into(), "llvm-config".into()],
    };
    let fits = |config: &&PathBuf| ask(config, "--version").is_some_and(|v| v.starts_with("22."));
    let folder = candidates.iter().find(fits).and_then(|config| ask(config, "--libdir"));
    match folder.filter(|folder| PathBuf::from(folder).join("libLLVM-22.so").exists()) {
        Some(folder) => {
            println!("cargo:rustc-cfg=has_llvm");
            println!("cargo:rustc-link-search=native={folder}");
            println!("cargo:rustc-link-lib=dylib=LLVM-22");
        }
        None => {
            println!("cargo:warning=LLVM 22 was not found: no PTX and no host objects");
            // A file that is never there, so that the next build looks again.
            println!("cargo:rerun-if-changed=llvm-22-is-missing");
        }
    }
}
