//! Digests, and the hashing of keys.

use std::fmt;
use std::str::FromStr;

/// Enters every key. Raise it when equal fields could stand for a different result than before.
pub const KEY_SCHEME: u64 = 1;

/// A BLAKE3 hash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// The digest of plain content, as `b3sum` prints it.
    pub fn of(content: &[u8]) -> Self {
        blake3::hash(content).into()
    }

    pub fn of_reader(content: impl std::io::Read) -> std::io::Result<Self> {
        Ok(blake3::Hasher::new().update_reader(content)?.finalize().into())
    }

    pub fn from_slice(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self)
    }
}

impl From<blake3::Hash> for Digest {
    fn from(hash: blake3::Hash) -> Self {
        Self(*hash.as_bytes())
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&blake3::Hash::from_bytes(self.0).to_hex())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:.12}")
    }
}

impl FromStr for Digest {
    type Err = blake3::HexError;

    fn from_str(hex: &str) -> Result<Self, Self::Err> {
        blake3::Hash::from_hex(hex).map(Self::from)
    }
}

/// For a small file or object: its content, followed by the digest of that.
pub fn seal(content: &[u8]) -> Vec<u8> {
    [content, Digest::of(content).as_ref()].concat()
}

/// `None` if what [`seal`] made has been damaged or cut.
pub fn unseal(sealed: &[u8]) -> Option<&[u8]> {
    let (content, check) = sealed.split_last_chunk()?;
    (Digest::of(content) == Digest(*check)).then_some(content)
}

/// Hashes a list of fields. Each is prefixed with its length, so no two lists share a key.
#[derive(Clone)]
pub struct KeyBuilder(blake3::Hasher);

impl KeyBuilder {
    /// `purpose` keeps apart keys that are made for different things from equal fields.
    pub fn new(purpose: &str) -> Self {
        let mut key = Self(blake3::Hasher::new());
        key.number(KEY_SCHEME).field(purpose);
        key
    }

    pub fn field(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        self.0.update(&(bytes.len() as u64).to_le_bytes());
        self.0.update(bytes);
        self
    }

    pub fn number(&mut self, number: u64) -> &mut Self {
        self.field(number.to_le_bytes())
    }

    /// Adds a counted list, whose end cannot be mistaken for the fields after it.
    pub fn list<T: AsRef<[u8]>>(&mut self, items: &[T]) -> &mut Self {
        self.number(items.len() as u64);
        items.iter().fold(self, Self::field)
    }

    pub fn finish(&self) -> Digest {
        self.0.finalize().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    #[test]
    fn different_lists_of_fields_never_share_a_key() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut seen = HashMap::new();
        for _ in 0..5000 {
            let fields: Vec<Vec<u8>> = (0..random.usize(..4))
                .map(|_| (0..random.usize(..3)).map(|_| random.u8(..2)).collect())
                .collect();
            let key = fields.iter().fold(&mut KeyBuilder::new("test"), KeyBuilder::field).finish();
            assert_eq!(seen.entry(key).or_insert_with(|| fields.clone()), &fields);
        }
        assert!(seen.len() > 300);
    }

    #[test]
    fn no_flipped_byte_or_cut_of_a_sealed_text_is_read() {
        let sealed = seal(b"text");
        assert_eq!(unseal(&sealed), Some(&b"text"[..]));
        for at in 0..sealed.len() {
            let mut flipped = sealed.clone();
            flipped[at] ^= 1;
            assert_eq!([unseal(&flipped), unseal(&sealed[..at])], [None, None]);
        }
    }

    #[test]
    fn a_digest_reads_back_from_its_text() {
        let digest = Digest::of(b"");
        assert!(digest.to_string().starts_with("af1349b9f5f9a1a6"));
        assert_eq!(digest.to_string().parse::<Digest>().unwrap(), digest);
    }
}
