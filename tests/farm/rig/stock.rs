//! SeaweedFS as S3, and HAProxy with the configuration in deploy/.

use super::{GLSLC, Replica, Secrets, Service};
use crate::support::{Project, repository, tool};
use std::net::{TcpListener, TcpStream};

const KEYS: [(&str, &str); 3] = [
    ("AWS_ACCESS_KEY_ID", "test-key"),
    ("AWS_SECRET_ACCESS_KEY", "test-secret"),
    ("AWS_EC2_METADATA_DISABLED", "true"),
];

/// Ports that the kernel picks, for servers that cannot be told to ask for one.
pub fn free_ports<const N: usize>() -> [u16; N] {
    let held: [_; N] = std::array::from_fn(|_| TcpListener::bind("127.0.0.1:0"));
    held.map(|listener| listener.unwrap().local_addr().unwrap().port())
}

pub fn with_keys() -> Project {
    KEYS.iter().fold(Project::new(), |home, (name, value)| home.with_env(name, value))
}

pub struct ObjectStore {
    pub service: Service,
    ports: [u16; 8],
    _home: Project,
}

impl ObjectStore {
    pub fn start() -> Self {
        let (home, ports) = (with_keys(), free_ports());
        let mut weed = home.command(tool("farm/bin/weed"));
        weed.args(["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]);
        weed.args(["-master.telemetry=false", "-master.peers=none", "-s3.port.iceberg=0"]);
        weed.args(["-master.volumeSizeLimitMB=64", "-volume.max=100"]);
        weed.args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]);
        for (part, pair) in Self::PARTS.iter().zip(ports.chunks(2)) {
            weed.arg(format!("-{part}.port={}", pair[0]));
            weed.arg(format!("-{part}.port.grpc={}", pair[1]));
        }
        let mut service = Service::start(&mut weed, home.outside("log"));
        service.wait_for(|_| TcpStream::connect(("127.0.0.1", ports[0])).is_ok());
        Self { service, ports, _home: home }
    }

    const PARTS: [&str; 4] = ["s3", "master", "volume", "filer"];

    pub fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.ports[0])
    }

    /// For `--shared-store`.
    pub fn url(&self, prefix: &str) -> String {
        let endpoint = self.endpoint();
        format!("s3://bucket/{prefix}?endpoint={endpoint}&region=test&disable_ec2_metadata=true")
    }

    /// A replica with TLS and an empty disk, once it has reached this store.
    pub fn replica(&self, secrets: &Secrets) -> Replica {
        let url = self.url("farm");
        let [certificate, key] = secrets.tls_options();
        let options = ["--shared-store", &url, &certificate, &key, GLSLC[0], GLSLC[1]];
        let replica = Replica::start_in(with_keys(), "127.0.0.1:0", &options);
        crate::support::processes::wait_until("the replica reaches the object store", || {
            replica.metric("object_store_up") == 1.0
        });
        replica
    }
}

impl Drop for ObjectStore {
    /// SeaweedFS has no option for the place of these.
    fn drop(&mut self) {
        for (part, pair) in Self::PARTS.iter().zip(self.ports.chunks(2)) {
            let _ = std::fs::remove_file(format!("/tmp/seaweedfs-{part}-grpc-{}.sock", pair[1]));
        }
    }
}

pub struct Balancer {
    _service: Service,
    pub url: String,
    _home: Project,
}

impl Balancer {
    pub fn start(secrets: &Secrets, replicas: &[Replica]) -> Self {
        let variable =
            |(number, it): (_, &Replica)| (format!("FARM_REPLICA_{number}"), it.address().into());
        Self::start_with(secrets, (1..).zip(replicas).map(variable))
    }

    pub fn start_with(
        secrets: &Secrets,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Self {
        let (home, [port]) = (Project::new(), free_ports());
        let mut haproxy = home.command("/usr/sbin/haproxy");
        haproxy.args(["-db", "-n", "200", "-f"]).arg(repository().join("deploy/haproxy.cfg"));
        haproxy.env("FARM_BIND", format!("127.0.0.1:{port}")).env("FARM_SECRETS", secrets.path(""));
        haproxy.envs(variables);
        let mut service = Service::start(&mut haproxy, home.outside("log"));
        service.wait_for(|_| TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { _service: service, url: format!("https://127.0.0.1:{port}"), _home: home }
    }
}
