//! The files that the kernel loads by itself when it starts a program.

use bstr::ByteSlice;
use std::fs::File;
use std::os::unix::fs::FileExt;

pub const ELF_MAGIC: &[u8] = b"\x7fELF";
const PT_INTERP: u64 = 3;

pub fn starts_with(path: &[u8], magic: &[u8]) -> bool {
    let mut head = vec![0; magic.len()];
    let read = File::open(shadercache_platform::as_path(path))
        .and_then(|file| file.read_exact_at(&mut head, 0));
    read.is_ok() && head == magic
}

pub fn is_script(path: &[u8]) -> bool {
    starts_with(path, b"#!")
}

/// A script's interpreter, or a 64-bit program's dynamic loader.
pub fn interpreter(path: &[u8]) -> Option<Vec<u8>> {
    let file = File::open(shadercache_platform::as_path(path)).ok()?;
    let read = |offset: u64| {
        let mut bytes = vec![0; 4096];
        let length = file.read_at(&mut bytes, offset).ok()?;
        bytes.truncate(length);
        Some(bytes)
    };
    let head = read(0)?;
    if let Some(script) = head.strip_prefix(b"#!") {
        return script.fields_with(|c| c.is_ascii_whitespace()).next().map(Vec::from);
    }
    let number = |at: u64, size: usize| {
        let bytes = head.get(at as usize..)?.get(..size)?;
        Some(bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    };
    head.strip_prefix(ELF_MAGIC)?;
    let (table, entry_size, entries) = (number(32, 4)?, number(54, 2)?, number(56, 2)?);
    let mut entries = (0..entries).map(|index| table + index * entry_size);
    let entry = entries.find(|&entry| number(entry, 4) == Some(PT_INTERP))?;
    read(number(entry + 8, 8)?)?.split_str("\0").next().map(Vec::from)
}
