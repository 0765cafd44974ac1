//! The files in which the counters outlive the daemon.
//!
//! `statistics` is saved once a second. The end of a container kills the daemon without notice, so
//! each change also goes to `statistics.live`, through memory. A daemon that ends in order deletes it.
//!
//! ```text
//! statistics       a sealed Statistics message
//! statistics.live  the numbers and their check, as u64; a length, as u32; a sealed Statistics message
//! ```
//!
//! The message in the live file is there for its reasons, and is written only when they change.

use parking_lot::Mutex;
use shadercache_engine::{Counters, Mirror};
use shadercache_model::{Statistics, seal, unseal};
use shadercache_platform::mapped_file::MappedFile;
use shadercache_platform::replace;
use shadercache_proto::Stored;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const NUMBERS: usize = 12;
const NUMBER_BYTES: usize = 8 * (NUMBERS + 1);
/// Room for as many reasons as are kept.
const LIVE_BYTES: usize = 512 << 10;

pub struct StatisticsFiles {
    saved_path: PathBuf,
    live_path: PathBuf,
    saved: Mutex<Option<Statistics>>,
    live: Arc<LiveFile>,
}

#[derive(Default)]
struct LiveFile(Mutex<Option<MappedFile>>);

impl StatisticsFiles {
    /// Also returns the counters, which go on from what the files held.
    pub fn open(folder: &Path) -> (Self, Counters) {
        let saved_path = folder.join("statistics");
        let live_path = folder.join("statistics.live");
        let saved = decode(&std::fs::read(&saved_path).unwrap_or_default()).unwrap_or_default();
        let live = read_live(&std::fs::read(&live_path).unwrap_or_default());
        let earlier = live.unwrap_or_else(|| saved.clone());
        let files = Self { saved_path, live_path, saved: Some(saved).into(), live: Arc::default() };
        let counters = Counters::new(earlier, files.live.clone());
        files.save(&counters);
        (files, counters)
    }

    /// Makes the live file anew if it was damaged. After a failure, the next call tries again.
    pub fn save(&self, counters: &Counters) {
        self.save_message(counters);
        if !self.live.0.lock().as_ref().is_some_and(MappedFile::is_intact) {
            let created = MappedFile::create(&self.live_path, LIVE_BYTES).ok();
            *self.live.0.lock() = created;
            counters.mirror_all();
        }
    }

    pub fn close(&self, counters: &Counters) {
        if self.save_message(counters) {
            let _ = std::fs::remove_file(&self.live_path);
        }
    }

    /// Returns whether the file is up to date.
    fn save_message(&self, counters: &Counters) -> bool {
        let counted = counters.read(false);
        let mut saved = self.saved.lock();
        if saved.as_ref() != Some(&counted) {
            *saved = replace::write(&self.saved_path, &encode(&counted)).ok().map(|()| counted);
        }
        saved.is_some()
    }
}

impl Mirror for LiveFile {
    fn numbers_changed(&self, counted: &Statistics) {
        let numbers = numbers(counted);
        let mut words = [[0; 8]; NUMBERS + 1];
        for (word, number) in words.iter_mut().zip(numbers.into_iter().chain([check(numbers)])) {
            *word = number.to_le_bytes();
        }
        if let Some(file) = &mut *self.0.lock() {
            file.write(0, words.as_flattened());
        }
    }

    fn reasons_changed(&self, counted: &Statistics) {
        let message = encode(counted);
        if let Some(file) = &mut *self.0.lock() {
            file.write(
                NUMBER_BYTES,
                &[&(message.len() as u32).to_le_bytes(), &message[..]].concat(),
            );
        }
    }
}

/// `None` if the file is damaged, or the daemon was killed in the middle of a write.
fn read_live(bytes: &[u8]) -> Option<Statistics> {
    let (words, rest) = bytes.split_at_checked(NUMBER_BYTES)?;
    let (length, rest) = rest.split_first_chunk()?;
    let mut counted = decode(rest.get(..u32::from_le_bytes(*length) as usize)?)?;
    let mut words = words.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
    for number in numbers_mut(&mut counted) {
        *number = words.next()?;
    }
    (words.next()? == check(numbers(&counted))).then_some(counted)
}

/// A real hash would be a noticeable part of a streamed hit.
fn check(numbers: [u64; NUMBERS]) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    numbers
        .into_iter()
        .fold(ODD, |check, number| (check ^ number).wrapping_mul(ODD).rotate_left(29))
}

fn encode(counted: &Statistics) -> Vec<u8> {
    seal(&counted.clone().encode())
}

fn decode(sealed: &[u8]) -> Option<Statistics> {
    Statistics::decode(unseal(sealed)?.to_vec().into())
}

/// Names the numbers of the live file, in their order.
macro_rules! live_numbers {
    ($($number:ident),*) => {
        fn numbers(counted: &Statistics) -> [u64; NUMBERS] {
            [$(counted.$number),*]
        }

        fn numbers_mut(counted: &mut Statistics) -> [&mut u64; NUMBERS] {
            [$(&mut counted.$number),*]
        }
    };
}

live_numbers!(
    hits,
    misses,
    uncacheable,
    compiles,
    saved_micros,
    rechecks,
    recheck_failures,
    stages_run,
    stages_reused,
    cutoffs,
    cutoff_micros,
    warm_compiles
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counters_outlive_a_kill_and_a_damaged_live_file_gives_the_saved_ones() {
        let folder = tempfile::tempdir().unwrap();
        let (files, counters) = StatisticsFiles::open(folder.path());
        counters.uncacheable("one");
        counters.uncacheable("two");
        let (_, next) = StatisticsFiles::open(folder.path());
        assert_eq!(next.read(false), counters.read(false));
        next.uncacheable("three");
        let mut live = std::fs::read(&files.live_path).unwrap();
        live[3] ^= 1;
        std::fs::write(&files.live_path, live).unwrap();
        assert_eq!(StatisticsFiles::open(folder.path()).1.read(false), counters.read(false));
    }
}
