//! The functions that compile.

use super::bypass::may_be_bypassed;
use super::includes::{self, Program, Release, Resolve};
use super::objects::{Handle, KIND, Options, library_of, options_of, real};
use super::options::{MAX_CALLS, quoted};
use super::result::Compiled;
use super::unknown::unknown_function;
use crate::library::Library;
use shadercache_client::hooked::{Call, Includes};
use shadercache_model::Uncacheable;
use shadercache_platform::foreign::{counted, terminated};
use shadercache_platform::loaded::float_mode;
use std::ffi::{c_int, c_void};

type Text = *const u8;

/// One call, whichever function it is of.
struct Compile<'a> {
    library: &'static Library,
    /// The function's name, with the arguments that have no field here.
    function: String,
    source: Option<&'a [u8]>,
    source_name: Option<&'a [u8]>,
    options: Handle,
}

macro_rules! compile_functions {
    ($($name:ident),*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(
            compiler: Handle,
            text: Text,
            size: usize,
            kind: c_int,
            file: Text,
            entry: Text,
            options: Handle,
        ) -> Handle {
            let Some(library) = library_of(compiler) else { return 0 };
            let (source, source_name, entry_point) =
                // SAFETY: these are the program's strings, for the length of this call.
                unsafe { (counted(text, size), terminated(file), terminated(entry)) };
            let function = format!("{}({kind}, {})", stringify!($name), quoted(entry_point));
            let source = (!text.is_null()).then_some(source);
            Compile { library, function, source, source_name, options }.serve(|options| {
                real!(library, stringify!($name), fn(
                    compiler => Handle, text => Text, size => usize, kind => c_int, file => Text,
                    entry => Text, options => Handle
                ) -> Handle)
            })
        }
    )*};
}

compile_functions!(
    shaderc_compile_into_spv,
    shaderc_compile_into_spv_assembly,
    shaderc_compile_into_preprocessed_text
);

#[unsafe(no_mangle)]
extern "C" fn shaderc_assemble_into_spv(
    compiler: Handle,
    text: Text,
    size: usize,
    options: Handle,
) -> Handle {
    let Some(library) = library_of(compiler) else { return 0 };
    let name = "shaderc_assemble_into_spv";
    // SAFETY: it is the program's text, for the length of this call.
    let source = (!text.is_null()).then(|| unsafe { counted(text, size) });
    Compile { library, function: name.into(), source, source_name: Some(b"assembly"), options }.serve(|options| {
        real!(library, name, fn(compiler => Handle, text => Text, size => usize, options => Handle) -> Handle)
    })
}

impl Compile<'_> {
    /// `compile` calls the real function with the options that it is given.
    fn serve(self, compile: impl Fn(Handle) -> Option<Handle>) -> Handle {
        let library = self.library;
        let compile = |options| Compiled::Real(library, compile(options).unwrap_or(0));
        let (call, callbacks) = match self.call() {
            Ok(understood) => understood,
            Err(why) => {
                library.count(self.source_name.unwrap_or_default(), why);
                return compile(self.options).into_handle();
            }
        };
        let includes = Includes::new(Program::new(callbacks));
        let compiled = library.serve(&call, &includes, || match callbacks {
            Some(_) => self.with_includes(&includes, compile),
            None => compile(self.options),
        });
        compiled.into_handle()
    }

    fn call(&self) -> Result<(Call<'_>, Option<includes::Callbacks>), Uncacheable> {
        if let Some(function) = unknown_function(self.library) {
            return Err(Uncacheable::UnknownFlag(function.into()));
        }
        if may_be_bypassed(self.library) {
            return Err(Uncacheable::TooHard("a program that may set options past the hook"));
        }
        let both = self.source.zip(self.source_name);
        let (source, source_name) = both.ok_or(Uncacheable::NoSource)?;
        let options = options_of(self.options).filter(|options| options.set.len() < MAX_CALLS);
        let Options { set: mut options, callbacks } = options
            .ok_or(Uncacheable::TooHard("a call with options that the hook has not followed"))?;
        options.insert(0, self.function.as_str().into());
        // Without them, an include is an error that the library words itself.
        options.extend(callbacks.map(|_| "set_include_callbacks".into()));
        // glslang folds constants in the mode of the calling thread.
        if let mode @ 1.. = float_mode() {
            options.push(format!("float_mode({mode:#x})").into());
        }
        let call =
            Call { library: KIND.name, options, source_name, source, has_clock_macros: false };
        Ok((call, callbacks))
    }

    /// Other threads may be compiling with the program's options, so a copy gets our callbacks.
    fn with_includes(
        &self,
        includes: &Includes<Program>,
        compile: impl Fn(Handle) -> Compiled,
    ) -> Compiled {
        let (library, original) = (self.library, self.options);
        let copy =
            real!(library, "shaderc_compile_options_clone", fn(original => Handle) -> Handle);
        let Some(copy @ 1..) = copy else { return Compiled::Real(library, 0) };
        let data = std::ptr::from_ref(includes).cast_mut().cast();
        real!(library, "shaderc_compile_options_set_include_callbacks", fn(
            copy => Handle, includes::resolve => Resolve, includes::release => Release, data => *mut c_void
        ) -> ());
        let compiled = compile(copy);
        real!(library, "shaderc_compile_options_release", fn(copy => Handle) -> ());
        compiled
    }
}
