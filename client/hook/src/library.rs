//! A real compiler library in this process, and the way from it to the cache.

use shadercache_client::hooked::{Call, Hook, Includes, Output, Resolver};
use shadercache_model::{Toolchain, Uncacheable};
use shadercache_platform::loaded::{self, Companions, Module, without_fork};
use std::collections::BTreeMap;
use std::sync::OnceLock;

/// What differs between libshaderc and libdxcompiler.
pub struct Kind {
    pub name: &'static str,
    /// How the names of its functions start.
    pub prefix: &'static str,
    pub companions: Companions,
    /// The variables that it reads.
    pub variables: fn() -> &'static [&'static str],
}

/// It stays loaded.
pub struct Library {
    pub kind: &'static Kind,
    pub module: Module,
    /// The address of each function with the prefix.
    pub functions: BTreeMap<String, usize>,
    toolchain: OnceLock<Option<Toolchain>>,
}

impl Library {
    pub fn new(kind: &'static Kind, module: Module) -> Self {
        Self { kind, functions: module.functions(kind.prefix), module, toolchain: OnceLock::new() }
    }

    /// # Safety
    /// `F` is the type of a pointer to that function.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Option<F> {
        // SAFETY: the caller says so.
        self.functions.get(name).map(|address| unsafe { std::mem::transmute_copy(address) })
    }

    /// Returns a stored output, or that of `compile`, which must take its includes from `includes`.
    pub fn serve<R: Resolver, T: Output>(
        &self,
        call: &Call,
        includes: &Includes<R>,
        compile: impl Fn() -> T,
    ) -> T {
        let Some(hook) = hook() else { return compile() };
        match once(&self.toolchain, || self.identify(hook)) {
            Some(toolchain) => hook.serve(toolchain, call, includes, compile),
            None => {
                self.count(call.source_name, Uncacheable::TooHard("a library whose file is gone"));
                compile()
            }
        }
    }

    /// Counts a call that goes to the library uncached.
    pub fn count(&self, source_name: &[u8], why: Uncacheable) {
        if let Some(hook) = hook() {
            hook.count(self.kind.name, source_name, &why);
        }
    }

    fn identify(&self, hook: &Hook) -> Option<Toolchain> {
        let files = || self.module.files(&self.kind.companions);
        let loaded = files()?;
        let toolchain = hook.identify(&loaded, (self.kind.variables)())?;
        // A file that is replaced no longer shows under its name.
        (files()? == loaded).then_some(toolchain)
    }
}

fn hook() -> Option<&'static Hook> {
    static HOOK: OnceLock<Option<Hook>> = OnceLock::new();
    once(&HOOK, || Hook::load(loaded::MAY_START_DAEMON)).as_ref()
}

/// A child would wait for ever for a value that a thread of its parent was making.
pub fn once<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| without_fork(|| cell.get_or_init(make)))
}
