use super::*;

const KINDS: [EntryKind; 4] =
    [EntryKind::Compiled, EntryKind::Stage, EntryKind::Caller, EntryKind::Cts];

/// fixtures/v1 was written once and never changes: entry `n` of 0 to 4 is of kind `n % 4` with
/// the manifest "trace n" and the result "result n/2" a hundred times, and entry 4 was removed.
#[test]
fn the_committed_store_of_format_1_opens_with_and_without_its_index() {
    for with_index in [true, false] {
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures");
        let dir = TempDir::new().unwrap();
        for file in if with_index { files(&fixture) } else { segments(&fixture) } {
            let copy = dir.path().join(file.strip_prefix(&fixture).unwrap());
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(file, copy).unwrap();
        }
        let store = Store::open(dir.path(), ROOMY).unwrap();
        for (n, kind) in (0..).zip(KINDS) {
            let entry = store.entries(&key(n)).remove(0);
            let expected = Entry {
                key: key(n),
                id: Digest::of(&entry.manifest),
                kind,
                manifest: format!("trace {n}").into(),
                result: entry.result,
                producer: "glslc".into(),
                label: "a.frag".into(),
                compile_micros: n,
                created: frame_time(n),
                origin: "farm".into(),
            };
            assert_eq!(entry, expected);
            assert_eq!(
                store.result(&entry, 1000).unwrap(),
                format!("result {}", n / 2).repeat(100)
            );
        }
        assert_eq!((store.entries(&key(4)), store.usage().entries), (vec![], 3));
        assert_eq!(store.verify(|_| true).unwrap().damaged, 0);
    }
}

fn frame_time(n: u64) -> std::time::SystemTime {
    crate::frame::time(1_700_000_000_000_000 + n)
}

#[test]
fn a_store_of_a_newer_format_is_refused_untouched() {
    let dir = TempDir::new().unwrap();
    fs::create_dir(dir.path().join("v2")).unwrap();
    let message = Store::open(dir.path(), ROOMY).err().unwrap().to_string();
    assert!(message.contains("has format 2, from a newer shadercache; this one reads format 1"));
    assert_eq!(tree(dir.path()), [dir.path().join("v2")]);
}
