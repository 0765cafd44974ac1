//! What we know of the compilers, options and results that the program holds.

use super::includes::Callbacks;
use crate::buffer::Buffer;
use crate::library::{Kind, Library};
use bstr::BString;
use shadercache_platform::loaded::{Companions, Module, defined_anywhere, without_fork};
use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

pub static KIND: Kind = Kind {
    name: "libshaderc",
    prefix: "shaderc_",
    companions: Companions { loaded: &[], symbols: &["glslang", "spvtools", "spvContextCreate"] },
    variables: || &[],
};

static OBJECTS: Mutex<BTreeMap<Handle, Object>> = Mutex::new(BTreeMap::new());

/// A pointer to one of the API's opaque types.
pub type Handle = usize;

pub enum Object {
    /// A compiler, or a result that the library made.
    Real(&'static Library),
    Options(&'static Library, Options),
    Stored(Arc<StoredResult>),
}

#[derive(Clone, Default)]
pub struct Options {
    /// Every call of a setter, in order, as some of them add up.
    pub set: Vec<BString>,
    pub callbacks: Option<Callbacks>,
}

/// A successful result from the cache.
pub struct StoredResult {
    pub bytes: Buffer,
    pub message: CString,
    pub warnings: usize,
    pub errors: usize,
}

/// Calls a function of the real library. It gives the default value if there is none.
macro_rules! real {
    ($library:expr, $name:expr, fn($($argument:expr => $kind:ty),*) -> $returns:ty) => {{
        let library: Option<&$crate::library::Library> = $library.into();
        // SAFETY: this is the type that `shaderc.h` gives it, and the arguments are valid for it.
        unsafe {
            let function = library.and_then(|it| it.function::<unsafe extern "C" fn($($kind),*) -> $returns>($name));
            function.map(|function| function($($argument),*))
        }
    }};
}
pub(super) use real;

pub fn with_objects<T>(work: impl FnOnce(&mut BTreeMap<Handle, Object>) -> T) -> T {
    without_fork(|| work(&mut OBJECTS.lock().unwrap_or_else(PoisonError::into_inner)))
}

pub fn remember(handle: Handle, object: Object) -> Handle {
    if handle != 0 {
        with_objects(|objects| objects.insert(handle, object));
    }
    handle
}

/// An object that was made behind the hook's back belongs to the first library of the process.
pub fn library_of(handle: Handle) -> Option<&'static Library> {
    static FIRST: OnceLock<Library> = OnceLock::new();
    let known = with_objects(|objects| match objects.get(&handle)? {
        Object::Real(library) | Object::Options(library, _) => Some(*library),
        Object::Stored(_) => None,
    });
    known.or(FIRST.get()).or_else(|| {
        let module = Module::at(defined_anywhere("shaderc_compiler_initialize")?)?.pin()?;
        Some(crate::library::once(&FIRST, || Library::new(&KIND, module)))
    })
}

/// It is forgotten first, as another thread may get its address at once.
pub fn release(handle: Handle, function: &str) {
    let library = match with_objects(|objects| objects.remove(&handle)) {
        Some(Object::Real(library) | Object::Options(library, _)) => Some(library),
        None if handle != 0 => library_of(handle),
        Some(Object::Stored(_)) | None => None,
    };
    real!(library, function, fn(handle => Handle) -> ());
}

pub fn new_compiler(library: Option<&'static Library>) -> Handle {
    let handle = real!(library, "shaderc_compiler_initialize", fn() -> Handle);
    handle.zip(library).map_or(0, |(handle, library)| remember(handle, Object::Real(library)))
}

pub fn new_options(library: Option<&'static Library>) -> Handle {
    let handle = real!(library, "shaderc_compile_options_initialize", fn() -> Handle);
    let object = library.map(|library| Object::Options(library, Options::default()));
    handle.zip(object).map_or(0, |(handle, object)| remember(handle, object))
}

/// `None` if they were made behind the hook's back.
pub fn options_of(handle: Handle) -> Option<Options> {
    with_objects(|objects| match objects.get(&handle) {
        Some(Object::Options(_, options)) => Some(options.clone()),
        _ => (handle == 0).then(Options::default),
    })
}

#[unsafe(no_mangle)]
extern "C" fn shaderc_compiler_release(compiler: Handle) {
    release(compiler, "shaderc_compiler_release");
}
