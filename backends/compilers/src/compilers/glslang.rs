//! glslang, formerly glslangValidator.

use super::glslc;
use crate::directives;
use crate::flags::{Flag, Flags, Found, Role::*, Shape::*};
use crate::makefile::Escapes;
use bstr::{BStr, BString, ByteSlice};
use shadercache_model::{BatchSyntax, Cutoff, FirstPart, TargetSyntax, Toolchain, file_name};
use shadercache_model::{Binding, FilePath, Invocation, OutputKind, Uncacheable};
use shadercache_model::{
    Compiler, OPTIONS_FILE, PersistentWorker, READY_FILE, Samples, WARM_UP_FILE, WarmUp,
};
use shadercache_model::{NotStored, PortableRules, Search, SearchRequest, Word};

pub static COMPILER: Compiler = Compiler {
    names: &["glslang", "glslangValidator"],
    origin: "Debian's glslang-tools, conda-forge's glslang or the Vulkan SDK",
    parse,
    depfile: Some(depfile),
    prints_paths_verbatim: true,
    adapts_to_terminal: false,
    has_clock_macros: false,
    persistent: Some(PersistentWorker {
        start_args: &[],
        warm_up: Some(warm_up),
        // It keeps its options in globals, and calls `exit`.
        reentrant: false,
        reads_uninitialised_memory: true,
        spoiled_by: None,
        samples: Samples {
            files: glslc::CHECK_FILES,
            lines: &[
                &["-V", "-g", "-Iinclude", "warns.frag", "--depfile", "d"],
                &["-V", "fails.vert"],
            ],
        },
    }),
    cutoff: Some(cutoff),
    portable: Some(PortableRules { plan, ..PortableRules::without_includes("Usage: glslang") }),
    help: &["--help"],
    batch: BatchSyntax {
        entry: Some("-e"),
        stage: Some("-S"),
        target: |target| {
            let flags = target.name.map_or(vec!["-V"], |name| vec!["--target-env", name]);
            Ok(TargetSyntax::new(flags, "spv"))
        },
        ..BatchSyntax::COMPILER
    },
    ..Compiler::CAUTIOUS
};

const TABLE: &[Flag] = &[
    ("-o", Separate(1), Writes(OutputKind::File)),
    ("--depfile", Separate(1), Writes(OutputKind::Depfile)),
    ("-I", Joined, Folder),
    ("-D -U -P -u", Joined, Keyed),
    ("-V -V100 -G -G100 -H -R -d", Switch, ShapesTables),
    ("--client --glsl-version --target-env", Separate(1), ShapesTables),
    ("-g -i", Switch, Binds(Binding::Inputs)),
    // Newer releases add the command line and the working folder, which a search of the module finds.
    ("-gV -gVS", Switch, Binds(Binding::CommandLine)),
    ("--absolute-path", Switch, Binds(Binding::WorkingFolder)),
    (
        "-C -O -Od -Os -fhlsl_functionality1 -g0 -l -q -r -s -w -x
         --amb --aml --auto-map-binding --auto-map-bindings --auto-map-locations
         --auto-sampled-textures --bindings-per-resource-type --discard-is-terminate
         --enhanced-msgs --error-column --flatten-uniform-array --flatten-uniform-arrays --fua
         --hlsl-dx-position-w --hlsl-enable-16bit-types --hlsl-iomap --hlsl-iomapper
         --hlsl-iomapping --hlsl-offsets --hlsl-dx9-compatible --invert-y --iy --keep-uncalled --ku
         --lto --nan-clamp --no-link --no-storage-format --nsf --quiet --relax-set-binding-limits
         --relaxed-errors --spirv-dis --spirv-val --suppress-warnings --validate-io
         --reflect-all-block-variables --reflect-all-io-variables --reflect-basic-array-suffix
         --reflect-intermediate-io --reflect-separate-buffers --reflect-shared-std140-ssbo
         --reflect-shared-std140-ubo --reflect-strict-array-suffix --reflect-unwrap-io-blocks",
        Switch,
        Keyed,
    ),
    (
        "-S -e --d --define-macro --entry-point --p --preamble-text --sep
         --source-entrypoint --u --undef-macro --uniform-base --variable-name --vn",
        Separate(1),
        Keyed,
    ),
    (
        "--sacb --set-atomic-counter-block --sbs --set-block-backing --set-block-storage",
        Separate(2),
        Keyed,
    ),
    ("--sdub --set-default-uniform-block", Separate(3), Keyed),
    ("--rsb --resource-set-binding --resource-set-bindings", Counted(set_words), Keyed),
    (
        "--sab --shift-as-binding --shift-as-bindings
         --sbb --shift-ssbo-binding --shift-ssbo-bindings
         --scb --shift-cbuffer-binding --shift-cbuffer-bindings
         --scsb --shift-combined-sampler-binding --shift-combined-sampler-bindings
         --sib --shift-image-binding --shift-image-bindings
         --ssb --shift-sampler-binding --shift-sampler-bindings
         --stb --shift-texture-binding --shift-texture-bindings
         --suavb --shift-uav-binding --shift-uav-bindings
         --sub --shift-ubo-binding --shift-ubo-bindings",
        Counted(shift_words),
        Keyed,
    ),
    (
        "-E -c -h -m -t -v -dumpversion -dumpfullversion --dump-builtin-symbols --help --version",
        Switch,
        TooHard,
    ),
    ("--stdin", Switch, Keyed),
];

/// In the order in which it writes their modules.
const STAGES: &str = "vert tesc tese geom frag comp rgen rint rahit rchit rmiss rcall task mesh";

/// These end the worker class of a job on HLSL, which has tables of its own.
const HLSL_FLAGS: [&str; 3] = ["-D", "-e", "main"];

/// The flags of the preprocessor. `-D` without a name selects HLSL.
const MACRO_FLAGS: &str = "-D -U -P --d --define-macro --u --undef-macro --p --preamble-text";

fn read(args: &[BString]) -> Result<Flags<'_>, Uncacheable> {
    let lower_case = |word: &[u8]| word.starts_with(b"--").then(|| word.to_ascii_lowercase());
    let mut flags = Flags::read_respelled(TABLE, args, lower_case)?;
    for flag in flags.0.iter_mut().filter(|flag| flag.role == Source) {
        if is_configuration(flag.values[0]) {
            flag.role = File;
        }
    }
    if flags.has("--stdin") {
        flags.add_standard_input();
    }
    Ok(flags)
}

fn is_hlsl(flags: &Flags) -> bool {
    flags.all("-D").any(|rest| rest.is_empty())
        || flags.all("").any(|source| source.ends_with(b".hlsl") && !flags.has("-S"))
}

fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    let flags = read(args)?;
    let mut invocation = flags.invocation(Binding::Free)?;
    if flags.has("-gV") || flags.has("-gVS") {
        // Written as numbers, the module hides the folder from that search.
        if ["-x", "--vn", "--variable-name"].iter().any(|flag| flags.has(flag)) {
            invocation.bind(Binding::WorkingFolder);
        } else if invocation.binding < Binding::WorkingFolder {
            invocation.earlier_binding = Some(Binding::WorkingFolder);
            invocation.may_hold_folder = true;
        }
    }
    if is_hlsl(&flags) {
        invocation.worker_class.extend(HLSL_FLAGS.map(BString::from));
    }
    let stages: Vec<_> = invocation
        .sources()
        .filter_map(|source| flags.last("-S").or(stage(source.as_bstr())))
        .collect();
    let modules = STAGES.split(' ').filter(|name| stages.contains(&BStr::new(name)));
    let named = flags.last("-o");
    let modules = modules.map(|name| named.map_or(format!("{name}.spv").into(), BString::from));
    invocation.depfile_targets = modules.collect();
    match named {
        // To glslang this is an ordinary name.
        Some(path) if path == "-" => return Err(Uncacheable::TooHard("-o -")),
        Some(_) => {}
        None => {
            for path in invocation.depfile_targets.clone() {
                invocation.writes(path, OutputKind::File);
            }
        }
    }
    Ok(invocation)
}

/// It puts a slash after every folder, even after one that ends in a slash.
fn plan(request: &SearchRequest) -> Result<Search, NotStored> {
    let flags = read(request.args)?;
    let mut preambles = ["-P", "--p", "--preamble-text"].into_iter().flat_map(|it| flags.all(it));
    if preambles.any(|text| text.contains_str("include")) {
        return Err(NotStored::Unsure("an include on the command line"));
    }
    let mut search = Search::of(request, directives::scan);
    search.ask_for_depfile(&["--depfile"], request);
    let folder = |word: &Word| match word {
        Word::Folder(path) => Some([&path.replace("\\", "/")[..], b"/"].concat().into()),
        _ => None,
    };
    Ok(Search {
        here: "./",
        searches_includers: true,
        folders: request.invocation.words.iter().filter_map(folder).collect(),
        read_depfile: |text| Escapes::THOROUGH.prerequisites(text),
        ..search
    })
}

/// The optimiser runs for `-Os` and for HLSL. With debug information the module holds the source,
/// so it changes with every edit.
fn cutoff(args: &[BString], toolchain: &Toolchain) -> Option<Cutoff> {
    let flags = read(args).ok()?;
    let has_any = |names: &[&str]| names.iter().any(|name| flags.has(name));
    if has_any(&["-Od", "-g", "-gV", "-gVS"]) || !(flags.has("-Os") || is_hlsl(&flags)) {
        return None;
    }
    let options = glslc::optimiser_options(&flags, |flag| {
        MACRO_FLAGS.split(' ').any(|name| name == flag.name) && !flag.values[0].is_empty()
    });
    let mut parts = toolchain.parts.iter();
    if parts.any(|part| file_name(&part.path).starts_with(b"libSPIRV-Tools-opt")) {
        return Some(Cutoff { first_part: FirstPart::UntilOptimiser, options });
    }
    // The optimiser is linked in, as in Debian's build. Under `-Od`, HLSL gets a warning of its own.
    let shows_module = has_any(&["-H", "--spirv-dis", "--spirv-val"]);
    let is_plain = flags.all("").count() == 1 && !flags.all("").any(|it| it.ends_with(b".hlsl"));
    if shows_module || is_hlsl(&flags) || !is_plain {
        return None;
    }
    // `-g0` would strip the module even so.
    let kept = flags.0.iter().filter(|flag| flag.name != "-g0").flat_map(Found::words);
    let first_args = ["-Od".into()].into_iter().chain(kept).collect();
    Some(Cutoff { first_part: FirstPart::WithoutOptimiser(first_args), options })
}

/// The tables depend on the language, its version and the target. A fork builds those that the
/// warm-up has not, so a version that is guessed wrong costs only time.
fn warm_up(worker_class: &[BString], source: &[u8]) -> WarmUp {
    let mut args = worker_class.to_vec();
    let mut text = String::new();
    if !args.ends_with(&HLSL_FLAGS.map(BString::from)) {
        text = glslc::version_line(source) + "\n#extension GL_GOOGLE_include_directive : enable\n";
    }
    args.extend(["-l", OPTIONS_FILE, WARM_UP_FILE].map(BString::from));
    WarmUp { args, source: format!("{text}#include \"{READY_FILE}\"\n") }
}

fn is_configuration(path: &[u8]) -> bool {
    path.ends_with(b".conf")
}

fn stage(source: &BStr) -> Option<&BStr> {
    let stem = source.strip_suffix(b".glsl").or(source.strip_suffix(b".hlsl")).unwrap_or(source);
    stem.rsplit_once_str(".").map(|(_, stage)| stage.as_bstr())
}

fn is_number(word: &BString) -> bool {
    word.first().is_some_and(u8::is_ascii_digit)
}

/// `[stage] number`, or `[stage]` and pairs of a number and a set.
fn shift_words(rest: &[BString]) -> usize {
    let stage = usize::from(!rest.first().is_some_and(is_number));
    let numbers = rest.iter().skip(stage).take_while(|word| is_number(word)).count();
    stage + (numbers - numbers % 2).max(1)
}

/// `set`, or a stage and all words up to the next flag.
fn set_words(rest: &[BString]) -> usize {
    match rest.split_first() {
        Some((stage, more)) if !is_number(stage) => {
            1 + more.iter().take_while(|word| !word.starts_with(b"-")).count()
        }
        _ => 1,
    }
}

/// A line for each module: the sources, then the headers in sorted order.
fn depfile(invocation: &Invocation, files: &[FilePath]) -> Vec<u8> {
    let is_header = |file: &&FilePath| {
        !is_configuration(file) && !invocation.sources().any(|source| source == *file)
    };
    let mut headers: Vec<_> = files.iter().filter(is_header).collect();
    headers.sort();
    let escape = |path: &[u8]| Escapes::THOROUGH.apply(path);
    let mut text = Vec::new();
    for target in &invocation.depfile_targets {
        text.extend(escape(target));
        text.push(b':');
        for file in invocation.sources().chain(headers.iter().copied()) {
            text.push(b' ');
            text.extend(escape(file));
        }
        text.push(b'\n');
    }
    text
}
