//! glslang's remapper, which renumbers and strips SPIR-V so that it compresses better.

use crate::flags::{Flag, Flags, Role::*, Shape::*};
use bstr::BString;
use shadercache_model::{BatchError, BatchSyntax, Binding, Compiler, Invocation, OutputKind};
use shadercache_model::{Uncacheable, Word, file_name, joined};

pub static COMPILER: Compiler = Compiler {
    names: &["spirv-remap"],
    origin: "Debian's glslang-tools, or another build of glslang before release 16",
    parse,
    help: &["--help"],
    batch: BatchSyntax { target: |_| Err(BatchError::NoOutput), ..BatchSyntax::SPIRV_TOOL },
    ..Compiler::PLAIN
};

const TABLE: &[Flag] = &[
    ("-i --input", Counted(values), Source),
    ("-o --output", Counted(values), Writes(OutputKind::Folder)),
    ("-s --do-everything --strip-all", Switch, Keyed),
    ("--dce --map --opt --strip", Separate(1), Keyed),
    ("--strip-white-list", Separate(1), File),
    // Its reports name the files.
    ("-v", Joined, TooHard),
    ("-? -V --help --verbose --version", Switch, TooHard),
];

/// All words up to the next flag.
fn values(rest: &[BString]) -> usize {
    rest.iter().take_while(|word| !word.starts_with(b"-")).count()
}

fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    let mut invocation = Flags::read(TABLE, args)?.invocation(Binding::Free)?;
    // Some releases take a list of files there. What they then write is not named here, and so
    // is not stored.
    let outputs = invocation.words.iter().filter(|word| matches!(word, Word::Output(_)));
    let (1, Some(folder)) = (outputs.count(), invocation.outputs.pop()) else {
        return Err(Uncacheable::TooHard("anything but one output folder"));
    };
    let paths: Vec<_> =
        invocation.sources().map(|source| joined(&folder.path, file_name(source))).collect();
    for path in paths {
        invocation.writes(path, OutputKind::File);
    }
    Ok(invocation)
}
