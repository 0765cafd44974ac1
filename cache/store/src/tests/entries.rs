use super::*;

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
