//! Asks the dynamic loader where functions are, and which files a library consists of.

use super::elf::{Object, Tag, for_each_object};
use super::fork::without_fork;
use crate::types::Companions;
use bstr::ByteSlice;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

const RTLD_DL_LINKMAP: c_int = 2;

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// The public start of the loader's `link_map`.
#[repr(C)]
struct LinkMap {
    base: usize,
    name: *const c_char,
    dynamic: *const Tag,
}

/// A loaded library.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Module(usize);

/// glibc's `dlsym`. It allocates nothing, as allocators call it while they start.
pub fn real_dlsym() -> Dlsym {
    static REAL: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    // SAFETY: every glibc for x86-64 has that function in that version.
    unsafe {
        if REAL.load(Relaxed).is_null() {
            let real = libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr());
            REAL.store(real, Relaxed);
        }
        std::mem::transmute::<*mut c_void, Dlsym>(REAL.load(Relaxed))
    }
}

/// The address of the `dlopen` that follows the hook's.
pub fn real_dlopen() -> usize {
    // SAFETY: the name is a string.
    unsafe { real_dlsym()(libc::RTLD_NEXT, c"dlopen".as_ptr()) as usize }
}

/// An overlay that was preloaded before the hook may have a `dlsym` that goes straight to glibc's.
pub fn is_own_dlsym_first() -> bool {
    let (own, mut first) = (Module::own().map(|own| own.object().place()), None);
    let mut search = |object: &Object| {
        if first.is_none() && object.definitions("dlsym").iter().any(|it| it.0 == b"dlsym") {
            first = Some(object.place());
        }
    };
    without_fork(|| for_each_object(&mut search));
    first == own
}

/// What `name` would mean to the code at `caller` without the hook. After `None`, `dlerror` says so.
pub fn bound_for(caller: usize, name: &CStr) -> Option<usize> {
    let look = |handle| {
        // SAFETY: the name is a string, and the handle is the loader's.
        Some(unsafe { real_dlsym()(handle, name.as_ptr()) } as usize).filter(|&it| it != 0)
    };
    let among_its_own = || {
        let handle = Module::at(caller).filter(|&it| Some(it) != Module::own())?.open()?;
        let found = look(handle);
        // SAFETY: it was opened above.
        unsafe { libc::dlclose(handle) };
        found
    };
    look(libc::RTLD_NEXT).or_else(among_its_own).or_else(|| look(libc::RTLD_NEXT))
}

/// The first definition of `name` in another file than the hook's.
pub fn defined_anywhere(name: &str) -> Option<usize> {
    let own = Module::own()?.object().place();
    let mut found = None;
    let mut search = |object: &Object| {
        if found.is_none() && object.place() != own {
            found =
                object.definitions(name).iter().find(|it| it.0 == name.as_bytes()).map(|it| it.1);
        }
    };
    without_fork(|| for_each_object(&mut search));
    found
}

impl Module {
    /// `None` for the program itself, whose calls of its own functions never reach the hook.
    pub fn at(address: usize) -> Option<Self> {
        let mut map = null_mut();
        // SAFETY: it writes only to `info` and `map`, and takes any address.
        let is_known = unsafe {
            let mut info = std::mem::zeroed();
            libc::dladdr1(address as *const c_void, &mut info, &mut map, RTLD_DL_LINKMAP) != 0
        };
        is_known.then_some(Self(map as usize)).filter(|module| !module.object().name.is_empty())
    }

    /// The hook.
    pub fn own() -> Option<Self> {
        Self::at(real_dlsym as *const () as usize)
    }

    /// Keeps it loaded for good.
    pub fn pin(self) -> Option<Self> {
        self.open().map(|_| self)
    }

    pub fn functions(self, prefix: &str) -> BTreeMap<String, usize> {
        let definitions = self.object().definitions(prefix).into_iter();
        let functions = definitions.filter(|(name, _)| name.starts_with(prefix.as_bytes()));
        functions.map(|(name, address)| (name.to_str_lossy().into(), address)).collect()
    }

    /// Only then can `dlvsym` find its functions.
    pub fn defines_versions(self) -> bool {
        self.object().defines_versions()
    }

    /// Whether another file of the process may import this function.
    pub fn is_imported(self, function: &str) -> bool {
        let (place, name) = (self.object().place(), format!("{function}\0"));
        let mut is_found = false;
        let mut search =
            |it: &Object| is_found |= it.place() != place && it.strings().contains_str(&name);
        without_fork(|| for_each_object(&mut search));
        is_found
    }

    /// Its own file, then all that it needs, then its companions. Call it within `without_fork`.
    pub fn files(self, companions: &Companions) -> Option<Vec<PathBuf>> {
        let mut by_name = BTreeMap::<Vec<u8>, Vec<usize>>::new();
        let mut needs = BTreeMap::new();
        let mut others = Vec::new();
        for_each_object(|object| {
            let name = object.name.rsplit_str("/").next().unwrap_or_default();
            for name in object.soname().into_iter().chain([name, object.name]) {
                by_name.entry(name.into()).or_default().push(object.place());
            }
            needs.insert(object.place(), Vec::from_iter(object.needed().map(Vec::from)));
            if companions.loaded.iter().any(|start| name.starts_with(start.as_bytes()))
                || companions.symbols.iter().any(|word| !object.definitions(word).is_empty())
            {
                others.push(object.place());
            }
        });
        let mut places = vec![self.object().place()];
        let mut next = 0;
        while let Some(place) = places.get(next) {
            for name in needs.get(place)? {
                add_new(&mut places, by_name.get(name)?);
            }
            next += 1;
        }
        add_new(&mut places, &others);
        let maps = std::fs::read("/proc/self/maps").ok()?;
        places.into_iter().map(|place| mapped_file(&maps, place)).collect()
    }

    fn open(self) -> Option<*mut c_void> {
        // SAFETY: the name is the loader's own, and nothing is loaded.
        let handle = unsafe { libc::dlopen(self.map().name, libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!handle.is_null()).then_some(handle)
    }

    fn map(self) -> &'static LinkMap {
        // SAFETY: a module is pinned, or used only while the program uses its code.
        unsafe { &*(self.0 as *const LinkMap) }
    }

    fn object(self) -> Object<'static> {
        let LinkMap { base, name, dynamic } = *self.map();
        // SAFETY: as above.
        unsafe { Object::new(name, base, dynamic) }
    }
}

fn add_new(places: &mut Vec<usize>, more: &[usize]) {
    for place in more {
        if !places.contains(place) {
            places.push(*place);
        }
    }
}

/// The kernel's name holds after a change of folder, and leads nowhere once the file is replaced.
fn mapped_file(maps: &[u8], address: usize) -> Option<PathBuf> {
    maps.lines().find_map(|line| {
        let mut bounds = line.split(|byte| b"- ".contains(byte));
        let mut bound = || usize::from_str_radix(bounds.next()?.to_str().ok()?, 16).ok();
        let is_there = (bound()?..bound()?).contains(&address);
        Some(line[line.find_byte(b'/').filter(|_| is_there)?..].to_path().ok()?.into())
    })
}
