use super::*;
use std::os::unix::fs::MetadataExt;

#[test]
fn an_entry_reads_back_whole_before_and_after_a_restart() {
    for max_size in [1 << 20, ROOMY] {
        let (dir, store) = fresh(max_size);
        let entry = put(&store, 1, 5000);
        assert_eq!(store.entries(&key(1)), std::slice::from_ref(&entry));
        drop(store);
        let store = Store::open(dir.path(), max_size).unwrap();
        assert_eq!(store.entries(&key(1)), [entry]);
        assert!(hits(&store, 1, 5000) && !hits(&store, 2, 5000));
        assert_eq!(store.usage().entries, 1);
    }
}

#[test]
fn a_fetched_entry_keeps_its_origin_and_age() {
    let (_dir, store) = fresh(ROOMY);
    let created = crate::frame::time(1_234_567);
    store.put_from(new_entry(1, b"", b""), "farm", created).unwrap();
    let entry = &store.entries(&key(1))[0];
    assert_eq!((entry.origin.as_str(), entry.created), ("farm", created));
    assert_eq!(store.result(entry, 0).unwrap(), &b""[..]);
}

#[test]
fn manifests_under_one_key_come_newest_first_and_an_equal_manifest_replaces() {
    let (_dir, store) = fresh(ROOMY);
    for (manifest, result) in [(b"a", b"1"), (b"b", b"2"), (b"a", b"3")] {
        store.put(new_entry(1, manifest, result)).unwrap();
        store.flush();
    }
    let results: Vec<_> = store.entries(&key(1)).iter().flat_map(|e| store.result(e, 9)).collect();
    assert_eq!(results, [&b"3"[..], b"2"]);
    assert_eq!(store.usage().entries, 2);
}

#[test]
fn a_full_key_drops_its_least_recently_used_manifest() {
    let (_dir, store) = fresh(1 << 24);
    let put = |n: usize| store.put(new_entry(1, &n.to_le_bytes(), b"result")).unwrap();
    let entries: Vec<_> = (0..crate::ENTRIES_PER_KEY).map(put).collect();
    store.touch(&key(1), &entries[0].id);
    put(crate::ENTRIES_PER_KEY);
    let left = store.entries(&key(1));
    assert_eq!(left.len(), crate::ENTRIES_PER_KEY);
    assert!(left.contains(&entries[0]) && !left.contains(&entries[1]));
}

#[test]
fn a_result_is_stored_once_however_many_keys_lead_to_it() {
    let (dir, store) = fresh(1 << 24);
    let result = content(0, 100_000);
    for n in 0..50 {
        store.put(new_entry(n, b"", &result)).unwrap();
    }
    assert!(disk_use(dir.path()) < 130_000);
    assert_eq!((0..49).map(|n| store.remove(&key(n), None)).sum::<u64>(), 49);
    store.flush();
    assert_eq!(store.result(&store.entries(&key(49))[0], u64::MAX).unwrap(), result);
}

#[test]
fn a_removed_entry_stays_removed_when_the_index_is_rebuilt() {
    let (dir, store) = fresh(ROOMY);
    let told = changes(&store);
    let entries: Vec<_> = (0..3).map(|n| put(&store, n, 100)).collect();
    store.flush();
    assert_eq!(store.remove(&key(0), Some(&key(99))), 0);
    assert_eq!(store.remove(&key(1), Some(&entries[1].id)), 1);
    assert_eq!((store.usage().entries, told.lock().unwrap().clone()), (2, vec![key(1)]));
    drop(store);
    files(dir.path())
        .iter()
        .filter(|f| f.ends_with("db"))
        .for_each(|f| fs::remove_file(f).unwrap());
    let store = Store::open(dir.path(), ROOMY).unwrap();
    assert_eq!([0, 1, 2].map(|n| hits(&store, n, 100)), [true, false, true]);
    assert_eq!(store.usage().entries, 2);
}

#[test]
fn kinds_are_listed_apart_and_stages_are_not_counted() {
    let (_dir, store) = fresh(ROOMY);
    let kinds = [EntryKind::Compiled, EntryKind::Stage, EntryKind::Caller, EntryKind::Cts];
    for n in 0..40 {
        store.put(NewEntry { kind: kinds[n as usize % 4], ..new_entry(n, b"", b"") }).unwrap();
        if n == 20 {
            store.flush();
        }
    }
    let mut listed: Vec<_> = store.scan(EntryKind::Cts).map(|entry| entry.compile_micros).collect();
    listed.sort_unstable();
    assert_eq!(listed, (3..40).step_by(4).collect::<Vec<_>>());
    assert_eq!(store.usage().entries, 30);
}

#[test]
fn clearing_leaves_no_file_and_names_every_key() {
    let (dir, store) = fresh(ROOMY);
    let told = changes(&store);
    (0..5).for_each(|n| drop(put(&store, n, 100)));
    store.flush();
    store.clear().unwrap();
    store.flush();
    assert_eq!((store.usage(), files(dir.path())), (crate::Usage::default(), vec![]));
    assert_eq!(*told.lock().unwrap(), (0..5).map(key).collect::<Vec<_>>());
    put(&store, 1, 100);
    assert!(hits(&store, 1, 100) && !hits(&store, 2, 100));
}

#[test]
fn a_result_over_the_readers_limit_is_withheld_and_kept() {
    let (_dir, store) = fresh(ROOMY);
    let entry = put(&store, 1, 1000);
    assert_eq!(store.result(&entry, 999), None);
    assert_eq!(store.result(&entry, 1000).unwrap().len(), 1000);
}

#[test]
fn nothing_is_readable_by_other_users() {
    let (dir, store) = fresh(ROOMY);
    put(&store, 1, 100);
    store.flush();
    let paths = tree(dir.path());
    assert!(paths.iter().any(|path| path.ends_with("db")));
    for path in paths {
        assert_eq!(path.metadata().unwrap().mode() & 0o077, 0, "{path:?}");
    }
}
