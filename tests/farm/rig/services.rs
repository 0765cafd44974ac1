//! The real storage servers, and workstations that use a storage service with no farm.

use super::stock::{free_ports, with_keys};
use super::{Service, workstation};
use crate::support::{Project, repository, tool};

pub struct Server {
    _service: Service,
    /// `127.0.0.1:PORT`.
    pub address: String,
    _home: Project,
}

impl Server {
    /// `kind` is one of those in `tests/tools/storage-server`.
    pub fn start(kind: &str) -> Self {
        let [port] = free_ports();
        Self::start_on(kind, port)
    }

    pub fn start_on(kind: &str, port: u16) -> Self {
        let home = Project::new();
        let mut server = home.command(repository().join("tests/tools/storage-server"));
        server.env("TEST_TOOLS", tool("")).args([kind, &port.to_string()]);
        let mut service = Service::start(&mut server, home.outside("log"));
        service.wait_for(|_| home.path("ready").exists());
        Self { _service: service, address: format!("127.0.0.1:{port}"), _home: home }
    }
}

/// It has static keys for S3, and no metadata lookup.
pub fn agent(url: &str) -> Project {
    let mut agent = workstation("", "").with_env("SHADERCACHE_STORAGE", url);
    agent.env.extend(with_keys().env.clone());
    agent
}

/// What the bare compiler gives for these variants.
pub fn bare_variants(numbers: std::ops::Range<usize>) -> Vec<Vec<u8>> {
    workstation("", "").with_env("SHADERCACHE_DISABLE", "1").variants(numbers)
}
