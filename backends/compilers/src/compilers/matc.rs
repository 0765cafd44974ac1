//! Filament's material compiler.

use crate::flags::{Flag, Flags, Role::*, Shape::*};
use shadercache_model::{BatchSyntax, Binding, Compiler, OutputKind};

pub static COMPILER: Compiler = Compiler {
    names: &["matc"],
    origin: "Filament, or Debian's libfilament-tools",
    parse: |args| Flags::read(TABLE, args)?.invocation(Binding::Free),
    help: &["--help"],
    batch: BatchSyntax { target: |target| target.only("filamat"), ..BatchSyntax::COMPILER },
    adapts_to_terminal: false,
    has_clock_macros: false,
    ..Compiler::CAUTIOUS
};

const TABLE: &[Flag] = &[
    ("-o", JoinedOrSeparate, Writes(OutputKind::File)),
    ("--output", Separate(1), Writes(OutputKind::File)),
    ("--output=", Joined, Writes(OutputKind::File)),
    ("-S -w --optimize-size --raw", Switch, Keyed),
    ("-D -V -a -f -p -r", JoinedOrSeparate, Keyed),
    ("--api --define --output-format --platform --reflect --variant-filter", Separate(1), Keyed),
    ("--api= --define= --output-format= --platform= --reflect= --variant-filter=", Joined, Keyed),
    // Shaders that are not optimised keep their `#line` directives.
    ("-E -d -g --debug --optimize-none --preprocessor-only", Switch, Binds(Binding::WorkingFolder)),
    // Its threads print in any order.
    ("-t --print", Switch, TooHard),
    ("-h -v --help --license --version", Switch, TooHard),
];
