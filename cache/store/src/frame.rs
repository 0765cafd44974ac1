//! The bytes of a frame. Numbers are little-endian; a check is the start of a BLAKE3 hash.
//!
//! ```text
//! frame  = header body
//! header = "\xC5shc" kind:u8 length:u32 weight:u32 used:u64 name:32 id:8 result:8
//!          body_check:16 header_check:8
//! kind   = 0 blob | 1 compiled | 2 stage | 3 caller | 4 cts | 5 cutoff | 255 removed
//! blob   = raw_length:u64 zstd_frame
//! record = id:32 result:32 compile_micros:u64 created:u64 text(producer) text(label)
//!          text(origin) manifest
//! text   = length:u32 utf8
//! ```
//!
//! Any change here raises [`crate::FORMAT`].

use bytes::{Buf, BufMut, Bytes};
use shadercache_model::{Digest, Entry, EntryKind};
use std::cell::RefCell;
use std::io::{self, Read};
use std::time::{Duration, SystemTime};
use zstd::zstd_safe::{self, CCtx, DCtx};

pub const MAGIC: [u8; 4] = *b"\xC5shc";
pub const HEADER_LEN: usize = 93;
const CHECKED_LEN: usize = HEADER_LEN - 8;
const COMPRESSION_LEVEL: i32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Blob,
    Record(EntryKind),
    Removed,
}

impl Kind {
    fn code(self) -> u8 {
        match self {
            Self::Blob => 0,
            Self::Record(EntryKind::Compiled) => 1,
            Self::Record(EntryKind::Stage) => 2,
            Self::Record(EntryKind::Caller) => 3,
            Self::Record(EntryKind::Cts) => 4,
            Self::Record(EntryKind::Cutoff) => 5,
            Self::Removed => 255,
        }
    }

    fn from_code(code: u8) -> Option<Self> {
        let records = [
            EntryKind::Compiled,
            EntryKind::Stage,
            EntryKind::Caller,
            EntryKind::Cts,
            EntryKind::Cutoff,
        ]
        .map(Self::Record);
        records.into_iter().chain([Self::Blob, Self::Removed]).find(|kind| kind.code() == code)
    }

    pub fn is_record(self) -> bool {
        matches!(self, Self::Record(_))
    }

    /// What a frame of this kind adds to the number of entries.
    pub fn count(self) -> u64 {
        u64::from(matches!(self, Self::Record(kind) if !kind.is_part()))
    }
}

/// The start of a digest: enough to find a frame, never enough to trust it.
pub fn short(digest: &Digest) -> u64 {
    digest.as_ref().get_u64()
}

pub fn micros(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_micros() as u64)
}

pub fn time(micros: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(micros)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub kind: Kind,
    pub body_len: u32,
    /// The bytes that a record and its blob take together.
    pub weight: u32,
    /// When a record was last used. This and the kind are rewritten in place.
    pub used: u64,
    /// A record's key, or the digest of a blob's content.
    pub name: Digest,
    pub id: u64,
    pub result: u64,
    pub body_check: [u8; 16],
}

impl Header {
    pub fn new(kind: Kind, name: Digest, body: &[u8]) -> io::Result<Self> {
        let body_len = i32::try_from(body.len()).map_err(|_| io::ErrorKind::FileTooLarge)? as u32;
        let body_check = body_check(body);
        Ok(Self { kind, body_len, weight: 0, used: 0, name, id: 0, result: 0, body_check })
    }

    pub fn frame_len(&self) -> u64 {
        HEADER_LEN as u64 + u64::from(self.body_len)
    }

    pub fn matches(&self, body: &[u8]) -> bool {
        self.body_check == body_check(body)
    }

    /// The check covers the segment's random salt and the offset, so that a search for the next
    /// header after damage cannot take stored content for one.
    pub fn encode(&self, salt: u64, offset: u64) -> Vec<u8> {
        let mut out = Vec::with_capacity(HEADER_LEN);
        out.put_slice(&MAGIC);
        out.put_u8(self.kind.code());
        out.put_u32_le(self.body_len);
        out.put_u32_le(self.weight);
        out.put_u64_le(self.used);
        out.put_slice(&self.name.0);
        out.put_u64(self.id);
        out.put_u64(self.result);
        out.put_slice(&self.body_check);
        out.extend(header_check(&out, salt, offset));
        out
    }

    pub fn decode(bytes: &[u8; HEADER_LEN], salt: u64, offset: u64) -> Option<Self> {
        let (checked, check) = bytes.split_at(CHECKED_LEN);
        let mut rest = checked.strip_prefix(&MAGIC)?;
        if check != header_check(checked, salt, offset) {
            return None;
        }
        Some(Self {
            kind: Kind::from_code(rest.get_u8())?,
            body_len: rest.get_u32_le(),
            weight: rest.get_u32_le(),
            used: rest.get_u64_le(),
            name: Digest(take(&mut rest)?),
            id: rest.get_u64(),
            result: rest.get_u64(),
            body_check: take(&mut rest)?,
        })
    }
}

fn take<const N: usize>(from: &mut impl Buf) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    from.try_copy_to_slice(&mut bytes).ok().map(|()| bytes)
}

fn body_check(body: &[u8]) -> [u8; 16] {
    let digest = Digest::of(body);
    std::array::from_fn(|i| digest.0[i])
}

fn header_check(fields: &[u8], salt: u64, offset: u64) -> [u8; 8] {
    let digest = Digest::of(&[&salt.to_le_bytes(), &offset.to_le_bytes(), fields].concat());
    std::array::from_fn(|i| digest.0[i])
}

pub fn encode_record(entry: &Entry) -> Vec<u8> {
    let mut out = Vec::with_capacity(entry.manifest.len() + 256);
    out.put_slice(&entry.id.0);
    out.put_slice(&entry.result.0);
    out.put_u64_le(entry.compile_micros);
    out.put_u64_le(micros(entry.created));
    for text in [&entry.producer, &entry.label, &entry.origin] {
        out.put_u32_le(text.len() as u32);
        out.put_slice(text.as_bytes());
    }
    out.put_slice(&entry.manifest);
    out
}

pub fn decode_record(header: &Header, mut body: Bytes) -> Option<Entry> {
    let Kind::Record(kind) = header.kind else { return None };
    Some(Entry {
        key: header.name,
        kind,
        id: Digest(take(&mut body)?),
        result: Digest(take(&mut body)?),
        compile_micros: body.try_get_u64_le().ok()?,
        created: time(body.try_get_u64_le().ok()?),
        producer: take_text(&mut body)?,
        label: take_text(&mut body)?,
        origin: take_text(&mut body)?,
        manifest: body,
    })
}

fn take_text(body: &mut Bytes) -> Option<String> {
    let len = body.try_get_u32_le().ok()? as usize;
    let text = str::from_utf8(body.get(..len)?).ok()?.to_owned();
    body.advance(len);
    Some(text)
}

thread_local! {
    // Making these takes longer than packing or unpacking a small shader.
    static PACKER: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static UNPACKER: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

pub fn encode_blob(content: &[u8]) -> io::Result<Vec<u8>> {
    let mut packed = Vec::with_capacity(zstd_safe::compress_bound(content.len()));
    PACKER
        .with_borrow_mut(|packer| packer.compress(&mut packed, content, COMPRESSION_LEVEL))
        .map_err(|code| io::Error::other(zstd_safe::get_error_name(code)))?;
    Ok([&(content.len() as u64).to_le_bytes()[..], &packed].concat())
}

#[derive(Debug, PartialEq, Eq)]
pub enum BlobError {
    Damaged,
    TooLarge(u64),
}

/// Unpacks a blob, and checks its content against its name.
pub fn decode_blob(name: &Digest, body: &[u8], max_bytes: u64) -> Result<Bytes, BlobError> {
    let content = unpack_blob(body, max_bytes)?;
    if Digest::of(&content) == *name { Ok(content) } else { Err(BlobError::Damaged) }
}

/// Never takes more than `max_bytes` of memory, whatever the blob would unpack to.
pub fn unpack_blob(mut body: &[u8], max_bytes: u64) -> Result<Bytes, BlobError> {
    let len = body.try_get_u64_le().map_err(|_| BlobError::Damaged)?;
    let mut content = Vec::new();
    if len > max_bytes || content.try_reserve_exact(len as usize).is_err() {
        return Err(BlobError::TooLarge(len));
    }
    UNPACKER
        .with_borrow_mut(|unpacker| unpacker.decompress(&mut content, body))
        .map_err(|_| BlobError::Damaged)?;
    Ok(content.into())
}

/// Checks a blob of any size in constant memory.
pub fn blob_is_sound(name: &Digest, mut body: &[u8]) -> bool {
    let Ok(len) = body.try_get_u64_le() else { return false };
    let mut hasher = blake3::Hasher::new();
    let copied = zstd::Decoder::with_buffer(body)
        .and_then(|content| io::copy(&mut content.take(len), &mut hasher));
    copied.is_ok() && Digest::from(hasher.finalize()) == *name
}
