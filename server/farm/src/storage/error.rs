//! Why a storage service did not do what was asked. `stats` and `doctor` show these texts.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StorageError {
    #[error(
        "expected s3://BUCKET/PREFIX?region=REGION, or a URL with gcs, azblob, redis, rediss, \
         webdav, ghac, file, grpc or grpcs"
    )]
    Address,
    /// The address is well-formed, but something is missing or wrong.
    #[error("{0}")]
    Settings(String),
    #[error("no answer yet")]
    Connecting,
    #[error("no answer in {0:?}")]
    Silent(Duration),
    /// Another try may well succeed.
    #[error("{0}")]
    Passing(String),
    /// Another try would give the same, as with credentials that do not allow it.
    #[error("{0}")]
    Refused(String),
    #[error("the list of purges is damaged")]
    DamagedPurges,
}

impl StorageError {
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Connecting | Self::Silent(_) | Self::Passing(_))
    }
}
