//! The binary arithmetic coder.

use crate::FormatError;

/// Both directions share this interface, so that the model is written once.
pub trait Coder {
    /// Codes a bit that is 1 with the probability `chance / 2^shift`, and returns it.
    /// A decoder ignores the bit that it is given.
    fn bit(&mut self, bit: bool, chance: u32, shift: u32) -> bool;

    fn number(&mut self, number: u32) -> u32 {
        (0..32)
            .rev()
            .fold(0, |coded, at| coded << 1 | u32::from(self.bit(number >> at & 1 == 1, 1, 1)))
    }
}

struct Interval {
    low: u32,
    high: u32,
}

impl Interval {
    const WHOLE: Self = Self { low: 0, high: u32::MAX };

    fn middle(&self, chance: u32, shift: u32) -> u32 {
        self.low + ((u64::from(self.high - self.low) * u64::from(chance)) >> shift) as u32
    }

    fn narrow(&mut self, bit: bool, middle: u32) {
        if bit { self.high = middle } else { self.low = middle + 1 }
    }

    /// Takes off the top byte, once both ends agree on it.
    fn settled_byte(&mut self) -> Option<u8> {
        let byte = self.low >> 24;
        (byte == self.high >> 24).then(|| {
            self.low <<= 8;
            self.high = self.high << 8 | 0xFF;
            byte as u8
        })
    }
}

pub struct Encoder {
    interval: Interval,
    output: Vec<u8>,
}

impl Encoder {
    pub fn new() -> Self {
        Self { interval: Interval::WHOLE, output: Vec::new() }
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.output.extend(self.interval.low.to_be_bytes());
        self.output
    }
}

impl Coder for Encoder {
    fn bit(&mut self, bit: bool, chance: u32, shift: u32) -> bool {
        self.interval.narrow(bit, self.interval.middle(chance, shift));
        while let Some(byte) = self.interval.settled_byte() {
            self.output.push(byte);
        }
        bit
    }
}

pub struct Decoder<'a> {
    interval: Interval,
    code: u32,
    input: &'a [u8],
    consumed: usize,
}

impl<'a> Decoder<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        let mut decoder = Self { interval: Interval::WHOLE, code: 0, input, consumed: 0 };
        (0..4).for_each(|_| decoder.refill());
        decoder
    }

    /// A whole stream never makes the decoder read past its end.
    pub fn check_input(&self) -> Result<(), FormatError> {
        if self.consumed > self.input.len() {
            Err(FormatError::Truncated("the body"))
        } else {
            Ok(())
        }
    }

    fn refill(&mut self) {
        self.code = self.code << 8 | self.input.get(self.consumed).map_or(0, |&byte| byte.into());
        self.consumed += 1;
    }
}

impl Coder for Decoder<'_> {
    fn bit(&mut self, _: bool, chance: u32, shift: u32) -> bool {
        let middle = self.interval.middle(chance, shift);
        let bit = self.code <= middle;
        self.interval.narrow(bit, middle);
        while self.interval.settled_byte().is_some() {
            self.refill();
        }
        bit
    }
}
