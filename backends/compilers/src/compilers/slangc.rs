//! Slang's compiler. Imported modules, precompiled ones too, are files that it reads.

use crate::directives::{self, header_name, is_word_byte, skip_blanks, split_word};
use crate::flags::{Flag, Flags, Role::*, Shape::*};
use crate::makefile::Escapes;
use crate::shadermake::{shift_flags, switch_flags, versioned_profile};
use bstr::{BStr, BString, ByteSlice};
use shadercache_model::{
    BatchError, BatchSyntax, Binding, Compiler, FilePath, ForkServer, Invocation, Output,
    OutputKind, Samples, ShaderMakeFlags, ShaderMakeJob, ShaderMakeSyntax, TargetSyntax,
    Uncacheable, Writing,
};
use shadercache_model::{
    Directives, Include, IncludeForm, NotStored, PortableRules, Search, SearchRequest, file_name,
};

pub static COMPILER: Compiler = Compiler {
    names: &["slangc"],
    origin: "the Vulkan SDK, or a release of Slang",
    parse,
    variables: &[
        "CUDA_PATH",
        "SLANG_ASSERT",
        "SLANG_RECORD_LAYER",
        "SLANG_RUN_SPIRV_VALIDATION",
        "SLANG_USE_SPV_SOURCE_LANGUAGE_UNKNOWN",
    ],
    probe: &["-v"],
    depfile: Some(depfile),
    writing,
    resolves_dependencies: true,
    own_files: &["/slang-cpp-prelude.h", "/slang-cuda-prelude.h"],
    fork_server: Some(ForkServer { late_libraries: &[], start_args: &["-v"], samples: SAMPLES }),
    // An import spells neither a module's extension nor its dashes.
    module_extensions: &[".slang", ".slang-module"],
    portable: Some(PortableRules {
        late_libraries: &["d3dcompiler_47", "dxcompiler", "dxil", "slang-*"],
        own_files: &["slang-standard-module*/*/*", "../lib/slang-standard-module*/*/*"],
        plan,
        ..PortableRules::without_includes("slang_createGlobalSession")
    }),
    help: &["-h"],
    batch: BatchSyntax {
        entry: Some("-entry"),
        stage: Some("-stage"),
        target: |target| {
            let extension = target.name.filter(|&name| name != "spirv").unwrap_or("spv");
            Ok(TargetSyntax::new(target.name.iter().flat_map(|name| ["-target", name]), extension))
        },
        shadermake: Some(ShaderMakeSyntax { default_target: Some("spirv"), translate: shadermake }),
        ..BatchSyntax::COMPILER
    },
    ..Compiler::CAUTIOUS
};

/// Without `-O0` it would need a library that not every installation has.
const SAMPLES: Samples = Samples {
    files: &[
        (
            "warns.slang",
            b"#warning mind\nRWStructuredBuffer<float> o;\n\
              [shader(\"compute\")] [numthreads(1, 1, 1)] void main() { o[0] = sin(o[1]); }\n",
        ),
        ("fails.slang", b"void main() { undeclared; }\n"),
    ],
    lines: &[&["warns.slang", "-O0", "-target", "spirv", "-o", "out.spv"], &["fails.slang"]],
};

/// With these it writes a list of its counters beside each output.
const COVERAGE_FLAGS: &str = "-trace-branch-coverage -trace-coverage -trace-function-coverage";

const TABLE: &[Flag] = &[
    ("-o -reflection-json -separate-debug-info-output", Separate(1), Writes(OutputKind::File)),
    ("-depfile", Separate(1), Writes(OutputKind::Depfile)),
    ("-I", JoinedOrSeparate, Folder),
    ("-r -spirv-core-grammar", Separate(1), File),
    ("-D", JoinedOrSeparate, Keyed),
    ("-W", Joined, Keyed),
    ("-g", Joined, Binds(Binding::WorkingFolder)),
    (
        "-debug-info-include-source -embed-downstream-ir -emit-ir -emit-spirv-via-glsl -obfuscate
         -output-includes -separate-debug-info -verbose-paths",
        Switch,
        Binds(Binding::WorkingFolder),
    ),
    ("-file-system", Separate(1), Binds(Binding::WorkingFolder)),
    ("-source-embed-style", Separate(1), Keyed),
    (COVERAGE_FLAGS, Switch, Binds(Binding::WorkingFolder)),
    ("-coverage-manifest-output", Separate(1), Writes(OutputKind::File)),
    (
        "-O -O0 -O1 -O2 -O3 -Onone -Odefault -Ohigh -Omaximal -g0 -gnone -allow-glsl
         -default-image-format-unknown -disable-dynamic-dispatch -disable-non-essential-validations
         -disable-short-circuit -disable-source-map -disable-specialization -emit-spirv-directly
         -enable-effect-annotations -enable-experimental-dynamic-dispatch
         -enable-experimental-passes -enable-experimental-rich-diagnostics
         -enable-machine-readable-diagnostics -experimental-feature -force-glsl-scalar-layout
         -fspv-reflect -fvk-invert-y -fvk-use-c-layout -fvk-use-dx-layout -fvk-use-dx-position-w
         -fvk-use-entrypoint-name -fvk-use-gl-layout -fvk-use-scalar-layout -ignore-capabilities
         -incomplete-library -matrix-layout-column-major -matrix-layout-row-major
         -minimum-slang-optimization -msvc-style-bitfield-packing -no-codegen -no-hlsl-binding
         -no-hlsl-pack-constant-buffer-elements -no-mangle -parameter-blocks-use-register-spaces
         -preserve-params -restrictive-capability-check -skip-codegen -skip-spirv-validation
         -spirv-unified-descriptor-heap-stride -unscoped-enum -validate-ir -validate-uniformity
         -zero-initialize -emit-cpu-via-cpp -heterogeneous -serial-ir -trace-coverage-boolean
         -validate-ir-detailed -verify-debug-serial-ir",
        Switch,
        Keyed,
    ),
    (
        "-bindless-space-index -capability -conformance -denorm-mode-fp16 -denorm-mode-fp32
         -denorm-mode-fp64 -diagnostic-color -entry -floating-point-mode -fp-mode -lang
         -line-directive-mode -module-name -profile -source-embed-language -source-embed-name
         -specialize -spirv-resource-heap-stride -spirv-sampler-heap-stride -stage -std -target
         -warnings-as-errors -warnings-disable -trace-coverage-counter-width
         -trace-coverage-reserved-space",
        Separate(1),
        Keyed,
    ),
    ("-fvk-b-shift -fvk-s-shift -fvk-t-shift -fvk-u-shift -fvk-bind-globals", Separate(2), Keyed),
    ("-default-downstream-compiler -trace-coverage-binding", Separate(2), Keyed),
    // Code from LLVM depends on the processor of the machine that compiles it.
    ("-X -dump- -emit-cpu-via-llvm -get- -help -llvm- -report-", Joined, TooHard),
    ("-E -output-preprocessor -pass-through -h -v -version", Switch, TooHard),
];

fn read(args: &[BString]) -> Result<Flags<'_>, Uncacheable> {
    // It takes all words after `--` for sources; they are read as such here, unless they have a dash.
    let end = args.iter().position(|word| word == "--").unwrap_or(args.len());
    let mut flags = Flags::read(TABLE, &args[..end])?;
    flags.0.extend(Flags::read(&[], args.get(end + 1..).unwrap_or_default())?.0);
    Ok(flags)
}

fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    let flags = read(args)?;
    // A hit could not make its output executable.
    let is_program =
        |target: &BStr| ["exe", "shared", "dll"].iter().any(|s| target.contains_str(s));
    let names_program = |path: &BStr| {
        let name = file_name(path);
        path != "-"
            && name
                .rsplit_once_str(".")
                .is_none_or(|(_, end)| matches!(end, b"exe" | b"so" | b"dll"))
    };
    if flags.all("-target").any(is_program)
        || (!flags.has("-target") && flags.all("-o").any(names_program))
    {
        return Err(Uncacheable::TooHard("a program for the host"));
    }
    // Other targets hold paths, in `#line` directives or in a compressed module.
    let holds_spirv = |path: &BStr| match path.rsplit_once_str(".").unwrap_or_default().1 {
        b"h" => flags.has("-target") && flags.has("-source-embed-style"),
        b"spirv" => flags.has("-target"),
        extension => extension == b"spv",
    };
    let is_spirv = flags.all("-target").all(|target| target == "spirv")
        && flags.all("-o").all(holds_spirv)
        && flags.has("-o");
    let mut invocation =
        flags.invocation(if is_spirv { Binding::Free } else { Binding::WorkingFolder })?;
    if invocation.binding < Binding::WorkingFolder
        && (flags.has("-source-embed-style") || flags.all("-o").any(|it| !it.ends_with(b".spv")))
    {
        invocation.earlier_binding = Some(Binding::WorkingFolder);
        invocation.may_hold_folder = true;
    }
    // Each target and entry point has an `-o` of its own.
    invocation.depfile_targets = flags.all("-o").map(BString::from).collect();
    for path in flags.all("-o").filter(|&path| path != "-" && Some(path) != flags.last("-o")) {
        invocation.writes(path, OutputKind::File);
    }
    if COVERAGE_FLAGS.split(' ').any(|flag| flags.has(flag)) {
        for path in flags.all("-o") {
            invocation
                .writes([path.as_bytes(), b".coverage-manifest.json"].concat(), OutputKind::File);
        }
    }
    Ok(invocation)
}

/// The targets, and the extensions that stand for them, that need no compiler but its libraries.
const SELF_CONTAINED: &str = "dxbc dxil glsl hlsl metal slang-module spirv spirv-asm spv wgsl";

/// It looks in its own folder before those of the command line.
fn plan(request: &SearchRequest) -> Result<Search, NotStored> {
    let flags = read(request.args)?;
    let is_known = |target: &[u8]| SELF_CONTAINED.split(' ').any(|it| it.as_bytes() == target);
    let mut extensions = flags.all("-o").filter_map(|path| path.rsplit_str(".").next());
    if !flags.all("-target").all(|target| is_known(target))
        || !(flags.has("-target") || extensions.all(is_known))
        || flags.has("-default-downstream-compiler")
    {
        return Err(NotStored::Unsure("a target for another compiler"));
    }
    if flags.has("-r") || flags.has("-file-system") {
        return Err(NotStored::Unsure("-r or -file-system"));
    }
    let mut search = Search::of(request, scan);
    search.folders.insert(0, request.program_folder.into());
    search.ask_for_depfile(&["-depfile"], request);
    Ok(Search {
        preamble: directives::definitions(&flags, "-D"),
        read_depfile: |text| Escapes::THOROUGH.prerequisites(text),
        ..search
    })
}

/// An import is a declaration, so it can stand anywhere, and macros can make it.
fn scan(content: &[u8]) -> Directives {
    let mut found = directives::scan(content);
    let text = directives::without_continuations(&directives::decoded(content).unwrap_or_default());
    let keywords = ["import", "__import", "__include", "implementing"];
    for (_, rest) in directives::directives(&text).filter(|(name, _)| *name == b"define") {
        found.macros.push(split_word(skip_blanks(rest)).0.into());
        let code = rest.lines().next().and_then(|line| line.split_str("//").next());
        let mut words = code.unwrap_or_default().split(|&byte| !is_word_byte(byte));
        if words.any(|word| keywords.iter().any(|keyword| keyword.as_bytes() == word)) {
            found.doubt = Some("a computed import");
        }
    }
    let mut starts: Vec<_> = keywords.iter().flat_map(|word| text.find_iter(word)).collect();
    starts.sort_unstable();
    for start in starts.into_iter().filter(|&at| at == 0 || !is_word_byte(text[at - 1])) {
        let (keyword, rest) = split_word(&text[start..]);
        if keywords.iter().any(|known| known.as_bytes() == keyword) {
            add_import(rest, &mut found);
        }
    }
    found
}

/// `text` follows the keyword. It is prose unless a name and a semicolon come next.
fn add_import(text: &[u8], found: &mut Directives) {
    let mut rest = skip_space(text);
    let name = match header_name(rest) {
        Some((name, _)) => name.to_vec(),
        None => {
            let mut words = Vec::new();
            loop {
                let (word, after) = split_word(rest);
                words.push(BString::from(word));
                match skip_space(after) {
                    [b'.', more @ ..] if !word.is_empty() => rest = skip_space(more),
                    [b';', ..] if !word.is_empty() => break,
                    // A macro may bring the rest.
                    _ => return found.imported_words.extend(words),
                }
            }
            found.imported_words.extend(words.iter().cloned());
            bstr::join("/", words)
        }
    };
    let stem = name.strip_suffix(b".md").unwrap_or(&name);
    let stem = stem.strip_suffix(b".slang").unwrap_or(stem);
    let endings = [
        (".slang-module", IncludeForm::Precompiled),
        (".slang", IncludeForm::Unlisted),
        (".slang.md", IncludeForm::Unlisted),
    ];
    for (ending, form) in endings {
        for stem in [stem, &stem.replace("_", "-")] {
            let name = [stem, ending.as_bytes()].concat().into();
            found.includes.push(Include { name, form, is_conditional: false });
        }
    }
}

/// Passes comments and white space of any kind.
fn skip_space(mut text: &[u8]) -> &[u8] {
    loop {
        text = match skip_blanks(text) {
            [b'\r' | b'\n', rest @ ..] => rest,
            [b'/', b'/', rest @ ..] => rest.split_once_str("\n").unwrap_or_default().1,
            rest => return rest,
        };
    }
}

/// It compares the code of a textual target with what is there. Every binary target has a zero byte.
fn writing(invocation: &Invocation, output: &Output, content: &[u8]) -> Writing {
    let is_code = invocation.depfile_targets.iter().any(|target| target[..] == output.path[..]);
    Writing::RewriteFile { unless_equal: is_code && !content.contains(&0) }
}

/// A line for each output.
fn depfile(invocation: &Invocation, files: &[FilePath]) -> Vec<u8> {
    let escape = |path: &[u8]| Escapes::THOROUGH.apply(path);
    let files = bstr::join(" ", files.iter().map(|file| escape(file)));
    let line = |target: &BString| [&escape(target), &b": "[..], files.as_bytes(), b"\n"].concat();
    invocation.depfile_targets.iter().flat_map(line).collect()
}

const SHADERMAKE_SWITCHES: &[(&str, &str)] = &[
    ("--slangHLSL", "-lang hlsl -unscoped-enum"),
    ("--WX", "-warnings-as-errors all"),
    ("--PDB", "-g"),
    ("--embedPDB", "-g"),
];

fn shadermake(job: &ShaderMakeJob) -> Result<ShaderMakeFlags, BatchError> {
    let order = if job.switches.contains(&"--matrixRowMajor") { "row" } else { "column" };
    let mut flags = vec![
        "-profile".into(),
        versioned_profile(job),
        format!("-O{}", job.level),
        format!("-matrix-layout-{order}-major"),
    ];
    flags.extend(switch_flags(job, SHADERMAKE_SWITCHES));
    if job.is_spirv {
        flags.push("-fvk-use-entrypoint-name".into());
        match job.memory_layout {
            Some("scalar") => flags.push("-force-glsl-scalar-layout".into()),
            layout => flags.extend(layout.map(|layout| format!("-fvk-use-{layout}-layout"))),
        }
        flags.extend(shift_flags(job));
    }
    Ok(ShaderMakeFlags { stage: None, names_entry: job.profile != "lib", flags })
}
