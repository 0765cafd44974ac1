use super::*;
use crate::{ImportError, Imported};
use std::time::{SystemTime, UNIX_EPOCH};

fn export(store: &Store, since: SystemTime) -> Vec<u8> {
    let mut file = Vec::new();
    store.export(since, Some, &mut file).unwrap();
    file
}

fn import(store: &Store, file: &[u8]) -> Result<Imported, ImportError> {
    store.import(file, u64::MAX, |_| true)
}

fn filled(numbers: std::ops::Range<u64>) -> (TempDir, Store) {
    let (dir, store) = fresh(ROOMY);
    numbers.for_each(|n| drop(put(&store, n, 20)));
    (dir, store)
}

#[test]
fn importing_merges_and_changes_no_entry() {
    let ((_a, first), (_b, second)) = (filled(0..10), filled(20..30));
    let file = export(&first, UNIX_EPOCH);
    assert_eq!(import(&second, &file).unwrap(), Imported { added: 10, known: 0, refused: 0 });
    assert_eq!(import(&second, &file).unwrap(), Imported { added: 0, known: 10, refused: 0 });
    assert!((0..10).chain(20..30).all(|n| hits(&second, n, 20)));
    assert_eq!(second.entries(&key(3)), first.entries(&key(3)));
}

#[test]
fn any_changed_missing_or_added_byte_is_noticed() {
    let (_source, source) = filled(0..2);
    let file = export(&source, UNIX_EPOCH);
    let (_dir, store) = fresh(ROOMY);
    for at in 0..file.len() {
        let mut changed = file.clone();
        changed[at] ^= 1;
        assert!(import(&store, &changed).is_err(), "a change at {at}");
        assert!(import(&store, &file[..at]).is_err(), "a cut at {at}");
    }
    assert!(import(&store, &[&file[..], b"x"].concat()).is_err());
    assert!(hits(&store, 0, 20) && hits(&store, 1, 20));
}

#[test]
fn the_time_of_use_travels_with_an_entry() {
    let (_dir, store) = fresh(ROOMY);
    let (_old, old) = filled(0..4);
    let job_began = SystemTime::now();
    import(&store, &export(&old, UNIX_EPOCH)).unwrap();
    assert!(hits(&store, 1, 20));
    let (_next, next) = fresh(ROOMY);
    assert_eq!(import(&next, &export(&store, job_began)).unwrap().added, 1);
    assert_eq!(store.prune(job_began), 3);
    assert!(hits(&store, 1, 20) && hits(&next, 1, 20) && !hits(&store, 0, 20));
}

#[test]
fn an_entry_that_is_tied_to_a_farm_replaces_none_that_every_caller_may_have() {
    let ((_a, store), (_b, other)) = (filled(0..1), fresh(ROOMY));
    other.put_from(new_entry(0, b"trace", b"other"), "a farm", SystemTime::now()).unwrap();
    assert_eq!(import(&store, &export(&other, UNIX_EPOCH)).unwrap().known, 1);
    assert!(hits(&store, 0, 20));
}

#[test]
fn a_result_past_the_limit_is_refused_and_the_others_are_not() {
    let ((_a, store), (_b, other)) = (fresh(ROOMY), filled(0..2));
    put(&other, 2, 5000);
    let imported = store.import(&export(&other, UNIX_EPOCH)[..], 4999, |_| true).unwrap();
    assert_eq!(imported, Imported { added: 2, known: 0, refused: 1 });
}
