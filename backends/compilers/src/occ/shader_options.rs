//! What follows `--` for GLSL and HLSL: those flags of glslc that leave the target and the outputs
//! to us.

use super::error::Error;
use super::language::Language;
use crate::compilers::glslc;
use crate::flags::{Flag, Flags, Role, Shape};
use bstr::{BString, ByteSlice};
use shadercache_model::{Uncacheable, Word};

/// The flags that would take the language, the target or the outputs out of our hands.
const OURS: [&str; 9] = ["--target-env=", "-MD", "-MF", "-MT", "-S", "-c", "-mfmt=", "-o", "-x"];

fn table() -> Vec<Flag> {
    let is_theirs = |(name, _, role): &Flag| *role != Role::TooHard && !OURS.contains(name);
    let as_ours = |(name, shape, role): Flag| match (name, role) {
        ("-D", _) => (name, Shape::JoinedOrSeparate, role),
        (_, Role::Folder | Role::File) => (name, shape, role),
        _ => (name, shape, Role::Keyed),
    };
    glslc::FLAGS.iter().copied().filter(is_theirs).map(as_ours).collect()
}

/// Checks the options and gives each one spelling, which glslc takes too.
pub(super) fn read(args: &[BString], language: Language) -> Result<Vec<Word>, Error> {
    let unknown = |option: BString| Error::UnknownOption { option, language };
    let flags = Flags::read(&table(), args).map_err(|error| match error {
        Uncacheable::MissingValue(flag) => Error::MissingValue(flag.into()),
        Uncacheable::UnknownFlag(flag) => unknown(flag),
        other => Error::Syntax(other.to_string()),
    })?;
    let mut words = Vec::new();
    for flag in flags.0 {
        let first = flag.values.first().map_or(&b""[..], |value| value.as_bytes());
        if flag.role == Role::Source {
            return Err(unknown(first.into()));
        }
        if flag.role == Role::Keyed && (flag.joined || flag.name == "-D") {
            words.push(Word::Text([flag.name.as_bytes(), first].concat().into()));
            continue;
        }
        words.push(Word::Text(flag.name.into()));
        words.extend(flag.values.iter().map(|&value| match flag.role {
            Role::Folder => Word::Folder(value.into()),
            Role::File => Word::File(value.into()),
            _ => Word::Text(value.into()),
        }));
    }
    Ok(words)
}
