//! The translator between LLVM IR and SPIR-V, in both directions.

use super::response_file;
use crate::flags::{Flag, Flags, Role::*, Shape::*};
use crate::makefile::cut_at_last_dot;
use bstr::{BString, ByteSlice};
use shadercache_model::{BatchSyntax, Compiler, ForkServer, PortableRules, Samples};
use shadercache_model::{Binding, Invocation, OutputKind, Uncacheable};

pub static COMPILER: Compiler = Compiler {
    names: &["llvm-spirv"],
    origin: "Debian's llvm-spirv-15",
    parse,
    response_file: Some(response_file::read_as_llvm),
    adapts_to_terminal: true,
    fork_server: Some(ForkServer { late_libraries: &[], start_args: &[], samples: SAMPLES }),
    batch: BatchSyntax::SPIRV_TOOL,
    portable: Some(PortableRules::without_includes("SPIR-V")),
    ..Compiler::PLAIN
};

/// An empty kernel. Unlike bitcode, SPIR-V is read by every release.
const SAMPLES: Samples = Samples {
    files: &[(
        "k.spv",
        b"\x03\x02\x23\x07\0\0\x01\0\0\0\0\0\x05\0\0\0\0\0\0\0\
          \x11\0\x02\0\x04\0\0\0\x11\0\x02\0\x06\0\0\0\x0e\0\x03\0\x02\0\0\0\x02\0\0\0\
          \x0f\0\x04\0\x06\0\0\0\x01\0\0\0k\0\0\0\x13\0\x02\0\x02\0\0\0\
          \x21\0\x03\0\x03\0\0\0\x02\0\0\0\x36\0\x05\0\x02\0\0\0\x01\0\0\0\0\0\0\0\x03\0\0\0\
          \xf8\0\x02\0\x04\0\0\0\xfd\0\x01\0\x38\0\x01\0",
    )],
    lines: &[&["-r", "k.spv"], &["-no-such-flag"]],
};

const TABLE: &[Flag] = &[
    ("-o", Separate(1), Writes(OutputKind::File)),
    ("-o=", Joined, Writes(OutputKind::File)),
    // Bitcode that names no source is named after its own path.
    ("-s", Switch, Binds(Binding::Inputs)),
    (
        "-r -to-binary -to-text -spec-const-info -spirv-print-report -spirv-text -spirv-tools-dis
         -opaque-pointers -preserve-ocl-kernel-arg-type-metadata-through-string
         -spirv-allow-extra-diexpressions -spirv-allow-unknown-intrinsics
         -spirv-emit-function-ptr-addr-space -spirv-erase-cl-md -spirv-expand-step
         -spirv-gen-kernel-arg-name-md -spirv-lower-const-expr -spirv-mem2reg
         -spirv-preserve-auxdata -spirv-replace-fmuladd-with-ocl-mad -spirv-use-llvm-backend-target
         -spirv-verify-regularize-passes",
        Switch,
        Keyed,
    ),
    (
        "-spec-const -spirv-addrspace-map -spirv-builtin-format -spirv-debug-info-version
         -spirv-error-handling -spirv-ext -spirv-ext-inst -spirv-fp-contract
         -spirv-function-program-addrspace -spirv-max-version -spirv-target-env",
        Separate(1),
        Keyed,
    ),
    ("-fnvar-", Joined, TooHard),
    ("-help -spirv-debug -version", Switch, TooHard),
];

fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    let words = split_values(args);
    let flags = Flags::read(TABLE, &words)?;
    let mut invocation = flags.invocation(Binding::Free)?;
    // The table saw neither the values of switches nor the spelling.
    for word in args.iter().filter(|word| word.starts_with(b"-") && !is_output_flag(word)) {
        invocation.words.push(shadercache_model::Word::Text(word.clone()));
    }
    if !flags.has("-o") && !flags.has("-o=") {
        let source = flags.all("").next().unwrap_or_default();
        let path = cut_at_last_dot(source, default_ending(&flags));
        invocation.writes(path, OutputKind::File);
    }
    Ok(invocation)
}

fn is_output_flag(word: &[u8]) -> bool {
    word.starts_with(b"-o=") || word.starts_with(b"--o=")
}

/// Any flag may have two dashes, and its value after `=`. This gives the table's spelling.
fn split_values(args: &[BString]) -> Vec<BString> {
    let mut words = Vec::new();
    for word in args {
        let word = if word.starts_with(b"--") && word.len() > 2 { &word[1..] } else { &word[..] };
        match word.split_once_str("=") {
            Some((name, value)) if name.starts_with(b"-") && !is_output_flag(word) => {
                words.push(name.into());
                let takes_word = |(names, shape, _): &Flag| {
                    matches!(shape, Separate(1))
                        && names.split_whitespace().any(|n| n.as_bytes() == name)
                };
                words.extend(TABLE.iter().any(takes_word).then(|| value.into()));
            }
            _ => words.push(word.into()),
        }
    }
    words
}

fn default_ending(flags: &Flags) -> &'static str {
    let modes = [
        ("-to-text", ".spt"),
        ("-to-binary", ".spv"),
        ("-r", ".bc"),
        ("-s", ".regularized.bc"),
        ("-spirv-text", ".spt"),
    ];
    modes.iter().find(|(flag, _)| flags.has(flag)).map_or(".spv", |(_, ending)| ending)
}
