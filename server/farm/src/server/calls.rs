//! What is known of a call from its path alone, before any of it is read.

use shadercache_model::Role::{self, Compile, Read, Write};

#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// Its label in the metrics.
    pub name: &'static str,
    /// The least role that may make it. No token may make a call that has none.
    pub role: Option<Role>,
    pub kind: Kind,
}

/// Says how large a call's messages may be, and how long the replica holds them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Its messages hold neither sources nor results.
    Small,
    /// Each message is done with when the next one begins.
    Plain,
    /// It is one compile, which holds its messages until it ends.
    Job,
    /// It is one compile at a time. The messages between two replies are fragments of one.
    Session,
    /// Each message is a compile, and has one reply.
    Pipelined,
    /// As `Plain`, and it counts as one compile. Its service bounds the calls that it has taken.
    Windowed,
}

const CALLS: [(&str, Role, Kind); 16] = [
    ("Farm/Lookup", Read, Kind::Small),
    ("Farm/Fetch", Read, Kind::Small),
    ("Farm/Watch", Read, Kind::Small),
    ("Farm/Tell", Read, Kind::Small),
    ("Farm/Claim", Read, Kind::Small),
    ("Farm/Upload", Write, Kind::Plain),
    ("Farm/Purge", Write, Kind::Small),
    ("Farm/CountPurge", Write, Kind::Small),
    ("Farm/Compile", Compile, Kind::Job),
    ("Compiler/Compile", Read, Kind::Session),
    ("Library/Compile", Read, Kind::Job),
    ("Library/Stream", Read, Kind::Windowed),
    ("Harness/Call", Read, Kind::Job),
    ("Harness/Stream", Read, Kind::Pipelined),
    ("Harness/ImportCts", Write, Kind::Plain),
    ("Harness/ExportCts", Read, Kind::Small),
];

const LOCAL_SERVICES: [&str; 3] = ["Admin/", "Uplink/", "Storage/"];

impl Call {
    pub fn at(path: &str) -> Self {
        let method = path.strip_prefix("/shadercache.v1.").unwrap_or_default();
        if let Some(&(name, role, kind)) = CALLS.iter().find(|call| call.0 == method) {
            return Self { name, role: Some(role), kind };
        }
        let is_local = LOCAL_SERVICES.iter().any(|service| method.starts_with(service));
        let name = match path {
            "/" => "status",
            "/metrics" => "metrics",
            _ => "other",
        };
        Self { name, role: (!is_local).then_some(Read), kind: Kind::Small }
    }
}
