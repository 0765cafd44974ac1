//! occ's command line: one target, an archive of many, or a look at what was built.

mod archive;
mod dump;
mod load;
mod single;
mod targets;

use super::{block_on, complain, launcher, settings};
use crate::{deliver, program};
use anyhow::{Context, Result, ensure};
use bstr::{BStr, BString};
use shadercache_compilers::occ::{Args, Error};
use shadercache_platform::{as_bytes, as_path};
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

/// The name of a link that makes this program occ.
pub const LINK: &str = "occ";

/// Whether a command line with this first word is occ's.
pub fn starts_with(word: &std::ffi::OsStr) -> bool {
    as_bytes(word).starts_with(b"-")
        && !["--help", "-h", "--version", "-V"].iter().any(|own| word == *own)
}

/// `link` is the path of the link named `occ`, if this program was started through one.
pub fn run(words: &[OsString], link: Option<&Path>) -> Result<u8> {
    let read =
        Args::read(&words.iter().map(|word| as_bytes(word).into()).collect::<Vec<BString>>());
    let args = match read {
        Err(Error::Shown(text)) => return print(text.as_bytes()).map(|()| 0),
        _ if is_for_libfloor(words, &read)
            && let Some(occ) = link.and_then(real_occ) =>
        {
            return launcher::run(occ.as_os_str(), words);
        }
        read => read?,
    };
    let settings = settings()?;
    let succeeded = match (&args.fubar, &args.fubar_dis, args.test_bin.first()) {
        (Some(targets), _, _) => block_on(archive::build(&args, targets.as_ref(), &settings))?,
        (_, Some(archive), _) => dump::print_archive(&args, archive.as_ref(), &settings)?,
        (_, _, Some(binary)) => load::test(&read_file(binary.as_ref())?)?,
        _ => single::build(&args, &settings)?,
    };
    Ok(u8::from(!succeeded))
}

fn real_occ(link: &Path) -> Option<std::path::PathBuf> {
    program::tied_to(link).or_else(|| Some(program::find(LINK.as_ref())?.path))
}

/// A real occ may know flags that we do not, so the source is also looked for in a bad command line.
fn is_for_libfloor(words: &[OsString], read: &Result<Args, Error>) -> bool {
    let source = || {
        words.iter().skip_while(|word| *word != "--src").nth(1).map(|word| as_bytes(word).into())
    };
    let language = match read {
        Ok(args) => args.language(),
        Err(_) => Args { src: source(), ..Args::default() }.language(),
    };
    matches!(language, Err(Error::Libfloor(_)))
}

fn read_file(path: &BStr) -> Result<Vec<u8>> {
    let is_file = std::fs::metadata(as_path(path)).is_ok_and(|file| file.is_file());
    ensure!(is_file, "cannot read {path}: it is missing, or no plain file");
    std::fs::read(as_path(path)).with_context(|| format!("cannot read {path}"))
}

/// `-` is standard output.
fn write_output(path: &BStr, content: &[u8]) -> Result<()> {
    if path == "-" {
        return print(content);
    }
    deliver::write_file(as_path(path), content).with_context(|| format!("cannot write {path}"))
}

/// A slip in a flag must not cost the user the source.
fn protect_source(source: &BStr, output: &BStr) -> Result<()> {
    let identity =
        |path| rustix::fs::stat(as_path(path)).ok().map(|stat| (stat.st_dev, stat.st_ino));
    ensure!(
        identity(source).is_none_or(|file| Some(file) != identity(output)),
        "{output} is the source itself"
    );
    Ok(())
}

fn print(text: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text).and_then(|()| stdout.flush()).context("cannot write to standard output")
}

/// A compile does not fail for want of a place for its messages.
fn tell(text: &[u8]) {
    let _ = io::stderr().write_all(text);
}

/// `path` with another extension.
fn renamed(path: &BStr, extension: &str) -> BString {
    as_bytes(&as_path(path).with_extension(extension)).into()
}
