//! The files that the kernel loads by itself when it starts a program.

use bstr::ByteSlice;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, LittleEndian, ReadCache, elf};
use shadercache_platform::inputs::open_to_read;
use std::io::Read;

pub const ELF_MAGIC: &[u8] = b"\x7fELF";

/// The kernel reads no more of a script's first line.
const HEAD_BYTES: u64 = 256;

fn head(path: &[u8]) -> Vec<u8> {
    let mut head = Vec::new();
    // What cannot be read starts with nothing.
    let _ = open_to_read(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head));
    head
}

pub fn starts_with(path: &[u8], magic: &[u8]) -> bool {
    head(path).starts_with(magic)
}

pub fn is_script(path: &[u8]) -> bool {
    starts_with(path, b"#!")
}

/// A script's interpreter, or a 64-bit program's dynamic loader.
pub fn interpreter(path: &[u8]) -> Option<Vec<u8>> {
    if let Some(script) = head(path).strip_prefix(b"#!") {
        return script.fields_with(|c| c.is_ascii_whitespace()).next().map(Vec::from);
    }
    let file = &ReadCache::new(open_to_read(path).ok()?);
    let header = elf::FileHeader64::<Endianness>::parse(file).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, file).ok()?;
    segments.iter().find_map(|segment| segment.interpreter(endian, file).ok()?).map(Vec::from)
}

/// A 64-bit little-endian program that names another dynamic loader. The path is appended, which
/// moves nothing that is loaded.
pub fn with_interpreter(mut program: Vec<u8>, loader: &[u8]) -> Option<Vec<u8>> {
    let header = elf::FileHeader64::<LittleEndian>::parse(&*program).ok()?;
    let segments = header.program_headers(header.endian().ok()?, &*program).ok()?;
    let index = segments.iter().position(|it| it.p_type(LittleEndian) == elf::PT_INTERP)?;
    let mut segment = segments[index];
    segment.p_offset.set(LittleEndian, program.len() as u64);
    segment.p_filesz.set(LittleEndian, loader.len() as u64 + 1);
    let size = size_of_val(&segment);
    let start = header.e_phoff(LittleEndian) as usize + index * size;
    program[start..start + size].copy_from_slice(object::bytes_of(&segment));
    program.extend(loader.iter().chain(&[0]));
    Some(program)
}
