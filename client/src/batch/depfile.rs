//! The depfile of a batch: one rule, in the syntax that make and Ninja share.

use super::output::make_folder_of;
use anyhow::{Result, ensure};
use shadercache_compilers::makefile::Escapes;
use shadercache_model::Digest;
use shadercache_platform::interruption::Deferral;
use shadercache_platform::replace::Draft;
use shadercache_platform::{as_bytes, as_native};
use std::fs::{self, File};
use std::io::{BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

/// A file that is never made. Depending on it has make and Ninja run the batch every time.
const ALWAYS: &str = "shadercache-inputs-are-not-known";

/// Streams, since there may be a million targets. `is_complete` says whether no input can be missing.
pub fn write<'a>(
    path: &Path,
    targets: impl Iterator<Item = PathBuf>,
    inputs: impl Iterator<Item = &'a [u8]>,
    is_complete: bool,
) -> Result<()> {
    if fs::symlink_metadata(path).is_ok_and(|old| !old.is_file()) {
        return write_rule(File::create(path)?, targets, inputs, is_complete);
    }
    make_folder_of(path)?;
    let _until_named = Deferral::begin();
    let draft = Draft::beside(path)?;
    write_rule(draft.file(), targets, inputs, is_complete)?;
    draft.file().rewind()?;
    if File::open(path).and_then(Digest::of_reader).ok() != Some(Digest::of_reader(draft.file())?) {
        draft.replace(path)?;
    }
    Ok(())
}

fn write_rule<'a>(
    out: impl Write,
    targets: impl Iterator<Item = PathBuf>,
    inputs: impl Iterator<Item = &'a [u8]>,
    is_complete: bool,
) -> Result<()> {
    let mut out = BufWriter::new(out);
    let mut separator = "";
    for target in targets {
        out.write_all(std::mem::replace(&mut separator, " \\\n").as_bytes())?;
        out.write_all(&escaped(as_bytes(&target))?)?;
    }
    out.write_all(b":")?;
    for input in inputs {
        out.write_all(b" \\\n  ")?;
        out.write_all(&escaped(input)?)?;
    }
    if !is_complete {
        write!(out, " \\\n  {ALWAYS}\n{ALWAYS}:")?;
    }
    out.write_all(b"\n")?;
    Ok(out.flush()?)
}

fn escaped(path: &[u8]) -> Result<Vec<u8>> {
    // These would start a recipe, or run into the next name, and neither tool has an escape for them.
    let is_unspellable =
        path.iter().any(|byte| byte.is_ascii_control() || *byte == b';') || path.ends_with(b"\\");
    ensure!(!is_unspellable, "a depfile cannot name {:?}", bstr::BStr::new(path));
    Ok(Escapes::EXACT.apply(as_native(path)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_one_name() {
        let mut rule = Vec::new();
        let inputs = [&b"$(shell x)#"[..], b"a\\ b:c"];
        write_rule(&mut rule, ["a".into(), "b c".into()].into_iter(), inputs.into_iter(), true)
            .unwrap();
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
