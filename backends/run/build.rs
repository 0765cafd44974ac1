//! Builds the shim, which is embedded so that an installed daemon needs no file beside it.

use std::{env, error::Error, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=shim");
    let mut command =
        cc::Build::new().opt_level(2).debug(false).pic(true).get_compiler().to_command();
    command.args(["-std=gnu11", "-Wall", "-Wextra", "-fvisibility=hidden", "-shared", "-s"]);
    command.args(["shim/shim.c", "shim/globals.c", "shim/sandbox.c", "shim/slabs.c", "-ldl", "-o"]);
    if !command.arg(PathBuf::from(env::var("OUT_DIR")?).join("shim.so")).status()?.success() {
        return Err("the C compiler failed on the shim".into());
    }
    Ok(())
}
