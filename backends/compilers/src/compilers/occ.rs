//! libfloor's own offline compiler behind the launcher. Not tested against the real one.

use super::clang;
use crate::flags::{Flag, Flags, Role::*, Shape::*};
use crate::makefile::cut_at_last_dot;
use bstr::{BString, ByteSlice};
use shadercache_model::{Binding, Invocation, OutputKind, Uncacheable, Word};
use shadercache_model::{Compiler, Writing};

pub static COMPILER: Compiler = Compiler {
    names: &["occ"],
    origin: "libfloor's offline compiler",
    parse,
    variables: clang::VARIABLES,
    writing: |_, _, _| Writing::Unknown,
    hides_failure: true,
    logs: &["occ.txt"],
    batch: crate::occ::BATCH_SYNTAX,
    ..Compiler::CAUTIOUS
};

const TABLE: &[Flag] = &[
    ("--src", Separate(1), Source),
    ("--out --spirv-text --cuda-sass", Separate(1), Writes(OutputKind::File)),
    (
        "--cl-std --config --cuda-max-registers --cuda-sdk --depth-compare --fubar --fubar-options
         --image-rw --metal-std --ptx-version --simd-width --sub-target --target --vulkan-std",
        Separate(1),
        Keyed,
    ),
    (
        "--32-bit-float-atomics --64-bit-atomics --assert --barycentric-coord --cuda-no-short-ptr
         --debug-preprocess-condense --debug-preprocess-preserve-comments --emit-debug-info
         --error-on-alloca --error-on-ptr-int-casts --error-on-ptr-type-alloca --ext-64-bit-atomics
         --fubar-compress --mesh-shading --metal-restrictive-vectorization --no-double
         --no-vulkan-subgroup-uniform-cf --soft-printf --sub-groups --vulkan-low-ds --vulkan-low-iub
         --vulkan-ptr-workarounds --vulkan-untyped-pointers --warnings --with-double --workarounds",
        Switch,
        Keyed,
    ),
    (
        "--spirv-opt",
        Counted(|rest| rest.first().is_some_and(|word| !word.starts_with(b"-")).into()),
        Keyed,
    ),
    // The messages of -v and -vv carry the time.
    ("-v -vv --fubar-dis --fubar-pch --help --test --test-bin --version", Switch, TooHard),
];

fn parse(args: &[BString]) -> Result<Invocation, Uncacheable> {
    let end = args.iter().position(|word| word == "--").unwrap_or(args.len());
    let flags = Flags::read(TABLE, &args[..end])?;
    let passed = args.get(end + 1..).unwrap_or_default();
    check_words(&flags, passed)?;
    let mut invocation = flags.invocation(Binding::WorkingFolder)?;
    invocation.words.extend(args[end..].iter().cloned().map(Word::Text));

    // The result comes first, because its absence is what shows a failure.
    let result = result_path(&flags)?;
    invocation.outputs.retain(|output| output.path != result);
    invocation.writes(result.clone(), OutputKind::File);
    invocation.outputs.rotate_right(1);
    if flags.has("--cuda-sass") {
        invocation.writes(cut_at_last_dot(&result, ".cubin"), OutputKind::File);
    }
    Ok(invocation)
}

/// occ pastes its arguments into a shell command, where they could read anything.
fn check_words(flags: &Flags, passed: &[BString]) -> Result<(), Uncacheable> {
    let is_plain = |c: &u8| c.is_ascii_alphanumeric() || !c.is_ascii() || b"-_=+,./:".contains(c);
    let mut values = flags.0.iter().flat_map(|flag| &flag.values);
    if !passed.iter().all(|word| word.iter().all(is_plain))
        || values.any(|value| value.find_byteset(b"$`\"\\").is_some())
    {
        return Err(Uncacheable::TooHard("a word for occ's shell"));
    }
    let passed = Flags::read(clang::TABLE, passed)?;
    if flags.has("") || passed.has("") {
        return Err(Uncacheable::TooHard("a bare word for occ"));
    }
    clang::check_values(&passed)
}

fn result_path(flags: &Flags) -> Result<BString, Uncacheable> {
    let target = flags.last("--target").map_or(&b"spir"[..], |target| target.as_bytes());
    match (flags.last("--out"), target) {
        (_, b"native-cl") => Err(Uncacheable::TooHard("native-cl")),
        (Some(path), _) if path == "-" => Err(Uncacheable::TooHard("--out -")),
        (Some(path), _) => Ok(path.into()),
        (None, _) if flags.has("--fubar") => {
            Ok(cut_at_last_dot(flags.last("--src").unwrap_or_default(), ".fubar"))
        }
        (None, b"spir") => Ok("spir.bc".into()),
        (None, b"ptx") => Ok("cuda.ptx".into()),
        (None, _) => Err(Uncacheable::TooHard("a result with a random name")),
    }
}
