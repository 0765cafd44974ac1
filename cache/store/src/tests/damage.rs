use super::*;
use crate::frame::{self, BlobError, HEADER_LEN, Header, Kind};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

const LEN: usize = 300;

fn filled(max_size: u64, entries: u64) -> (TempDir, Store) {
    let (dir, store) = fresh(max_size);
    (0..entries).for_each(|n| drop(put(&store, n, LEN)));
    store.flush();
    (dir, store)
}

fn count_hits(store: &Store, entries: u64) -> u64 {
    (0..entries).filter(|n| hits(store, *n, LEN)).count() as u64
}

#[test]
fn any_flipped_byte_is_found_by_verify_and_costs_one_entry() {
    let (dir, store) = filled(1 << 24, 3);
    drop(store);
    let path = segments(dir.path()).remove(0);
    let whole = fs::read(&path).unwrap();
    for at in (whole.len() / 3..2 * whole.len() / 3).step_by(3) {
        files(dir.path()).iter().for_each(|file| fs::remove_file(file).unwrap());
        let mut bytes = whole.clone();
        bytes[at] ^= 0x10;
        fs::write(&path, bytes).unwrap();
        let store = Store::open(dir.path(), 1 << 24).unwrap();
        assert_eq!(store.verify(|_| true).unwrap().damaged, 1, "byte {at}");
        assert_eq!(store.usage().entries, 2, "byte {at}");
        assert_eq!([0, 1, 2].map(|n| hits(&store, n, LEN)), [true, false, true], "byte {at}");
        assert_eq!(store.verify(|_| true).unwrap().damaged, 0);
    }
}

#[test]
fn an_index_that_ended_the_last_process_is_not_opened_again() {
    let (dir, store) = filled(ROOMY, 5);
    drop(store);
    let db = files(dir.path()).into_iter().find(|path| path.ends_with("db")).unwrap();
    fs::write(db.with_file_name("opening"), "").unwrap();
    let store = Store::open(dir.path(), ROOMY).unwrap();
    assert!(!db.exists());
    assert_eq!(count_hits(&store, 5), 5);
}

#[test]
fn deleting_the_folder_empties_the_store_and_caching_goes_on() {
    let (dir, store) = filled(ROOMY, 5);
    fs::remove_dir_all(dir.path()).unwrap();
    assert_eq!(count_hits(&store, 5), 0);
    store.flush();
    assert_eq!(store.usage(), crate::Usage::default());
    assert!(!dir.path().exists(), "only a new entry brings the folder back");
    put(&store, 1, LEN);
    drop(store);
    assert_eq!(count_hits(&Store::open(dir.path(), ROOMY).unwrap(), 5), 1);
}

#[test]
fn a_store_whose_folder_was_replaced_leaves_the_new_owners_files_alone() {
    let (dir, old) = filled(ROOMY, 5);
    fs::remove_dir_all(dir.path()).unwrap();
    let new = Store::open(dir.path(), ROOMY).unwrap();
    put(&new, 1, LEN);
    let before = files(dir.path());
    assert!(old.put(new_entry(2, b"", b"")).is_err() && old.clear().is_err());
    drop(old);
    assert_eq!(files(dir.path()), before);
    assert!(hits(&new, 1, LEN));
}

#[test]
fn a_store_that_cannot_make_its_folder_recovers_when_it_can() {
    let parent = TempDir::new().unwrap();
    let dir = parent.path().join("store");
    fs::write(&dir, "in the way").unwrap();
    let store = Store::open(&dir, ROOMY).unwrap();
    assert!(store.put(new_entry(1, b"", b"")).is_err());
    fs::remove_file(&dir).unwrap();
    put(&store, 1, LEN);
    assert!(hits(&store, 1, LEN));
}

#[test]
fn a_frame_inside_a_stored_manifest_is_not_taken_for_an_entry_after_damage() {
    let (other_dir, _other) = filled(1 << 24, 1);
    let frames = fs::read(&segments(other_dir.path())[0]).unwrap();
    let (dir, store) = fresh(1 << 24);
    store.put(new_entry(7, &frames, b"")).unwrap();
    drop(store);
    let path = segments(dir.path()).remove(0);
    let mut bytes = fs::read(&path).unwrap();
    bytes[..2 * HEADER_LEN].fill(0);
    fs::write(path, bytes).unwrap();
    assert_eq!(Store::open(dir.path(), 1 << 24).unwrap().entries(&key(0)), []);
}

#[test]
fn a_blob_that_unpacks_to_gigabytes_is_refused_without_unpacking_it() {
    let megabyte = zstd::bulk::compress(&vec![0; 1 << 20], 1).unwrap();
    for (claimed, expected) in [(8 << 30, BlobError::TooLarge(8 << 30)), (99, BlobError::Damaged)] {
        let body = [&u64::to_le_bytes(claimed)[..], &megabyte.repeat(8 << 10)].concat();
        assert_eq!(frame::decode_blob(&key(0), &body, 256 << 20), Err(expected));
    }
}

/// `FUZZ_SCALE` makes the seeded tests longer.
fn cases(quick: u32) -> ProptestConfig {
    let cases = quick * std::env::var("FUZZ_SCALE").map_or(1, |scale| scale.parse().unwrap());
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

#[derive(Clone, Debug)]
enum Harm {
    Delete,
    Cut,
    Zero,
    Flip(u8),
}

/// What is done, to which file, and where in it.
fn harms() -> impl Strategy<Value = (Harm, Index, Index)> {
    let whole = proptest::sample::select(vec![Harm::Delete, Harm::Cut, Harm::Zero]);
    (prop_oneof![3 => whole, 2 => (0..8u8).prop_map(Harm::Flip)], any::<Index>(), any::<Index>())
}

/// sled's file is mostly padding, so the harm aims at its other bytes.
fn inflict(files: &[PathBuf], (harm, file, at): &(Harm, Index, Index)) {
    let path = file.get(files);
    let Ok(mut bytes) = fs::read(path) else { return };
    let at = at.index(bytes.iter().rposition(|byte| *byte != 0).map_or(1, |last| last + 1));
    match harm {
        Harm::Delete => return fs::remove_file(path).unwrap_or(()),
        Harm::Cut => bytes.truncate(at),
        Harm::Zero => bytes.iter_mut().skip(at).take(4096).for_each(|byte| *byte = 0),
        Harm::Flip(bit) => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1 << bit),
    }
    let _ = fs::write(path, bytes);
}

/// Replaces a few bytes with a few others.
fn mutations(bytes: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![Just(0), Just(255), any::<u8>()];
    (0..bytes.len(), 0..9usize, vec(byte, 0..9)).prop_map(move |(at, count, inserted)| {
        [&bytes[..at], &inserted, bytes.get(at + count..).unwrap_or_default()].concat()
    })
}

fn record() -> Vec<u8> {
    frame::encode_record(&put(&fresh(1 << 24).1, 1, LEN))
}

const RESULT: &[u8] = b"OpCapability Shader OpCapability Shader OpCapability Shader";

proptest! {
    #![proptest_config(cases(4))]

    #[test]
    fn whatever_befalls_the_index_every_entry_survives(harms in vec(harms(), 5..15)) {
        let (dir, mut store) = filled(ROOMY, 30);
        for harm in &harms {
            drop(store);
            let mut index = files(dir.path());
            index.retain(|file| !segments(dir.path()).contains(file));
            inflict(&index, harm);
            store = Store::open(dir.path(), ROOMY).unwrap();
            prop_assert_eq!((count_hits(&store, 30), store.usage().entries), (30, 30));
        }
    }

    #[test]
    fn damage_under_a_running_store_gives_no_wrong_result_and_caching_goes_on(
        harms in vec(harms(), 1..10),
    ) {
        for max_size in [1 << 20, ROOMY] {
            let (dir, store) = filled(max_size, 60);
            for harm in &harms {
                inflict(&files(dir.path()), harm);
                // A deleted segment that is still open gives right hits until the next upkeep.
                for _ in 0..2 {
                    for n in (0..60).filter(|n| !hits(&store, *n, LEN)) {
                        put(&store, n, LEN);
                    }
                    store.flush();
                }
                prop_assert_eq!((count_hits(&store, 60), store.usage().entries), (60, 60));
            }
        }
    }
}

proptest! {
    #![proptest_config(cases(3000))]

    #[test]
    fn a_mutated_record_is_refused_or_read_exactly(bytes in mutations(record())) {
        let header = Header::new(Kind::Record(EntryKind::Compiled), key(1), &bytes).unwrap();
        if let Some(read) = frame::decode_record(&header, bytes.clone().into()) {
            prop_assert_eq!(frame::encode_record(&read), bytes);
        }
    }

    #[test]
    fn a_mutated_blob_never_yields_other_content(
        bytes in mutations(frame::encode_blob(RESULT).unwrap()),
    ) {
        if let Ok(read) = frame::decode_blob(&Digest::of(RESULT), &bytes, 1 << 20) {
            prop_assert_eq!(read, RESULT);
        }
    }
}
