//! The depfile of a batch: one rule, in the syntax that make and Ninja share.

use super::compile::make_folder_of;
use super::job::bytes;
use anyhow::{Result, ensure};
use std::fs::{self, File, Permissions};
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Streams, since there may be a million targets.
pub fn write<'a>(
    path: &Path,
    targets: impl Iterator<Item = PathBuf>,
    inputs: impl Iterator<Item = &'a [u8]>,
) -> Result<()> {
    if fs::symlink_metadata(path).is_ok_and(|old| !old.is_file()) {
        return write_rule(File::create(path)?, targets, inputs);
    }
    make_folder_of(path)?;
    let mut builder = tempfile::Builder::new();
    builder.prefix(".shadercache").permissions(Permissions::from_mode(0o666));
    let temporary = builder.tempfile_in(path.parent().unwrap_or(path))?;
    write_rule(temporary.as_file(), targets, inputs)?;
    let digest = |path: &Path| shadercache_key::Digest::of_reader(&File::open(path)?);
    if digest(path).ok() != Some(digest(temporary.path())?) {
        temporary.persist(path)?;
    }
    Ok(())
}

fn write_rule<'a>(
    out: impl Write,
    targets: impl Iterator<Item = PathBuf>,
    inputs: impl Iterator<Item = &'a [u8]>,
) -> Result<()> {
    let mut out = BufWriter::new(out);
    let mut separator = "";
    for target in targets {
        out.write_all(std::mem::replace(&mut separator, " \\\n").as_bytes())?;
        out.write_all(&escaped(bytes(&target))?)?;
    }
    out.write_all(b":")?;
    for input in inputs {
        out.write_all(b" \\\n  ")?;
        out.write_all(&escaped(input)?)?;
    }
    out.write_all(b"\n")?;
    Ok(out.flush()?)
}

fn escaped(path: &[u8]) -> Result<Vec<u8>> {
    // These would start a recipe, or run into the next name, and neither tool has an escape for them.
    let is_unspellable =
        path.iter().any(|byte| byte.is_ascii_control() || *byte == b';') || path.ends_with(b"\\");
    ensure!(!is_unspellable, "a depfile cannot name {:?}", bstr::BStr::new(path));
    let (mut text, mut backslashes) = (Vec::with_capacity(path.len()), 0);
    for &byte in path {
        match byte {
            b' ' | b'#' | b':' => text.extend(std::iter::repeat_n(b'\\', backslashes + 1)),
            b'$' => text.push(b'$'),
            _ => {}
        }
        backslashes = if byte == b'\\' { backslashes + 1 } else { 0 };
        text.push(byte);
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_one_name() {
        let mut rule = Vec::new();
        let inputs = [&b"$(shell x)#"[..], b"a\\ b:c"];
        write_rule(&mut rule, ["a".into(), "b c".into()].into_iter(), inputs.into_iter()).unwrap();
        assert_eq!(
            bstr::BStr::new(&rule),
            "a \\\nb\\ c: \\\n  $$(shell\\ x)\\# \\\n  a\\\\\\ b\\:c\n"
        );
        assert_eq!(
            escaped(b"a\n\tb").unwrap_err().to_string(),
            r#"a depfile cannot name "a\n\tb""#
        );
    }
}
