//! clang, on OpenCL C, C++ for OpenCL, and the device code of CUDA and HIP. Apple's `metal`, `hipcc`
//! and `occ` build on its table.

use super::clang_search::{self, ESCAPES};
use super::{nvidia, response_file};
use crate::flags::{Flag, Flags, Found, Role::*, Shape::*};
use crate::makefile::{with_extension, without_leading_dots};
use bstr::{BStr, BString, ByteSlice};
use shadercache_model::{
    BatchError, BatchSyntax, Binding, Compiler, Cutoff, FilePath, FirstPart, ForkServer,
    Invocation, NotStored, Output, OutputKind, PortableRules, Samples, TargetRequest, TargetSyntax,
    Toolchain, Uncacheable, Word, Writing, file_name,
};

pub static COMPILER: Compiler = Compiler {
    names: &["clang", "clang++"],
    origin: "Debian's clang-22",
    parse,
    variables: VARIABLES,
    depfile: Some(depfile),
    writing,
    response_file: Some(response_file::read_as_llvm),
    fork_server: Some(ForkServer { late_libraries: &[], start_args: &[], samples: SAMPLES }),
    without_working_folder: &[DEBUG_FOLDER, "."],
    cutoff: Some(cutoff),
    portable: Some(PortableRules {
        query: |args| clang_search::query(&self_contained(args)?),
        plan: |request| clang_search::plan(&self_contained(request.args)?, request),
        ..PortableRules::without_includes(clang_search::SIGNATURE)
    }),
    batch: BatchSyntax { target: batch_target, ..BatchSyntax::COMPILER },
    ..Compiler::CAUTIOUS
};

const DEBUG_FOLDER: &str = "-fdebug-compilation-dir";

/// `uint` comes from a header that clang finds by its own path.
const SAMPLES: Samples = Samples {
    files: &[
        ("warns.cl", b"#warning mind\nkernel void k(global uint *o) { *o *= 3; }\n"),
        ("fails.cl", b"kernel void k() { undeclared; }\n"),
    ],
    lines: &[
        &["-c", "-emit-llvm", "--target=spir64", "-MD", "warns.cl"],
        &["-c", "-emit-llvm", "--target=spir64", "fails.cl"],
    ],
};

pub const VARIABLES: &[&str] = &[
    "CCC_OVERRIDE_OPTIONS",
    "CC_LOG_DIAGNOSTICS",
    "CC_PRINT_HEADERS",
    "CC_PRINT_HEADERS_FORMAT",
    "CC_PRINT_INTERNAL_STAT",
    "CC_PRINT_OPTIONS",
    "CC_PRINT_PROC_STAT",
    "CLANG_NO_DEFAULT_CONFIG",
    "COMPILER_PATH",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "CUDA_PATH",
    "C_INCLUDE_PATH",
    "DEVELOPER_DIR",
    "FORCE_CLANG_DIAGNOSTICS_CRASH",
    "HIP_DEVICE_LIB_PATH",
    "HIP_PATH",
    "IPHONEOS_DEPLOYMENT_TARGET",
    "LLVM_OVERRIDE_PRODUCER",
    "MACOSX_DEPLOYMENT_TARGET",
    "NO_COLOR",
    "OBJCPLUS_INCLUDE_PATH",
    "OBJC_INCLUDE_PATH",
    "RC_DEBUG_OPTIONS",
    "RC_DEBUG_PREFIX_MAP",
    "ROCM_PATH",
    "SDKROOT",
    "SOURCE_DATE_EPOCH",
    "TVOS_DEPLOYMENT_TARGET",
    "XROS_DEPLOYMENT_TARGET",
];

pub const TABLE: &[Flag] = &[
    ("-o", JoinedOrSeparate, Writes(OutputKind::File)),
    ("-MF", JoinedOrSeparate, Writes(OutputKind::Depfile)),
    ("-MQ -MT", JoinedOrSeparate, DepfileTarget),
    ("-I -idirafter -iquote -isysroot -isystem", JoinedOrSeparate, Folder),
    // These are looked for along the include path too, so their spelling counts.
    ("-include -imacros", Separate(1), Keyed),
    ("-D -U -x", JoinedOrSeparate, Keyed),
    ("-target -mllvm", Separate(1), Keyed),
    (DEBUG_FOLDER, Separate(1), Keyed),
    ("-Xclang", Counted(front_end_words), Keyed),
    (
        "-g -g1 -g2 -g3 -gcolumn-info -gdwarf -gdwarf-2 -gdwarf-3 -gdwarf-4 -gdwarf-5 -gembed-source
         -gline-directives-only -gline-tables-only -gno-column-info -gstrict-dwarf
         -fdiagnostics-absolute-paths",
        Switch,
        Binds(Binding::WorkingFolder),
    ),
    (
        "-c -S -MD -MMD -MP -g0 -m32 -m64 -w -O -O0 -O1 -O2 -O3 -Ofast -Og -Os -Oz -emit-llvm
         -no-canonical-prefixes -nobuiltininc -nocudainc -nocudalib -nogpuinc -nogpulib -nostdinc
         -nostdlib -nostdlibinc -pedantic -pedantic-errors -pipe -Qunused-arguments
         --no-default-config -mcumode -mno-cumode -mwavefrontsize64 -mno-wavefrontsize64
         -cl-denorms-are-zero -cl-fast-relaxed-math -cl-finite-math-only
         -cl-fp32-correctly-rounded-divide-sqrt -cl-kernel-arg-info -cl-mad-enable
         -cl-no-signed-zeros -cl-no-stdinc -cl-opt-disable -cl-single-precision-constant
         -cl-strict-aliasing -cl-uniform-work-group-size -cl-unsafe-math-optimizations
         -fPIC -fpic -fno-pic -fapprox-func -fassociative-math -fblocks -fbuiltin -fno-builtin
         -fcolor-diagnostics -fno-color-diagnostics -fno-caret-diagnostics -fconvergent-functions
         -fdata-sections -fdeclare-opencl-builtins -fdiagnostics-color -fdiscard-value-names
         -fno-discard-value-names -fno-exceptions -ffast-math -fno-fast-math -ffinite-math-only
         -ffreestanding -ffunction-sections -fgnu89-inline -finclude-default-header
         -finline-functions -fno-inline -fno-inline-functions -fintegrated-as
         -fintegrated-objemitter -fno-integrated-objemitter -fmath-errno -fno-math-errno
         -freciprocal-math -fno-rtti -fno-signed-zeros -fslp-vectorize -fno-slp-vectorize
         -fno-stack-protector -fstrict-aliasing -fno-strict-aliasing -funroll-loops
         -fno-unroll-loops -funsafe-math-optimizations -fvectorize -fno-vectorize -fwrapv",
        Switch,
        Keyed,
    ),
    (
        "--cuda-feature= --cuda-path= --rocm-device-lib-path= --rocm-path= --sysroot= --target= -W
         -cl-ext= -cl-std= -fdebug-compilation-dir= -fdebug-prefix-map= -fdenormal-fp-math=
         -fdiagnostics-color= -ferror-limit= -ffile-prefix-map= -ffp-contract= -ffp-model=
         -fmacro-prefix-map= -fmessage-length= -fno-builtin- -fvisibility= -march=
         -mcode-object-version= -mcpu= -mtune= -std=",
        Joined,
        Keyed,
    ),
    ("-Wa, -Wl, -Wp, -fmodules -ftime- -save-temps -object", Joined, TooHard),
    ("-### -E -M -MM -fsyntax-only -include-pch -v --help --version", Switch, TooHard),
];

/// What CUDA and HIP add to [`TABLE`].
pub const GPU_TABLE: &[Flag] = &[
    (
        "--cuda-device-only --offload-device-only --cuda-noopt-device-debug --gpu-bundle-output
         --no-gpu-bundle-output --no-cuda-version-check -nohipwrapperinc -fcuda-short-ptr
         -fcuda-flush-denormals-to-zero -fgpu-flush-denormals-to-zero -fgpu-approx-transcendentals
         -fcuda-approx-transcendentals -fgpu-allow-device-init -fgpu-defer-diag -fgpu-rdc
         -fno-gpu-rdc -fhip-fp32-correctly-rounded-divide-sqrt -fhip-kernel-arg-name
         -fno-hip-fp32-correctly-rounded-divide-sqrt -munsafe-fp-atomics -mno-unsafe-fp-atomics",
        Switch,
        Keyed,
    ),
    (
        "--cuda-gpu-arch= --offload-arch= --gpu-max-threads-per-block= --hip-device-lib=
         --hip-device-lib-path= --hip-path= --hip-version= --ptxas-path= -cuid=
         -fgpu-default-stream= -fuse-cuid=",
        Joined,
        Keyed,
    ),
    ("-Xcuda-ptxas", Separate(1), Keyed),
];

/// What may follow `-Xclang`.
const FRONT_END_SWITCHES: &str = "-disable-O0-optnone -disable-llvm-optzns -disable-llvm-passes
    -emit-llvm-bc -fdeclare-opencl-builtins -finclude-default-header -fnative-half-type
    -fnative-half-arguments-and-returns -no-opaque-pointers -opaque-pointers";
const FRONT_END_PAIRS: &str = "-mlink-bitcode-file -mlink-builtin-bitcode -target-feature";

fn is_among(names: &str, word: &[u8]) -> bool {
    names.split_ascii_whitespace().any(|name| name.as_bytes() == word)
}

fn front_end_words(rest: &[BString]) -> usize {
    match rest {
        [flag, again, ..] if is_among(FRONT_END_PAIRS, flag) && again == "-Xclang" => 3,
        _ => 1,
    }
}

/// Refuses the values that ask for more than the table can tell.
pub fn check_values(flags: &Flags) -> Result<(), Uncacheable> {
    let known = |word: &BStr| {
        word.starts_with(b"-cl-")
            || is_among(FRONT_END_SWITCHES, word)
            || is_among(FRONT_END_PAIRS, word)
    };
    if let Some(word) = flags.all("-Xclang").find(|word| !known(word)) {
        return Err(Uncacheable::UnknownFlag([b"-Xclang ", word.as_bytes()].concat().into()));
    }
    let reports = ["time", "stats", "print", "debug", "dump", "track"];
    if flags.all("-mllvm").any(|word| reports.iter().any(|part| word.contains_str(part))) {
        return Err(Uncacheable::TooHard("a report from -mllvm"));
    }
    let processors = ["-march=", "-mcpu=", "-mtune=", "--cuda-gpu-arch=", "--offload-arch="];
    if processors.iter().flat_map(|name| flags.all(name)).any(|cpu| cpu.starts_with(b"native")) {
        return Err(Uncacheable::TooHard("a native processor"));
    }
    Ok(())
}

fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    let is_kernel = |word: &BString| word.ends_with(b".cl") || word.ends_with(b".clcpp");
    let names_language = |word: &BString| is_among("cl clcpp -xcl -xclcpp", word);
    if args.iter().any(|word| is_among("--cuda-device-only --offload-device-only", word)) {
        let table = constcat::concat_slices!([Flag]: TABLE, GPU_TABLE);
        return device_invocation(&Flags::read(table, args)?.without_empty_words());
    }
    // Asked first, so that a C build does not count each of its flags as a reason.
    if !args.iter().any(|word| is_kernel(word) || names_language(word)) {
        return Err(Uncacheable::TooHard("clang on other languages than OpenCL"));
    }
    let flags = Flags::read(TABLE, args)?.without_empty_words();
    let ending = match (flags.has("-S"), flags.has("-c"), flags.has("-emit-llvm")) {
        (true, _, true) => ".ll",
        (true, _, false) => ".s",
        (false, true, true) => ".bc",
        (false, true, false) => ".o",
        (false, false, _) => return Err(Uncacheable::TooHard("linking")),
    };
    // Every module names its source.
    let mut invocation = invocation(&flags, Binding::Inputs, ending)?;
    if hides_working_folder(&flags) {
        invocation.binding = invocation.binding.min(Binding::CommandLine);
    }
    Ok(invocation)
}

/// Device code of CUDA and HIP has flags that this table lacks.
fn self_contained(args: &[BString]) -> Result<Flags<'_>, NotStored> {
    let flags = Flags::read(TABLE, args).map_err(|_| clang_search::NEEDS_TOOLKIT)?;
    clang_search::check_self_contained(&flags).map(|()| flags.without_empty_words())
}

fn is_opencl(flags: &Flags) -> bool {
    flags.last("-x").map_or_else(
        || flags.all("").all(|source| source.ends_with(b".cl") || source.ends_with(b".clcpp")),
        |language| language.starts_with(b"cl"),
    )
}

fn hides_working_folder(flags: &Flags) -> bool {
    let shows_it = ["-fdebug-compilation-dir=", "-fdiagnostics-absolute-paths"];
    is_opencl(flags)
        && flags.last(DEBUG_FOLDER).is_some_and(|folder| folder == ".")
        && !shows_it.iter().any(|flag| flags.has(flag))
}

/// The front end leaves out the static functions that nothing calls. With debug information, its
/// module changes with every edit.
fn cutoff(args: &[BString], _: &Toolchain) -> Option<Cutoff> {
    let flags = Flags::read(TABLE, args).ok()?.without_empty_words();
    let invocation = parse(args).ok()?;
    let level = flags.0.iter().rfind(|flag| flag.name.starts_with("-O"));
    let skips_or_links =
        |word: &BStr| word.starts_with(b"-disable-llvm") || word.starts_with(b"-mlink");
    // CUDA and HIP run a front end for each device.
    if !is_opencl(&flags)
        || invocation.binding != Binding::Inputs
        || flags.last("-o").is_some_and(|path| path == "-")
        || level.is_some_and(|flag| flag.name == "-O0")
        || flags.has("-cl-opt-disable")
        || flags.all("-Xclang").any(skips_or_links)
    {
        return None;
    }
    let option = |flag: &Found| match flag.role {
        Folder => Vec::new(),
        Writes(_) | DepfileTarget => vec![flag.name.into()],
        _ if matches!(flag.name, "-D" | "-U") => Vec::new(),
        _ => flag.words(),
    };
    let is_for_output =
        |flag: &&Found| matches!(flag.role, Writes(_) | DepfileTarget) || flag.name == "-S";
    let kept = flags.0.iter().filter(|flag| !is_for_output(flag));
    let mut first_args: Vec<_> = kept.flat_map(Found::words).collect();
    // The depfile and its target would otherwise be named after this command's output.
    for depfile in invocation.outputs.iter().filter(|output| output.kind == OutputKind::Depfile) {
        first_args.extend(["-MF".into(), depfile.path[..].into()]);
        let targets = invocation.depfile_targets.iter();
        first_args.extend(targets.flat_map(|target| ["-MT".into(), target.clone()]));
    }
    first_args
        .extend(["-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-o"].map(BString::from));
    let options = flags.0.iter().flat_map(option).collect();
    Some(Cutoff { first_part: FirstPart::FrontEnd(first_args), options })
}

/// The invocation for the device code of CUDA or HIP.
pub fn device_invocation(flags: &Flags) -> Result<Invocation, Uncacheable> {
    // The default name depends on the target and on the release, and each target gets a file.
    if !flags.has("-o") {
        return Err(Uncacheable::TooHard("device code without -o"));
    }
    if flags.last("-fuse-cuid=").is_some_and(|kind| kind == "random") {
        return Err(Uncacheable::TooHard("a result with a random name"));
    }
    // Symbols get a hash of the source's real path and of the whole command line.
    invocation(flags, Binding::WorkingFolder, "")
}

/// The invocation of a driver that compiles one source, by default to a file with that `ending`.
pub fn invocation(
    flags: &Flags,
    binding: Binding,
    ending: &str,
) -> Result<Invocation, Uncacheable> {
    check_values(flags)?;
    let mut invocation = flags.invocation(binding)?;
    let [source] = flags.all("").collect::<Vec<_>>()[..] else {
        return Err(Uncacheable::TooHard("more than one source"));
    };
    let output = flags.last("-o").map_or(with_extension(file_name(source), ending), BString::from);
    if !flags.has("-o") {
        invocation.writes(output.clone(), OutputKind::File);
    }
    if (flags.has("-MD") || flags.has("-MMD")) && !flags.has("-MF") {
        invocation.writes(with_extension(&output, ".d"), OutputKind::Depfile);
    }
    if flags.last("-MF").is_some_and(|path| path == "-") {
        invocation.bind(Binding::CommandLine);
    }
    let quoted = |target: &[u8]| BString::from(ESCAPES.apply(target));
    let targets = flags.0.iter().filter(|flag| flag.role == DepfileTarget);
    invocation.depfile_targets = targets
        .map(|flag| if flag.name == "-MQ" { quoted(flag.values[0]) } else { flag.values[0].into() })
        .collect();
    if invocation.depfile_targets.is_empty() {
        let object = flags.last("-o").map_or(with_extension(&output, ".o"), BString::from);
        invocation.depfile_targets.push(quoted(&object));
    }
    Ok(invocation)
}

/// Its result goes through a temporary file, unless ptxas or the offload bundler writes it. Its
/// depfile does not.
pub fn writing(_: &Invocation, output: &Output, content: &[u8]) -> Writing {
    let head = &content[..content.len().min(64)];
    let is_bundle = head.contains_str("__CLANG_OFFLOAD_BUNDLE__");
    let is_rewritten = output.kind == OutputKind::Depfile || is_bundle || nvidia::is_cubin(head);
    if is_rewritten { Writing::Rewrite } else { Writing::Replace }
}

/// One rule, wrapped at 75 columns, and with `-MP` an empty rule for each header.
pub fn depfile(invocation: &Invocation, files: &[FilePath]) -> Vec<u8> {
    const WIDTH: usize = 75;
    let has = |flag: &str| invocation.words.contains(&Word::Text(format!("{flag} ").into()));
    let listed = |file: &&FilePath| !has("-MMD") || !file.contains_str("/lib/clang/");
    let files: Vec<_> =
        files.iter().filter(listed).map(|file| without_leading_dots(file)).collect();
    let (mut text, mut column) = (Vec::new(), 0);
    for target in &invocation.depfile_targets {
        let (gap, start) = match column {
            0 => ("", 0),
            _ if column + target.len() + 2 > WIDTH => (" \\\n  ", 2),
            _ => (" ", column + 1),
        };
        text.extend([gap.as_bytes(), target].concat());
        column = start + target.len();
    }
    text.push(b':');
    column += 1;
    for file in &files {
        if column + file.len() + 3 > WIDTH {
            text.extend(b" \\\n ");
            column = 2;
        }
        text.push(b' ');
        text.extend(ESCAPES.apply(file));
        column += file.len() + 1;
    }
    text.push(b'\n');
    for file in files.iter().skip(1).filter(|_| has("-MP")) {
        text.extend(ESCAPES.apply(file));
        text.extend(b":\n");
    }
    text
}

fn batch_target(target: &TargetRequest) -> Result<TargetSyntax, BatchError> {
    let mut syntax = (BatchSyntax::COMPILER.target)(target)?;
    if matches!(target.name, Some("spir" | "spir64")) {
        syntax.flags.push("-emit-llvm".into());
        syntax.extension = "bc".into();
    }
    if !target.args.iter().any(|word| word == "-S") {
        syntax.flags.push("-c".into());
    }
    Ok(syntax)
}
