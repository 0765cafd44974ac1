//! Predicts each bit from the bits before it in its byte, and from the last two bytes.

use super::coder::Coder;

const EVEN: u16 = 1 << 15;

pub struct Model {
    /// By the bits so far, behind a leading 1.
    alone: [u16; 256],
    /// The same, after each byte value.
    after: Vec<[u16; 256]>,
    /// Curves that correct the mixed prediction, outside a run of equal bytes and inside one.
    curves: Vec<[[u16; 17]; 256]>,
    last: usize,
    before_last: usize,
    run: u32,
}

impl Model {
    pub fn new() -> Self {
        let straight = std::array::from_fn(|point| (point * 4096).min(65535) as u16);
        Self {
            alone: [EVEN; 256],
            after: vec![[EVEN; 256]; 256],
            curves: vec![[straight; 256]; 2],
            last: 0,
            before_last: 0,
            run: 0,
        }
    }

    /// Codes one byte and returns it. A decoder ignores the byte that it is given.
    pub fn code(&mut self, coder: &mut impl Coder, byte: u8) -> u8 {
        let node = (0..8).rev().fold(1, |node, at| {
            node << 1 | usize::from(self.code_bit(coder, node, byte >> at & 1 == 1))
        });
        self.before_last = std::mem::replace(&mut self.last, node & 0xFF);
        self.run = if self.last == self.before_last { self.run + 1 } else { 0 };
        node as u8
    }

    fn code_bit(&mut self, coder: &mut impl Coder, node: usize, bit: bool) -> bool {
        let near = i32::from(self.alone[node]) + i32::from(self.after[self.last][node]);
        let mixed = (7 * near + 2 * i32::from(self.after[self.before_last][node])) >> 4;
        let curve = &mut self.curves[usize::from(self.run > 2)][node];
        let point = (mixed >> 12) as usize;
        let (left, right) = (i32::from(curve[point]), i32::from(curve[point + 1]));
        let corrected = left + (((right - left) * (mixed & 4095)) >> 12);

        let bit = coder.bit(bit, (mixed + 3 * corrected) as u32, 18);
        learn(&mut self.alone[node], bit, 2);
        learn(&mut self.after[self.last][node], bit, 4);
        learn(&mut curve[point], bit, 6);
        learn(&mut curve[point + 1], bit, 6);
        bit
    }
}

fn learn(counter: &mut u16, bit: bool, rate: u32) {
    if bit { *counter += !*counter >> rate } else { *counter -= *counter >> rate }
}
