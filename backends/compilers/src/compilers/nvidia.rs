//! What the command lines of NVIDIA's tools have in common.

use crate::flags::{Flag, Flags, Shape};
use bstr::{BStr, BString, ByteSlice};
use shadercache_model::{Binding, Invocation, Output, OutputKind, Uncacheable, Word, Writing};
use std::borrow::Cow;

/// nvcc's temporary files start with this and its process id, as eight hexadecimal digits.
pub const TEMPORARY_PREFIX: &str = "tmpxft_";
pub const RESPONSE_FILE_FLAGS: &[&str] = &["--options-file", "-optf"];

/// Spells each `-flag=value` as `-flag value`, so that a table lists such a flag only once.
pub fn with_separate_values(table: &[Flag], args: &[BString]) -> Vec<BString> {
    let takes_value = |name: &[u8]| {
        let mut rows = table
            .iter()
            .filter(|row| matches!(row.1, Shape::Separate(_) | Shape::JoinedOrSeparate));
        rows.any(|row| row.0.split_ascii_whitespace().any(|known| known.as_bytes() == name))
    };
    let mut words = Vec::with_capacity(args.len());
    let mut args = args.iter();
    while let Some(word) = args.next() {
        match word.split_once_str("=") {
            Some((name, value)) if takes_value(name) => words.extend([name.into(), value.into()]),
            None if takes_value(word) => {
                words.extend([word].into_iter().chain(args.next()).cloned())
            }
            _ => words.push(word.clone()),
        }
    }
    words
}

/// The value of a flag that has a long and a short name.
pub fn value_of<'a>(flags: &Flags<'a>, names: [&str; 2]) -> Result<Option<&'a BStr>, Uncacheable> {
    let mut values = names.into_iter().flat_map(|name| flags.all(name));
    match (values.next(), values.next()) {
        (value, None) => Ok(value),
        _ => Err(Uncacheable::TooHard("an empty or repeated output path")),
    }
}

/// Splits at white space, with double quotes. Anything more is left to the tool.
pub fn read_options_file(text: &[u8]) -> Result<Vec<BString>, Uncacheable> {
    if text.find_byteset(b"\\'\xef").is_some() || text.contains_str("-opt") {
        return Err(Uncacheable::TooHard("an unusual response file"));
    }
    super::response_file::read_as_llvm(text)
}

/// The flags of nvcc's steps are not documented, or not ours to know, so all are keyed as text.
pub fn step_invocation(args: &[BString], source: usize, output_flags: &[&str]) -> Invocation {
    let writes_module_id = makes_module_id(args);
    // Line information names each file by its absolute path.
    let mut invocation = Invocation { binding: Binding::WorkingFolder, ..Invocation::default() };
    for (position, word) in args.iter().enumerate() {
        let follows = |flag: &str| args[..position].last().is_some_and(|before| before == flag);
        if position == source {
            invocation.words.push(Word::Source(word[..].into()));
        } else if output_flags.iter().copied().any(follows)
            || (writes_module_id && follows("--module_id_file_name"))
        {
            invocation.writes(word.clone(), OutputKind::File);
            invocation.words.push(Word::Output(word[..].into()));
        } else {
            invocation.words.push(Word::Text(word.clone()));
        }
    }
    invocation
}

/// For a source without an external symbol, that id holds the step's process id. The device linker
/// refuses two objects with the same one.
pub fn makes_module_id(args: &[BString]) -> bool {
    args.iter().any(|word| word == "--gen_module_id_file")
}

/// The assembler removes an earlier object, and NVIDIA's tools write over what is there.
pub fn writing(_: &Invocation, output: &Output, content: &[u8]) -> Writing {
    let is_relocatable = content.starts_with(b"\x7fELF") && content.get(16..18) == Some(&[1, 0]);
    match output.kind {
        OutputKind::File if is_relocatable && !is_cubin(content) => Writing::Replace,
        _ => Writing::Rewrite,
    }
}

pub fn is_cubin(content: &[u8]) -> bool {
    const MACHINE_CUDA: &[u8] = &[190, 0];
    content.starts_with(b"\x7fELF") && content.get(18..20) == Some(MACHINE_CUDA)
}

/// Blanks what differs from run to run: nvcc's process id, which an object has in the name of
/// its source, and the time that `ptxas -v` reports.
pub fn without_noise(bytes: &[u8]) -> Cow<'_, [u8]> {
    const TIME: &str = "Compile time = ";
    let mut quiet = Cow::Borrowed(bytes);
    for start in bytes.find_iter(TEMPORARY_PREFIX).map(|start| start + TEMPORARY_PREFIX.len()) {
        if bytes.get(start..start + 8).is_some_and(|id| id.iter().all(u8::is_ascii_hexdigit)) {
            quiet.to_mut()[start..start + 8].fill(b'0');
        }
    }
    for start in bytes.rfind_iter(TIME).map(|start| start + TIME.len()) {
        let digits = bytes[start..].iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'.'));
        quiet.to_mut().drain(start..start + digits.count());
    }
    quiet
}
