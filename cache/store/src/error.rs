//! What can go wrong in the store, beyond the system's own errors. Each travels as an [`io::Error`].

use std::io;

/// A stored file is not as it was written. The numbers are offsets in a segment.
#[derive(Debug, thiserror::Error)]
pub enum Damage {
    #[error("bad header at byte {0}")]
    Header(u64),
    #[error("cut frame at byte {0}")]
    CutFrame(u64),
    #[error("bad checksum at byte {0}")]
    Checksum(u64),
    #[error("bad record at byte {0}")]
    Record(u64),
    #[error("bad blob at byte {0}")]
    Blob(u64),
    #[error("its length changed")]
    Length,
    #[error("sled panicked")]
    IndexPanic,
    #[error("it does not say which segments it covers")]
    NoCoverage,
    #[error("it lost rows")]
    LostRows,
}

impl From<Damage> for io::Error {
    fn from(damage: Damage) -> Self {
        Self::new(io::ErrorKind::InvalidData, damage)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("an entry of {0} bytes is over half of SHADERCACHE_MAX_SIZE")]
    TooLarge(u64),
    #[error("the index is being rebuilt")]
    Rebuilding,
}

impl From<Refusal> for io::Error {
    fn from(refusal: Refusal) -> Self {
        let kind = match refusal {
            Refusal::TooLarge(_) => io::ErrorKind::FileTooLarge,
            Refusal::Rebuilding => io::ErrorKind::ResourceBusy,
        };
        Self::new(kind, refusal)
    }
}
