//! Qt's shader baker.

use crate::flags::{Flag, Flags, Role::*, Shape::*};
use shadercache_model::{BatchSyntax, Binding, Compiler, OutputKind};

pub static COMPILER: Compiler = Compiler {
    names: &["qsb"],
    origin: "Qt's Shader Tools, or Debian's qt6-shader-baker",
    parse: |args| Flags::read(TABLE, args)?.invocation(Binding::Free),
    variables: &[
        "LANG",
        "LC_ALL",
        "LC_CTYPE",
        "QT_HASH_SEED",
        "QT_LOGGING_CONF",
        "QT_LOGGING_RULES",
        "QT_MESSAGE_PATTERN",
    ],
    // Qt would otherwise order the tables of a shader pack at random.
    default_variables: &[("QT_HASH_SEED", "0")],
    help: &["--help"],
    batch: BatchSyntax { target: |target| target.only("qsb"), ..BatchSyntax::COMPILER },
    adapts_to_terminal: false,
    has_clock_macros: false,
    ..Compiler::CAUTIOUS
};

const TABLE: &[Flag] = &[
    ("-o --output", Separate(1), Writes(OutputKind::File)),
    ("--output=", Joined, Writes(OutputKind::File)),
    ("-O -b -d -p -s --batchable --dump --per-target --qt6 --silent", Switch, Keyed),
    ("-D", JoinedOrSeparate, Keyed),
    (
        "-x --define --extract --glsl --hlsl --msl --qsbversion --view-count --zorder-loc",
        Separate(1),
        Keyed,
    ),
    ("--define= --extract= --glsl= --hlsl= --msl= --zorder-loc=", Joined, Keyed),
    // A pack is compressed, so no search would find the paths in it.
    ("-g", Switch, Binds(Binding::WorkingFolder)),
    // These change their input in place, or start the compilers of other systems.
    ("-c -e -r -t --erase --fxc --metallib --replace", Switch, TooHard),
    ("-h -v --help --help-all --version", Switch, TooHard),
];
