//! Archives as text. Names come from the file, so they are escaped.

use crate::{Access, AddressSpace, Archive, Argument, Entry, Function, FunctionKind, ImageType};
use std::fmt::{Display, Formatter, Result};

const FUNCTION_FLAGS: [&str; 6] =
    ["soft printf", "1D", "2D", "3D", "low inline block count", "low descriptor set count"];
const ARGUMENT_FLAGS: [&str; 11] = [
    "array",
    "image array",
    "buffer array",
    "argument buffer",
    "stage input",
    "push constant",
    "storage buffer",
    "inline uniform block",
    "task payload",
    "mesh",
    "mesh grid properties",
];

impl Archive {
    /// The first line of its description.
    pub fn summary(&self) -> String {
        let form = if self.compressed { "compressed" } else { "uncompressed" };
        format!("FUBAR version {}, {form}, entries: {}", self.version.number(), self.entries.len())
    }
}

impl Display for Archive {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        writeln!(f, "{}", self.summary())?;
        let mut entries = self.entries.iter().enumerate();
        entries.try_for_each(|(index, entry)| write!(f, "\nentry {index}: {entry}"))
    }
}

impl Display for Entry {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self.word.target() {
            Ok(target) => writeln!(f, "{target}")?,
            Err(cause) => writeln!(f, "{cause}")?,
        }
        let Self { word, toolchain, payload, functions } = self;
        writeln!(f, "  target word: {:#x}", word.0)?;
        let (major, minor, patch) = (toolchain / 10000, toolchain / 100 % 100, toolchain % 100);
        writeln!(f, "  toolchain: {major}.{minor}.{patch}")?;
        write!(f, "  payload: {} bytes, SHA-256 ", payload.len())?;
        self.sha256().iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
        writeln!(f)?;
        for function in functions {
            writeln!(f, "  {function}")?;
            for (index, argument) in function.arguments.iter().enumerate() {
                writeln!(f, "    {index}: {argument}")?;
            }
        }
        Ok(())
    }
}

/// One line, without the arguments.
impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{} {}", self.kind, self.name.escape_debug())?;
        if self.kind == FunctionKind::ARGUMENT_BUFFER {
            write!(f, ", argument {}", self.argument_index)?;
        }
        if self.local_size != [0; 3] {
            let [x, y, z] = self.local_size;
            write!(f, ", local size {x}x{y}x{z}")?;
        }
        if self.simd_width != 0 {
            write!(f, ", SIMD width {}", self.simd_width)?;
        }
        write_flags(f, self.flags, &FUNCTION_FLAGS)
    }
}

impl Display for Argument {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{} bytes", self.size)?;
        if self.array_extent != 0 {
            write!(f, ", {} elements", self.array_extent)?;
        }
        if self.image_type != ImageType::NONE {
            write!(f, ", {}", self.image_type)?;
        } else if self.address_space != AddressSpace::UNKNOWN {
            write!(f, ", {}", self.address_space)?;
        }
        if self.access != Access::NONE {
            write!(f, ", {}", self.access)?;
        }
        write_flags(f, self.flags, &ARGUMENT_FLAGS)
    }
}

fn write_flags(f: &mut Formatter<'_>, flags: u32, names: &[&str]) -> Result {
    (0..32).filter(|bit| flags >> bit & 1 == 1).try_for_each(|bit| match names.get(bit) {
        Some(name) => write!(f, ", {name}"),
        None => write!(f, ", flag {bit}"),
    })
}

#[cfg(test)]
mod tests {
    use crate::{Version, archive::tests::sample};

    #[test]
    fn a_description_lists_targets_hashes_and_functions() {
        let mut archive = sample(Version::V7, true);
        archive.entries.truncate(1);
        archive.entries[0].functions[0].name = "scale\x1b".into();
        let expected = "\
FUBAR version 7, compressed, entries: 1

entry 0: CUDA sm=5.0 ptx=8.0 is_ptx
  target word: 0x20400527
  toolchain: 22.1.0
  payload: 3 bytes, SHA-256 ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad
  kernel scale\\u{1b}, local size 64x1x1, 1D
    0: 4 bytes, global
    1: 4 bytes, global, argument buffer
  argument buffer scale, argument 1
    0: 4 bytes, global
";
        assert_eq!(archive.to_string(), expected);
    }
}
