//! The lines of a Remote Execution API service in `stats` and `doctor`.

use super::messages::reasons;
use crate::Connection;
use anyhow::{Result, anyhow};
use bytesize::ByteSize;
use shadercache_proto::uplink_client::UplinkClient;
use shadercache_proto::{ExecutorRequest, ExecutorStatus};
use shadercache_settings::Settings;
use std::io::{self, Write};

/// The caller's service, as its daemon sees it.
pub struct Executor(ExecutorStatus);

impl Executor {
    /// `None` if none is set. The service of `request` is filled in.
    pub async fn inspect(
        connection: &Connection,
        settings: &Settings,
        request: ExecutorRequest,
    ) -> Result<Option<Self>> {
        let Some(access) = &settings.preferences.executor else { return Ok(None) };
        let request = ExecutorRequest { executor: Some(access.clone().into()), ..request };
        let status = UplinkClient::new(connection.channel.clone()).inspect_executor(request).await;
        Ok(Some(Self(status.map_err(|status| anyhow!("{}", status.message()))?.into_inner())))
    }

    pub fn json(&self) -> serde_json::Value {
        let status = &self.0;
        serde_json::json!({
            "url": status.url,
            "trouble": status.trouble,
            "remote_compiles": status.remote_compiles,
            "actions": status.actions,
            "uploaded_bytes": status.uploaded_bytes,
            "not_remote_reasons": status.not_remote_reasons,
        })
    }

    pub fn print_counters(&self, out: &mut impl Write) -> io::Result<()> {
        let ExecutorStatus { remote_compiles, actions, uploaded_bytes, .. } = self.0;
        let sent = ByteSize(uploaded_bytes);
        writeln!(out, "Executor     {}", self.state())?;
        writeln!(
            out,
            "             {remote_compiles} remote compiles in {actions} actions, {sent} sent"
        )?;
        reasons(out, "not remote: ", &self.0.not_remote_reasons)
    }

    pub fn print_diagnosis(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "Executor {}", self.state())
    }

    pub fn problem(&self) -> Option<String> {
        (!self.0.trouble.is_empty()).then(|| format!("the executor {}", self.state()))
    }

    fn state(&self) -> String {
        match self.0.trouble.as_str() {
            "" => self.0.url.clone(),
            trouble => format!("{} is not in use: {trouble}", self.0.url),
        }
    }
}
