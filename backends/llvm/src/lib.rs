//! `shadercache-llvm`: links a kernel with its built-in functions, optimises it, and generates PTX
//! or a host object. LLVM ends its process on a fatal error, which is why this is a program.

#[cfg(has_llvm)]
mod worker;

use std::ffi::OsString;
use std::io::Write;

#[cfg(not(has_llvm))]
mod worker {
    pub fn run(_: Vec<std::ffi::OsString>) -> anyhow::Result<()> {
        anyhow::bail!(
            "shadercache-llvm was built without LLVM, which PTX and host objects need: install \
             llvm-22-dev, and build again with LLVM_SYS_221_PREFIX=/usr/lib/llvm-22"
        )
    }
}

/// Takes the whole command line, and returns the exit status.
pub fn run(args: Vec<OsString>) -> i32 {
    let Err(error) = worker::run(args) else { return 0 };
    // If the message cannot be written, the status still tells.
    let _ = writeln!(std::io::stderr(), "error: {error:#}");
    1
}
