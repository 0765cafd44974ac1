//! Finding programs, and telling which of them are launchers like ourselves.
//!
//! A launcher looks on `PATH` for the compiler, and may take another launcher or a wrapper script
//! for it, which in turn finds the first. So each program that we start is noted in a variable,
//! and a launcher further down the chain passes over what is noted there.

use crate::folders::FileId;
use crate::system::files;
use std::env::consts::EXE_EXTENSION;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

pub use crate::system::files::{own_path, program_name, read_link};

/// The programs that launchers above this process have started, with `/` between them. It is no
/// setting, and so does not start with `SHADERCACHE_`.
const CHAIN: &str = "_SHADERCACHE_CHAIN";

/// What a program's file turns out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProgramKind {
    /// A link to any installation of shadercache, or the very file that is running.
    Ours,
    /// A link to ccache or sccache, which goes on to look for the compiler.
    OtherLauncher,
    /// Anything else. A copy of a launcher or a script around one looks like this too.
    Plain,
}

/// The executable files of that name in the folders of `search_path`, in their order.
pub fn candidates(name: &OsStr, search_path: &OsStr) -> impl Iterator<Item = PathBuf> {
    which::which_in_all(name, Some(search_path), ".").into_iter().flatten()
}

/// The file that a program's path stands for. On Windows its `.exe` may be left out.
pub fn file_of(program: &Path) -> PathBuf {
    if EXE_EXTENSION.is_empty() || program.is_file() {
        return program.into();
    }
    Some(program.with_added_extension(EXE_EXTENSION))
        .filter(|file| file.is_file())
        .unwrap_or_else(|| program.into())
}

/// Looks at the file, and at where it leads if it is a link.
pub fn kind_of(program: &Path) -> ProgramKind {
    // The `same-file` crate opens each file, which takes three system calls for this one on every
    // hit, and fails on a program that may be run but not read.
    if FileId::at(program).is_some_and(|file| Some(file) == files::own_id()) {
        return ProgramKind::Ours;
    }
    kind_of_link(program)
}

/// Looks only at where a symbolic link leads, which takes one system call for any other file.
pub fn kind_of_link(program: &Path) -> ProgramKind {
    match files::behind_link(program).as_deref().map(program_name).and_then(OsStr::to_str) {
        Some("shadercache") => ProgramKind::Ours,
        Some("ccache" | "sccache") => ProgramKind::OtherLauncher,
        _ => ProgramKind::Plain,
    }
}

/// How often launchers above this process have started the program.
pub fn times_started(program: &Path) -> usize {
    let Some(chain) = std::env::var_os(CHAIN) else { return 0 };
    let entry = chain_entry(program);
    chain.to_string_lossy().split('/').filter(|started| *started == entry).count()
}

/// The variable to set for a program that we start in a compiler's place.
pub fn chain_variable(program: &Path) -> (&'static str, OsString) {
    let mut chain = std::env::var_os(CHAIN).unwrap_or_default();
    chain.push(format!("/{}", chain_entry(program)));
    (CHAIN, chain)
}

/// The variables to set for a program whose file accesses are recorded. A launcher under it must
/// run the compiler: a hit would hide the files that the compiler reads, and a miss could wait
/// for the very compile that it is part of.
pub fn recording_variables(program: &Path) -> [(&'static str, OsString); 2] {
    [chain_variable(program), ("SHADERCACHE_DISABLE", "1".into())]
}

/// One file may be several programs by its names, and one folder may be on `PATH` under two.
fn chain_entry(program: &Path) -> String {
    let FileId(device, inode) = FileId::at(program).unwrap_or(FileId(0, 0));
    format!("{device}:{inode}:{}", program.file_name().unwrap_or_default().display())
}

/// Makes `link` lead to the file `target`, or removes it. A link that is right already stays, as a
/// build may be using it.
pub fn set_link(link: &Path, target: Option<&Path>) -> std::io::Result<()> {
    if target.is_some_and(|target| files::is_link_to(link, target)) {
        return Ok(());
    }
    if read_link(link).is_some() {
        files::remove_link(link)?;
    }
    target.map_or(Ok(()), |target| files::make_link(target, link))
}
