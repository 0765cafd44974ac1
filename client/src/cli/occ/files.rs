//! The files and streams that occ's command line names.

use crate::deliver;
use anyhow::{Context, Result, ensure};
use bstr::{BStr, BString};
use shadercache_model::Writing;
use shadercache_platform::streams::Stream;
use shadercache_platform::{as_bytes, as_path};

pub fn read_file(path: &BStr) -> Result<Vec<u8>> {
    let is_file = std::fs::metadata(as_path(path)).is_ok_and(|file| file.is_file());
    ensure!(is_file, "cannot read {path}: it is missing, or no plain file");
    std::fs::read(as_path(path)).with_context(|| format!("cannot read {path}"))
}

/// `-` is standard output.
pub fn write_output(path: &BStr, content: &[u8]) -> Result<()> {
    if path == "-" {
        return print(content);
    }
    deliver::write_file(as_path(path), content, Writing::Rewrite)
        .with_context(|| format!("cannot write {path}"))
}

/// A slip in a flag must not cost the user the source.
pub fn protect_source(source: &BStr, output: &BStr) -> Result<()> {
    let (source_file, output_file) = (as_path(source), as_path(output));
    let is_same = source_file.is_file()
        && output_file.is_file()
        && same_file::is_same_file(source_file, output_file).unwrap_or(false);
    ensure!(!is_same, "{output} is the source itself");
    Ok(())
}

pub fn print(text: &[u8]) -> Result<()> {
    Stream::Output.write_all(text).context("cannot write to standard output")
}

/// A compile does not fail for want of a place for its messages.
pub fn tell(text: &[u8]) {
    let _ = Stream::Error.write_all(text);
}

/// `path` with another extension.
pub fn renamed(path: &BStr, extension: &str) -> BString {
    as_bytes(&as_path(path).with_extension(extension)).into()
}
