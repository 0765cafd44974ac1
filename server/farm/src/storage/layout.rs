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
const MAX_MANIFEST_BYTES: usize = 3 << 20;
/// The first entry's result lies in the manifest up to this size, which saves a hit one round trip.
const FIRST_RESULT_BYTES: usize = 1 << 20;
/// Later ones do as long as all results together stay below this.
const INLINE_BYTES: usize = 128 << 10;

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
        Ok(entries)
    }

    /// Replaces the manifest. Results go first, so that no entry is seen without its own.
    pub async fn put(self, key: Digest, mut entries: Vec<StoredEntry>) -> Result<(), StorageError> {
        entries.truncate(MAX_ENTRIES);
        let (mut apart, mut inline_bytes, mut bytes) = (Vec::new(), 0, 0);
        let mut room = FIRST_RESULT_BYTES;
        entries.retain_mut(|stored| {
            let Some(result) = result_of(stored) else { return false };
            if bytes > MAX_MANIFEST_BYTES {
                return false;
            }
            if stored.packed.len() > room {
                apart.push((self.result_path(result), std::mem::take(&mut stored.packed)));
            }
            inline_bytes += stored.packed.len();
            room = INLINE_BYTES.saturating_sub(inline_bytes);
            bytes += stored.encoded_len();
            true
        });
        try_join_all(apart.iter().map(|(path, packed)| self.objects.write(path, packed.clone())))
            .await?;
        let sealed = seal(&StoredManifest { entries }.encode_to_vec());
        self.objects.write(&self.manifest_path(key), sealed.into()).await
    }

    /// Still packed, and not checked.
    pub async fn result(self, digest: Digest) -> Result<Option<Bytes>, StorageError> {
        self.objects.read_large(&self.result_path(digest)).await
    }

    /// A place that the writers of this namespace may write.
    pub fn probe_path(self) -> String {
        format!("v1/entries/{}probe", self.folder())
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
