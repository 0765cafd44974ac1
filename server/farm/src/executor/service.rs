//! One service under one caller's settings, and what has been counted of it.

use super::calls::{self, Capabilities};
use super::error::ExecutorError;
use crate::remote_api::{Connection, api};
use parking_lot::Mutex;
use shadercache_model::{ExecutorAccess, count_reason, is_loopback, printable};
use shadercache_proto::ExecutorStatus;
use std::collections::BTreeSet;
use tonic::metadata::{AsciiMetadataKey, AsciiMetadataValue, MetadataMap};
use url::Url;

/// A shorter value could not be told from the words of a message.
const SHORTEST_SECRET: usize = 6;

pub struct Service {
    /// Or what is wrong with the settings.
    connection: Result<Connection, ExecutorError>,
    pub platform: api::Platform,
    /// The words of the headers' values.
    secrets: Vec<String>,
    status: Mutex<ExecutorStatus>,
}

impl Service {
    /// Nothing happens on the network yet.
    pub fn new(access: &ExecutorAccess) -> Self {
        // The API wants them sorted.
        let properties = BTreeSet::from_iter(pairs(&access.properties)).into_iter();
        let properties = properties.map(|(name, value)| api::platform::Property {
            name: name.into(),
            value: value.into(),
        });
        let words = pairs(&access.headers).flat_map(|(_, value)| value.split(' '));
        let url = printable(access.url.rsplit('@').next().unwrap_or_default());
        let connection = connect(access);
        let trouble = connection.as_ref().err().map(ToString::to_string).unwrap_or_default();
        Self {
            connection,
            platform: api::Platform { properties: properties.collect() },
            secrets: words.filter(|it| it.len() >= SHORTEST_SECRET).map(Into::into).collect(),
            status: Mutex::new(ExecutorStatus { url, trouble, ..ExecutorStatus::default() }),
        }
    }

    pub fn connection(&self) -> Result<&Connection, ExecutorError> {
        self.connection.as_ref().map_err(Clone::clone)
    }

    pub async fn capabilities(&self) -> Result<Capabilities, ExecutorError> {
        calls::capabilities(self.connection()?).await
    }

    pub fn status(&self, zero: bool) -> ExecutorStatus {
        let mut status = self.status.lock();
        let counted = status.clone();
        if zero {
            let ExecutorStatus { url, trouble, .. } = counted.clone();
            *status = ExecutorStatus { url, trouble, ..ExecutorStatus::default() };
        }
        counted
    }

    pub fn count(&self, change: impl FnOnce(&mut ExecutorStatus)) {
        change(&mut self.status.lock());
    }

    pub fn note_not_remote(&self, why: &ExecutorError) {
        let why = self.redact(why);
        tracing::debug!(why, "not compiled on the service");
        count_reason(&mut self.status.lock().not_remote_reasons, &why);
    }

    /// `None` says that the service works.
    pub fn note_trouble(&self, why: Option<&ExecutorError>) {
        let why = why.map(|why| self.redact(why)).unwrap_or_default();
        let before = std::mem::replace(&mut self.status.lock().trouble, why.clone());
        if before.is_empty() && !why.is_empty() {
            tracing::warn!("building without the executor for now: {why}");
        }
    }

    /// A service may quote the request.
    fn redact(&self, error: &ExecutorError) -> String {
        printable(&self.secrets.iter().fold(error.to_string(), |text, it| text.replace(it, "***")))
    }
}

fn connect(access: &ExecutorAccess) -> Result<Connection, ExecutorError> {
    let url = Url::parse(&access.url).map_err(|_| ExecutorError::Address)?;
    let host = url.host_str().filter(|_| !url.authority().contains('@') && url.query().is_none());
    let host = host.ok_or(ExecutorError::Address)?;
    let tls = match url.scheme() {
        "grpcs" => match &access.unusable {
            Some(why) => return Err(ExecutorError::Settings(why.clone())),
            None => Some(&access.certificates),
        },
        "grpc" if access.headers.is_empty() || is_loopback(host) => None,
        "grpc" => return Err(ExecutorError::HeadersInTheClear),
        _ => return Err(ExecutorError::Address),
    };
    let mut headers = MetadataMap::new();
    for (name, value) in pairs(&access.headers) {
        let name: AsciiMetadataKey = name.parse().map_err(|_| ExecutorError::Header)?;
        let mut value: AsciiMetadataValue = value.parse().map_err(|_| ExecutorError::Header)?;
        value.set_sensitive(true);
        headers.append(name, value);
    }
    Connection::open(url.authority(), tls, url.path().trim_matches('/'), headers)
        .map_err(|error| ExecutorError::Settings(error.to_string()))
}

fn pairs(all: &[String]) -> impl Iterator<Item = (&str, &str)> {
    all.iter().filter_map(|pair| pair.split_once('='))
}
