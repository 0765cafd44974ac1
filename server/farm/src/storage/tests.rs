use super::address::Address;
use super::error::StorageError;
use super::layout::{MAX_ENTRIES, Space};
use super::objects::Objects;
use super::rules::exchange;
use crate::server::ledger::Ledger;
use bytes::Bytes;
use shadercache_model::{Digest, StorageAccess};
use shadercache_proto::purge_rule::Target;
use shadercache_proto::{PurgeRule, SharedEntry, StoredEntry};
use std::time::Duration;

/// Nothing connects until an object is asked for.
fn address(url: &str) -> Result<Address, StorageError> {
    Address::parse(&StorageAccess { url: url.into(), ..StorageAccess::default() })
}

fn memory() -> Objects {
    Objects::new(address("memory:///"), Duration::ZERO)
}

fn stored(key: Digest, packed: Vec<u8>) -> StoredEntry {
    let result = Bytes::from_owner(Digest::of(&packed));
    let entry = SharedEntry { key: Bytes::from_owner(key), result, ..SharedEntry::default() };
    StoredEntry {
        entry: Some(entry),
        packed: packed.into(),
        written_micros: 1,
        blob: String::new(),
    }
}

#[tokio::test]
async fn a_damaged_or_misplaced_manifest_is_a_miss() {
    let (objects, key, elsewhere) = (memory(), Digest::of(b"key"), Digest::of(b"another key"));
    let space = Space { objects: &objects, namespace: "", has_single_entries: false };
    let entries = vec![stored(key, b"result".into())];
    space.put(key, entries.clone()).await.unwrap();
    assert_eq!(space.entries(key).await.unwrap(), entries);

    let path = format!("v1/entries/{key}.manifest");
    let intact = objects.read(&path).await.unwrap().unwrap();
    for position in 0..intact.len() {
        let mut flipped = intact.to_vec();
        flipped[position] ^= 1;
        objects.write(&path, flipped.into()).await.unwrap();
        assert_eq!(space.entries(key).await.unwrap(), []);
    }
    objects.write(&format!("v1/entries/{elsewhere}.manifest"), intact).await.unwrap();
    assert_eq!(space.entries(elsewhere).await.unwrap(), []);
}

#[tokio::test]
async fn a_manifest_stays_small_and_every_entry_keeps_its_result() {
    let (objects, key) = (memory(), Digest::of(b"key"));
    let space = Space { objects: &objects, namespace: "", has_single_entries: false };
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..140 {
        let mut entries = space.entries(key).await.unwrap();
        let length = if number == 100 { 2 << 20 } else { random.usize(1..20_000) };
        entries.insert(0, stored(key, vec![number; length]));
        space.put(key, entries).await.unwrap();
    }
    let entries = space.entries(key).await.unwrap();
    assert_eq!(entries.len(), MAX_ENTRIES);
    assert!(!entries[0].packed.is_empty());
    assert!(entries.iter().map(|it| it.packed.len()).sum::<usize>() <= 128 << 10);
    for StoredEntry { entry, mut packed, .. } in entries {
        let digest = Digest::from_slice(&entry.unwrap().result).unwrap();
        if packed.is_empty() {
            packed = space.result(digest).await.unwrap().unwrap();
        }
        assert_eq!(Digest::of(&packed), digest);
    }
}

#[tokio::test]
async fn purges_reach_other_replicas_and_a_damaged_list_is_mended() {
    let (objects, folder) = (memory(), tempfile::tempdir().unwrap());
    let ledger = |name| Ledger::open(folder.path().join(name)).0;
    let target = Some(Target::Producer("ci".into()));
    let rule = PurgeRule { target, namespace: "game".into(), until_micros: 5, since_micros: 0 };
    ledger("first").add(vec![rule.clone()]).unwrap();
    exchange(&objects, &ledger("first"), None).await.unwrap();
    exchange(&objects, &ledger("second"), None).await.unwrap();
    assert_eq!(ledger("second").of_namespace("game"), std::slice::from_ref(&rule));
    assert_eq!(ledger("second").of_namespace("film"), []);

    objects.write("v1/purges/all", "damage".into()).await.unwrap();
    let (desk, game) = (ledger("desk"), ["game".to_owned()]);
    assert_eq!(exchange(&objects, &desk, Some(&game)).await, Err(StorageError::DamagedPurges));
    exchange(&objects, &ledger("second"), None).await.unwrap();
    exchange(&objects, &desk, Some(&game)).await.unwrap();
    assert_eq!(desk.of_namespace("game"), [rule]);
}

#[test]
fn a_secret_in_a_url_is_noticed_and_is_no_part_of_what_is_shown_or_kept() {
    let plain = address("redis://127.0.0.1:1/0").unwrap();
    assert!(!plain.has_secret_in_url());
    for url in ["redis://me:ses%61me@127.0.0.1:1/0", "redis://127.0.0.1:1/0?Password=sesame"] {
        let secret = address(url).unwrap();
        assert!(secret.has_secret_in_url());
        assert_eq!((secret.shown(), secret.origin()), (plain.shown(), plain.origin()));
        assert_eq!(secret.redact("no sesame\n"), "no ***");
    }
    assert_ne!(address("redis://127.0.0.1:1/1").unwrap().origin(), plain.origin());
}
