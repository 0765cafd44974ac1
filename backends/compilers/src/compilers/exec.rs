//! Any tool, as `shadercache exec` runs it. Nothing is known of its command line, so every word is
//! keyed as it stands, and what it writes is observed.

use bstr::BString;
use shadercache_model::{Binding, Compiler, Invocation, OutputKind, Uncacheable, Word, Writing};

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
    writing: |_, _, _| Writing::Unknown,
    ..Compiler::PLAIN
};

fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    let words = args.iter().cloned().map(Word::Text).collect();
    let mut invocation = Invocation { words, binding: Binding::CommandLine, ..Default::default() };
    invocation.writes(".", OutputKind::Observed);
    Ok(invocation)
}
