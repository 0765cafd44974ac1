//! Builds the preloaded libraries, which are embedded so that an installed daemon needs no file
//! beside it.

use std::{env, error::Error, path::PathBuf};

const LIBRARIES: [(&str, &[&str]); 2] = [
    (
        "worker.so",
        &[
            "shim/worker.c",
            "shim/globals.c",
            "shim/optimiser.c",
            "shim/parent.c",
            "shim/sandbox.c",
            "shim/slabs.c",
        ],
    ),
    ("fork_server.so", &["shim/fork_server.c", "shim/jobs.c", "shim/slang.c"]),
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=shim");
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    for (name, sources) in LIBRARIES {
        let mut command =
            cc::Build::new().opt_level(2).debug(false).pic(true).get_compiler().to_command();
        command.args(["-std=gnu11", "-Wall", "-Wextra", "-fvisibility=hidden", "-shared", "-s"]);
        command.args(sources).args(["-ldl", "-o"]);
        if !command.arg(PathBuf::from(env::var("OUT_DIR")?).join(name)).status()?.success() {
            return Err(format!("the C compiler failed on {name}").into());
        }
    }
    Ok(())
}
