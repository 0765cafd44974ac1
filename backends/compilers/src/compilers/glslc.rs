//! shaderc's `glslc`.

use crate::flags::Role::{
    Binds, DepfileTarget, File, Folder, Keyed, ShapesTables, TooHard, Writes,
};
use crate::flags::Shape::{Counted, Joined, JoinedOrSeparate, Separate, Switch};
use crate::flags::{Flag, Flags, Found, Role};
use crate::hash_order::libstdcxx_order;
use crate::{directives, makefile};
use bstr::{BString, ByteSlice};
use shadercache_model::{
    BatchError, BatchSyntax, Binding, Compiler, Cutoff, FilePath, FirstPart, Invocation, NotStored,
    OutputKind, PersistentWorker, PortableRules, READY_FILE, Samples, Search, SearchRequest,
    ShaderMakeFlags, ShaderMakeJob, ShaderMakeSyntax, TargetSyntax, Toolchain, Uncacheable,
    WARM_UP_FILE, WarmUp, Word, file_name,
};
use std::collections::BTreeSet;

pub static COMPILER: Compiler = Compiler {
    names: &["glslc"],
    origin: "Debian's glslc, conda-forge's shaderc or the Vulkan SDK",
    parse,
    depfile: Some(depfile),
    prints_paths_verbatim: true,
    adapts_to_terminal: false,
    has_clock_macros: false,
    persistent: Some(PersistentWorker {
        start_args: &[READY_FILE],
        warm_up: Some(warm_up),
        reentrant: true,
        reads_uninitialised_memory: true,
        // It keeps tables that it could not finish, and says so only once.
        spoiled_by: Some("Unable to parse built-ins"),
        samples: Samples {
            files: CHECK_FILES,
            // Each process that compiles GLSL builds the tables, so one line takes both shaders.
            lines: &[
                &["-c", "-O", "-MD", "-Iinclude", "fails.vert", "warns.frag"],
                &["-c", "a.spvasm"],
            ],
        },
    }),
    cutoff: Some(cutoff),
    portable: Some(PortableRules { plan, ..PortableRules::without_includes("Usage: glslc") }),
    help: &["--help"],
    batch: BatchSyntax {
        entry: Some("-fentry-point="),
        stage: Some("-fshader-stage="),
        target: |target| {
            Ok(TargetSyntax::new(target.name.map(|name| format!("--target-env={name}")), "spv"))
        },
        shadermake: Some(ShaderMakeSyntax { default_target: None, translate: shadermake }),
        ..BatchSyntax::COMPILER
    },
    ..Compiler::CAUTIOUS
};

/// Version 330 has small built-in tables, which keeps the self-check short.
pub(super) const CHECK_FILES: &[(&str, &[u8])] = &[
    ("include/tint.h", b"vec4 tint(vec2 at) { return vec4(sin(at), pow(2.0, 0.3), 1.0); }\n"),
    (
        "warns.frag",
        b"#version 330\n#extension GL_EXT_not_there : warn\n\
         #extension GL_GOOGLE_include_directive : enable\n\
         #include \"tint.h\"\nlayout(location = 0) out vec4 colour;\n\
         void main() { colour = tint(gl_FragCoord.xy); }\n",
    ),
    ("fails.vert", b"#version 330\nvoid main() { gl_Position = undeclared; }\n"),
    ("a.spvasm", b"OpCapability Shader\n"),
];

pub(crate) const FLAGS: &[Flag] = &[
    ("--help", Switch, TooHard),
    ("--show-limits", Switch, TooHard),
    ("--target-env=", Joined, ShapesTables),
    ("--target-spv=", Joined, ShapesTables),
    ("--version", Switch, TooHard),
    ("-D", Joined, Keyed),
    ("-E", Switch, TooHard),
    ("-I", JoinedOrSeparate, Folder),
    ("-M", Switch, TooHard),
    ("-MD", Switch, Keyed),
    ("-MF", Separate(1), Writes(OutputKind::Depfile)),
    ("-MM", Switch, TooHard),
    ("-MT", Separate(1), DepfileTarget),
    ("-O", Switch, Keyed),
    ("-O0", Switch, Keyed),
    ("-Os", Switch, Keyed),
    ("-S", Switch, Keyed),
    ("-Werror", Switch, Keyed),
    ("-c", Switch, Keyed),
    ("-fauto-bind-uniforms", Switch, Keyed),
    ("-fauto-combined-image-sampler", Switch, Keyed),
    ("-fauto-map-locations", Switch, Keyed),
    ("-fcbuffer-binding-base", Counted(binding_base), Keyed),
    ("-fentry-point=", Joined, Keyed),
    ("-fhlsl-16bit-types", Switch, Keyed),
    ("-fhlsl-functionality1", Switch, Keyed),
    ("-fhlsl-iomap", Switch, Keyed),
    ("-fhlsl-offsets", Switch, Keyed),
    ("-fhlsl_functionality1", Switch, Keyed),
    ("-fimage-binding-base", Counted(binding_base), Keyed),
    ("-finvert-y", Switch, Keyed),
    ("-flimit-file", Separate(1), File),
    ("-flimit=", Joined, Keyed),
    ("-fmax-id-bound=", Joined, Keyed),
    ("-fnan-clamp", Switch, Keyed),
    ("-fpreserve-bindings", Switch, Keyed),
    ("-fresource-set-binding", Counted(resource_triples), Keyed),
    ("-fsampler-binding-base", Counted(binding_base), Keyed),
    ("-fshader-stage=", Joined, Keyed),
    ("-fssbo-binding-base", Counted(binding_base), Keyed),
    ("-ftexture-binding-base", Counted(binding_base), Keyed),
    ("-fuav-binding-base", Counted(binding_base), Keyed),
    ("-fubo-binding-base", Counted(binding_base), Keyed),
    ("-g", Switch, Binds(Binding::Inputs)),
    ("-h", Switch, TooHard),
    ("-mfmt=", Joined, Keyed),
    ("-o", JoinedOrSeparate, Writes(OutputKind::File)),
    ("-std=", Joined, Keyed),
    ("-w", Switch, Keyed),
    ("-x", JoinedOrSeparate, Keyed),
];

const STAGES: &str = "vertex vert fragment frag tesscontrol tesc tesseval tese geometry geom \
    compute comp rgen rahit rchit rmiss rint rcall task mesh";

/// The extensions that glslc keeps when it names an output after its source.
const STAGE_EXTENSIONS: [&str; 6] = ["vert", "frag", "tesc", "tese", "geom", "comp"];

fn optional_stage(rest: &[BString]) -> usize {
    usize::from(rest.first().is_some_and(|word| STAGES.split(' ').any(|stage| word == stage)))
}

fn binding_base(rest: &[BString]) -> usize {
    optional_stage(rest) + 1
}

fn resource_triples(rest: &[BString]) -> usize {
    let stage = optional_stage(rest);
    let values = rest[stage..].iter().take_while(|word| !word.starts_with(b"-")).count();
    stage + values / 3 * 3
}

fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    let flags = Flags::read(FLAGS, args)?;
    let mut invocation = flags.invocation(Binding::Free)?;
    // No output's name changes what glslc writes there.
    invocation.words.retain(|word| !matches!(word, Word::Output(_)));
    let sources: Vec<BString> = invocation.sources().map(BString::from).collect();
    let suffix = if flags.has("-S") { ".spvasm" } else { ".spv" };
    for source in &sources {
        let named = flags.last("-o").map_or_else(|| named_after(source, suffix), BString::from);
        if !flags.has("-o") {
            let linked = !flags.has("-c") && !flags.has("-S");
            invocation
                .writes(if linked { "a.spv".into() } else { named.clone() }, OutputKind::File);
        }
        if flags.has("-MD") && !flags.has("-MF") {
            invocation.writes([named.as_slice(), b".d"].concat(), OutputKind::Depfile);
        }
        invocation.depfile_targets = vec![flags.last("-MT").map_or(named, BString::from)];
    }
    if flags.last("-MF").is_some_and(|file| file == "-") {
        invocation.bind(Binding::CommandLine);
    }
    Ok(invocation)
}

/// `-M` would preprocess every source as a vertex shader, so the compile itself lists the files.
fn plan(request: &SearchRequest) -> Result<Search, NotStored> {
    let mut search = Search::of(request, directives::scan);
    let asks_already = request.args.iter().any(|arg| arg == "-MF" || arg == "-MT");
    if search.depfiles.is_empty() && (asks_already || search.sources.len() > 1) {
        return Err(NotStored::Unsure("a compile that lists no dependencies"));
    }
    search.ask_for_depfile(&["-MD", "-MF"], request);
    Ok(Search { read_depfile: makefile::plain_prerequisites, ..search })
}

/// Builds the tables for the source's version of GLSL. For any other source, the first job does.
fn warm_up(worker_class: &[BString], source: &[u8]) -> WarmUp {
    let version = version_line(source);
    if version.is_empty() {
        return WarmUp::default();
    }
    let flags = worker_class.chunks(2).map(|name_and_value| bstr::concat(name_and_value).into());
    let args = flags.chain(["-w", "-c", WARM_UP_FILE].map(BString::from)).collect();
    WarmUp { args, source: version + "\nvoid main() {}\n" }
}

/// Rebuilt from its number and profile, so that nothing else of a user's source stays in a worker.
pub(super) fn version_line(source: &[u8]) -> String {
    let source = source.strip_prefix(b"\xef\xbb\xbf").unwrap_or(source);
    let line = source.lines().find_map(|line| line.trim_ascii_start().strip_prefix(b"#version"));
    let mut words = line.unwrap_or_default().fields_with(|c| !c.is_ascii_alphanumeric());
    let Some(number) = words.next().and_then(|word| word.to_str().ok()?.parse::<u16>().ok()) else {
        return String::new();
    };
    let profile = words.next().filter(|word| matches!(*word, b"es" | b"compatibility"));
    format!("#version {number} {}", profile.unwrap_or_default().as_bstr())
}

/// HLSL goes through the optimiser at any level. With `-g` the module holds the source, so it
/// changes with every edit.
fn cutoff(args: &[BString], _: &Toolchain) -> Option<Cutoff> {
    let flags = Flags::read(FLAGS, args).ok()?;
    let is_hlsl = flags.last("-x").is_some_and(|language| language == "hlsl")
        || flags.all("").any(|source| source.ends_with(b".hlsl"));
    if flags.has("-g") || !(is_hlsl || flags.has("-O") || flags.has("-Os")) {
        return None;
    }
    let options = optimiser_options(&flags, |flag| matches!(flag.name, "-D" | "-MD"));
    Some(Cutoff { first_part: FirstPart::UntilOptimiser, options })
}

/// Every flag but the paths and those that `ends_in_front_end`. A source's extension counts, as it
/// chooses the language.
pub(super) fn optimiser_options(
    flags: &Flags,
    ends_in_front_end: fn(&Found) -> bool,
) -> Vec<BString> {
    let words = |flag: &Found| match flag.role {
        Folder | File | Writes(_) | DepfileTarget => Vec::new(),
        Role::Source => {
            Vec::from_iter(file_name(flag.values[0]).rsplit_str(".").next().map(BString::from))
        }
        _ if ends_in_front_end(flag) => Vec::new(),
        _ => flag.words(),
    };
    flags.0.iter().flat_map(words).collect()
}

fn named_after(source: &[u8], suffix: &str) -> BString {
    let kept = match source.rsplit_once_str(".") {
        Some((stem, end)) if !STAGE_EXTENSIONS.iter().any(|stage| stage.as_bytes() == end) => stem,
        _ => source,
    };
    let start = kept.rfind_byteset(b"/\\").map_or(0, |slash| slash + 1);
    [&kept[start..], suffix.as_bytes()].concat().into()
}

/// glslc escapes nothing, and lists the headers as its hash set holds them.
fn depfile(invocation: &Invocation, read: &[FilePath]) -> Vec<u8> {
    let named = invocation.words.iter().filter_map(|word| match word {
        Word::Source(path) | Word::File(path) => Some(&path[..]),
        _ => None,
    });
    let named: BTreeSet<_> = named.collect();
    let headers: Vec<_> = read.iter().filter(|path| !named.contains(&path[..])).collect();
    let mut text = bstr::join(" ", &invocation.depfile_targets);
    text.push(b':');
    for path in invocation.sources().chain(libstdcxx_order(&headers)) {
        text.push(b' ');
        text.extend_from_slice(path);
    }
    text.push(b'\n');
    text
}

/// ShaderMake itself does not run glslc. These are the flags nearest to those that it gives dxc.
pub(crate) fn shadermake(job: &ShaderMakeJob) -> Result<ShaderMakeFlags, BatchError> {
    let stage = match job.profile {
        "vs" => "vert",
        "ps" => "frag",
        "gs" => "geom",
        "hs" => "tesc",
        "ds" => "tese",
        "cs" => "comp",
        "ms" => "mesh",
        "as" => "task",
        _ => return Err(BatchError::NotForShaderMake("this line")),
    };
    if job.memory_layout.is_some() {
        return Err(BatchError::NotForShaderMake("--vulkanMemoryLayout"));
    }
    let mut flags = Vec::new();
    for (class, shift) in job.shifts {
        let kind = match class {
            's' => "sampler",
            't' => "texture",
            'b' => "cbuffer",
            _ => "uav",
        };
        flags.extend([format!("-f{kind}-binding-base"), shift.to_string()]);
    }
    flags.extend(["-fhlsl-iomap", if job.level == 0 { "-O0" } else { "-O" }].map(String::from));
    for &switch in &job.switches {
        flags.push(match switch {
            "--WX" => "-Werror".into(),
            "--embedPDB" => "-g".into(),
            _ => return Err(BatchError::NotForShaderMake(switch)),
        });
    }
    Ok(ShaderMakeFlags { stage: Some(stage.into()), names_entry: true, flags })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> Result<Invocation, Uncacheable> {
        parse(&line.split(' ').map(BString::from).collect::<Vec<_>>())
    }

    fn outputs(line: &str) -> Vec<FilePath> {
        parsed(line).unwrap().outputs.into_iter().map(|output| output.path).collect()
    }

    #[test]
    fn outputs_are_named_as_glslc_names_them() {
        assert_eq!(outputs("dir/x.frag"), ["a.spv"]);
        assert_eq!(outputs("-MD dir/x.frag"), ["a.spv", "x.frag.spv.d"]);
        assert_eq!(outputs("-c dir/x.frag y.glsl"), ["x.frag.spv", "y.spv"]);
        assert_eq!(outputs("-S x.rgen"), ["x.spvasm"]);
        assert_eq!(outputs("x.frag -oold -o new -MD"), ["new", "new.d"]);
        assert_eq!(outputs("x.frag -o - -MD -MF deps"), ["deps"]);
    }

    #[test]
    fn values_of_binding_flags_are_not_taken_for_sources() {
        let line = "-fubo-binding-base frag 2 -fresource-set-binding t0 0 1 t1 0 2 x.frag";
        assert_eq!(parsed(line).unwrap().sources().collect::<Vec<_>>(), ["x.frag"]);
    }

    #[test]
    fn what_is_not_understood_is_refused_with_its_reason() {
        let reason = |line| parsed(line).unwrap_err().to_string();
        assert_eq!(reason("-E x.frag"), "-E is not cached");
        assert_eq!(reason("-fnew=1 x.frag"), "unknown flag -fnew");
        assert_eq!(reason("x.frag -o"), "-o lacks its value");
    }
}
