//! The compiler object that the program gets in place of the library's.

use super::blob;
use super::call::{Compile, serve, text};
use super::com::{
    Class, FAILED, Guid, Interface, Method, OK, Object, Out, Status, This, Wide, call, guid,
    methods,
};
use super::result::{Compiled, OPERATION_RESULT, RESULT};
use crate::library::Library;
use bstr::BString;
use shadercache_model::Uncacheable::{self, TooHard};
use shadercache_platform::foreign::counted;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const COMPILER_CLASS: Guid = guid(0x73e22d93_e6ce_47f3_b5bf_f0664f39c1b0);
const VALIDATOR_CLASS: Guid = guid(0x8ca3e215_f728_4cf3_8cdd_88af917587a1);
const VALIDATOR: Guid = guid(0xa6e82bd2_1fd7_4826_9811_2857e797f49a);
const COMPILER: Guid = guid(0x8c210bf3_011f_4422_8d70_6f9acb8db617);
const COMPILER2: Guid = guid(0xa005a9d9_b8bb_4594_b5c9_0e633bec4d37);
const COMPILER3: Guid = guid(0x228b4687_5a6a_4730_900c_9702b2203f54);
const CONTAINER_EVENT: Guid = guid(0x0cfc5058_342b_4ff2_83f7_04c12aad3d01);
/// `IDxcVersionInfo`, 2 and 3. They change nothing.
const VERSION_INFOS: [Guid; 3] = [
    guid(0xb04f5b50_2059_4f12_a8ff_a1e0cde1cc7e),
    guid(0xfb6904c4_42f0_4b62_9c46_983af7da7c83),
    guid(0x5e13e843_9d25_473c_9ad2_03b2d0b44b1e),
];

type Text = *const Wide;

/// `DxcBuffer`
#[repr(C)]
struct Source {
    start: *const u8,
    size: usize,
    encoding: u32,
}

struct Compiler {
    library: &'static Library,
    /// Its `IDxcCompiler3`.
    real: Interface,
    /// Its `IDxcCompiler2`.
    older: Interface,
    /// Whether the program has an interface through which it may have changed the language.
    is_extended: AtomicBool,
}

/// `DxcCreateInstance`, or `DxcCreateInstance2` if there is a `malloc`.
pub fn create(
    library: Option<&'static Library>,
    malloc: Option<usize>,
    class: &Guid,
    id: &Guid,
    out: Out,
) -> Status {
    let Some(library) = library else { return FAILED };
    let create = |class: &Guid, id: &Guid, out: Out| {
        type First = unsafe extern "system" fn(&Guid, &Guid, Out) -> Status;
        type Second = unsafe extern "system" fn(usize, &Guid, &Guid, Out) -> Status;
        // SAFETY: these are the types that `dxcapi.h` gives them.
        let status = unsafe {
            match malloc {
                None => library.function::<First>("DxcCreateInstance").map(|it| it(class, id, out)),
                Some(malloc) => library
                    .function::<Second>("DxcCreateInstance2")
                    .map(|it| it(malloc, class, id, out)),
            }
        };
        status.unwrap_or(FAILED)
    };
    let out = match out {
        Some(out) if *class == COMPILER_CLASS => out,
        out => return create(class, id, out),
    };
    let status = create(class, id, Some(out));
    if status != OK {
        return status;
    }
    // SAFETY: the library has put out a reference, which either stays there or is replaced.
    let Some(made) = (unsafe { Interface::adopt(*out) }) else { return status };
    let both = made.query(&COMPILER3).zip(made.query(&COMPILER2));
    let Some((real, older)) = both.filter(|_| has_known_tables(&made)) else {
        library.count(b"", TooHard("a libdxcompiler with older interfaces"));
        *out = made.into_address();
        return status;
    };
    // The library is identified with libdxil, which some versions load only when they need it.
    drop(Interface::made_by(|out| create(&VALIDATOR_CLASS, &VALIDATOR, Some(out))));
    let ours = Object::create(Compiler { library, real, older, is_extended: false.into() });
    ours.query_into(id, Some(out))
}

/// Outside Windows, `IUnknown` once had a destructor in slots 3 and 4, which moves all others. The
/// compiler's `IDxcContainerEvent` has five slots without it, and the compiler's next table follows,
/// which starts with a negative offset.
fn has_known_tables(compiler: &Interface) -> bool {
    // SAFETY: that word is a slot or the start of the next table.
    let has_five_slots = |events: Interface| (unsafe { events.slot(5) } as isize) < 0;
    cfg!(windows) || compiler.query(&CONTAINER_EVENT).is_some_and(has_five_slots)
}

impl Class for Compiler {
    const METHODS: &'static [Method] = methods!(0: compile, disassemble);
    const SECOND_METHODS: &'static [Method] =
        methods!(1: older_compile, preprocess, older_disassemble, compile_with_debug);

    fn query(this: &Object<Self>, id: &Guid) -> Option<Interface> {
        match *id {
            COMPILER3 => Some(this.interface(0)),
            COMPILER | COMPILER2 => Some(this.interface(1)),
            _ => {
                let real = this.value.real.query(id)?;
                this.value.is_extended.fetch_or(!VERSION_INFOS.contains(id), Relaxed);
                Some(real)
            }
        }
    }
}

impl Compiler {
    /// # Safety
    /// `args` leads to `count` strings.
    unsafe fn arguments(&self, args: *const Text, count: u32) -> Result<Vec<BString>, Uncacheable> {
        if self.is_extended.load(Relaxed) {
            return Err(TooHard("a compiler with an interface that the hook does not know"));
        }
        let null = || TooHard("an argument that is null");
        if args.is_null() && count > 0 {
            return Err(null());
        }
        // SAFETY: the caller says so.
        unsafe {
            counted(args, count as usize)
                .iter()
                .map(|&arg| Ok(text(arg)?.ok_or_else(null)?.into()))
                .collect()
        }
    }

    fn serve(
        &self,
        understood: Result<Compile, Uncacheable>,
        handler: usize,
        out: &mut usize,
        compile: impl Fn(usize, &mut usize) -> Status,
    ) -> Status {
        // SAFETY: it is the program's handler, for the length of this call.
        let handler = unsafe { Interface::borrow(handler) };
        let Compiled(status, result) = serve(self.library, understood, handler.as_deref(), compile);
        *out = result.map_or(0, Interface::into_address);
        status
    }
}

extern "system" fn compile(
    this: This<Compiler>,
    source: Option<&Source>,
    args: *const Text,
    count: u32,
    handler: usize,
    id: &Guid,
    out: Out,
) -> Status {
    let compile = |handler, out: Out| {
        call!(this.value.real, 3, fn(
            source => Option<&Source>, args => *const Text, count => u32, handler => usize,
            id => &Guid, out => Out
        ) -> Status)
    };
    let (source, out) = match (source, out) {
        (Some(source), Some(out)) if [RESULT, OPERATION_RESULT].contains(id) => (source, out),
        (_, out) => return compile(handler, out),
    };
    // SAFETY: these are the program's arguments, for the length of this call.
    let (args, bytes) =
        unsafe { (this.value.arguments(args, count), counted(source.start, source.size)) };
    let method = format!("IDxcCompiler3::Compile({})", source.encoding);
    let understood = args.map(|args| Compile { method, args, source: bytes });
    this.value.serve(understood, handler, out, |handler, out| compile(handler, Some(out)))
}

extern "system" fn older_compile(
    this: This<Compiler, 1>,
    source: usize,
    name: Text,
    entry: Text,
    profile: Text,
    args: *const Text,
    count: u32,
    defines: *const [Text; 2],
    define_count: u32,
    handler: usize,
    out: Out,
) -> Status {
    let compile = |handler, out: Out| {
        call!(this.value.older, 3, fn(
            source => usize, name => Text, entry => Text, profile => Text, args => *const Text,
            count => u32, defines => *const [Text; 2], define_count => u32, handler => usize, out => Out
        ) -> Status)
    };
    // SAFETY: it is the program's blob, for the length of this call.
    let (blob, out) = match (unsafe { Interface::borrow(source) }, out) {
        (Some(blob), Some(out)) if define_count == 0 || !defines.is_null() => (blob, out),
        (_, out) => return compile(handler, out),
    };
    let understand = || {
        // SAFETY: these are the program's arguments, for the length of this call.
        let (mut args, strings) = unsafe {
            let defines = counted(defines, define_count as usize).as_flattened();
            let strings = [&name, &entry, &profile].into_iter().chain(defines).map(|&it| text(it));
            (this.value.arguments(args, count)?, strings.collect::<Result<Vec<_>, _>>()?)
        };
        // The library too makes an argument of the name.
        args.splice(..0, strings[0].clone().map(BString::from));
        let shape = blob::shape(&blob).ok_or(TooHard("a source whose string is not its bytes"))?;
        let strings =
            strings.iter().map(|it| it.as_ref().map_or("null".into(), |it| format!("{it:?}")));
        let method = format!(
            "IDxcCompiler::Compile({}, {})",
            shape.spelled(),
            Vec::from_iter(strings).join(", ")
        );
        Ok(Compile { method, args, source: blob::bytes(&blob) })
    };
    this.value.serve(understand(), handler, out, |handler, out| compile(handler, Some(out)))
}

/// Methods that go to the library, and are counted if they would compile. Every argument is a
/// pointer or a count.
macro_rules! forward {
    ($($name:ident: $table:literal $real:ident[$slot:literal]($($argument:ident: $kind:ty),*) $($reason:literal)?;)*) => {$(
        extern "system" fn $name(this: This<Compiler, $table>, $($argument: $kind),*) -> Status {
            $(this.value.library.count(b"", TooHard($reason));)?
            call!(this.value.$real, $slot, fn($($argument => $kind),*) -> Status)
        }
    )*};
}

forward! {
    disassemble: 0 real[4](object: usize, id: usize, out: usize);
    preprocess: 1 older[4](
        source: usize, name: Text, args: usize, count: u32, defines: usize, define_count: u32,
        handler: usize, out: usize
    ) "IDxcCompiler::Preprocess";
    older_disassemble: 1 older[5](object: usize, out: usize);
    compile_with_debug: 1 older[6](
        source: usize, name: Text, entry: Text, profile: Text, args: usize, count: u32, defines: usize,
        define_count: u32, handler: usize, out: usize, debug_name: usize, debug_blob: usize
    ) "IDxcCompiler2::CompileWithDebug";
}
