//! The Vulkan CTS's cache file. Numbers are little-endian.
//!
//! ```text
//! file  = chunk*
//! chunk = size:u32 hash:u32 0:u32 b:u32 binary{b} k:u32 key{k}      size = 20 + b + k
//! ```

use bytes::{Buf, Bytes};
use shadercache_proto::CtsChunk;
use std::io::{self, Read, Write};

const FIELD_BYTES: u32 = 20;

/// Why the bytes at some place are no chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("the file ends inside a chunk")]
    Torn,
    #[error("zeros stand in place of a chunk")]
    Zeroed,
    #[error("the fields of a chunk contradict each other")]
    Malformed,
    #[error("a chunk's key does not match its hash")]
    WrongHash,
    #[error("a chunk is past the size limit for one result")]
    TooLarge,
}

/// Reads chunks up to the end or the first damage. No size after that can be trusted.
pub struct Reader<R> {
    input: R,
    max_chunk: u64,
    /// Where the last whole chunk ends.
    pub offset: u64,
    pub damage: Option<Damage>,
}

impl<R: Read> Reader<R> {
    pub fn new(input: R, max_chunk: u64) -> Self {
        Self { input, max_chunk, offset: 0, damage: None }
    }

    pub fn next_chunk(&mut self) -> io::Result<Option<CtsChunk>> {
        if self.damage.is_some() {
            return Ok(None);
        }
        let head = self.take(16)?;
        if head.is_empty() {
            return Ok(None);
        }
        let chunk = match Head::parse(head, self.max_chunk) {
            Ok(head) => head.complete(self.take(u64::from(head.size) - 16)?),
            Err(damage) => Err(damage),
        };
        match &chunk {
            Ok(chunk) => self.offset += size_of(chunk),
            Err(damage) => self.damage = Some(*damage),
        }
        Ok(chunk.ok())
    }

    /// Memory follows what the file holds, whatever `length` claims.
    fn take(&mut self, length: u64) -> io::Result<Bytes> {
        let mut bytes = Vec::with_capacity(length.min(1 << 16) as usize);
        self.input.by_ref().take(length).read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }
}

#[derive(Clone, Copy)]
struct Head {
    size: u32,
    hash: u32,
    binary_bytes: u32,
}

impl Head {
    fn parse(mut bytes: Bytes, max_chunk: u64) -> Result<Self, Damage> {
        if bytes.iter().all(|&byte| byte == 0) {
            return Err(Damage::Zeroed);
        }
        let mut field = || bytes.try_get_u32_le().map_err(|_| Damage::Torn);
        let (size, hash, format, binary_bytes) = (field()?, field()?, field()?, field()?);
        if format != 0 || !(1..=size.saturating_sub(FIELD_BYTES)).contains(&binary_bytes) {
            return Err(Damage::Malformed);
        }
        if u64::from(size) > max_chunk {
            return Err(Damage::TooLarge);
        }
        Ok(Self { size, hash, binary_bytes })
    }

    fn complete(self, mut rest: Bytes) -> Result<CtsChunk, Damage> {
        if rest.len() + 16 < self.size as usize {
            return Err(Damage::Torn);
        }
        let binary = rest.split_to(self.binary_bytes as usize);
        if rest.get_u32_le() as usize != rest.len() {
            return Err(Damage::Malformed);
        }
        // The hash depends on whether `char` is signed on the machine that wrote the file.
        if self.hash != hash(&rest, true) && self.hash != hash(&rest, false) {
            return Err(Damage::WrongHash);
        }
        Ok(CtsChunk { key: rest, binary, hash: self.hash, context: None })
    }
}

fn size_of(chunk: &CtsChunk) -> u64 {
    u64::from(FIELD_BYTES) + chunk.binary.len() as u64 + chunk.key.len() as u64
}

/// Returns the number of bytes written.
pub fn write_chunk(out: &mut impl Write, chunk: &CtsChunk) -> io::Result<u64> {
    let size = u32::try_from(size_of(chunk)).map_err(io::Error::other)?;
    out.write_all(
        [size, chunk.hash, 0, chunk.binary.len() as u32].map(u32::to_le_bytes).as_flattened(),
    )?;
    out.write_all(&chunk.binary)?;
    out.write_all(&(chunk.key.len() as u32).to_le_bytes())?;
    out.write_all(&chunk.key)?;
    Ok(size.into())
}

/// 32-bit FNV-1 of a C string.
fn hash(key: &[u8], signed_char: bool) -> u32 {
    key.iter().take_while(|&&byte| byte != 0).fold(0x811C_9DC5, |hash: u32, &byte| {
        hash.wrapping_mul(16_777_619) ^ if signed_char { byte as i8 as u32 } else { byte.into() }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHUNK: &[u8] = b"\x19\0\0\0\x7e\x5d\x0c\x05\0\0\0\0\x04\0\0\0SPIR\x01\0\0\0a";

    fn read(file: &[u8]) -> (Vec<CtsChunk>, u64, Option<Damage>) {
        let mut reader = Reader::new(file, 1000);
        let chunks = std::iter::from_fn(|| reader.next_chunk().unwrap()).collect();
        (chunks, reader.offset, reader.damage)
    }

    #[test]
    fn the_hash_is_that_of_the_cts() {
        assert_eq!(hash(b"a\0b", true), 0x050C_5D7E);
        assert_eq!(hash(b"\xC3\xA9", false), 0xCE77_C1FD);
        assert_eq!(hash(b"\xC3\xA9", true), 0x1676_9FFD);
    }

    #[test]
    fn a_chunk_is_written_as_it_was_read() {
        let (chunks, offset, damage) = read(CHUNK);
        assert_eq!((&*chunks[0].key, &*chunks[0].binary), (&b"a"[..], &b"SPIR"[..]));
        let mut written = Vec::new();
        assert_eq!(write_chunk(&mut written, &chunks[0]).unwrap(), offset);
        assert_eq!((written.as_slice(), damage), (CHUNK, None));
    }

    #[test]
    fn any_torn_or_zeroed_tail_keeps_the_chunks_before_it() {
        for kept in 1..CHUNK.len() {
            for zeros in [0, 100] {
                let (chunks, offset, damage) =
                    read(&[CHUNK, &CHUNK[..kept], &vec![0; zeros]].concat());
                assert_eq!(
                    (chunks.len(), offset, damage.is_some()),
                    (1, 25, true),
                    "{kept} {zeros}"
                );
            }
        }
        assert_eq!(read(&[CHUNK, &[0; 40], CHUNK].concat()).2, Some(Damage::Zeroed));
    }

    #[test]
    fn no_field_is_trusted() {
        for at in (0..16).chain(20..25) {
            for flip in [1, 0x80, 0xFF] {
                let mut file = [CHUNK, CHUNK].concat();
                file[at] ^= flip;
                assert_eq!(read(&file).0, [], "{at} {flip}");
            }
        }
    }
}
