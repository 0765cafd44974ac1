//! Builds the C tests in `shim/tests` with the address and undefined-behaviour sanitisers, and runs them.

use std::path::Path;
use std::process::Command;

fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

fn compile(output: &Path) -> Command {
    let mut gcc = Command::new("gcc");
    gcc.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("shim"));
    gcc.args([
        "-std=gnu11",
        "-g",
        "-O1",
        "-fsanitize=address,undefined",
        "-fno-sanitize-recover=all",
    ]);
    gcc.arg("-o").arg(output);
    gcc
}

#[test]
fn the_allocator_keeps_blocks_apart_reuses_slabs_and_poisons_pools() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("slabs");
    succeed(compile(&program).arg("tests/slabs_test.c"));
    succeed(&mut Command::new(program));
}

#[test]
fn globals_lose_their_options_and_keep_their_tables() {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("globals.so");
    let program = folder.path().join("globals");
    succeed(compile(&library).args(["-shared", "-fPIC", "globals.c"]));
    // The library copies the program's data whole, so there may be no red zones in it.
    succeed(
        compile(&program).args(["--param=asan-globals=0", "tests/globals_test.c"]).arg(library),
    );
    succeed(&mut Command::new(&program));
    succeed(Command::new(&program).arg("without the options file"));
}
