use super::*;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[test]
fn the_cap_holds_on_disk_under_churn_and_entries_in_use_survive() {
    for (cap, len) in [(1 << 20, 3000), (40 << 20, 150_000)] {
        let (dir, store) = fresh(cap);
        let told = changes(&store);
        let total = 3 * cap / len as u64;
        for n in 0..total {
            put(&store, n, len);
            if n % 20 == 19 {
                assert!((0..5).all(|hot| hits(&store, hot, len)), "after {n}");
                assert!(disk_use(dir.path()) <= cap * 11 / 10);
            }
            // Where a round of eviction ends depends on how far the writer has got meanwhile. In
            // the last stretch the writer waits, which shows the lowest point that there can be.
            if n >= total - total / 20 {
                store.flush();
                let bytes = store.usage().bytes;
                assert!((cap * 9 / 10..=cap).contains(&bytes), "{bytes} of {cap}");
            } else if n % 100 == 0 {
                store.flush();
            }
        }
        let (usage, real) = (store.usage(), disk_use(dir.path()));
        assert!(real <= cap, "{real} of {cap}");
        assert!(usage.bytes.abs_diff(real) < cap / 50, "{usage:?} against {real}");
        assert!((total - total / 5..total).all(|n| hits(&store, n, len)));
        assert_eq!(usage.entries, store.scan(EntryKind::Compiled).count() as u64);
        assert_eq!(usage.entries + told.lock().unwrap().len() as u64, total);
    }
}

#[test]
fn lowering_the_cap_keeps_what_was_used_last_even_across_a_restart() {
    let (dir, store) = fresh(ROOMY);
    (0..200).for_each(|n| drop(put(&store, n, 10_000)));
    assert!((0..200).rev().all(|n| hits(&store, n, 10_000)));
    drop(store);
    let store = Store::open(dir.path(), ROOMY).unwrap();
    store.set_max_size(500_000);
    store.flush();
    assert!(disk_use(dir.path()) <= 500_000);
    assert!((0..30).all(|n| hits(&store, n, 10_000)));
    assert!(!(60..200).any(|n| hits(&store, n, 10_000)));
}

#[test]
fn a_shared_result_outlives_the_entry_that_brought_it() {
    let (_dir, store) = fresh(1 << 20);
    let shared = content(0, 5000);
    store.put(new_entry(1000, b"", &shared)).unwrap();
    for n in 0..600 {
        put(&store, n + 1, 5000);
        if n == 100 {
            store.put(new_entry(0, b"", &shared)).unwrap();
        }
        assert!(n < 100 || hits(&store, 0, 5000));
    }
    assert_eq!(store.entries(&key(1000)), []);
}

#[test]
fn readers_never_miss_an_entry_that_is_being_moved_or_replaced() {
    let (_dir, store) = fresh(256 << 10);
    (0..4).for_each(|n| drop(put(&store, n, 2000)));
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for n in 4..800 {
                (0..4).for_each(|hot| store.touch(&key(hot), &Digest::of(b"trace")));
                put(&store, if n % 8 == 0 { 0 } else { n }, 2000);
            }
            done.store(true, Relaxed);
        });
        while !done.load(Relaxed) {
            assert!((0..4).all(|n| hits(&store, n, 2000)));
        }
    });
    assert_eq!(store.verify(|_| true).unwrap().damaged, 0);
}

#[test]
fn an_entry_that_would_flush_the_whole_store_is_refused_by_name() {
    let (_dir, store) = fresh(100_000);
    put(&store, 1, 100);
    let error = store.put(new_entry(2, b"", &content(2, 60_000))).unwrap_err();
    assert!(error.to_string().contains("SHADERCACHE_MAX_SIZE"));
    assert!(hits(&store, 1, 100));
}

#[test]
fn removing_entries_gives_their_space_back() {
    let (dir, store) = fresh(1 << 24);
    (0..100).for_each(|n| drop(put(&store, n, 10_000)));
    assert_eq!((0..100).map(|n| store.remove(&key(n), None)).sum::<u64>(), 100);
    store.flush();
    assert_eq!((store.usage().bytes, files(dir.path())), (0, vec![]));
}

#[test]
fn many_short_runs_do_not_leave_a_file_each() {
    let dir = TempDir::new().unwrap();
    for n in 0..100 {
        put(&Store::open(dir.path(), 1 << 24).unwrap(), n, 300);
    }
    assert!(segments(dir.path()).len() < 64);
    let store = Store::open(dir.path(), 1 << 24).unwrap();
    assert!((0..100).all(|n| hits(&store, n, 300)));
    assert_eq!(store.usage().entries, 100);
}
