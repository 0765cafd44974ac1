//! The steps of which the code for every system makes its work on files.

use super::api::{file_system, information, is_code, open_to_examine, owned, wide};
use super::folders::{FileId, details, reserve_for_owner};
use crate::types::Access;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::windows::fs::FileExt as _;
use std::os::windows::io::OwnedHandle;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;
use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_ALREADY_EXISTS, ERROR_LOCK_VIOLATION, ERROR_NO_SYSTEM_RESOURCES,
    ERROR_SHARING_VIOLATION, ERROR_TOO_MANY_OPEN_FILES, ERROR_USER_MAPPED_FILE,
};
use windows_sys::Win32::Storage::FileSystem::{FILE_STANDARD_INFO, FileStandardInfo};
use windows_sys::Win32::System::Threading::CreateEventW;

/// How long a scanner, an indexer or an editor may keep a file from being written.
const HELD_TIMEOUT: Duration = Duration::from_secs(2);
const HELD: [u32; 3] = [ERROR_SHARING_VIOLATION, ERROR_LOCK_VIOLATION, ERROR_USER_MAPPED_FILE];
const READ_ONLY_VOLUME: u32 = 0x8_0000;

fn retried<T>(codes: &[u32], mut work: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let started = Instant::now();
    loop {
        match work() {
            Err(error) if is_code(&error, codes) && started.elapsed() < HELD_TIMEOUT => {
                std::thread::sleep(Duration::from_millis(10));
            }
            outcome => return outcome,
        }
    }
}

/// Makes a folder, and those that lead to it. The folder itself is for its owner alone.
pub fn create_private(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(path)?;
    reserve_for_owner(path, &fs::metadata(path)?)
}

/// A file in a private folder has inherited its rights.
pub fn make_private(_path: &Path, _found: &Metadata) -> io::Result<()> {
    Ok(())
}

/// The bytes of the disk blocks that a file takes.
pub fn allocated_bytes(path: &Path, found: &Metadata) -> u64 {
    // SAFETY: that is the class's structure.
    let read = |file| unsafe { information::<FILE_STANDARD_INFO>(&file, FileStandardInfo) };
    open_to_examine(path).and_then(read).map_or(found.len(), |sizes| sizes.AllocationSize as u64)
}

/// Whether an error says that the process lacks handles or memory, and nothing about the file.
pub fn is_out_of_resources(error: &io::Error) -> bool {
    error.kind() == ErrorKind::OutOfMemory
        || is_code(error, &[ERROR_TOO_MANY_OPEN_FILES, ERROR_NO_SYSTEM_RESOURCES])
        || is_code(error, &HELD)
}

pub fn is_mounted_read_only(path: &Path) -> bool {
    let found = open_to_examine(path).and_then(|folder| file_system(&folder));
    found.is_ok_and(|(_, flags)| flags & READ_ONLY_VOLUME != 0)
}

pub fn open_to_write(path: &Path) -> io::Result<File> {
    retried(&HELD, || File::options().write(true).create(true).truncate(false).open(path))
}

pub fn require_writable(path: &Path) -> io::Result<()> {
    let is_read_only = fs::metadata(path)?.permissions().readonly();
    if is_read_only { Err(ErrorKind::PermissionDenied.into()) } else { Ok(()) }
}

pub fn keep_to_owner(_file: &File) -> io::Result<()> {
    Err(io::Error::new(ErrorKind::Unsupported, "Windows has no file modes"))
}

pub fn has_one_name(path: &Path, _found: &Metadata) -> bool {
    open_to_examine(path).and_then(|file| details(&file)).is_ok_and(|it| it.nNumberOfLinks == 1)
}

/// A file has the rights of its folder here, and no mode.
pub fn mode_of(_found: &Metadata) -> u32 {
    0o666
}

/// tempfile's own way to make and to rename a file fails on a long path.
pub fn create_draft(
    names: &mut tempfile::Builder,
    folder: &Path,
    _mode: u32,
) -> io::Result<NamedTempFile> {
    names.make_in(folder, |path| File::create_new(path))
}

/// Access is denied while another process has the old file open.
pub fn persist(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    let mut draft = draft.into_temp_path();
    retried(&[ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION], || fs::rename(&draft, path))?;
    draft.disable_cleanup(true);
    Ok(())
}

pub fn exchange(_one: &Path, _other: &Path) -> io::Result<()> {
    Err(io::Error::new(ErrorKind::Unsupported, "Windows cannot swap two names"))
}

/// The file of the running program. For a shim it is the one that the shim was made from.
pub fn own_path() -> Option<PathBuf> {
    let running = std::env::current_exe().ok()?;
    Some(read_link(&running).unwrap_or(running))
}

pub fn own_id() -> Option<FileId> {
    FileId::at(std::env::current_exe().ok()?)
}

fn is_exe(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("exe"))
}

/// The name by which a program is called.
pub fn program_name(program: &Path) -> &OsStr {
    if is_exe(program) { program.file_stem() } else { program.file_name() }.unwrap_or_default()
}

/// A symbolic link takes a privilege. So a link is a note that holds its target's path, and for a
/// program also a hard link or a copy.
fn note_of(link: &Path) -> PathBuf {
    if !is_exe(link) {
        return link.into();
    }
    let name = [".".as_ref(), program_name(link), ".shim".as_ref()];
    link.with_file_name(OsString::from_iter(name))
}

pub fn make_link(target: &Path, link: &Path) -> io::Result<()> {
    fs::write(note_of(link), target.as_os_str().as_encoded_bytes())?;
    if is_exe(link) && fs::hard_link(target, link).is_err() {
        fs::copy(target, link)?;
    }
    Ok(())
}

pub fn read_link(link: &Path) -> Option<PathBuf> {
    fs::read_to_string(note_of(link)).ok().map(PathBuf::from)
}

pub fn remove_link(link: &Path) -> io::Result<()> {
    if is_exe(link) && link.exists() {
        fs::remove_file(link)?;
    }
    fs::remove_file(note_of(link))
}

/// Whether the link is what [`make_link`] would make now. An upgrade leaves it behind.
pub fn is_link_to(link: &Path, target: &Path) -> bool {
    let version = |file: &Path| file.metadata().ok().map(|it| (it.len(), it.modified().ok()));
    read_link(link).as_deref() == Some(target)
        && (!is_exe(link) || version(link) == version(target))
}

/// The file at the end of all links, if this is one.
pub fn behind_link(path: &Path) -> Option<PathBuf> {
    let shimmed = is_exe(path).then(|| read_link(path)).flatten();
    shimmed.or_else(|| path.is_symlink().then(|| path.canonicalize().ok())?)
}

/// An open folder. Its files are reached only while it is in its place.
pub struct LockedFolder {
    pub(crate) handle: File,
    pub(crate) id: FileId,
    path: PathBuf,
    lock: OnceLock<OwnedHandle>,
}

impl LockedFolder {
    pub fn open(path: &Path) -> io::Result<Self> {
        let handle = open_to_examine(path)?;
        let id = FileId::of(&details(&handle)?);
        Ok(Self { handle, id, path: path.into(), lock: OnceLock::new() })
    }

    /// False if another process has it. A folder takes no lock, so the lock is an object that is
    /// named after it, and that goes with its last handle.
    pub fn try_lock(&self) -> bool {
        if self.lock.get().is_some() {
            return true;
        }
        let name = wide(format!("Global\\shadercache-{:x}-{:x}", self.id.0, self.id.1));
        // SAFETY: the name ends with a zero, and the handle is new.
        let made = unsafe { owned(CreateEventW(std::ptr::null(), 0, 0, name.as_ptr())) };
        let is_taken = is_code(&io::Error::last_os_error(), &[ERROR_ALREADY_EXISTS]);
        if let (Ok(lock), false) = (made, is_taken) {
            let _ = self.lock.set(lock);
        }
        !is_taken
    }

    fn path_of(&self, name: &str) -> io::Result<PathBuf> {
        let is_in_place = FileId::at(&self.path) == Some(self.id);
        if is_in_place { Ok(self.path.join(name)) } else { Err(ErrorKind::NotFound.into()) }
    }

    pub(crate) fn open_file(&self, name: &str, access: Access) -> io::Result<File> {
        let (path, mut options) = (self.path_of(name)?, File::options());
        options.read(true).write(!matches!(access, Access::Read));
        options.create_new(matches!(access, Access::CreateNew));
        retried(&HELD, || options.open(&path))
    }

    pub(crate) fn length_of(&self, name: &str) -> io::Result<u64> {
        Ok(fs::metadata(self.path_of(name)?)?.len())
    }

    pub(crate) fn remove_file(&self, name: &str) -> io::Result<()> {
        let path = self.path_of(name)?;
        retried(&HELD, || fs::remove_file(&path))
    }
}

/// Reading and writing at offsets, under the names that Unix has for it.
pub trait FileExt {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize>;
    fn read_exact_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
}

impl FileExt for File {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        self.seek_read(bytes, offset)
    }

    fn read_exact_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        let mut done = 0;
        while done < bytes.len() {
            match self.seek_read(&mut bytes[done..], offset + done as u64)? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                count => done += count,
            }
        }
        Ok(())
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut done = 0;
        while done < bytes.len() {
            match self.seek_write(&bytes[done..], offset + done as u64)? {
                0 => return Err(ErrorKind::WriteZero.into()),
                count => done += count,
            }
        }
        Ok(())
    }
}
