//! Builds permutations from memory in the background, and meanwhile one that is wanted at once.
//!
//! `cargo run --example compile`, with `shadercached` on PATH.

use anyhow::Result;
use shadercache_client::library::{Address, Files, Library, Priority, Request};
use std::io::Write;

pub async fn run(address: &Address, out: &mut impl Write) -> Result<()> {
    let library = Library::new(address)?;
    let files = Files::default()
        .with_file("size.h", "layout(local_size_x = SIZE) in;\n")
        .with_file("a.comp", "#version 450\n#include \"size.h\"\nvoid main() {}\n");
    let request = |size: u32, priority| {
        let command = ["glslc", &format!("-DSIZE={size}"), "a.comp", "-o", "a.spv"];
        Request { priority, ..Request::new(command, files.clone()) }
    };

    let background =
        Vec::from_iter((1..8).map(|n| library.start(request(n, Priority::Background))));
    let wanted = library.start(request(64, Priority::Interactive)).await?;
    out.write_all(&wanted.stderr)?;
    writeln!(out, "status {}, hit: {}, read {:?}", wanted.status, wanted.hit, wanted.inputs)?;
    for job in background {
        writeln!(out, "{} bytes", job.await?.output("a.spv").map_or(0, |spirv| spirv.len()))?;
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    run(&Address::Local { start: true }, &mut std::io::stdout()).await
}
