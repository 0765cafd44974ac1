//! The small blobs that were read lately. They stay packed, so several times as many fit.

use crate::frame;
use bytes::Bytes;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use shadercache_model::Digest;

const MEMORY: u64 = 24 << 20;
/// A few larger blobs would push out many small ones.
const MAX_BLOB_BYTES: usize = 4 << 10;
/// What a blob costs beyond its bytes.
const OVERHEAD: u64 = 128;

/// By the digest of their content, so none is ever out of date.
pub struct RecentBlobs(Cache<Digest, Bytes, BySize>);

#[derive(Clone)]
struct BySize;

impl Weighter<Digest, Bytes> for BySize {
    fn weight(&self, _: &Digest, blob: &Bytes) -> u64 {
        OVERHEAD + blob.len() as u64
    }
}

impl Default for RecentBlobs {
    fn default() -> Self {
        Self(Cache::with_weighter(4096, MEMORY, BySize))
    }
}

impl RecentBlobs {
    /// `blob` must have unpacked to the content that `name` is the digest of.
    pub fn insert(&self, name: Digest, blob: Bytes) {
        if blob.len() <= MAX_BLOB_BYTES {
            self.0.insert(name, blob);
        }
    }

    pub fn content(&self, name: &Digest, max_bytes: u64) -> Option<Bytes> {
        frame::unpack_blob(&self.0.get(name)?, max_bytes).ok()
    }
}
