//! The Vulkan CTS's cache file. These files are made from its format; no CTS wrote them.

use crate::support::{Project, text};

fn chunk(key: &str, binary: &[u8], signed_char: bool) -> Vec<u8> {
    let widened = key.bytes().map(|byte| if signed_char { byte as i8 as u32 } else { byte.into() });
    let hash = widened.fold(0x811C_9DC5_u32, |hash, byte| hash.wrapping_mul(16_777_619) ^ byte);
    let (b, k) = (binary.len() as u32, key.len() as u32);
    let head = [20 + b + k, hash, 0, b].map(u32::to_le_bytes);
    [head.as_flattened(), binary, &k.to_le_bytes(), key.as_bytes()].concat()
}

fn shard(numbers: std::ops::Range<u32>) -> Vec<u8> {
    let key = |number| format!("Target Spir-V 1.0\ncompute// \u{e9} {number}");
    numbers
        .flat_map(|number| chunk(&key(number), &number.to_le_bytes().repeat(9), number % 2 == 0))
        .collect()
}

#[test]
fn shards_merge_into_the_very_bytes_of_one_file() {
    let project = Project::new();
    let large = chunk("large", &vec![7; 5 << 20], true);
    project.write("a.bin", shard(0..300));
    project.write("b.bin", [shard(200..500), large.clone()].concat());
    assert_eq!(
        project.succeed(&["cts", "import", "a.bin", "b.bin"]),
        "a.bin: 300 chunks: 300 new, 0 known, 0 replaced\nb.bin: 301 chunks: 201 new, 100 known, 0 replaced\n"
    );
    project.succeed(&["stop"]);
    project.succeed(&["cts", "export", "new/merged.bin"]);
    assert!(project.read("new/merged.bin") == [shard(0..500), large].concat());
}

#[test]
fn a_later_chunk_wins_as_in_the_cts() {
    let project = Project::new();
    let [old, other, new] = [("k", b"old!"), ("j", b"else"), ("k", b"new!")]
        .map(|(key, binary)| chunk(key, binary, true));
    project.write("a.bin", [&old[..], &other, &new].concat());
    assert!(project.succeed(&["cts", "import", "a.bin"]).ends_with("2 new, 0 known, 1 replaced\n"));
    assert_eq!(project.run(&["cts", "export", "/dev/stdout"]).stdout, [other, new].concat());
}

#[test]
fn whole_chunks_before_a_bad_tail_are_kept_and_the_rest_is_reported() {
    let whole = shard(0..3);
    let tails = [
        (shard(3..4)[..30].to_vec(), "the file ends inside a chunk"),
        (vec![0; 4096], "zeros stand in place of a chunk"),
    ];
    for (tail, cause) in tails {
        let project = Project::new();
        project.write("a.bin", [&whole[..], &tail].concat());
        let import = project.run(&["cts", "import", "a.bin"]);
        let warning = format!(
            "shadercache: warning: a.bin: {cause} at byte {}; {} bytes were left out\n",
            whole.len(),
            tail.len()
        );
        assert_eq!((import.status.code(), text(&import.stderr)), (Some(0), warning));
        project.succeed(&["cts", "export", "a.bin"]);
        assert_eq!(project.read("a.bin"), whole);
    }
}

#[test]
fn a_file_of_another_kind_is_an_error_that_stops_no_other_file() {
    let project = Project::new();
    project.write("notes.txt", "This is no cache file at all.");
    project.write("empty.bin", "");
    project.write("a.bin", shard(0..2));
    let errors = project.fail(&["cts", "import", "notes.txt", "gone.bin", "empty.bin", "a.bin"]);
    assert!(
        errors.contains("notes.txt: it does not start with a chunk")
            && errors.contains("gone.bin: No such file"),
        "{errors}"
    );
    assert_eq!((errors.lines().count(), project.counter("entries")), (2, 2));
}
