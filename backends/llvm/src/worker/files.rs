//! Files by way of C's streams: that is where the daemon hands a persistent worker its inputs.

use anyhow::{Context, Result};
use shadercache_platform::c_stream::with_file;
use std::io::{Read, Write};

pub fn read(path: &str) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    // Without `take`, the size is asked for with `statx`, which a persistent worker may not call.
    let read = with_file(path, c"rb", |file| file.take(u64::MAX).read_to_end(&mut content));
    read.with_context(|| format!("cannot read {path}"))?;
    Ok(content)
}

pub fn write(path: &str, content: &[u8]) -> Result<()> {
    let written = with_file(path, c"wb", |mut file| file.write_all(content));
    written.with_context(|| format!("cannot write {path}"))
}
