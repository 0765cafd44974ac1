//! Bytes as they travel: compressed, and checked on arrival.

use bytes::Bytes;
use shadercache_engine::{QUICK_BYTES, Tier, blocking, sized};
use shadercache_key::{Digest, KeyBuilder};
use shadercache_model::Entry;
use std::io::{self, Read};

/// A few packed bytes can stand for very many.
const QUICK_RESULT_BYTES: u64 = 256 << 10;

pub fn pack(content: &[u8]) -> io::Result<Bytes> {
    zstd::bulk::compress(content, 1).map(Bytes::from)
}

/// Stops at `limit`, whatever size the frame claims.
pub fn unpack(packed: &[u8], limit: u64) -> io::Result<Bytes> {
    let mut content = Vec::new();
    zstd::Decoder::with_buffer(packed)?.take(limit.saturating_add(1)).read_to_end(&mut content)?;
    if content.len() as u64 > limit {
        return Err(io::Error::other(format!("it unpacks to more than {limit} bytes")));
    }
    Ok(content.into())
}

/// The result with this digest, if `packed` is that. A large one is unpacked on another thread.
pub async fn unpack_checked(digest: Digest, packed: Bytes, limit: u64) -> io::Result<Bytes> {
    let check = move |result: Bytes| {
        if Digest::of(&result) != digest {
            return Err(io::Error::other("the result does not match its digest"));
        }
        Ok(result)
    };
    if packed.len() < QUICK_BYTES
        && let Ok(small) = unpack(&packed, limit.min(QUICK_RESULT_BYTES))
    {
        return check(small);
    }
    blocking(move || check(unpack(&packed, limit)?)).await.map_err(io::Error::other)?
}

/// A local entry with its packed result, unless either has been evicted.
pub(crate) async fn load_packed(
    local: &dyn Tier,
    key: Digest,
    id: Digest,
) -> Option<(Entry, Bytes)> {
    let found = local.lookup(key, &[]).await?;
    let (_, candidate) = found.manifest.iter().find(|(_, it)| it.entry.id == id)?;
    let result = local.fetch(candidate, u64::MAX).await?;
    let packed = sized(result.len(), move || pack(&result)).await.ok()?.ok()?;
    Some((candidate.entry.clone(), packed))
}

/// Names a source file in a way that cannot be worked out from its digest.
pub fn ticket(content: &[u8]) -> Digest {
    KeyBuilder::new("source ticket").field(content).finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_right_bytes_within_the_limit_come_out() {
        let result = vec![7; 1000];
        let (digest, packed) = (Digest::of(&result), pack(&result).unwrap());
        assert_eq!(unpack_checked(digest, packed.clone(), 1000).await.unwrap(), result);
        assert!(unpack_checked(digest, packed.clone(), 999).await.is_err());
        assert!(unpack_checked(digest, packed.slice(..packed.len() - 1), 1000).await.is_err());
        assert!(unpack_checked(digest, pack(b"other").unwrap(), 1000).await.is_err());
    }
}
