//! Gathers this crate's text, which shapes every result and so enters every key.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn gather(folder: &Path, text: &mut Vec<u8>) -> io::Result<()> {
    let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        if path.is_dir() {
            gather(&path, text)?;
        } else {
            text.extend(fs::read(path)?);
        }
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let mut text = Vec::new();
    for folder in ["src", "builtins"] {
        println!("cargo:rerun-if-changed={folder}");
        gather(Path::new(folder), &mut text)?;
    }
    fs::write(PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("recipe"), text)
}
