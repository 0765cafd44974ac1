//! The DirectX Shader Compiler, to DXIL and to SPIR-V.

use crate::directives;
use crate::flags::{Flag, Flags, Found, Role::*, Shape::*};
use crate::makefile::{cut_at_last_dot, plain_prerequisites, without_leading_dots};
use crate::shadermake::{shift_flags, switch_flags, versioned_profile};
use bstr::{BString, ByteSlice};
use shadercache_model::{BatchError, BatchSyntax, FileSyntax, TargetRequest, TargetSyntax};
use shadercache_model::{Binding, FilePath, Invocation, OutputKind, Uncacheable};
use shadercache_model::{Compiler, Cutoff, FirstPart, ForkServer, Samples, Toolchain, file_name};
use shadercache_model::{NotStored, PortableRules, Search, SearchRequest};
use shadercache_model::{ShaderMakeFlags, ShaderMakeJob, ShaderMakeSyntax};

pub static COMPILER: Compiler = Compiler {
    names: &["dxc"],
    origin: "the Vulkan SDK, or a release of DirectXShaderCompiler",
    parse,
    variables: &["DXC_DXIL_DLL_PATH", "LANG", "LC_ALL", "LC_CTYPE", "SOURCE_DATE_EPOCH"],
    depfile: Some(depfile),
    fork_server: Some(ForkServer {
        late_libraries: &["libdxcompiler"],
        start_args: &[],
        samples: SAMPLES,
    }),
    cutoff: Some(cutoff),
    portable: Some(PortableRules {
        late_libraries: &["dxcompiler", "dxil"],
        reports_write_errors: true,
        plan,
        ..PortableRules::without_includes("dxc failed")
    }),
    help: &["--help"],
    batch: BatchSyntax {
        entry: Some("-E"),
        stage: Some("-T"),
        files: FileSyntax::Last("-Fo"),
        target: batch_target,
        shadermake: Some(ShaderMakeSyntax { default_target: Some("spirv"), translate: shadermake }),
        ..BatchSyntax::COMPILER
    },
    ..Compiler::CAUTIOUS
};

const SAMPLES: Samples = Samples {
    files: &[
        (
            "warns.hlsl",
            b"#warning mind\nfloat4 main(float4 c : C) : SV_Target { return sin(c); }\n",
        ),
        ("fails.hlsl", b"void main() { undeclared; }\n"),
    ],
    lines: &[&["-T", "ps_6_0", "-Fo", "out", "warns.hlsl"], &["-T", "ps_6_0", "fails.hlsl"]],
};

/// Debug information records the whole command line.
const DEBUG: crate::flags::Role = Binds(Binding::CommandLine);

const TABLE: &[Flag] = &[
    ("-Fo -Fc -Fd -Fe -Fh -getprivate", JoinedOrSeparate, Writes(OutputKind::File)),
    ("-Fre -Frs -Fsh", Separate(1), Writes(OutputKind::File)),
    ("-MF", JoinedOrSeparate, Writes(OutputKind::Depfile)),
    ("-I", JoinedOrSeparate, Folder),
    ("-setprivate -setrootsignature -verifyrootsignature", JoinedOrSeparate, File),
    ("-import-binding-table", Separate(1), File),
    ("-Zi -Zs -Zss -Qembed_debug -Qsource_in_debug_module -Qpdb_in_private -fcgl", Switch, DEBUG),
    ("-fspv-debug=", Joined, DEBUG),
    ("-D -E -T -Vn -denorm -force-rootsig-ver -force_rootsig_ver", JoinedOrSeparate, Keyed),
    (
        "-Cc -Gec -Ges -Gfa -Gfp -Gis -H -Lx -MD -Ni -No -O0 -O1 -O2 -O3 -Od -Vd -Vi -Zpc -Zpr -Zsb
         -Qkeep_reflect_in_dxil -Qstrip_debug -Qstrip_priv -Qstrip_reflect
         -Qstrip_reflect_from_dxil -Qstrip_rootsignature -Qunused-arguments --all-warnings
         -all-resources-bound -all_resources_bound -disable-exception-handling
         -disable-lifetime-markers -disable-payload-qualifiers -enable-16bit-types
         -enable-lifetime-markers -enable-payload-qualifiers -export-shaders-only
         -extractrootsignature -fdiagnostics-color -fdiagnostics-show-option -fdisable-loc-tracking
         -ffinite-math-only -flegacy-macro-expansion -flegacy-resource-reservation
         -fnew-inlining-behavior -fno-diagnostics-show-option -fno-finite-math-only
         -force-zero-store-lifetimes -ignore-line-directives -ignore-opt-semdefs
         -no-legacy-cbuf-layout -no-warnings -nologo -not_use_legacy_cbuf_load -pack-optimized
         -pack-prefix-stable -pack_optimized -pack_prefix_stable -preserve-intermediate-values
         -res-may-alias -res_may_alias",
        Switch,
        Keyed,
    ),
    (
        "-HV -auto-binding-space -binding-table-define -default-linkage -exports -ignore-semdef
         -memdep-block-scan-limit -opt-disable -opt-enable -override-semdef -precise-output
         -rootsig-define -select-validator -validator-version -fspv-max-id",
        Separate(1),
        Keyed,
    ),
    // Diagnostics in another encoding would hide their paths.
    ("-encoding", Separate(1), DEBUG),
    (
        "-spirv -metal -fspv-enable-maximal-reconvergence -fspv-fix-func-call-arguments
         -fspv-flatten-resource-arrays -fspv-preserve-bindings -fspv-preserve-interface
         -fspv-print-all -fspv-reduce-load-size -fspv-reflect -fspv-use-descriptor-heap
         -fspv-use-emulated-heap -fspv-use-legacy-buffer-matrix-order
         -fspv-use-unknown-image-format -fspv-use-vulkan-memory-model
         -fvk-allow-rwstructuredbuffer-arrays -fvk-auto-shift-bindings -fvk-invert-y
         -fvk-support-nonzero-base-instance -fvk-support-nonzero-base-vertex -fvk-use-dx-layout
         -fvk-use-dx-position-w -fvk-use-gl-layout -fvk-use-scalar-layout",
        Switch,
        Keyed,
    ),
    (
        "-Oconfig= -W -fdiagnostics-format= -ferror-limit= -fspv-entrypoint-name= -fspv-extension=
         -fspv-target-env= -fvk-stage-io-order=",
        Joined,
        Keyed,
    ),
    (
        "-fvk-b-shift -fvk-s-shift -fvk-t-shift -fvk-u-shift -fvk-bind-counter-heap
         -fvk-bind-globals -fvk-bind-resource-heap -fvk-bind-sampler-heap -opt-select",
        Separate(2),
        Keyed,
    ),
    ("-fvk-bind-register -vkbr", Separate(4), Keyed),
    (
        "-? -M -Odump -P -ast-dump -dumpbin -external -external-fn -ftime-report -ftime-trace -help
         -link -recompile --help --help-hidden --version -Fi -Po -ast-dump-implicit -print-after
         -print-after-all -print-before -print-before-all -skip-serialization -v -verbose -verify",
        Switch,
        TooHard,
    ),
    ("-ftime-trace= -ftime-trace-granularity= -verify=", Joined, TooHard),
];

fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    let flags = Flags::read_respelled(TABLE, args, with_dash)?.without_empty_words();
    let mut invocation = flags.invocation(Binding::Free)?;
    // To dxc this is an ordinary name.
    if flags.0.iter().any(|flag| matches!(flag.role, Writes(_)) && flag.values[0] == "-") {
        return Err(Uncacheable::TooHard("an output named -"));
    }
    if let Some(path) = flags.last("-Fd") {
        // The object names its PDB.
        invocation.bind(Binding::CommandLine);
        for output in invocation.outputs.iter_mut().filter(|output| output.path == path) {
            output.kind = if path.ends_with(b"/") { OutputKind::Folder } else { OutputKind::File };
        }
    }
    let source = invocation.sources().last().map(BString::from).unwrap_or_default();
    if flags.has("-MD") && !flags.has("-MF") {
        invocation.writes(cut_at_last_dot(&source, ".d"), OutputKind::Depfile);
    }
    invocation.depfile_targets = vec![flags.last("-Fo").map_or(source, BString::from)];
    Ok(invocation)
}

/// Asked for a depfile, it writes nothing else, so a second run lists the files. Some releases
/// then leave out the target's macros, and may list other headers than the compile has read.
fn plan(request: &SearchRequest) -> Result<Search, NotStored> {
    let flags = Flags::read_respelled(TABLE, request.args, with_dash)?.without_empty_words();
    if request.variables.iter().any(|variable| variable.name == "DXC_DXIL_DLL_PATH") {
        return Err(NotStored::Unsure("DXC_DXIL_DLL_PATH"));
    }
    let mut search = Search::of(request, directives::scan);
    search.sources.retain(|source| !source.is_empty());
    if !flags.has("-MD") && !flags.has("-MF") {
        let is_for_output = |flag: &&Found| {
            matches!(flag.role, Writes(_)) || matches!(flag.name, "-Vn" | "-no-warnings" | "-W")
        };
        let kept = flags.0.iter().filter(|flag| !is_for_output(flag)).flat_map(Found::words);
        let listing = ["-Werror=date-time", "-MD", "-MF"].map(BString::from);
        search.listing_args = Some(kept.chain(listing).chain([request.depfile.into()]).collect());
        search.depfiles = vec![request.depfile.into()];
    }
    Ok(Search {
        preamble: directives::definitions(&flags, "-D"),
        searches_includers: true,
        read_depfile: plain_prerequisites,
        lists_every_file: false,
        ..search
    })
}

/// These read macros after the preprocessor has run, or list the files and lines of the source.
const NEEDS_SOURCE: &str = "-H -MD -MF -Fe -Vi -binding-table-define -extractrootsignature
    -getprivate -ignore-opt-semdefs -ignore-semdef -override-semdef -rootsig-define";

/// Its front end is half of a compile, so the cutoff comes before it. A dxc whose `-P` ignores
/// the target knows no `-Fi`, and fails.
fn cutoff(args: &[BString], _: &Toolchain) -> Option<Cutoff> {
    let flags = Flags::read_respelled(TABLE, args, with_dash).ok()?.without_empty_words();
    let invocation = parse(args).ok()?;
    if invocation.binding != Binding::Free
        || invocation.outputs.is_empty()
        || flags.0.iter().any(|flag| flag.role == File)
        || NEEDS_SOURCE.split_ascii_whitespace().any(|name| flags.has(name))
        // Its entry point is a macro.
        || flags.all("-T").any(|profile| profile.starts_with(b"rootsig"))
    {
        return None;
    }
    let option = |flag: &Found| match flag.role {
        Folder => Vec::new(),
        Source => vec![file_name(flag.values[0]).into()],
        Writes(_) => vec![flag.name.into()],
        // `#pragma pack_matrix` is expanded only by the parser.
        _ if flag.name == "-D" && !flag.values[0].contains_str("_major") => Vec::new(),
        _ => flag.words(),
    };
    // `-P` warns of these.
    let is_for_output = |flag: &&Found| {
        matches!(flag.role, Writes(_)) || matches!(flag.name, "-Vn" | "-no-warnings")
    };
    let kept = flags.0.iter().filter(|flag| !is_for_output(flag)).flat_map(Found::words);
    // An old `-P` would take the next word for its output.
    let first_args = kept.chain(["-Fi", "-", "-P", "-Fi"].map(BString::from)).collect();
    let options = flags.0.iter().flat_map(option).collect();
    Some(Cutoff { first_part: FirstPart::Preprocessor(first_args), options })
}

/// `/Fo` is `-Fo` on Linux too, but `/Work/a.hlsl` is no warning flag.
fn with_dash(word: &[u8]) -> Option<Vec<u8>> {
    let name = word.strip_prefix(b"/")?;
    (name == b"WX" || !name.starts_with(b"W")).then(|| [b"-", name].concat())
}

/// A file a line, with nothing escaped.
fn depfile(invocation: &Invocation, files: &[FilePath]) -> Vec<u8> {
    let files = files.iter().map(|file| without_leading_dots(file));
    [&invocation.depfile_targets.concat(), &b": "[..], &bstr::join(" \\\n ", files), b"\n"].concat()
}

fn batch_target(target: &TargetRequest) -> Result<TargetSyntax, BatchError> {
    match target.name {
        Some("spirv") => Ok(TargetSyntax::new(["-spirv"], "spv")),
        Some("dxil") | None => Ok(TargetSyntax::new(None::<&str>, "dxil")),
        Some(other) => {
            Err(BatchError::UnknownTarget("dxc's targets are spirv and dxil", other.into()))
        }
    }
}

const SHADERMAKE_SWITCHES: &[(&str, &str)] = &[
    ("--WX", "-WX"),
    ("--allResourcesBound", "-all_resources_bound"),
    ("--matrixRowMajor", "-Zpr"),
    ("--hlsl2021", "-HV 2021"),
    ("--PDB", "-Zi -Zsb"),
    ("--embedPDB", "-Zi -Zsb -Qembed_debug"),
];

fn shadermake(job: &ShaderMakeJob) -> Result<ShaderMakeFlags, BatchError> {
    let mut flags = vec![if job.level == 0 { "-Od".into() } else { format!("-O{}", job.level) }];
    if job.model >= (6, 2) {
        flags.push("-enable-16bit-types".into());
    }
    flags.extend(switch_flags(job, SHADERMAKE_SWITCHES));
    if job.is_spirv {
        flags.push(format!("-fspv-target-env=vulkan{}", job.vulkan_version));
        flags.extend(job.memory_layout.map(|layout| format!("-fvk-use-{layout}-layout")));
        flags.extend(job.extensions.iter().map(|name| format!("-fspv-extension={name}")));
        flags.extend(shift_flags(job));
    } else {
        flags.extend(switch_flags(job, &[("--stripReflection", "-Qstrip_reflect")]));
        if job.switches.contains(&"--PDB") {
            flags.extend(["-Fd".into(), job.pdb_folder.clone()]);
        }
    }
    Ok(ShaderMakeFlags { stage: Some(versioned_profile(job)), names_entry: true, flags })
}
