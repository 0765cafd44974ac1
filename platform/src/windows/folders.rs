//! The user's standard folders, and whose a file is.

use super::api::{check, is_code, open_to_examine, open_with};
use super::security::{Descriptor, USER, owner_of};
use shadercache_model::Digest;
use std::fs::{File, Metadata};
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use windows_sys::Win32::Foundation::{ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, GetFileInformationByHandle, READ_CONTROL, WRITE_DAC,
};

pub use crate::types::Owner;

const EVERYONE: &str = "S-1-1-0";
const LOCAL_SYSTEM: &str = "S-1-5-18";
const ADMINISTRATORS: &str = "S-1-5-32-544";

pub fn home() -> Option<PathBuf> {
    absolute_variable("USERPROFILE")
}

pub fn cache() -> Option<PathBuf> {
    absolute_variable("LOCALAPPDATA")
}

pub fn config() -> Option<PathBuf> {
    absolute_variable("APPDATA")
}

fn absolute_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// Folders for temporary files, the usual one first.
pub fn temporary() -> [PathBuf; 3] {
    let usual = std::env::temp_dir();
    let under =
        |folder: Option<PathBuf>| folder.map_or_else(|| usual.clone(), |it| it.join("Temp"));
    [usual.clone(), under(cache()), under(absolute_variable("SystemRoot"))]
}

/// A new file inherits the rights of its folders, so there is nothing to open.
pub fn share_like_ancestor(_file: &Path, _ancestor: &Path) -> io::Result<()> {
    Ok(())
}

/// Tells this user's files from others' in a folder that all share.
pub fn user_id() -> u32 {
    let [a, b, c, d, ..] = Digest::of(USER.as_bytes()).0;
    u32::from_le_bytes([a, b, c, d])
}

/// What an elevated process makes belongs to the administrators, and on FAT all is everyone's.
pub fn owner(path: &Path, _found: &Metadata) -> Owner {
    match open_with(path, READ_CONTROL, 0).and_then(|file| owner_of(&file)).as_deref() {
        Ok(owner) if [&**USER, ADMINISTRATORS, EVERYONE].contains(&owner) => Owner::ThisUser,
        Err(error) if has_no_rights(error) => Owner::ThisUser,
        Ok(LOCAL_SYSTEM) => Owner::System,
        _ => Owner::OtherUser,
    }
}

/// Whether the error says that the file system keeps no owners and rights.
fn has_no_rights(error: &io::Error) -> bool {
    is_code(error, &[ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED])
}

/// Gives a folder's owner and the system all rights to it, and nobody else any.
pub fn reserve_for_owner(path: &Path, _found: &Metadata) -> io::Result<()> {
    match Descriptor::for_folder()?.apply_to(&open_with(path, READ_CONTROL | WRITE_DAC, 0)?) {
        Err(error) if has_no_rights(&error) => Ok(()),
        applied => applied,
    }
}

/// Equal for two paths or handles of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId(pub(crate) u64, pub(crate) u64);

impl FileId {
    pub fn of_file(file: &File) -> Option<Self> {
        details(file).ok().as_ref().map(Self::of)
    }

    pub fn at(path: impl AsRef<Path>) -> Option<Self> {
        Self::of_file(&open_to_examine(path.as_ref()).ok()?)
    }

    pub(crate) fn of(found: &BY_HANDLE_FILE_INFORMATION) -> Self {
        let index = u64::from(found.nFileIndexHigh) << 32 | u64::from(found.nFileIndexLow);
        Self(found.dwVolumeSerialNumber.into(), index)
    }
}

pub(crate) fn details(file: &File) -> io::Result<BY_HANDLE_FILE_INFORMATION> {
    let mut found = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the call fills in that structure.
    check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut found) })?;
    Ok(found)
}
