//! Digests of content, and small files that carry their own.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// A BLAKE3 hash.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// The digest of plain content, as `b3sum` prints it.
    pub fn of(content: &[u8]) -> Self {
        blake3::hash(content).into()
    }

    /// As [`Self::of`], for all that is left to read.
    pub fn of_reader(content: impl std::io::Read) -> std::io::Result<Self> {
        Ok(blake3::Hasher::new().update_reader(content)?.finalize().into())
    }

    /// `None` unless there are 32 bytes.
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

#[cfg(test)]
mod tests {
    use super::*;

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
