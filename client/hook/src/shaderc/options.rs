//! The functions that make and change options.

use super::includes::{Callbacks, Release, Resolve};
use super::objects::{
    Handle, Object, Options, library_of, options_of, real, release, remember, with_objects,
};
use shadercache_platform::foreign::{counted, terminated};
use std::ffi::{c_int, c_void};

/// Options that a program changes for ever would make each key longer than the last.
pub const MAX_CALLS: usize = 10_000;

/// A string as it stands in an option.
pub fn quoted(text: Option<&[u8]>) -> String {
    text.map_or("null".into(), |text| format!("\"{}\"", text.escape_ascii()))
}

/// An argument of a setter.
trait Argument: Copy {
    fn spelled(self) -> String;
}

macro_rules! numbers {
    ($($kind:ty),*) => {$(
        impl Argument for $kind {
            fn spelled(self) -> String {
                self.to_string()
            }
        }
    )*};
}
numbers!(u8, c_int, u32);

type Bool = u8;
type Text = *const u8;

impl Argument for Text {
    fn spelled(self) -> String {
        // SAFETY: it is a string of the program's.
        quoted(unsafe { terminated(self) })
    }
}

fn change(handle: Handle, change: impl FnOnce(&mut Options)) {
    with_objects(|objects| {
        if let Some(Object::Options(_, options)) = objects.get_mut(&handle) {
            change(options);
        }
    });
}

fn note(handle: Handle, function: &str, arguments: &[String]) {
    let setter = function.trim_start_matches("shaderc_compile_options_");
    let call = format!("{setter}({})", arguments.join(", "));
    change(handle, |options| {
        if options.set.len() < MAX_CALLS {
            options.set.push(call.into());
        }
    });
}

macro_rules! setters {
    ($($name:ident($($argument:ident: $kind:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(options: Handle, $($argument: $kind),*) {
            let name = stringify!($name);
            real!(library_of(options), name, fn(options => Handle $(, $argument => $kind)*) -> ());
            note(options, name, &[$($argument.spelled()),*]);
        }
    )*};
}

setters! {
    shaderc_compile_options_set_auto_bind_uniforms(on: Bool);
    shaderc_compile_options_set_auto_combined_image_sampler(on: Bool);
    shaderc_compile_options_set_auto_map_locations(on: Bool);
    shaderc_compile_options_set_binding_base(kind: c_int, base: u32);
    shaderc_compile_options_set_binding_base_for_stage(stage: c_int, kind: c_int, base: u32);
    shaderc_compile_options_set_forced_version_profile(version: c_int, profile: c_int);
    shaderc_compile_options_set_generate_debug_info();
    shaderc_compile_options_set_hlsl_16bit_types(on: Bool);
    shaderc_compile_options_set_hlsl_functionality1(on: Bool);
    shaderc_compile_options_set_hlsl_io_mapping(on: Bool);
    shaderc_compile_options_set_hlsl_offsets(on: Bool);
    shaderc_compile_options_set_hlsl_register_set_and_binding(register: Text, set: Text, binding: Text);
    shaderc_compile_options_set_hlsl_register_set_and_binding_for_stage(
        stage: c_int, register: Text, set: Text, binding: Text
    );
    shaderc_compile_options_set_invert_y(on: Bool);
    shaderc_compile_options_set_limit(limit: c_int, value: c_int);
    shaderc_compile_options_set_max_id_bound(bound: u32);
    shaderc_compile_options_set_nan_clamp(on: Bool);
    shaderc_compile_options_set_optimization_level(level: c_int);
    shaderc_compile_options_set_preserve_bindings(on: Bool);
    shaderc_compile_options_set_source_language(language: c_int);
    shaderc_compile_options_set_suppress_warnings();
    shaderc_compile_options_set_target_env(target: c_int, version: u32);
    shaderc_compile_options_set_target_spirv(version: c_int);
    shaderc_compile_options_set_vulkan_rules_relaxed(on: Bool);
    shaderc_compile_options_set_warnings_as_errors();
}

#[unsafe(no_mangle)]
extern "C" fn shaderc_compile_options_add_macro_definition(
    options: Handle,
    name: Text,
    name_length: usize,
    value: Text,
    value_length: usize,
) {
    let function = "shaderc_compile_options_add_macro_definition";
    real!(library_of(options), function, fn(
        options => Handle, name => Text, name_length => usize, value => Text, value_length => usize
    ) -> ());
    // SAFETY: the program gives their lengths. The library takes a null value for an empty one.
    let texts = unsafe { [counted(name, name_length), counted(value, value_length)] };
    note(options, function, &texts.map(|text| quoted(Some(text))));
}

#[unsafe(no_mangle)]
extern "C" fn shaderc_compile_options_set_include_callbacks(
    options: Handle,
    resolve: Option<Resolve>,
    release: Option<Release>,
    data: *mut c_void,
) {
    real!(library_of(options), "shaderc_compile_options_set_include_callbacks", fn(
        options => Handle, resolve => Option<Resolve>, release => Option<Release>, data => *mut c_void
    ) -> ());
    let both = resolve.zip(release);
    let callbacks =
        both.map(|(resolve, release)| Callbacks { resolve, release, data: data as usize });
    change(options, |options| options.callbacks = callbacks);
}

#[unsafe(no_mangle)]
extern "C" fn shaderc_compile_options_clone(original: Handle) -> Handle {
    let Some(library) = library_of(original) else { return 0 };
    let copy = real!(library, "shaderc_compile_options_clone", fn(original => Handle) -> Handle);
    let object = options_of(original).map(|options| Object::Options(library, options));
    remember(copy.unwrap_or(0), object.unwrap_or(Object::Real(library)))
}

#[unsafe(no_mangle)]
extern "C" fn shaderc_compile_options_release(options: Handle) {
    release(options, "shaderc_compile_options_release");
}
