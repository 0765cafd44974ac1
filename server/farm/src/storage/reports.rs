//! What replicas tell each other, as objects. No service need be able to list them.
//!
//! ```text
//! v1/replicas/all   the id of each replica and when it last signed in, then their BLAKE3
//! v1/replicas/ID    its report, then its BLAKE3
//! ```
//!
//! If replicas race and an id is lost from the list, its replica puts it back with its next report.

use super::error::StorageError;
use super::layout::decode;
use super::tier::Storage;
use crate::server::report::{KEPT_SECONDS, Report};
use futures_util::future::try_join_all;
use prost::Message;
use shadercache_model::seal;
use std::collections::BTreeMap;

const ALL: &str = "v1/replicas/all";
const SIGN_IN_SECONDS: u64 = 3600;

#[derive(Message)]
struct Replicas {
    #[prost(btree_map = "fixed64, uint64", tag = "1")]
    signed_in: BTreeMap<u64, u64>,
}

impl Storage {
    pub async fn write_report(&self, report: &Report) -> Result<(), StorageError> {
        self.check_up()?;
        self.objects.write(&path_of(report.id), seal(&report.encode_to_vec()).into()).await?;
        let mut all = self.read_record::<Replicas>(ALL).await?.unwrap_or_default();
        let age = |time: &u64| report.written.saturating_sub(*time);
        if all.signed_in.get(&report.id).is_none_or(|time| age(time) > SIGN_IN_SECONDS) {
            all.signed_in.retain(|_, time| age(time) < KEPT_SECONDS + SIGN_IN_SECONDS);
            all.signed_in.insert(report.id, report.written);
            self.objects.write(ALL, seal(&all.encode_to_vec()).into()).await?;
        }
        Ok(())
    }

    pub async fn read_reports(&self, but: u64) -> Result<Vec<Report>, StorageError> {
        self.check_up()?;
        let all = self.read_record::<Replicas>(ALL).await?.unwrap_or_default();
        let paths = Vec::from_iter(all.signed_in.into_keys().filter(|&id| id != but).map(path_of));
        let reports = try_join_all(paths.iter().map(|path| self.read_record(path))).await?;
        Ok(reports.into_iter().flatten().collect())
    }

    fn check_up(&self) -> Result<(), StorageError> {
        self.objects.trouble.borrow().clone().map_or(Ok(()), Err)
    }

    async fn read_record<M: Message + Default>(
        &self,
        path: &str,
    ) -> Result<Option<M>, StorageError> {
        Ok(self.objects.read(path).await?.and_then(|sealed| decode(path, &sealed)))
    }
}

fn path_of(id: u64) -> String {
    format!("v1/replicas/{id:016x}")
}
