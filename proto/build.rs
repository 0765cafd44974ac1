//! Generates the Rust types from every `.proto` file, without `protoc`.

use prost::Message;
use std::{env, error::Error, fs, path::PathBuf};

const FOLDER: &str = "shadercache/v1";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={FOLDER}");
    let files = fs::read_dir(FOLDER)?.map(|entry| entry.map(|entry| entry.path()));
    let mut files = files.collect::<Result<Vec<_>, _>>()?;
    files.sort();
    let descriptors = protox::compile(files, ["."])?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;
    let builder = tonic_prost_build::configure().bytes(".").btree_map(".");
    builder.boxed(".shadercache.v1.Outcome.report").compile_fds(descriptors)?;
    Ok(())
}
