//! What a path in the kernel's spelling leads to, and how a manifest entry is to spell it.

use bstr::ByteSlice;
use shadercache_model::{FilePath, file_name, holds, is_on_windows, resolved};
use shadercache_platform::{as_bytes, as_path};
use std::ffi::OsStr;
use std::path::Path;

/// What every process opens for its console, its random numbers and its anonymous pipes.
#[rustfmt::skip]
const HARMLESS: [&str; 10] = [
    r"\??\nul", r"\??\con", r"\??\mountpointmanager", r"\??\pipe\win32.pipes", r"\device\condrv",
    r"\device\ksecdd", r"\device\cng", r"\device\null", r"\device\deviceapi",
    r"\device\mountpointmanager",
];

/// The files with which Windows sets up a process. They differ between machines.
const SETUP_EXTENSIONS: [&str; 8] =
    [".dll", ".drv", ".mui", ".mun", ".nls", ".sdb", ".manifest", ".local"];

/// How the names start of those of Windows' own libraries that compile. The DLL loads a C runtime
/// itself, so that counts only among a program's imports.
const COMPILERS: [&str; 2] = ["d3dcompiler", "dx"];

pub enum Place {
    /// On a drive or a share.
    File(FilePath),
    Harmless,
    /// A socket, a named pipe or another device.
    Device,
    Unclear,
}

pub fn place_of(path: &OsStr) -> Place {
    let path = path.as_encoded_bytes();
    let win32 = path.strip_prefix(br"\??\").map_or(path.into(), |rest| [br"\\?\", rest].concat());
    let lower_case = path.to_ascii_lowercase();
    match FilePath::from_windows(&win32).filter(|path| is_on_windows(path)) {
        Some(_) if lower_case.contains_str(r"\pipe\") && lower_case.starts_with(br"\??\unc") => {
            Place::Device
        }
        Some(file) => Place::File(resolved(b"/", &file)),
        None if lower_case == br"\device\namedpipe\" => Place::Harmless,
        None if HARMLESS.iter().any(|it| lower_case.starts_with(it.as_bytes())) => Place::Harmless,
        None if path.is_empty() || lower_case.contains_str("volume") => Place::Unclear,
        None => Place::Device,
    }
}

/// Equal for two spellings of one absolute path that differ only in the case of their letters.
pub fn folded(path: &[u8]) -> Vec<u8> {
    path.to_str().map_or_else(|_| path.to_ascii_lowercase(), |text| text.to_lowercase().into())
}

/// The path as the program gave it, if that leads from the working folder to `whole`.
pub fn as_spelled(working_folder: &[u8], whole: &FilePath, spelling: &OsStr) -> FilePath {
    let spelled = FilePath::from_windows(spelling.as_encoded_bytes());
    let fits = |path: &FilePath| {
        !path.is_empty() && folded(&resolved(working_folder, path)) == folded(whole)
    };
    spelled.filter(fits).unwrap_or_else(|| whole.clone())
}

/// The folder of Windows itself.
pub struct System(Vec<u8>);

impl System {
    pub fn find() -> Self {
        let root = std::env::var_os("SystemRoot").unwrap_or_else(|| r"C:\Windows".into());
        Self(folded(as_bytes(Path::new(&root))))
    }

    /// Whether the path is one of its folders, or one of the files that set up a process.
    pub fn is_setup(&self, folded: &[u8]) -> bool {
        let name = file_name(folded);
        let is_compiler = COMPILERS.iter().any(|it| name.starts_with(it.as_bytes()));
        let is_setup_file = SETUP_EXTENSIONS.iter().any(|it| name.ends_with(it.as_bytes()));
        let is_folder = || as_path(&folded[1..]).is_dir();
        holds(&self.0, folded)
            && !holds(&[&self.0[..], b"/temp"].concat(), folded)
            && ((is_setup_file && !(is_compiler && name.ends_with(b".dll"))) || is_folder())
    }
}
