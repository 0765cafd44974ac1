//! Any tool, as `shadercache exec` runs it. Nothing is known of its command line, so every word is
//! keyed as it stands, and what it writes is observed.

use bstr::BString;
use shadercache_model::{Binding, Compiler, Invocation, OutputKind, Uncacheable, Word, Writing};

/// The output under which the files count that only their owner may read. All others are output 0.
pub const PRIVATE_FILES: u32 = 1;

pub static COMPILER: Compiler = Compiler {
    names: &["exec"],
    parse,
    // The tool sees no others, unless the user adds them.
    variables: &[
        "HOME",
        "LANG",
        "LANGUAGE",
        "LC_*",
        "LD_LIBRARY_PATH",
        "PATH",
        "SOURCE_DATE_EPOCH",
        "TMPDIR",
        "TZ",
    ],
    writing: |invocation, output, _| {
        let is_private = *output == invocation.outputs[PRIVATE_FILES as usize];
        if is_private { Writing::ReplacePrivately } else { Writing::Unknown }
    },
    ..Compiler::PLAIN
};

fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    let words = args.iter().cloned().map(Word::Text).collect();
    let mut invocation = Invocation { words, binding: Binding::CommandLine, ..Default::default() };
    invocation.writes(".", OutputKind::Observed);
    invocation.writes("./", OutputKind::Observed);
    Ok(invocation)
}
