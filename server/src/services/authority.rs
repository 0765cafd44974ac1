//! Mends the `:authority` that stock gRPC channels send on a Unix socket.
//!
//! gRPC's C core sends the socket's path with escapes, as in `tmp%2Fsocket`, and our HTTP/2 library
//! resets a stream whose authority has a `%`. So each one is replaced as the bytes arrive. No
//! length changes, which keeps both ends' HPACK tables equal. That core uses no Huffman code there.

const PREFACE_BYTES: usize = 24;
const FRAME_HEAD_BYTES: usize = 9;
const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;
const PADDED: u8 = 0x08;
const HAS_PRIORITY: u8 = 0x20;
const AUTHORITY: &[u8] = b":authority";
/// Its place in HPACK's static table.
const AUTHORITY_INDEX: usize = 1;

/// Follows the frames of one connection, in whatever pieces they come.
pub struct AuthorityFilter {
    head: Vec<u8>,
    /// The bytes to pass over, and after them the bytes of a header block.
    other_bytes: usize,
    block_bytes: usize,
    fields: Fields,
}

impl Default for AuthorityFilter {
    fn default() -> Self {
        Self {
            head: Vec::new(),
            other_bytes: PREFACE_BYTES,
            block_bytes: 0,
            fields: Fields::default(),
        }
    }
}

impl AuthorityFilter {
    pub fn mend(&mut self, mut bytes: &mut [u8]) {
        loop {
            let passed = self.other_bytes.min(bytes.len());
            self.other_bytes -= passed;
            let Some((byte, rest)) = bytes[passed..].split_first_mut() else { return };
            if self.block_bytes > 0 {
                self.block_bytes -= 1;
                self.fields.take(byte);
            } else {
                self.head.push(*byte);
                if self.head.len() == FRAME_HEAD_BYTES {
                    self.begin_frame();
                }
            }
            bytes = rest;
        }
    }

    fn begin_frame(&mut self) {
        let length = self.head[..3].iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
        let has = |flag: u8| usize::from(self.head[4] & flag != 0);
        self.other_bytes = match self.head[3] {
            // Padding reads as further fields, but it is all zeros.
            HEADERS => {
                self.fields = Fields::default();
                length.min(has(PADDED) + 5 * has(HAS_PRIORITY))
            }
            CONTINUATION => 0,
            _ => length,
        };
        self.block_bytes = length - self.other_bytes;
        self.head.clear();
    }
}

/// The parts of a field in HPACK (RFC 7541). Each starts with a number.
#[derive(Clone, Copy, Default, PartialEq)]
enum Part {
    /// An index or a table size, with which the field ends, or the index of its name.
    #[default]
    Start,
    Name,
    Value,
}

#[derive(Default)]
struct Fields {
    part: Part,
    first_byte: u8,
    number: usize,
    /// Set while more bytes of the number follow.
    shift: Option<u32>,
    /// What is left of a name or a value.
    text_bytes: usize,
    is_authority: bool,
}

impl Fields {
    fn take(&mut self, byte: &mut u8) {
        if self.text_bytes > 0 {
            return self.take_text(byte);
        }
        let goes_on = if let Some(shift) = self.shift {
            let bits = usize::from(*byte & 0x7f).checked_shl(shift).unwrap_or(0);
            self.number = self.number.saturating_add(bits);
            *byte & 0x80 != 0
        } else {
            let mask = match (self.part, *byte) {
                (Part::Name | Part::Value, _) | (_, 0x80..) => 0x7f,
                (_, 0x40..) => 0x3f,
                (_, 0x20..) => 0x1f,
                _ => 0x0f,
            };
            self.first_byte = *byte;
            self.number = usize::from(*byte & mask);
            *byte & mask == mask
        };
        self.shift = goes_on.then(|| self.shift.map_or(0, |shift| shift.saturating_add(7)));
        if !goes_on {
            self.end_number();
        }
    }

    fn end_number(&mut self) {
        if self.part == Part::Start {
            self.is_authority = self.number <= AUTHORITY_INDEX;
            self.part = match (self.first_byte, self.number) {
                (0x20..0x40 | 0x80.., _) => Part::Start,
                (_, 0) => Part::Name,
                _ => Part::Value,
            };
            return;
        }
        let is_huffman = self.first_byte >= 0x80;
        self.is_authority &= !is_huffman;
        self.is_authority &= self.part == Part::Value || self.number == AUTHORITY.len();
        self.text_bytes = self.number;
        self.end_text_if_whole();
    }

    fn take_text(&mut self, byte: &mut u8) {
        match self.part {
            _ if !self.is_authority => {}
            Part::Name => self.is_authority = AUTHORITY[AUTHORITY.len() - self.text_bytes] == *byte,
            _ if *byte == b'%' => *byte = b'-',
            _ => {}
        }
        self.text_bytes -= 1;
        self.end_text_if_whole();
    }

    fn end_text_if_whole(&mut self) {
        if self.text_bytes == 0 {
            self.part = if self.part == Part::Name { Part::Value } else { Part::Start };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    fn frame(kind: u8, flags: u8, payload: &[u8]) -> Vec<u8> {
        [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags, 0, 0, 0, 1], payload].concat()
    }

    /// `escape` stands wherever a `%` is to be replaced.
    fn connection(escape: u8) -> Vec<u8> {
        let long = [&b"\x40\x0a:authority\x7f\x25"[..], &[escape; 164]].concat();
        let others = b"\x83\x3f\x25\x00\x0a:authoritx\x01%\x41\x82%%\x0f\x25\x01%";
        [
            vec![b'%'; PREFACE_BYTES],
            frame(0, 0, b"\x41\x01%"),
            frame(HEADERS, 0, &[&others[..], &long[..20]].concat()),
            frame(CONTINUATION, 0, &long[20..]),
            frame(
                HEADERS,
                PADDED | HAS_PRIORITY,
                &[&b"\x02%%%%%\x01\x01"[..], &[escape, 0, 0]].concat(),
            ),
            frame(HEADERS, 0, &[0x41, 2, b'a', escape]),
        ]
        .concat()
    }

    #[test]
    fn only_the_authority_changes_however_the_bytes_are_cut() {
        for size in [1, 2, 7, 1000] {
            let mut bytes = connection(b'%');
            let mut filter = AuthorityFilter::default();
            bytes.chunks_mut(size).for_each(|piece| filter.mend(piece));
            assert_eq!(bytes, connection(b'-'), "{size}");
        }
    }

    proptest! {
        #[test]
        fn no_header_block_makes_it_panic(block in vec(any::<u8>(), 0..60), flags: u8) {
            let mut bytes = [vec![0; PREFACE_BYTES], frame(HEADERS, flags, &block)].concat();
            let mut filter = AuthorityFilter::default();
            filter.mend(&mut bytes);
            prop_assert_eq!((filter.other_bytes, filter.block_bytes), (0, 0));
        }
    }
}
