//! The functions of `dxcompiler.dll`. The real library lies beside the hook, under another name.

use crate::dxc::{self, Guid, Status};
use crate::library::{Library, once};
use shadercache_client::hooked::complain;
use shadercache_platform::loaded::Module;
use std::sync::OnceLock;

const REAL: &str = "dxcompiler-real.dll";

fn real() -> Option<&'static Library> {
    static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
    let load = || {
        let module = Module::load_beside_hook(REAL);
        if module.is_none() {
            complain(&format!("cannot load {REAL}. Put it beside the stand-in"));
        }
        module.map(|module| Library::new(&dxc::KIND, module))
    };
    once(&LIBRARY, load).as_ref()
}

#[unsafe(no_mangle)]
extern "system" fn DxcCreateInstance(class: &Guid, id: &Guid, out: Option<&mut usize>) -> Status {
    dxc::create(real(), None, class, id, out)
}

#[unsafe(no_mangle)]
extern "system" fn DxcCreateInstance2(
    malloc: usize,
    class: &Guid,
    id: &Guid,
    out: Option<&mut usize>,
) -> Status {
    dxc::create(real(), Some(malloc), class, id, out)
}
