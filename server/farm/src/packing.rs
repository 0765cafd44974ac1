//! Bytes as they travel: compressed, and checked on arrival.

use bytes::Bytes;
use shadercache_key::{Digest, KeyBuilder};
use shadercache_proto::SharedEntry;
use std::io::{self, Read};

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

/// The result of `entry`, if `packed` is that.
pub fn unpack_result(entry: &SharedEntry, packed: &[u8], limit: u64) -> io::Result<Bytes> {
    let result = unpack(packed, limit)?;
    if Digest::of(&result).as_ref() != entry.result {
        return Err(io::Error::other("the result does not match its digest"));
    }
    Ok(result)
}

/// Names a source file in a way that cannot be worked out from its digest.
pub fn ticket(content: &[u8]) -> Digest {
    KeyBuilder::new("source ticket").field(content).finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_right_bytes_within_the_limit_come_out() {
        let result = vec![7; 1000];
        let digest = Digest::of(&result).0.to_vec();
        let entry = SharedEntry { result: digest.into(), ..SharedEntry::default() };
        let packed = pack(&result).unwrap();
        assert_eq!(unpack_result(&entry, &packed, 1000).unwrap(), result);
        assert!(unpack_result(&entry, &packed, 999).is_err());
        assert!(unpack_result(&entry, &packed[..packed.len() - 1], 1000).is_err());
        assert!(unpack_result(&entry, &pack(b"other").unwrap(), 1000).is_err());
    }
}
