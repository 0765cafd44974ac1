//! A segment: one file of frames, which only ever grows at its end.

use crate::error::Damage;
use crate::frame::{HEADER_LEN, Header, MAGIC};
use bytes::Bytes;
use shadercache_platform::held_folder::{Access, HeldFolder, OffsetFile};
use std::fmt;
use std::io;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SegmentName {
    /// Rises with each new segment.
    pub number: u32,
    pub salt: u64,
}

impl SegmentName {
    pub fn parse(name: &str) -> Option<Self> {
        let (number, salt) = name.strip_suffix(".seg")?.split_once('-')?;
        let parsed = Self {
            number: u32::from_str_radix(number, 16).ok()?,
            salt: u64::from_str_radix(salt, 16).ok()?,
        };
        (parsed.to_string() == name).then_some(parsed)
    }
}

impl fmt::Display for SegmentName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}-{:016x}.seg", self.number, self.salt)
    }
}

pub fn checked(body: Bytes, offset: u64, header: &Header) -> io::Result<Bytes> {
    if header.matches(&body) { Ok(body) } else { Err(Damage::Checksum(offset).into()) }
}

/// An open segment. It stays readable when eviction deletes the file.
#[derive(Clone)]
pub struct SegmentFile {
    file: Arc<OffsetFile>,
    salt: u64,
    pub len: u64,
}

impl SegmentFile {
    pub fn open(folder: &HeldFolder, name: SegmentName, access: Access) -> io::Result<Self> {
        let file = folder.open(&name.to_string(), access)?;
        Ok(Self { len: file.length()?, file: file.into(), salt: name.salt })
    }

    pub fn header(&self, offset: u64) -> io::Result<Header> {
        let mut bytes = [0; HEADER_LEN];
        self.file.read_exact_at(&mut bytes, offset)?;
        self.check_header(&bytes, offset)
    }

    /// A header, and from the same read its unchecked body if that is small.
    pub fn header_and_body(&self, offset: u64) -> io::Result<(Header, Option<Bytes>)> {
        let mut bytes = [0; 2048];
        let read = self.file.read_at(&mut bytes, offset)?;
        let (header, rest) = bytes[..read].split_first_chunk().ok_or(Damage::CutFrame(offset))?;
        let header = self.check_header(header, offset)?;
        Ok((header, rest.get(..header.body_len as usize).map(Bytes::copy_from_slice)))
    }

    fn check_header(&self, bytes: &[u8; HEADER_LEN], offset: u64) -> io::Result<Header> {
        let header = Header::decode(bytes, self.salt, offset).ok_or(Damage::Header(offset))?;
        if offset + header.frame_len() > self.len {
            return Err(Damage::CutFrame(offset).into());
        }
        Ok(header)
    }

    pub fn body(&self, offset: u64, header: &Header) -> io::Result<Bytes> {
        let mut body = vec![0; header.body_len as usize];
        self.file.read_exact_at(&mut body, offset + HEADER_LEN as u64)?;
        checked(body.into(), offset, header)
    }

    pub fn rewrite(&self, offset: u64, header: &Header) -> io::Result<()> {
        self.file.write_all_at(&header.encode(self.salt, offset), offset)
    }

    /// Adds all of the frames or, on a full disk, none.
    pub fn append(&self, frames: &[(Header, &[u8])]) -> io::Result<()> {
        let mut bytes = Vec::new();
        for (header, body) in frames {
            bytes.extend(header.encode(self.salt, self.len + bytes.len() as u64));
            bytes.extend_from_slice(body);
        }
        self.file.write_all_at(&bytes, self.len).inspect_err(|_| {
            let _ = self.file.set_length(self.len);
        })
    }

    /// The headers from `offset` on. A damaged stretch is one error, and the walk goes on after it.
    pub fn walk(&self, mut offset: u64) -> impl Iterator<Item = io::Result<(u64, Header)>> {
        std::iter::from_fn(move || {
            let start = offset;
            let header = (start < self.len).then(|| self.header(start))?;
            offset = match &header {
                Ok(header) => start + header.frame_len(),
                Err(_) => self.next_header(start + 1),
            };
            Some(header.map(|header| (start, header)))
        })
    }

    fn next_header(&self, from: u64) -> u64 {
        const STRIDE: usize = 64 << 10;
        let mut window = vec![0; STRIDE + MAGIC.len() - 1];
        for start in (from..self.len).step_by(STRIDE) {
            let read = self.file.read_at(&mut window, start).unwrap_or(0);
            let found = memchr::memmem::find_iter(&window[..read], &MAGIC)
                .map(|at| start + at as u64)
                .find(|&offset| self.header(offset).is_ok());
            if let Some(offset) = found {
                return offset;
            }
        }
        self.len
    }
}
