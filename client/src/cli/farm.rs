//! `flush`, and the farm's lines in `stats` and `doctor`.

use super::messages::{complain, counted};
use crate::Connection;
use anyhow::{Result, anyhow};
use shadercache_model::{FarmAccess, Toolchain};
use shadercache_proto::uplink_client::UplinkClient;
use shadercache_proto::{FarmStatus, FarmToolchain, FlushRequest, InspectRequest, Role};
use shadercache_settings::Settings;
use std::io::{self, Write};
use tonic::Status;

/// A token that may not write fails nothing, as the job of a pull request often has one on purpose.
pub async fn flush(settings: &Settings) -> Result<()> {
    let (places, given) = (settings.places(), &settings.preferences);
    let has_backlog = std::fs::read_dir(places.backlogs()).is_ok_and(|mut it| it.next().is_some());
    let connection = match Connection::to_running(&places).await? {
        Some(connection) => connection,
        None if has_backlog => Connection::open(settings).await?,
        None => return Ok(()),
    };
    let to_storage = super::storage::flush(&connection, settings).await;
    if given.farm.is_some() || given.storage.is_none() {
        flush_over(&connection, given.farm.clone()).await?;
    }
    let farm = Farm::inspect(&connection, settings, InspectRequest::default()).await?;
    for (why, &count) in farm.iter().flat_map(|farm| &farm.status.not_uploaded_reasons) {
        let results = counted(count, "result was", "results were");
        complain(format_args!("{results} not uploaded to the farm: {why}"));
    }
    to_storage
}

/// Without a `farm`, for all.
pub async fn flush_over(connection: &Connection, farm: Option<FarmAccess>) -> Result<()> {
    UplinkClient::new(connection.channel.clone())
        .flush(FlushRequest { farm: farm.map(Into::into) })
        .await
        .map(drop)
        .map_err(plain)
}

/// The caller's farm, as its daemon sees it.
pub struct Farm {
    url: String,
    compiles_remotely: bool,
    status: FarmStatus,
}

impl Farm {
    /// `None` if no farm is set. The farm of `request` is filled in.
    pub async fn inspect(
        connection: &Connection,
        settings: &Settings,
        request: InspectRequest,
    ) -> Result<Option<Self>> {
        let Some(access) = &settings.preferences.farm else { return Ok(None) };
        let request = InspectRequest { farm: Some(access.clone().into()), ..request };
        let status = UplinkClient::new(connection.channel.clone()).inspect(request).await;
        // Someone may have put a token in front of the host.
        let url = access.url.rsplit('@').next().unwrap_or_default().into();
        let status = status.map_err(plain)?.into_inner();
        Ok(Some(Self { url, compiles_remotely: access.remote_compile, status }))
    }

    pub fn json(&self) -> serde_json::Value {
        let status = &self.status;
        serde_json::json!({
            "url": self.url,
            "up": status.trouble.is_empty(),
            "trouble": status.trouble,
            "hits": status.hits,
            "remote_compiles": status.remote_compiles,
            "uploads": status.uploads,
            "waiting_uploads": status.waiting_uploads,
            "errors": status.errors,
            "late_calls": status.late_calls,
            "not_remote_reasons": status.not_remote_reasons,
            "not_uploaded_reasons": status.not_uploaded_reasons,
        })
    }

    pub fn print_counters(&self, out: &mut impl Write) -> io::Result<()> {
        let FarmStatus { hits, remote_compiles, uploads, waiting_uploads, errors, .. } =
            self.status;
        writeln!(out, "Farm         {}", self.state())?;
        writeln!(
            out,
            "             {hits} hits, {remote_compiles} remote compiles, {uploads} uploads \
             ({waiting_uploads} waiting), {errors} errors"
        )?;
        super::messages::reasons(out, "not uploaded: ", &self.status.not_uploaded_reasons)?;
        super::messages::reasons(out, "not remote: ", &self.status.not_remote_reasons)
    }

    pub fn print_diagnosis(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "Farm    {}", self.state())?;
        let Some(welcome) = self.status.welcome.as_ref().filter(|_| self.status.trouble.is_empty())
        else {
            return Ok(());
        };
        let role = format!("{:?}", welcome.role()).to_lowercase();
        let (name, namespace) = (welcome.name.escape_debug(), welcome.namespace.escape_debug());
        writeln!(out, "        as {name}, with the role {role}, in the namespace {namespace}")?;
        let names: Vec<_> = welcome.toolchains.iter().map(|it| it.name.as_str()).collect();
        let compiling = match welcome.role() {
            _ if !self.compiles_remotely => "is off (SHADERCACHE_REMOTE_COMPILE)".into(),
            Role::Read => "needs the role compile".into(),
            _ if !welcome.no_compiling.is_empty() => {
                format!("is refused: {}", welcome.no_compiling)
            }
            _ => format!("is on; the farm has {}", names.join(", ")),
        };
        writeln!(out, "        remote compiling {}", compiling.replace(char::is_control, ""))
    }

    /// What the settings ask of the farm and do not get.
    pub fn problem(&self) -> Option<String> {
        if !self.status.trouble.is_empty() {
            return Some(format!("the farm {}", self.state()));
        }
        let welcome = self.status.welcome.as_ref()?;
        let is_refused = welcome.role() == Role::Read || !welcome.no_compiling.is_empty();
        (self.compiles_remotely && is_refused)
            .then(|| "remote_compile is on, but the farm does not compile for this token".into())
    }

    /// A remark on a local compiler, if the farm would not compile for it.
    pub fn remark_on(&self, toolchain: &Toolchain) -> &'static str {
        match self.toolchains().iter().any(|listed| listed.stands_for(toolchain)) {
            _ if !self.compiles_remotely || !self.status.trouble.is_empty() => "",
            true => "; the farm has it too",
            false => "; the farm does not have this build",
        }
    }

    /// The compilers that the farm runs itself.
    pub fn toolchains(&self) -> &[FarmToolchain] {
        self.status.welcome.as_ref().map_or(&[], |welcome| &welcome.toolchains)
    }

    fn state(&self) -> String {
        match self.status.trouble.as_str() {
            "" => format!("{} is up", self.url),
            trouble => format!("{} is not in use: {trouble}", self.url),
        }
    }
}

pub fn plain(status: Status) -> anyhow::Error {
    anyhow!("{}", status.message())
}
