//! Takes the place of `dlopen` and `dlsym`, and of the functions that make a library's objects.
//!
//! Each object remembers its library, so only these have to find out which one the program means. A
//! call through the linker is told by its return address. `dlsym` hands out a function for each library.

use crate::dxc::{self, Guid, Status};
use crate::library::Library;
use crate::shaderc::{self, Handle};
use shadercache_model::file_name;
use shadercache_platform::foreign::terminated;
use shadercache_platform::loaded::{
    Module, RTLD_DEEPBIND, RTLD_DEFAULT, RTLD_NEXT, bound_for, defined_anywhere, real_dlopen,
    real_dlsym, without_fork,
};
use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::{Mutex, PoisonError};

/// The libraries in the order of their first use. The position is called a slot.
static LIBRARIES: Mutex<Vec<&'static Library>> = Mutex::new(Vec::new());

/// The instances of a function for each slot that `dlsym` serves.
macro_rules! for_slots {
    ($function:ident) => {
        for_slots!($function, 0 1 2 3 4 5 6 7)
    };
    ($function:ident, $($slot:literal)*) => {
        [$($function::<$slot> as *const () as usize),*]
    };
}

/// Exports a function that goes on to `$target`, with its return address as one more argument.
macro_rules! export_with_caller {
    ($($name:ident => $target:ident, $register:literal;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            naked_asm!(concat!("mov ", $register, ", [rsp]"), "jmp {}", sym $target)
        }
    )*};
}

export_with_caller! {
    shaderc_compiler_initialize => linked_compiler, "rdi";
    shaderc_compile_options_initialize => linked_options, "rdi";
    DxcCreateInstance => linked_instance, "rcx";
    DxcCreateInstance2 => linked_instance2, "r8";
}

/// Exports a function of two arguments that jumps to the address which `$choose` gives for them.
/// glibc's answer depends on the return address, so that stays in place, and is a third argument.
macro_rules! export_as_jump {
    ($($name:ident => $choose:ident;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            naked_asm!(
                "push rdi", "push rsi", "push rsi",
                "call {}",
                "pop rsi", "pop rsi", "pop rdi",
                "mov rdx, [rsp]",
                "jmp rax",
                sym $choose,
            )
        }
    )*};
}

export_as_jump! {
    dlopen => choose_dlopen;
    dlsym => choose_dlsym;
}

/// AddressSanitizer would end a program in which its own library is not the first.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

/// A file that is opened with `RTLD_DEEPBIND` finds libshaderc's functions before ours.
extern "C" fn choose_dlopen(path: *const c_char, flags: c_int) -> usize {
    // SAFETY: `dlopen` is given a string or null.
    let name = unsafe { terminated(path.cast()) }.map(file_name);
    if flags & RTLD_DEEPBIND != 0 && name.is_some_and(|name| !name.starts_with(b"libshaderc")) {
        shaderc::note_bypass();
    }
    real_dlopen()
}

extern "C" fn choose_dlsym(handle: *mut c_void, name: *const c_char) -> usize {
    // SAFETY: `dlsym` is given a string.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    let is_shaderc = name.starts_with(b"shaderc_");
    if handle != RTLD_NEXT && (is_shaderc || name.starts_with(b"DxcCreateInstance")) {
        return hooked_dlsym as *const () as usize;
    }
    if is_shaderc {
        shaderc::note_bypass();
    }
    real_dlsym() as usize
}

extern "C" fn hooked_dlsym(handle: *mut c_void, name: *const c_char, caller: usize) -> usize {
    // SAFETY: these are the arguments of `dlsym`.
    let (name, mut real) = unsafe { (CStr::from_ptr(name), real_dlsym()(handle, name) as usize) };
    let is_default = handle == RTLD_DEFAULT;
    if Module::at(real) == Module::own() || (is_default && real == 0) {
        real = bound_for(if is_default { caller } else { 0 }, name).unwrap_or(0);
    }
    let name = name.to_str().unwrap_or_default();
    let Some((slot, _)) = library_at(real, name) else { return real };
    let compilers = for_slots!(looked_up_compiler);
    match name {
        _ if slot >= compilers.len() => {
            shaderc::note_bypass();
            real
        }
        "shaderc_compiler_initialize" => compilers[slot],
        "shaderc_compile_options_initialize" => for_slots!(looked_up_options)[slot],
        "DxcCreateInstance" => for_slots!(looked_up_instance)[slot],
        "DxcCreateInstance2" => for_slots!(looked_up_instance2)[slot],
        _ => shaderc::look_up(name).unwrap_or(real),
    }
}

fn with_libraries<T>(work: impl FnOnce(&mut Vec<&'static Library>) -> T) -> T {
    without_fork(|| work(&mut LIBRARIES.lock().unwrap_or_else(PoisonError::into_inner)))
}

/// The library that has the function `name` at `address`, and its slot.
fn library_at(address: usize, name: &str) -> Option<(usize, &'static Library)> {
    let find = |all: &mut Vec<&'static Library>| {
        all.iter().copied().enumerate().find(|(_, it)| it.functions.get(name) == Some(&address))
    };
    if let Some(known) = with_libraries(find) {
        return Some(known);
    }
    let kind = if name.starts_with(shaderc::KIND.prefix) { &shaderc::KIND } else { &dxc::KIND };
    let library = Library::new(kind, Module::at(address)?.pin()?);
    library.functions.get(name).filter(|&&own| own == address)?;
    with_libraries(|all| {
        if find(all).is_none() {
            all.push(Box::leak(Box::new(library)));
        }
        find(all)
    })
}

/// A caller that jumps here leaves the return address of its own caller, which may have no library.
fn linked(caller: usize, name: &CStr) -> Option<&'static Library> {
    let text = name.to_str().ok()?;
    let address = bound_for(caller, name).or_else(|| defined_anywhere(text))?;
    library_at(address, text).map(|(_, library)| library)
}

fn in_slot(slot: usize) -> Option<&'static Library> {
    with_libraries(|all| all.get(slot).copied())
}

extern "C" fn linked_compiler(caller: usize) -> Handle {
    shaderc::new_compiler(linked(caller, c"shaderc_compiler_initialize"))
}

extern "C" fn looked_up_compiler<const SLOT: usize>() -> Handle {
    shaderc::new_compiler(in_slot(SLOT))
}

extern "C" fn linked_options(caller: usize) -> Handle {
    shaderc::new_options(linked(caller, c"shaderc_compile_options_initialize"))
}

extern "C" fn looked_up_options<const SLOT: usize>() -> Handle {
    shaderc::new_options(in_slot(SLOT))
}

type Out<'a> = Option<&'a mut usize>;

extern "C" fn linked_instance(class: &Guid, id: &Guid, out: Out, caller: usize) -> Status {
    dxc::create(linked(caller, c"DxcCreateInstance"), None, class, id, out)
}

extern "C" fn looked_up_instance<const SLOT: usize>(class: &Guid, id: &Guid, out: Out) -> Status {
    dxc::create(in_slot(SLOT), None, class, id, out)
}

extern "C" fn linked_instance2(
    malloc: usize,
    class: &Guid,
    id: &Guid,
    out: Out,
    caller: usize,
) -> Status {
    dxc::create(linked(caller, c"DxcCreateInstance2"), Some(malloc), class, id, out)
}

extern "C" fn looked_up_instance2<const SLOT: usize>(
    malloc: usize,
    class: &Guid,
    id: &Guid,
    out: Out,
) -> Status {
    dxc::create(in_slot(SLOT), Some(malloc), class, id, out)
}
