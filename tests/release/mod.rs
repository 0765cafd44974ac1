//! What release 0.1.0 stored still opens and hits, and today's programs store the same.
//!
//! docs/store.md says how the fixtures were made, and what to do when one of these tests fails.

mod farm;
mod machine;
mod workstation;

use crate::support::CLIENT;
use machine::fixture;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

fn today() -> &'static Path {
    Path::new(CLIENT).parent().unwrap()
}

/// If this names a folder of programs, the tests that write rewrite the fixtures with those.
fn recorded_programs() -> Option<PathBuf> {
    std::env::var_os("RECORD_FIXTURES_WITH").map(PathBuf::from)
}

fn record_folder(from: &Path, name: &str) {
    let _ = fs::remove_dir_all(fixture(name));
    machine::copy(from, &fixture(name));
}

#[track_caller]
fn assert_as_recorded(name: &str, actual: &str) {
    let expected = fs::read_to_string(fixture(name)).unwrap();
    for (number, (actual, expected)) in (1..).zip(actual.lines().zip(expected.lines())) {
        assert_eq!(actual, expected, "line {number} of {name}; see docs/store.md");
    }
    assert_eq!(actual.lines().count(), expected.lines().count(), "the lines of {name}");
}

#[track_caller]
fn record_or_compare(name: &str, actual: &str) {
    match recorded_programs() {
        Some(_) => fs::write(fixture(name), actual).unwrap(),
        None => assert_as_recorded(name, actual),
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A line with the kind, label and key of each entry. It reads the format that docs/store.md gives.
fn keys(cache: &Path) -> String {
    const HEADER: usize = 93;
    const KINDS: [&str; 5] = ["blob", "compiled", "stage", "caller", "cts"];
    let length = |bytes: &[u8]| u32::from_le_bytes(*bytes.first_chunk().unwrap()) as usize;
    let files = fs::read_dir(cache.join("store/v1")).unwrap().map(|file| file.unwrap().path());
    let mut keys = BTreeSet::new();
    for segment in files.filter(|path| path.extension().is_some_and(|end| end == "seg")) {
        let mut rest = &fs::read(segment).unwrap()[..];
        while let Some(header) = rest.split_off(..HEADER) {
            assert_eq!(&header[..4], b"\xC5shc");
            let body = rest.split_off(..length(&header[5..])).unwrap();
            let Some(kind) = KINDS.get(usize::from(header[4])).filter(|&&kind| kind != "blob")
            else {
                continue;
            };
            let label = &body[84 + length(&body[80..])..];
            let label = String::from_utf8_lossy(&label[4..][..length(label)]);
            let label = label.split('\0').next().unwrap();
            // clang's stages hold the text of our own headers and library, whose comments may change.
            if *kind != "stage" || !label.contains("clang") {
                keys.insert(format!("{kind} {label} {}\n", hex(&header[21..53])));
            }
        }
    }
    keys.into_iter().collect()
}
