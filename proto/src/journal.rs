//! The file in which the daemon notes misses for `shadercache explain`.
//!
//! ```text
//! journal = (MARK length Miss)*     a reader skips what it cannot decode
//! ```

use crate::generated as wire;
use bstr::ByteSlice;
use prost::Message;
use shadercache_model::Miss;

const MARK: &[u8] = b"\0miss1\0";

/// The journal's files, the older one first.
pub const FILES: [&str; 2] = ["misses.old", "misses"];

pub fn encode(miss: Miss) -> Vec<u8> {
    [MARK, &wire::Miss::from(miss).encode_length_delimited_to_vec()].concat()
}

pub fn decode(journal: &[u8]) -> impl Iterator<Item = Miss> {
    let records = journal.find_iter(MARK).map(|start| &journal[start + MARK.len()..]);
    records.filter_map(|record| wire::Miss::decode_length_delimited(record).ok().map(Miss::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_record_hides_no_later_one() {
        let miss = |source: &str| Miss { sources: vec![source.into()], ..Miss::default() };
        let journal = [&encode(miss("a.frag"))[..MARK.len() + 3], &encode(miss("b.frag"))].concat();
        assert_eq!(decode(&journal).last(), Some(miss("b.frag")));
    }
}
