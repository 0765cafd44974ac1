//! What follows `--` for GLSL and HLSL: those flags of glslc that leave the target and the outputs
//! to us.

use super::{Error, Language};
use crate::flags::{Counter, Flag, Flags, Role, Shape};
use crate::{Uncacheable, Word};
use bstr::{BString, ByteSlice};

const fn switch(name: &'static str) -> Flag {
    (name, Shape::Switch, Role::Keyed)
}

const fn joined(name: &'static str) -> Flag {
    (name, Shape::Joined, Role::Keyed)
}

/// Its values, such as an optional stage and a number, are the words up to the next flag.
const fn listing(name: &'static str) -> Flag {
    let count = |rest: &[BString]| rest.iter().take_while(|word| !word.starts_with(b"-")).count();
    (name, Shape::Counted(Counter(count)), Role::Keyed)
}

const TABLE: &[Flag] = &[
    ("-D", Shape::JoinedOrSeparate, Role::Keyed),
    ("-I", Shape::JoinedOrSeparate, Role::Folder),
    ("-flimit-file", Shape::Separate(1), Role::File),
    switch("-O"),
    switch("-Os"),
    switch("-O0"),
    switch("-g"),
    switch("-w"),
    switch("-Werror"),
    switch("-fauto-bind-uniforms"),
    switch("-fauto-map-locations"),
    switch("-fauto-combined-image-sampler"),
    switch("-fhlsl-16bit-types"),
    switch("-fhlsl-functionality1"),
    switch("-fhlsl_functionality1"),
    switch("-fhlsl-iomap"),
    switch("-fhlsl-offsets"),
    switch("-finvert-y"),
    switch("-fnan-clamp"),
    switch("-fpreserve-bindings"),
    joined("-fentry-point="),
    joined("-flimit="),
    joined("-fmax-id-bound="),
    joined("-fshader-stage="),
    joined("-std="),
    joined("--target-spv="),
    listing("-fresource-set-binding"),
    listing("-fcbuffer-binding-base"),
    listing("-fimage-binding-base"),
    listing("-fsampler-binding-base"),
    listing("-fssbo-binding-base"),
    listing("-ftexture-binding-base"),
    listing("-fuav-binding-base"),
    listing("-fubo-binding-base"),
];

/// Checks the options and gives each one spelling, which glslc takes too.
pub(super) fn read(args: &[BString], language: Language) -> Result<Vec<Word>, Error> {
    let unknown = |option: BString| Error::UnknownOption { option, language };
    let flags = Flags::read(TABLE, args).map_err(|error| match error {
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
