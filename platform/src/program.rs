//! Finding programs, and telling which of them are launchers like ourselves.
//!
//! A launcher looks on `PATH` for the compiler, and may take another launcher or a wrapper script
//! for it, which in turn finds the first. So each program that we start is noted in a variable,
//! and a launcher further down the chain passes over what is noted there.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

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

/// The file of the running program. Without `/proc`, the path that it was started by leads there.
pub fn own_path() -> Option<PathBuf> {
    let started_by = || crate::as_path(rustix::param::linux_execfn().to_bytes()).canonicalize();
    std::env::current_exe().or_else(|_| started_by()).ok()
}

/// Looks at the file, and at where it leads if it is a link.
pub fn kind_of(program: &Path) -> ProgramKind {
    let is_running = |file| Some(file) == identity("/proc/self/exe".as_ref());
    if identity(program).is_some_and(is_running) {
        return ProgramKind::Ours;
    }
    kind_of_link(program)
}

/// Looks only at where a symbolic link leads, which takes one system call for any other file.
pub fn kind_of_link(program: &Path) -> ProgramKind {
    let target = program.is_symlink().then(|| program.canonicalize().ok()).flatten();
    let target_name = target.as_deref().and_then(Path::file_name);
    match target_name.and_then(OsStr::to_str) {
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
    let (device, inode) = identity(program).unwrap_or_default();
    format!("{device}:{inode}:{}", program.file_name().unwrap_or_default().display())
}

/// The `same-file` crate opens each file, which takes three system calls for this one on every
/// hit, and fails on a program that may be run but not read.
fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// Makes `link` a symbolic link to the file `target`.
pub fn link(target: &Path, link: &Path) -> std::io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}
