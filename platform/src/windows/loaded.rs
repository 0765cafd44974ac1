//! What a DLL that stands in for another needs of the loader.

pub use crate::types::Companions;

use super::api::wide;
use std::collections::BTreeMap;
use std::ffi::{CStr, OsString};
use std::os::windows::ffi::OsStringExt;
use std::path::PathBuf;
use std::ptr::null_mut;
use windows_sys::Win32::Foundation::HMODULE;
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleFileNameW,
    GetModuleHandleExW, GetModuleHandleW, GetProcAddress, LOAD_WITH_ALTERED_SEARCH_PATH,
    LoadLibraryExW,
};
use windows_sys::Win32::System::ProcessStatus::K32GetMappedFileNameW;
use windows_sys::Win32::System::Threading::GetCurrentProcess;

/// No launcher has run before the program, and a child sends it no signal.
pub const MAY_START_DAEMON: bool = true;

const FUNCTIONS: [&CStr; 2] = [c"DxcCreateInstance", c"DxcCreateInstance2"];
const MAX_PATH_UNITS: usize = 1 << 15;

/// A loaded DLL.
#[derive(Clone, Copy)]
pub struct Module(usize);

/// There is no `fork`.
pub fn without_fork<T>(work: impl FnOnce() -> T) -> T {
    work()
}

impl Module {
    /// Loads the DLL of this name from the hook's own folder. Both stay loaded.
    pub fn load_beside_hook(name: &str) -> Option<Self> {
        let mut own = null_mut();
        let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
        // SAFETY: with these flags the name is an address in the module.
        unsafe { GetModuleHandleExW(flags, Self::path as *const u16, &mut own) };
        let path = wide(Self::of(own)?.path()?.with_file_name(name));
        // SAFETY: the path ends with a zero.
        Self::of(unsafe {
            LoadLibraryExW(path.as_ptr(), null_mut(), LOAD_WITH_ALTERED_SEARCH_PATH)
        })
    }

    pub fn functions(self, prefix: &str) -> BTreeMap<String, usize> {
        let function = |name: &&CStr| {
            // SAFETY: the module is loaded, and the name ends with a zero.
            let address = unsafe { GetProcAddress(self.0 as HMODULE, name.as_ptr().cast()) }?;
            Some((
                name.to_str().ok().filter(|name| name.starts_with(prefix))?.into(),
                address as usize,
            ))
        };
        FUNCTIONS.iter().filter_map(function).collect()
    }

    /// Its own file, then its companions.
    pub fn files(self, companions: &Companions) -> Option<Vec<PathBuf>> {
        // SAFETY: the name ends with a zero.
        let loaded = |name: &&str| Self::of(unsafe { GetModuleHandleW(wide(name).as_ptr()) });
        let all = [self].into_iter().chain(companions.loaded.iter().filter_map(loaded));
        all.map(|module| module.path().filter(|path| module.is_still_at(path))).collect()
    }

    fn of(handle: HMODULE) -> Option<Self> {
        (!handle.is_null()).then_some(Self(handle as usize))
    }

    fn path(self) -> Option<PathBuf> {
        // SAFETY: the buffer has that many units.
        read_path(|buffer, units| unsafe { GetModuleFileNameW(self.0 as HMODULE, buffer, units) })
    }

    /// A loaded DLL is replaced by renaming it first, which only its mapping shows.
    fn is_still_at(self, path: &std::path::Path) -> bool {
        // SAFETY: the buffer has that many units.
        let mapped = read_path(|buffer, units| unsafe {
            K32GetMappedFileNameW(GetCurrentProcess(), self.0 as HMODULE, buffer, units)
        });
        let names = mapped.as_ref().and_then(|it| it.file_name()).zip(path.file_name());
        names.is_some_and(|(mapped, loaded)| mapped.eq_ignore_ascii_case(loaded))
    }
}

fn read_path(fill: impl FnOnce(*mut u16, u32) -> u32) -> Option<PathBuf> {
    let mut buffer = vec![0; MAX_PATH_UNITS];
    let length = fill(buffer.as_mut_ptr(), MAX_PATH_UNITS as u32) as usize;
    (length > 0).then(|| OsString::from_wide(&buffer[..length]).into())
}
