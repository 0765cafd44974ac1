//! Streams some permutations and one broken shader through the daemon, then stores a value of its own.
//!
//! `cargo run --example stream`, with `shadercached` on PATH.

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use shadercache_client::harness::{Address, Client, KeyedValue, Recipe, Shader, ShaderStage, Work};
use std::io::Write;

fn shader(size: u64) -> Work {
    Work::Build(Shader {
        source: format!("#version 450\nlayout(local_size_x = {size}) in;\nvoid main() {{}}\n")
            .into(),
        stage: ShaderStage::Compute.into(),
        recipe: Recipe::Performance.into(),
        strip: true,
        ..Shader::default()
    })
}

pub async fn run(address: &Address, out: &mut impl Write) -> Result<()> {
    let client = Client::connect(address).await?;

    // A size of 0 does not compile, and fails alone.
    let mut replies = client.stream(stream::iter(0..4).map(|size| (size, shader(size)))).await?;
    while let Some(reply) = replies.try_next().await? {
        writeln!(out, "size {}: {:?}, hit: {}", reply.id, reply.verdict(), reply.hit)?;
        write!(out, "{}", reply.log)?;
    }

    client.call(Work::Put(KeyedValue { key: "greeting".into(), value: "hello".into() })).await?;
    Ok(writeln!(out, "got {:?}", client.call(Work::Get("greeting".into())).await?.data)?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    run(&Address::Local { start: true }, &mut std::io::stdout()).await
}
