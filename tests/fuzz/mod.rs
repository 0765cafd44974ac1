//! A seeded mutation fuzzer for the parsers that we wrote. `FUZZ_SCALE` multiplies its rounds, and
//! `FUZZ_SEED` picks other inputs. Each finding becomes a test beside its parser.

mod archives;
mod command_lines;
mod records;

use bstr::ByteSlice;
use fastrand::Rng;
use std::panic::{AssertUnwindSafe, catch_unwind};

const TOKENS: &[&[u8]] = &[
    b"\0",
    b"\0\0\0\0",
    b"\xff\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    b"\x01\0\0\0",
    b"\x80",
    b"\xef\xbb\xbf",
    b"\xc3\xa9",
    b" ",
    b"\r\n",
    b"-",
    b"--",
    b"=",
    b",",
    b".",
    b"/",
    b"../",
    b"\\",
    b"\"",
    b"'",
    b"$",
    b"#",
    b":",
    b"@",
    b"0",
    b"-1",
    b"256",
    b"4294967296",
    b"99999999999999999999",
];

fn setting(name: &str) -> u64 {
    std::env::var(name).map_or(1, |number| number.parse().unwrap())
}

fn mutate(input: &mut Vec<u8>, other: &[u8], random: &mut Rng) {
    let at = random.usize(..=input.len());
    let end = input.len().min(at + random.usize(..12));
    let token = random.choice(TOKENS).unwrap().iter().copied();
    let start = random.usize(..=other.len());
    let borrowed = other[start..other.len().min(start + random.usize(..24))].iter().copied();
    let words: Vec<_> = other.split_str(" ").collect();
    match random.u8(..12) {
        0 | 1 if at < input.len() => input[at] ^= 1 << random.u8(..8),
        2 if at < input.len() => input[at] = input[at].wrapping_add(random.u8(..9)).wrapping_sub(4),
        3 => drop(input.drain(at..end)),
        4 => drop(input.splice(at..at, token)),
        5 | 6 => drop(input.splice(at..input.len().min(at + token.len()), token)),
        7 => drop(input.splice(at..end, borrowed)),
        8 => input.truncate(at),
        _ => {
            let gap = input[..at].rfind_byte(b' ').unwrap_or(input.len());
            input.splice(gap..gap, [b" ", *random.choice(&words).unwrap()].concat());
        }
    }
}

/// `target` must not panic, and says whether it accepted the input. Accepted inputs are mutated
/// further, which leads past the first checks.
#[track_caller]
fn fuzz(seeds: &[impl AsRef<[u8]>], rounds: u64, target: impl Fn(&[u8]) -> bool) {
    let seeds: Vec<Vec<u8>> = seeds.iter().map(|seed| seed.as_ref().into()).collect();
    seeds.iter().for_each(|seed| assert!(target(seed), "refused: {:?}", seed.as_bstr()));
    let (mut random, mut pool) = (Rng::with_seed(setting("FUZZ_SEED")), seeds.clone());
    for _ in 0..rounds * setting("FUZZ_SCALE") {
        let parents = if random.bool() { &seeds } else { &pool };
        let mut input = random.choice(parents).unwrap().clone();
        for _ in 0..random.usize(1..4) {
            mutate(&mut input, random.choice(&seeds).unwrap(), &mut random);
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| target(&input)));
        if outcome.unwrap_or_else(|_| panic!("the input was {:?}", input.as_bstr())) {
            if pool.len() == 256 {
                pool.swap_remove(random.usize(..256));
            }
            pool.push(input);
        }
    }
}
