//! occ's command line: one target, an archive of many, or a look at what was built.

mod archive;
mod dump;
mod files;
mod load;
mod single;
mod targets;

use super::launcher;
use super::messages::settings;
use crate::program;
use crate::runtime::block_on;
use anyhow::Result;
use bstr::BString;
use files::{print, read_file};
use shadercache_compilers::occ::{Args, Error};
use shadercache_platform::as_bytes;
use std::ffi::OsString;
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
        (Some(targets), _, _) => block_on(archive::build(&args, targets.as_ref(), &settings))??,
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
