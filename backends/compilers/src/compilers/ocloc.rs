//! Intel's offline compiler of OpenCL C and SPIR-V for its GPUs.

use crate::flags::{Flag, Flags, Role::*, Shape::*};
use bstr::{BStr, BString, ByteSlice};
use shadercache_model::{BatchError, BatchSyntax, Binding, Compiler, Invocation, OutputKind};
use shadercache_model::{Uncacheable, file_name, joined};

pub static COMPILER: Compiler = Compiler {
    names: &["ocloc"],
    origin: "Intel's compute runtime, or Debian's intel-opencl-icd",
    parse,
    variables: &["IGC_*", "NEO*"],
    help: &["compile", "--help"],
    batch: BatchSyntax { target: |_| Err(BatchError::NoOutput), ..BatchSyntax::COMPILER },
    adapts_to_terminal: false,
    own_files: &["/IntelIGC/debugFlags/Options.txt"],
    ..Compiler::CAUTIOUS
};

const TABLE: &[Flag] = &[
    ("-file", Separate(1), Source),
    ("-out_dir", Separate(1), Writes(OutputKind::Folder)),
    (
        "--format -config -device -internal_options -options -output -revision_id",
        Separate(1),
        Keyed,
    ),
    (
        "-32 -64 -cpp_file -exclude_ir -force_stos_opt -gen_file -llvm_input -output_no_suffix -q
         -spirv_input -spv_only",
        Switch,
        Keyed,
    ),
    // These keep a cache of their own, or give the outputs other names.
    ("--help --version -allow_caching -cache_dir -llvm_text -options_name", Switch, TooHard),
];

/// Debian 12's release names its outputs after these, and later ones after the device.
const FAMILIES: &str = "Gen8core Gen9core Gen9lp Gen11lp Gen12LPlp XE_HP_COREcore XE_HPG_COREdg2 \
    XE_HPC_COREpvc";

/// The outputs are listed name by name, or else a farm could write any file in their folder.
fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    let flags = Flags::read(TABLE, args.strip_prefix(&["compile".into()]).unwrap_or(args))?;
    if flags.has("") {
        return Err(Uncacheable::TooHard("a command of ocloc other than compile"));
    }
    let mut invocation = flags.invocation(Binding::Free)?;
    let mut options = flags.all("-options").flat_map(|options| options.split_str(" "));
    let has_debug = options.any(|option| option.starts_with(b"-g"));
    if has_debug {
        invocation.bind(Binding::WorkingFolder);
    }
    let source = flags.last("-file").ok_or(Uncacheable::NoSource)?;
    let name = file_name(source);
    let stem = name.rsplit_once_str(".").map_or(name, |(stem, _)| stem);
    let folder = invocation.outputs.pop().map(|output| output.path).unwrap_or_default();
    let start = joined(&folder, flags.last("-output").map_or(stem, |name| name));
    let mut starts = vec![start.to_vec()];
    if !flags.has("-output_no_suffix") {
        let suffixes = FAMILIES.split(' ').map(BStr::new).chain(flags.last("-device"));
        starts.extend(suffixes.map(|suffix| [&start[..], suffix].join(&b'_')));
    }
    let ends = [
        (".bin", true),
        (".spv", true),
        (".gen", flags.has("-gen_file")),
        (".cpp", flags.has("-cpp_file")),
        (".dbg", has_debug),
    ];
    let mut paths = Vec::new();
    // For several devices, `-output` names one archive.
    if flags.has("-output") || flags.has("-output_no_suffix") {
        paths.push(start.to_vec());
    }
    for (end, _) in ends.iter().filter(|(_, is_possible)| *is_possible) {
        paths.extend(starts.iter().map(|start| [&start[..], end.as_bytes()].concat()));
    }
    for path in paths.into_iter().filter(|path| path.as_bstr() != source) {
        invocation.writes(path, OutputKind::File);
    }
    Ok(invocation)
}
