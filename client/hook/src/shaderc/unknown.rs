//! The functions of a later libshaderc, whose calls the hook does not see.

use super::objects::KIND;
use crate::library::{Library, once};
use shadercache_platform::loaded::{Module, without_fork};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, OnceLock, PoisonError};

/// They have no part in a compile.
const HARMLESS: [&str; 2] = ["shaderc_get_spv_version", "shaderc_parse_version_profile"];

/// The unknown functions that the program has asked `dlsym` for.
static LOOKED_UP: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

fn with_looked_up<T>(work: impl FnOnce(&mut BTreeSet<String>) -> T) -> T {
    without_fork(|| work(&mut LOOKED_UP.lock().unwrap_or_else(PoisonError::into_inner)))
}

fn known() -> &'static BTreeMap<String, usize> {
    static KNOWN: OnceLock<BTreeMap<String, usize>> = OnceLock::new();
    KNOWN.get().unwrap_or_else(|| {
        let exported = Module::own().map(|own| own.functions(KIND.prefix));
        once(&KNOWN, || exported.unwrap_or_default())
    })
}

/// The hook's function of this name, for `dlsym`.
pub fn look_up(name: &str) -> Option<usize> {
    let ours = known().get(name).copied();
    if ours.is_none() {
        with_looked_up(|names| names.insert(name.into()));
    }
    ours
}

/// An unknown function that the program may use. A setter does no harm until the program has its
/// address. Any other could be given a stored result later on.
pub fn unknown_function(library: &Library) -> Option<&str> {
    let names = library.functions.keys().map(String::as_str);
    let mut unknown = names.filter(|name| !known().contains_key(*name) && !HARMLESS.contains(name));
    unknown.find(|&name| {
        !name.starts_with("shaderc_compile_options_")
            || with_looked_up(|names| names.contains(name))
            || library.module.is_imported(name)
    })
}
