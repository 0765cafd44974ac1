//! Entries as objects.
//!
//! ```text
//! v1/entries/[NAMESPACE/]KEY.manifest   a StoredManifest, then its BLAKE3
//! v1/results/[NAMESPACE/]DIGEST         a result that is not in its manifest, compressed with zstd
//! v1/entries/[NAMESPACE/]probe          written to see whether writing works
//! v1/entries/KEY/ID                     written by version 0.1.0: a SharedEntry, then its BLAKE3
//! ```
//!
//! `KEY` has the namespace folded in. Nothing is read unchecked, and any object may vanish at any
//! time: the service's own expiry rule is what evicts them.

use super::address::Service;
use super::error::StorageError;
use super::objects::Objects;
use bytes::Bytes;
use futures_util::future::try_join_all;
use prost::Message;
use shadercache_engine::scoped;
use shadercache_model::{Digest, seal, unseal};
use shadercache_proto::{SharedEntry, StoredEntry, StoredManifest};
use shadercache_settings::DEFAULT_NAMESPACE;

pub const MAX_ENTRIES: usize = 128;
/// Without the results that lie in it.
const MAX_MANIFEST_BYTES: usize = 3 << 20;
/// The first entry's result lies in the manifest up to this size, which saves a hit one round trip.
const FIRST_RESULT_BYTES: usize = 1 << 20;
/// Later ones do as long as all results together stay below this.
const INLINE_BYTES: usize = 128 << 10;
/// On GitHub one read takes two round trips, so a hit has none left for a second object.
const GITHUB_INLINE_BYTES: usize = 16 << 20;

/// One namespace of a service. A replica uses the empty one, as its keys are within theirs already.
#[derive(Clone, Copy)]
pub struct Space<'a> {
    pub objects: &'a Objects,
    pub namespace: &'a str,
    /// Whether version 0.1.0 has written here.
    pub has_single_entries: bool,
}

impl Space<'_> {
    /// The intact entries under a key, the last one used first.
    pub async fn entries(self, key: Digest) -> Result<Vec<StoredEntry>, StorageError> {
        let (key, path) = (scoped(self.namespace, key), self.manifest_path(key));
        let mut entries = match self.objects.read(&path).await? {
            Some(sealed) => decode::<StoredManifest>(&path, &sealed).unwrap_or_default().entries,
            None if self.has_single_entries => self.single_entries(key).await?,
            None => Vec::new(),
        };
        entries.retain(|it| it.entry.as_ref().is_some_and(|entry| entry.key == key.as_ref()));
        for stored in entries.iter().filter(|stored| !stored.blob.is_empty()) {
            if let Some(result) = result_of(stored) {
                self.objects.blobs.insert(self.result_path(result), stored.blob.clone());
            }
        }
        Ok(entries)
    }

    /// Replaces the manifest. Results go first, so that no entry is seen without its own.
    pub async fn put(self, key: Digest, mut entries: Vec<StoredEntry>) -> Result<(), StorageError> {
        entries.truncate(MAX_ENTRIES);
        let (mut room, inline_limit) = self.inline_limits();
        let (mut apart, mut inline_bytes, mut bytes, mut kept) = (Vec::new(), 0, 0, 0);
        entries.retain(|stored| result_of(stored).is_some());
        for stored in &mut entries {
            if bytes > MAX_MANIFEST_BYTES {
                break;
            }
            kept += 1;
            bytes += stored.encoded_len() - stored.packed.len();
            if stored.packed.len() > room {
                apart.push(self.put_apart(stored));
            } else {
                inline_bytes += stored.packed.len();
            }
            room = inline_limit.saturating_sub(inline_bytes);
        }
        try_join_all(apart).await?;
        entries.truncate(kept);
        let sealed = seal(&StoredManifest { entries }.encode_to_vec());
        self.objects.write(&self.manifest_path(key), sealed.into()).await
    }

    /// Still packed, and not checked.
    pub async fn result(self, digest: Digest) -> Result<Option<Bytes>, StorageError> {
        self.objects.read_result(&self.result_path(digest)).await
    }

    /// A place that the writers of this namespace may write.
    pub fn probe_path(self) -> String {
        format!("v1/entries/{}probe", self.folder())
    }

    /// For the first result, and for all together.
    fn inline_limits(self) -> (usize, usize) {
        if self.objects.is(Service::GitHub) {
            (GITHUB_INLINE_BYTES, GITHUB_INLINE_BYTES)
        } else if self.objects.is(Service::RemoteCache) {
            // Servers expect an action's result to be small.
            (INLINE_BYTES, INLINE_BYTES)
        } else {
            (FIRST_RESULT_BYTES, INLINE_BYTES)
        }
    }

    async fn put_apart(self, stored: &mut StoredEntry) -> Result<(), StorageError> {
        let path = self.result_path(result_of(stored).unwrap_or_default());
        stored.blob = self.objects.write_result(&path, std::mem::take(&mut stored.packed)).await?;
        Ok(())
    }

    async fn single_entries(self, key: Digest) -> Result<Vec<StoredEntry>, StorageError> {
        let read = async |id: Digest| {
            let path = format!("v1/entries/{key}/{id}");
            let sealed = self.objects.read(&path).await?;
            let entry = sealed.and_then(|sealed| decode::<SharedEntry>(&path, &sealed));
            Ok::<_, StorageError>(StoredEntry { entry, ..StoredEntry::default() })
        };
        let ids = self.objects.list(&format!("v1/entries/{key}/")).await?;
        try_join_all(ids.into_iter().take(MAX_ENTRIES).map(read)).await
    }

    fn manifest_path(self, key: Digest) -> String {
        format!("v1/entries/{}{}.manifest", self.folder(), scoped(self.namespace, key))
    }

    fn result_path(self, digest: Digest) -> String {
        format!("v1/results/{}{digest}", self.folder())
    }

    /// A folder lets a policy allow one namespace alone. The default one lies where replicas have it.
    fn folder(self) -> String {
        match self.namespace {
            "" | DEFAULT_NAMESPACE => String::new(),
            namespace => format!("{namespace}/"),
        }
    }
}

/// `None` if the object is damaged.
pub fn decode<M: Message + Default>(path: &str, sealed: &Bytes) -> Option<M> {
    let record = unseal(sealed).and_then(|record| M::decode(sealed.slice_ref(record)).ok());
    if record.is_none() {
        tracing::warn!("{path} is damaged");
    }
    record
}

fn result_of(stored: &StoredEntry) -> Option<Digest> {
    Digest::from_slice(&stored.entry.as_ref()?.result)
}
