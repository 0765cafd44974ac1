//! The caller's settings that travel with each request, so that a change holds at once.

use crate::limits::Limits;
use bytes::Bytes;
use std::net::IpAddr;
use std::time::Duration;

/// How a caller wants its requests served.
#[derive(Clone, Default)]
pub struct Preferences {
    /// The size cap of the store, in bytes. Zero leaves it as it is.
    pub max_size: u64,
    /// What one compile may use.
    pub limits: Limits,
    /// The share of hits, from 0 to 1, to compile again and compare.
    pub recheck: f64,
    /// Whether every compile gets a new process.
    pub cold: bool,
    /// Whether hits are served and nothing is stored.
    pub read_only: bool,
    /// Whether a miss goes to another machine even while a local core is free.
    pub remote_first: bool,
    /// The farm, if there is one.
    pub farm: Option<FarmAccess>,
    /// The storage service, if there is one.
    pub storage: Option<StorageAccess>,
    /// The Remote Execution API service, if there is one.
    pub executor: Option<ExecutorAccess>,
}

/// The way to a farm.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct FarmAccess {
    /// The address of a replica, or of their load balancer.
    pub url: String,
    /// It names the caller's role and namespace.
    pub token: String,
    /// Whether source may leave the machine.
    pub remote_compile: bool,
    /// For `https://`.
    pub certificates: Certificates,
    /// The most that a failing farm may cost a build.
    pub timeout: Duration,
    /// Why the client could not complete these settings.
    pub unusable: Option<String>,
}

/// The way to a storage service.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct StorageAccess {
    /// Its scheme names the kind of service.
    pub url: String,
    /// A password or a bearer token.
    pub token: String,
    /// The first is written, and all are read.
    pub namespaces: Vec<String>,
    /// `NAME=VALUE` for the caller's variables that concern this kind of service.
    pub variables: Vec<String>,
    /// For a service behind TLS.
    pub certificates: Certificates,
    /// The most that a failing service may cost a build.
    pub timeout: Duration,
    /// Why the client could not complete these settings.
    pub unusable: Option<String>,
    /// Whether nothing is to be uploaded or renewed.
    pub read_only: bool,
}

/// The way to a Remote Execution API service.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct ExecutorAccess {
    /// Its path is the instance name.
    pub url: String,
    /// `NAME=VALUE` for each header that every call carries.
    pub headers: Vec<String>,
    /// `NAME=VALUE` for each platform property.
    pub properties: Vec<String>,
    /// For `grpcs://`.
    pub certificates: Certificates,
    /// Why the client could not complete these settings.
    pub unusable: Option<String>,
}

/// PEM text, which the client has read with its own rights. What is not set is empty.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Certificates {
    /// The private CA.
    pub ca: Bytes,
    /// The client's own certificate.
    pub certificate: Bytes,
    /// The key of that certificate.
    pub private_key: Bytes,
}

/// Whether a host is this machine, so that what is sent to it needs no encryption.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
}
