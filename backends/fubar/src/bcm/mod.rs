//! The BCM 1.51 stream: a Burrows-Wheeler transform, then a modelled arithmetic coder.
//!
//! ```text
//! stream = length primary-index byte{length} 0 crc-32
//! ```

mod coder;
mod model;
mod transform;

use crate::FormatError;
use coder::{Coder, Decoder, Encoder};
use model::Model;

const MAX_BLOCK: u64 = (1 << 31) - 2;

/// `body` must not be empty.
pub fn compress(body: &[u8]) -> Result<Vec<u8>, FormatError> {
    check_size(body.len() as u64, MAX_BLOCK)?;
    let (transformed, primary) = transform::forward(body);
    let (mut encoder, mut model) = (Encoder::new(), Model::new());
    encoder.number(body.len() as u32);
    encoder.number(primary as u32);
    for byte in transformed {
        model.code(&mut encoder, byte);
    }
    encoder.number(0);
    encoder.number(crc32fast::hash(body));
    Ok(encoder.finish())
}

pub fn decompress(stream: &[u8], limit: u64) -> Result<Vec<u8>, FormatError> {
    let (mut decoder, mut model) = (Decoder::new(stream), Model::new());
    let (length, primary) = (decoder.number(0), decoder.number(0));
    decoder.check_input()?;
    check_size(length.into(), limit.min(MAX_BLOCK))?;
    if !(1..=length).contains(&primary) {
        return Err(FormatError::Damaged("the primary index lies outside the compressed body"));
    }
    // Not reserved: a false length runs out of input long before it fills memory.
    let mut transformed = Vec::new();
    for _ in 0..length {
        transformed.push(model.code(&mut decoder, 0));
        decoder.check_input()?;
    }
    let (end, checksum) = (decoder.number(0), decoder.number(0));
    decoder.check_input()?;
    let body = (end == 0).then(|| transform::inverse(&transformed, primary as usize));
    body.filter(|body| crc32fast::hash(body) == checksum)
        .ok_or(FormatError::Damaged("the compressed body fails its checksum"))
}

fn check_size(size: u64, limit: u64) -> Result<(), FormatError> {
    if size > limit { Err(FormatError::TooLarge { size, limit }) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn any_body_comes_back() {
        let alphabets = proptest::sample::select(vec![0_u8, 1, 3, 255]);
        let bodies = alphabets.prop_flat_map(|last| proptest::collection::vec(0..=last, 1..3000));
        proptest!(ProptestConfig::with_cases(60), |(body in bodies)| {
            prop_assert_eq!(decompress(&compress(&body).unwrap(), 1 << 20).unwrap(), body);
        });
    }

    #[test]
    fn the_stream_keeps_its_exact_bytes() {
        let stream = compress(b"abracadabra, aaaaaaaa").unwrap();
        let hex: String = stream.iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(hex, "ffffffeafffffff29ed4a4a4bed71473acacf4b4975e82b04fffd7b3278f0d9d50");
    }

    #[test]
    fn a_false_length_ends_with_the_input() {
        let mut encoder = Encoder::new();
        encoder.number(2_000_000_000);
        encoder.number(1);
        let stream = encoder.finish();
        assert_eq!(decompress(&stream, u64::MAX), Err(FormatError::Truncated("the body")));
        assert_eq!(
            decompress(&stream, 1000).unwrap_err().to_string(),
            "its body of 2000000000 bytes is past the limit of 1000"
        );
    }
}
