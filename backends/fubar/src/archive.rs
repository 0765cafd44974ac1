//! The container. Everything is little-endian, with no padding.
//!
//! ```text
//! archive = "FUBA" version:u32 n:u32 flags:u32
//!           target:u64{n} offset:u64{n} toolchain:u32{n} sha-256{n} body
//! body    = entry{n}, as one BCM stream if bit 0 of the flags is set
//! entry   = records:u32 record-bytes:u32 payload-bytes:u32 0:u32 function{records} payload
//! ```

use crate::cursor::{Cursor, narrow, put_u32s};
use crate::{Backend, FormatError, Function, Version, Word, bcm};
use sha2::{Digest, Sha256};
use std::borrow::Cow;

const MAGIC: &str = "FUBA";
const COMPRESSED: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Archive {
    pub version: Version,
    pub compressed: bool,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Of the archive's version.
    pub word: Word,
    /// `major * 10000 + minor * 100 + patch`. libfloor loads nothing below 140000.
    pub toolchain: u32,
    pub functions: Vec<Function>,
    /// PTX ends with one NUL, and Vulkan modules come in an `SPVC` container.
    pub payload: Vec<u8>,
}

/// What the header says of one entry.
struct Slot {
    word: Word,
    offset: u64,
    toolchain: u32,
    hash: [u8; 32],
}

fn header_size(entries: usize) -> u64 {
    16 + 52 * entries as u64
}

impl Archive {
    /// Checks offsets, versions and hashes. A compressed body may grow to `max_body` bytes.
    pub fn read(file: &[u8], max_body: u64) -> Result<Self, FormatError> {
        let header = file.strip_prefix(MAGIC.as_bytes()).ok_or(FormatError::Magic(MAGIC))?;
        let mut header = Cursor::new(header, "the header");
        let version = Version::try_from(header.u32()?)?;
        let count = header.u32()?;
        let compressed = header.u32()? & COMPRESSED != 0;
        let slots = Slot::read_all(&mut header, count)?;
        let body = match compressed && count > 0 {
            true => Cow::Owned(bcm::decompress(header.rest(), max_body)?),
            false => Cow::Borrowed(header.rest()),
        };
        let mut input = Cursor::new(&body, "the body");
        let end = header_size(slots.len()) + body.len() as u64;
        let entries = slots.iter().enumerate().map(|(index, slot)| {
            let entry = match slot.offset == end - input.rest().len() as u64 {
                true => Entry::read(&mut input, slot, version),
                false => Err(FormatError::Damaged("it does not start where the header says")),
            };
            entry.map_err(|cause| in_entry(index, cause))
        });
        Ok(Self { version, compressed, entries: entries.collect::<Result<_, _>>()? })
    }

    pub fn write(&self) -> Result<Vec<u8>, FormatError> {
        let (mut body, mut offsets) = (Vec::new(), Vec::new());
        for (index, entry) in self.entries.iter().enumerate() {
            offsets.push(header_size(self.entries.len()) + body.len() as u64);
            entry.write(&mut body, self.version).map_err(|cause| in_entry(index, cause))?;
        }
        let compressed = self.compressed && !body.is_empty();
        let count = narrow(self.entries.len(), "entry count")?;
        let mut file = Vec::from(MAGIC);
        put_u32s(
            &mut file,
            [self.version.number(), count, if compressed { COMPRESSED } else { 0 }],
        );
        let words = self.entries.iter().map(|entry| entry.word.0);
        file.extend(words.chain(offsets).flat_map(u64::to_le_bytes));
        put_u32s(&mut file, self.entries.iter().map(|entry| entry.toolchain));
        file.extend(self.entries.iter().flat_map(Entry::sha256));
        file.extend(if compressed { bcm::compress(&body)? } else { body });
        Ok(file)
    }
}

fn in_entry(index: usize, cause: FormatError) -> FormatError {
    FormatError::InEntry { index, cause: Box::new(cause) }
}

impl Slot {
    fn read_all(header: &mut Cursor, count: u32) -> Result<Vec<Self>, FormatError> {
        let words = header.repeat(count, Cursor::u64)?;
        let offsets = header.repeat(count, Cursor::u64)?;
        let toolchains = header.repeat(count, Cursor::u32)?;
        let hashes = header.repeat(count, Cursor::array)?;
        let slot = |at: usize| Self {
            word: Word(words[at]),
            offset: offsets[at],
            toolchain: toolchains[at],
            hash: hashes[at],
        };
        Ok((0..words.len()).map(slot).collect())
    }
}

impl Entry {
    pub fn sha256(&self) -> [u8; 32] {
        Sha256::digest(&self.payload).into()
    }

    fn read(input: &mut Cursor, slot: &Slot, version: Version) -> Result<Self, FormatError> {
        check_version(slot.word, version)?;
        let [count, record_bytes, payload_bytes, _flags] =
            [input.u32()?, input.u32()?, input.u32()?, input.u32()?];
        let mut records = Cursor::new(input.take(record_bytes.into())?, "a function record");
        let functions = records.repeat(count, |records| Function::read(records, version))?;
        if !records.rest().is_empty() {
            return Err(FormatError::Damaged("its function records have the wrong size"));
        }
        let payload = input.take(payload_bytes.into())?.to_vec();
        let entry = Self { word: slot.word, toolchain: slot.toolchain, functions, payload };
        if entry.sha256() != slot.hash {
            return Err(FormatError::Damaged("its payload does not match its SHA-256"));
        }
        Ok(entry)
    }

    fn write(&self, body: &mut Vec<u8>, version: Version) -> Result<(), FormatError> {
        check_version(self.word, version)?;
        let mut records = Vec::new();
        for function in &self.functions {
            function.write(&mut records, version, self.word.backend() == Some(Backend::Vulkan))?;
        }
        let count = narrow(self.functions.len(), "function count")?;
        let record_bytes = narrow(records.len(), "function records")?;
        put_u32s(body, [count, record_bytes, narrow(self.payload.len(), "payload")?, 0]);
        body.extend(records);
        body.extend(&self.payload);
        Ok(())
    }
}

fn check_version(word: Word, version: Version) -> Result<(), FormatError> {
    match word.version() == Ok(version) {
        true => Ok(()),
        false => Err(FormatError::Damaged("its target has another version than the archive")),
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::{AddressSpace, Argument, FunctionKind, TargetSet};
    use proptest::prelude::*;
    use proptest::sample::{Index, select};

    const LIMIT: u64 = 1 << 16;

    pub fn sample(version: Version, compressed: bool) -> Archive {
        let buffer =
            Argument { size: 4, address_space: AddressSpace::GLOBAL, ..Default::default() };
        let kernel = Function {
            name: "scale".into(),
            kind: FunctionKind::KERNEL,
            flags: Function::KERNEL_1D,
            local_size: [64, 1, 1],
            arguments: vec![buffer, Argument { flags: Argument::ARGUMENT_BUFFER, ..buffer }],
            ..Default::default()
        };
        let members = Function {
            name: "scale".into(),
            kind: FunctionKind::ARGUMENT_BUFFER,
            argument_index: 1,
            arguments: vec![buffer],
            ..Default::default()
        };
        let targets = TargetSet::Minimal.targets(version);
        let entries = [Backend::Cuda, Backend::Vulkan].map(|backend| Entry {
            word: targets.iter().find(|t| t.backend() == backend).unwrap().word(version).unwrap(),
            toolchain: 220100,
            functions: vec![kernel.clone(), members.clone()],
            payload: b"abc".to_vec(),
        });
        Archive { version, compressed, entries: entries.into() }
    }

    #[test]
    fn every_version_reads_back_plain_and_compressed() {
        for version in Version::ALL {
            for archive in [sample(version, false), sample(version, true), Archive::default()] {
                assert_eq!(Archive::read(&archive.write().unwrap(), LIMIT), Ok(archive));
            }
        }
    }

    #[test]
    fn the_header_has_libfloors_layout() {
        let file = sample(Version::V4, false).write().unwrap();
        assert_eq!(file[..16], *b"FUBA\x04\0\0\0\x02\0\0\0\0\0\0\0");
        assert_eq!(file[16..24], 0x2040_0524_u64.to_le_bytes());
        assert_eq!(file[32..40], 120_u64.to_le_bytes());
        assert_eq!(file[56..60], [0xba, 0x78, 0x16, 0xbf]);
        assert_eq!(file[120..136], *b"\x02\0\0\0\x5c\0\0\0\x03\0\0\0\0\0\0\0");
    }

    #[test]
    fn every_cut_is_an_error() {
        for compressed in [false, true] {
            let file = sample(Version::V4, compressed).write().unwrap();
            assert!((0..file.len()).all(|length| Archive::read(&file[..length], LIMIT).is_err()));
        }
    }

    #[test]
    fn no_damage_yields_another_payload() {
        let files = [false, true].map(|packed| sample(Version::V7, packed).write().unwrap());
        proptest!(|(mut file in select(files.to_vec()), place in any::<Index>(), flipped in 1_u8..)| {
            *place.get_mut(&mut file) ^= flipped;
            let entries = Archive::read(&file, LIMIT).map_or(Vec::new(), |read| read.entries);
            prop_assert!(entries.iter().all(|entry| entry.payload == b"abc"));
        });
    }

    #[test]
    fn errors_name_the_cause() {
        let file = sample(Version::V7, false).write().unwrap();
        let error_after = |at: usize, byte: u8| {
            let mut damaged = file.clone();
            damaged[at] = byte;
            Archive::read(&damaged, LIMIT).unwrap_err().to_string()
        };
        assert_eq!(error_after(0, b'X'), "it does not start with `FUBA`");
        assert_eq!(error_after(4, 8), "format version 8 is not supported; 4 to 7 are");
        assert_eq!(error_after(11, 0xFF), "it is cut short in the header");
        assert_eq!(
            error_after(file.len() - 1, 0),
            "entry 1: it is damaged: its payload does not match its SHA-256"
        );
    }
}
