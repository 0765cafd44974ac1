use super::*;
use std::io::Write;
use std::ops::Range;
use std::process::Command;

const LEN: usize = 300;

fn fill(store: &Store, entries: Range<u64>) {
    entries.for_each(|n| drop(put(store, n, LEN)));
}

fn saved(entries: Range<u64>) -> TempDir {
    let (dir, store) = fresh(ROOMY);
    fill(&store, entries);
    dir
}

fn restore(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-RT").args([from, to]).status().unwrap().success());
}

#[track_caller]
fn assert_whole(store: &Store, entries: u64) {
    assert_eq!(Vec::from_iter((0..entries).filter(|&n| !hits(store, n, LEN))), [0; 0]);
    assert_eq!(store.usage().entries, entries);
    assert_eq!(store.verify(|_| true).unwrap().damaged, 0);
}

#[test]
fn a_store_restored_into_a_running_one_is_merged_and_its_keys_are_announced() {
    let (dir, store) = fresh(ROOMY);
    let told = changes(&store);
    fill(&store, 0..5);
    store.flush();
    restore(saved(5..10).path(), dir.path());
    assert!(hits(&store, 9, LEN));
    assert_eq!(*told.lock().unwrap(), Vec::from_iter((5..10).map(key)));
    fill(&store, 10..15);
    assert_whole(&store, 15);
    drop(store);
    assert_eq!(files(dir.path()).iter().filter(|file| file.ends_with("db")).count(), 1);
    assert_whole(&Store::open(dir.path(), ROOMY).unwrap(), 15);
}

#[test]
fn a_folder_that_takes_the_place_of_the_stores_is_used_at_once() {
    let (dir, store) = fresh(ROOMY);
    let told = changes(&store);
    fs::remove_dir_all(dir.path()).unwrap();
    restore(saved(0..5).path(), dir.path());
    assert_whole(&store, 5);
    assert_eq!(*told.lock().unwrap(), Vec::from_iter((0..5).map(key)));
}

#[test]
fn stores_that_grew_from_one_saved_copy_merge_without_loss() {
    let base = saved(0..5);
    let merged = TempDir::new().unwrap();
    for entries in [5..10, 10..15] {
        let job = TempDir::new().unwrap();
        restore(base.path(), job.path());
        fill(&Store::open(job.path(), ROOMY).unwrap(), entries);
        restore(job.path(), merged.path());
    }
    for _ in 0..2 {
        assert_whole(&Store::open(merged.path(), ROOMY).unwrap(), 15);
    }
}

#[test]
fn restoring_the_same_copy_again_keeps_the_entries_made_since() {
    let (base, dir) = (saved(0..5), TempDir::new().unwrap());
    restore(base.path(), dir.path());
    let store = Store::open(dir.path(), ROOMY).unwrap();
    fill(&store, 5..10);
    restore(base.path(), dir.path());
    assert!((0..10).all(|n| hits(&store, n, LEN)));
    drop(store);
    assert_whole(&Store::open(dir.path(), ROOMY).unwrap(), 10);
}

#[test]
fn a_segment_that_is_still_being_copied_is_not_taken_for_a_damaged_one() {
    let base = saved(0..5);
    let source = segments(base.path()).remove(0);
    let (dir, store) = fresh(ROOMY);
    let mut copy =
        fs::File::create(dir.path().join("v1").join(source.file_name().unwrap())).unwrap();
    for piece in fs::read(&source).unwrap().chunks(250) {
        copy.write_all(piece).unwrap();
        store.maintain_now();
        (0..5).for_each(|n| _ = hits(&store, n, LEN));
    }
    assert_whole(&store, 5);
}
