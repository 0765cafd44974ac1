//! The object store that replicas share.
//!
//! ```text
//! v1/entries/KEY/ID   a SharedEntry, then its BLAKE3
//! v1/results/DIGEST   a result, compressed with zstd
//! v1/purges/DIGEST    a PurgeRule
//! v1/probe            written to see whether writing works
//! ```
//!
//! `KEY` has the namespace folded in. Nothing is read unchecked, and any object of the first two
//! kinds may vanish at any time: the bucket's own expiry rule is what evicts them.
//! Raise `v1` when an older release could misread an object.

use crate::outbox::Outbox;
use crate::packing;
use crate::server::ledger::Ledger;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use opendal::{ErrorKind, HttpTransporter, Operator};
use opendal_http_transport_reqwest::ReqwestTransport;
use parking_lot::Mutex;
use prost::Message;
use shadercache_model::{Digest, seal, unseal};
use shadercache_proto::{PurgeRule, SharedEntry};
use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const PURGES: &str = "v1/purges/";
const RECORD_TIME: Duration = Duration::from_secs(3);
const RESULT_TIME: Duration = Duration::from_secs(60);
const SYNC_INTERVAL: Duration = Duration::from_secs(2);
const MAX_CANDIDATES: usize = 128;
const PARALLEL_READS: usize = 16;

#[derive(Clone, Debug, thiserror::Error)]
#[error("the object store failed: {0}")]
pub struct BucketError(String);

pub struct Bucket {
    operator: Operator,
    /// While this is set, nothing but [`Self::sync`] touches the store.
    trouble: Mutex<Option<BucketError>>,
    errors: AtomicU64,
}

impl Bucket {
    /// Takes an OpenDAL address, such as `s3://BUCKET/PREFIX?region=R&endpoint=URL`.
    pub fn open(url: &str) -> anyhow::Result<Self> {
        let options = url.split_once('?').map_or("", |(_, query)| query).to_ascii_lowercase();
        let secret = |option: &str| {
            let name = option.split('=').next().unwrap_or(option);
            ["secret", "password", "token", "account_key"].iter().any(|word| name.contains(word))
        };
        if options.split('&').any(secret) {
            anyhow::bail!(
                "--shared-store shows in process lists, so it takes no secret; \
                 set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead"
            );
        }
        // Fails only if a provider is installed already.
        drop(Arc::unwrap_or_clone(crate::transport::provider()).install_default());
        let client = reqwest::Client::builder().build().map_err(|error| {
            anyhow::anyhow!(
                "--shared-store needs the system's CAs: {}",
                crate::transport::root_cause(&error)
            )
        })?;
        HttpTransporter::install_default(ReqwestTransport::new(client));
        opendal::init_default_registry();
        let operator = Operator::from_uri(url).map_err(|error| {
            let why = error.message();
            anyhow::anyhow!(
                "--shared-store is unusable ({why}); expected s3://BUCKET/PREFIX?region=REGION"
            )
        })?;
        // No entry may be served before the purges are known.
        let trouble = Mutex::new(Some(BucketError("not reached yet".into())));
        Ok(Self { operator, trouble, errors: AtomicU64::new(0) })
    }

    pub fn trouble(&self) -> Option<BucketError> {
        self.trouble.lock().clone()
    }

    pub fn errors(&self) -> u64 {
        self.errors.load(Relaxed)
    }

    /// The newest intact entries under `key`, but for the `known` ones.
    pub async fn entries(
        &self,
        key: Digest,
        known: &[Digest],
    ) -> Result<Vec<SharedEntry>, BucketError> {
        self.while_up(RECORD_TIME, async {
            let mut ids = self.list(&format!("v1/entries/{key}/")).await?;
            ids.retain(|id| !known.contains(id));
            let reads = ids.into_iter().take(MAX_CANDIDATES).map(|id| self.read_entry(key, id));
            let found: Vec<_> = stream::iter(reads).buffered(PARALLEL_READS).try_collect().await?;
            Ok(found.into_iter().flatten().collect())
        })
        .await
    }

    pub async fn entry(&self, key: Digest, id: Digest) -> Result<Option<SharedEntry>, BucketError> {
        self.while_up(RECORD_TIME, self.read_entry(key, id)).await
    }

    /// `None` if it has expired or is damaged.
    pub async fn result(&self, digest: Digest, limit: u64) -> Result<Option<Bytes>, BucketError> {
        let path = result_path(digest);
        let Some(packed) = self.while_up(RESULT_TIME, self.read(&path)).await? else {
            return Ok(None);
        };
        let result = packing::unpack_checked(digest, packed, limit).await;
        Ok(result.inspect_err(|error| tracing::warn!("{path} is damaged: {error}")).ok())
    }

    /// The result goes first, so that no entry is seen without it. It is written even if it is
    /// there, which restarts its time to expiry and mends damage.
    pub async fn put(&self, entry: &SharedEntry, packed: Bytes) -> Result<(), BucketError> {
        let digests = Digest::from_slice(&entry.key).zip(Digest::from_slice(&entry.result));
        let (key, result) = digests.ok_or_else(|| BucketError("a malformed entry".into()))?;
        let sealed = seal(&entry.encode_to_vec());
        self.while_up(RESULT_TIME, async {
            self.operator.write(&result_path(result), packed).await?;
            self.operator.write(&entry_path(key, Digest::of(&entry.trace)), sealed).await.map(drop)
        })
        .await
    }

    pub async fn remove(&self, key: Digest, id: Digest) -> Result<(), BucketError> {
        self.while_up(RECORD_TIME, self.operator.delete(&entry_path(key, id))).await
    }

    /// Gives the ledger and the store each other's purges. Success marks the store as up.
    pub async fn sync(&self, ledger: &Ledger) -> Result<(), BucketError> {
        if self.trouble().is_some() {
            self.attempt(RECORD_TIME, self.operator.write("v1/probe", "shadercache")).await?;
        }
        let ours = ledger.all();
        let theirs = self.attempt(RECORD_TIME, self.list(PURGES)).await?;
        let merge = async {
            for (id, rule) in ours.iter().filter(|(id, _)| !theirs.contains(id)) {
                self.operator.write(&format!("{PURGES}{id}"), rule.encode_to_vec()).await?;
            }
            let new: Vec<_> = theirs.iter().copied().filter(|id| !ours.contains_key(id)).collect();
            let reads = stream::iter(new).map(|id| self.read_rule(id));
            reads.buffered(PARALLEL_READS).try_collect::<Vec<_>>().await
        };
        let new = self.attempt(RESULT_TIME, merge).await?;
        if let Err(error) = ledger.add(new.into_iter().flatten().collect()) {
            tracing::warn!("cannot save the purges: {error}");
        }
        if self.trouble.lock().take().is_some() {
            tracing::info!("the object store is up");
        }
        Ok(())
    }

    pub async fn keep_in_sync(&self, ledger: &Ledger, outbox: &Outbox) {
        loop {
            tokio::time::sleep(SYNC_INTERVAL).await;
            // A failure is logged and kept as the store's trouble.
            if self.sync(ledger).await.is_ok() {
                outbox.hurry();
            }
        }
    }

    async fn read_entry(&self, key: Digest, id: Digest) -> opendal::Result<Option<SharedEntry>> {
        let path = entry_path(key, id);
        let Some(sealed) = self.read(&path).await? else { return Ok(None) };
        let entry = unseal(&sealed)
            .and_then(|record| SharedEntry::decode(record).ok())
            .filter(|entry| entry.key == key.as_ref() && Digest::of(&entry.trace) == id);
        if entry.is_none() {
            tracing::warn!("{path} is damaged");
        }
        Ok(entry)
    }

    async fn read_rule(&self, id: Digest) -> opendal::Result<Option<PurgeRule>> {
        let record = self.read(&format!("{PURGES}{id}")).await?;
        let intact = record.filter(|record| Digest::of(record) == id);
        Ok(intact.and_then(|record| PurgeRule::decode(record).ok()))
    }

    async fn read(&self, path: &str) -> opendal::Result<Option<Bytes>> {
        match self.operator.read(path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => Ok(Some(read?.to_bytes())),
        }
    }

    /// The digests that name the objects in a folder, newest first.
    async fn list(&self, folder: &str) -> opendal::Result<Vec<Digest>> {
        let mut objects = self.operator.list(folder).await?;
        objects.sort_by_key(|object| Reverse(object.metadata().last_modified()));
        Ok(objects.iter().filter_map(|object| object.name().parse().ok()).collect())
    }

    async fn while_up<T>(
        &self,
        time: Duration,
        work: impl Future<Output = opendal::Result<T>>,
    ) -> Result<T, BucketError> {
        self.trouble().map_or(Ok(()), Err)?;
        self.attempt(time, work).await
    }

    async fn attempt<T>(
        &self,
        time: Duration,
        work: impl Future<Output = opendal::Result<T>>,
    ) -> Result<T, BucketError> {
        let error = BucketError(match tokio::time::timeout(time, work).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => describe(&error),
            Err(_) => format!("no answer in {time:?}"),
        });
        let first = self.errors.fetch_add(1, Relaxed) == 0;
        if self.trouble.lock().replace(error.clone()).is_none() || first {
            tracing::warn!("{error}; this replica carries on with its own disk");
        }
        Err(error)
    }
}

/// OpenDAL's own text lists the whole request and response.
fn describe(error: &opendal::Error) -> String {
    match std::error::Error::source(error) {
        Some(source) => format!("{}: {}", error.message(), crate::transport::root_cause(source)),
        None => format!("{}: {}", error.kind(), error.message()),
    }
}

fn entry_path(key: Digest, id: Digest) -> String {
    format!("v1/entries/{key}/{id}")
}

fn result_path(digest: Digest) -> String {
    format!("v1/results/{digest}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use shadercache_proto::purge_rule::Target;

    fn ledger() -> (tempfile::TempDir, Ledger) {
        let folder = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(folder.path().join("purges")).0;
        (folder, ledger)
    }

    #[tokio::test]
    async fn a_damaged_or_misplaced_object_is_a_miss() {
        let bucket = Bucket::open("memory:///").unwrap();
        bucket.sync(&ledger().1).await.unwrap();
        let (key, id, result) = (Digest::of(b"key"), Digest::of(b"trace"), Digest::of(b"result"));
        let entry = SharedEntry {
            key: key.0.to_vec().into(),
            trace: "trace".into(),
            result: result.0.to_vec().into(),
            ..SharedEntry::default()
        };
        bucket.put(&entry, packing::pack(b"result").unwrap()).await.unwrap();
        assert_eq!(bucket.entries(key, &[]).await.unwrap(), std::slice::from_ref(&entry));
        assert_eq!(bucket.result(result, 100).await.unwrap().unwrap(), "result");

        let intact = bucket.read(&entry_path(key, id)).await.unwrap().unwrap();
        for position in 0..intact.len() {
            let mut flipped = intact.to_vec();
            flipped[position] ^= 1;
            bucket.operator.write(&entry_path(key, id), flipped).await.unwrap();
            assert_eq!(bucket.entries(key, &[]).await.unwrap(), []);
        }
        let elsewhere = Digest::of(b"another key");
        bucket.operator.write(&entry_path(elsewhere, id), intact).await.unwrap();
        assert_eq!(bucket.entries(elsewhere, &[]).await.unwrap(), []);
        let other = packing::pack(b"other").unwrap();
        bucket.operator.write(&result_path(result), other).await.unwrap();
        assert_eq!(bucket.result(result, 100).await.unwrap(), None);
    }

    #[tokio::test]
    async fn nothing_is_served_before_the_purges_of_other_replicas_are_known() {
        let bucket = Bucket::open("memory:///").unwrap();
        assert!(bucket.entries(Digest::of(b"key"), &[]).await.is_err());
        let ((_a, first), (folder, second)) = (ledger(), ledger());
        let target = Some(Target::Producer("ci".into()));
        let rule = PurgeRule { target, namespace: "game".into(), until_micros: 5 };
        first.add(vec![rule.clone()]).unwrap();
        bucket.sync(&first).await.unwrap();
        bucket.sync(&second).await.unwrap();
        let reopened = Ledger::open(folder.path().join("purges")).0;
        assert_eq!(reopened.of_namespace("game"), [rule]);
        assert_eq!(reopened.of_namespace("film"), []);
    }

    #[test]
    fn a_secret_on_the_command_line_is_refused_and_not_repeated() {
        let message =
            Bucket::open("memory:///?secret_access_key=sesame").err().unwrap().to_string();
        assert!(message.contains("AWS_SECRET_ACCESS_KEY") && !message.contains("sesame"));
    }
}
