//! The Burrows-Wheeler transform. Its sentinel is left out; the primary index says where it was.

pub fn forward(text: &[u8]) -> (Vec<u8>, usize) {
    let mut suffixes = vec![0; text.len()];
    divsufsort::sort_in_place(text, &mut suffixes);
    let mut transformed = Vec::from_iter(text.last().copied());
    let mut primary = 0;
    for start in suffixes {
        match start {
            0 => primary = transformed.len(),
            _ => transformed.push(text[start as usize - 1]),
        }
    }
    (transformed, primary)
}

/// `primary` must be from 1 to the length.
pub fn inverse(transformed: &[u8], primary: usize) -> Vec<u8> {
    let mut next_row = [0; 256];
    transformed.iter().for_each(|&byte| next_row[usize::from(byte)] += 1);
    // Row 0 is the sentinel's.
    next_row.iter_mut().fold(1, |first, slot| first + std::mem::replace(slot, first));

    // For each sorted row, where its first byte lies in `transformed`.
    let mut source = vec![0_u32; transformed.len() + 1];
    for (index, &byte) in transformed.iter().enumerate() {
        let row = &mut next_row[usize::from(byte)];
        source[*row] = index as u32;
        *row += 1;
    }
    let mut row = primary;
    let step = |_| {
        let index = source[row] as usize;
        row = index + usize::from(index >= primary);
        transformed[index]
    };
    (0..transformed.len()).map(step).collect()
}
