//! Decides whether a compile can be cached, and serves it.

use super::com::{Interface, Object, Status, Wide, narrow};
use super::includes::{Handler, Program};
use super::result::Compiled;
use crate::library::{Kind, Library};
use bstr::BString;
use shadercache_client::hooked::{Call, Includes};
use shadercache_compilers::compilers::dxc::COMPILER;
use shadercache_model::{Binding, Uncacheable, Word};
use shadercache_platform::foreign::terminated;
use shadercache_platform::loaded::Companions;

pub static KIND: Kind = Kind {
    name: "libdxcompiler",
    prefix: "DxcCreateInstance",
    companions: Companions { loaded: &["libdxil", "dxil.dll"], symbols: &[] },
    variables: || COMPILER.variables,
};

/// What the library calls a source that the arguments do not name.
const DEFAULT_NAME: &str = "hlsl.hlsl";

/// One call of either `Compile` method.
pub struct Compile<'a> {
    /// The method's name, with all that it is given beside the source's bytes and the arguments.
    pub method: String,
    pub args: Vec<BString>,
    pub source: &'a [u8],
}

/// A string of the program's, or `None` for null.
///
/// # Safety
/// It is null, or ends with a zero.
pub unsafe fn text(string: *const Wide) -> Result<Option<String>, Uncacheable> {
    let not_unicode = Uncacheable::TooHard("an argument that is no Unicode");
    // SAFETY: the caller says so.
    unsafe { terminated(string) }.map(|it| narrow(it).ok_or(not_unicode)).transpose()
}

/// `compile` calls the real method with the handler that it is given, and a place for the result.
pub fn serve(
    library: &Library,
    understood: Result<Compile, Uncacheable>,
    handler: Option<&Interface>,
    compile: impl Fn(usize, &mut usize) -> Status,
) -> Compiled {
    let compile = |handler: Option<&Interface>| {
        let (status, result) =
            Interface::made_by(|out| compile(handler.map_or(0, Interface::address), out));
        Compiled(status, result)
    };
    let mut source_name = BString::from(DEFAULT_NAME);
    let call = match understood.and_then(|it| it.call(&mut source_name, handler.is_some())) {
        Ok(call) => call,
        Err(why) => {
            library.count(&source_name, why);
            return compile(handler);
        }
    };
    let includes = Includes::new(Program(handler));
    library.serve(&call, &includes, || {
        compile(handler.map(|_| Object::create(Handler(&includes))).as_ref())
    })
}

impl<'a> Compile<'a> {
    /// Sets `source_name`, if the arguments name the source.
    fn call<'b>(
        self,
        source_name: &'b mut BString,
        has_handler: bool,
    ) -> Result<Call<'b>, Uncacheable>
    where
        'a: 'b,
    {
        let Self { method, args, source } = self;
        let invocation = (COMPILER.parse)(&[&[DEFAULT_NAME.into()], &args[..]].concat())?;
        if let Some(name) = invocation.sources().last() {
            *source_name = name[..].into();
        }
        let names_file = invocation.words.iter().any(|word| matches!(word, Word::File(_)));
        if names_file || args.iter().any(|arg| arg.starts_with(b"@")) {
            return Err(Uncacheable::TooHard("an option that names an input file"));
        }
        let mut options = vec![method.into()];
        options.extend(has_handler.then(|| "IDxcIncludeHandler".into()));
        if invocation.binding != Binding::Free {
            // For SPIR-V the library reads the sources from disk, behind the handler's back.
            if args.iter().any(|arg| arg == "-spirv" || arg == "/spirv") {
                return Err(Uncacheable::TooHard("SPIR-V with debug information"));
            }
            options.push(format!("in {:?}", std::env::current_dir().unwrap_or_default()).into());
        }
        options.extend(args);
        Ok(Call { library: KIND.name, options, source_name, source, has_clock_macros: true })
    }
}
