//! wgpu's translator of WGSL, GLSL and SPIR-V.

use crate::flags::{Flag, Flags, Role::*, Shape::*};
use bstr::BString;
use shadercache_model::{BatchSyntax, Binding, Compiler, FileSyntax, Invocation, OutputKind};
use shadercache_model::{TargetSyntax, Uncacheable, Word, file_name};

pub static COMPILER: Compiler = Compiler {
    names: &["naga"],
    origin: "the crate naga-cli",
    parse,
    variables: &["RUST_LOG", "RUST_LOG_STYLE"],
    adapts_to_terminal: true,
    is_self_contained: true,
    batch: BatchSyntax {
        entry: Some("--entry-point"),
        stage: Some("--shader-stage"),
        files: FileSyntax::Last("--"),
        // The output's extension selects the language.
        target: |target| {
            let extension = target.name.filter(|&name| name != "spirv").unwrap_or("spv");
            Ok(TargetSyntax::new([""; 0], extension))
        },
        ..BatchSyntax::SPIRV_TOOL
    },
    help: &["--help"],
    ..Compiler::PLAIN
};

const TABLE: &[Flag] = &[
    ("-- --bulk-validate --compact --dot-cfg-only --keep-coordinate-space", Switch, Keyed),
    (
        "-D --buffer-bounds-check-policy --capabilities --defines --entry-point
         --image-load-bounds-check-policy --index-bounds-check-policy --input-kind --metal-version
         --override --profile --shader-model --shader-stage --spirv-version --stdin-file-path
         --task-limits --validate --validate-mesh-output",
        Separate(1),
        Keyed,
    ),
    ("-g --generate-debug-symbols", Switch, Binds(Binding::CommandLine)),
    ("--before-compaction", Separate(1), Writes(OutputKind::File)),
    ("--block-ctx-dir --help --version", Switch, TooHard),
];

/// The first file is the source, unless that is standard input. The others are outputs.
fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    let mut flags = Flags::read(TABLE, args)?;
    let only_validates = flags.has("--bulk-validate");
    let reads_input = flags.has("--stdin-file-path") && !only_validates;
    let files = flags.0.iter_mut().filter(|flag| flag.role == Source && !only_validates);
    let mut outputs = Vec::new();
    for file in files.skip(usize::from(!reads_input)) {
        let path = file.values[0];
        outputs.push(path);
        // Its name may select a language and a stage.
        file.role = Keyed;
        file.values = [file_name(path).into()].into();
    }
    if reads_input {
        flags.add_standard_input();
    }
    let mut invocation = flags.invocation(Binding::Free)?;
    for path in outputs {
        invocation.words.push(Word::Output(path.into()));
        invocation.writes(path, OutputKind::File);
    }
    Ok(invocation)
}
