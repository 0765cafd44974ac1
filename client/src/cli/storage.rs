//! The storage service's part in `flush`, `stats` and `doctor`.

use super::messages::complain;
use crate::Connection;
use anyhow::{Result, anyhow, bail};
use shadercache_proto::storage_client::StorageClient;
use shadercache_proto::{StorageRequest, StorageStatus};
use shadercache_settings::Settings;
use std::io::{self, Write};

/// Credentials that only read fail no job, as a pull request from a fork may have just those.
pub async fn flush(connection: &Connection, settings: &Settings) -> Result<()> {
    let Some(access) = &settings.preferences.storage else { return Ok(()) };
    let request =
        StorageRequest { storage: Some(access.clone().into()), ..StorageRequest::default() };
    let flushed = StorageClient::new(connection.channel.clone()).flush(request).await;
    let status = flushed.map_err(|status| anyhow!("{}", status.message()))?.into_inner();
    if status.url.is_empty() {
        bail!("SHADERCACHE_STORAGE cannot be used: {}", status.trouble);
    }
    if status.refused_uploads > 0 && !status.write_refusal.is_empty() {
        complain(format_args!(
            "warning: the credentials could not write to {}, so {} results were not uploaded: {}",
            status.url, status.refused_uploads, status.write_refusal
        ));
    }
    Ok(())
}

/// The caller's storage service, as its daemon sees it.
pub struct Storage {
    namespaces: Vec<String>,
    status: StorageStatus,
}

impl Storage {
    /// `None` if no service is set. The service of `request` is filled in.
    pub async fn inspect(
        connection: &Connection,
        settings: &Settings,
        request: StorageRequest,
    ) -> Result<Option<Self>> {
        let Some(access) = &settings.preferences.storage else { return Ok(None) };
        let request = StorageRequest { storage: Some(access.clone().into()), ..request };
        let status = StorageClient::new(connection.channel.clone()).inspect(request).await;
        let status = status.map_err(|status| anyhow!("{}", status.message()))?.into_inner();
        Ok(Some(Self { namespaces: access.namespaces.clone(), status }))
    }

    pub fn json(&self) -> serde_json::Value {
        let status = &self.status;
        serde_json::json!({
            "url": status.url,
            "up": status.trouble.is_empty(),
            "trouble": status.trouble,
            "write_refusal": status.write_refusal,
            "hits": status.hits,
            "uploads": status.uploads,
            "waiting_uploads": status.waiting_uploads,
            "refused_uploads": status.refused_uploads,
            "errors": status.errors,
            "retries": status.retries,
            "late_calls": status.late_calls,
        })
    }

    pub fn print_counters(&self, out: &mut impl Write) -> io::Result<()> {
        let StorageStatus {
            hits, uploads, waiting_uploads, refused_uploads, errors, retries, ..
        } = self.status;
        writeln!(out, "Storage      {}", self.state())?;
        writeln!(
            out,
            "             {hits} hits, {uploads} uploads ({waiting_uploads} waiting, \
             {refused_uploads} refused), {errors} errors, {retries} retries"
        )
    }

    pub fn print_diagnosis(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "Storage {}", self.state())?;
        if !self.status.trouble.is_empty() {
            return Ok(());
        }
        let (read, written) = (self.namespaces.join(" and "), &self.namespaces[0]);
        match self.status.write_refusal.as_str() {
            "" => writeln!(out, "        it reads the namespace {read}, and writes {written}"),
            why => writeln!(out, "        it reads the namespace {read}, and cannot write: {why}"),
        }
    }

    /// Credentials that only read are none.
    pub fn problem(&self) -> Option<String> {
        (!self.status.trouble.is_empty()).then(|| self.state())
    }

    fn state(&self) -> String {
        match (self.status.url.as_str(), self.status.trouble.as_str()) {
            (url, "") => format!("{url} is up"),
            ("", trouble) => format!("SHADERCACHE_STORAGE cannot be used: {trouble}"),
            (url, trouble) => format!("{url} is not in use: {trouble}"),
        }
    }
}
