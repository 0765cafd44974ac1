//! The parts of a farm. Each is stopped when it is dropped.

pub mod mock;
pub mod peer;
pub mod relay;
pub mod services;
pub mod stock;

use crate::support::processes::wait_until;
use crate::support::{DAEMON, FRAGMENT, Project, repository, text};
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};

pub const TOKENS: &str = "write write-secret default ci\ncompile compile-secret default artists\n\
    read read-secret\nwrite other-secret other contractor\nwrite second-secret default nightly\n\
    write pull-secret pulls pull reads=default\n";
pub const GLSLC: [&str; 2] = ["--toolchain", "/usr/bin/glslc"];

/// A process that a test started, with its output in a file.
pub struct Service {
    pub child: Child,
    log: PathBuf,
}

impl Service {
    pub fn start(command: &mut Command, log: PathBuf) -> Self {
        let file = File::create(&log).unwrap();
        Self { child: command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap(), log }
    }

    pub fn log(&self) -> String {
        text(&fs::read(&self.log).unwrap())
    }

    #[track_caller]
    pub fn wait_for(&mut self, mut is_ready: impl FnMut(&Self) -> bool) {
        wait_until("the service is ready", || {
            assert!(self.child.try_wait().unwrap().is_none(), "it ended: {}", self.log());
            is_ready(self)
        });
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.child.wait().unwrap();
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            log.lines().rev().take(15).for_each(|line| eprintln!("{:?}: {line}", self.log));
        }
    }
}

pub struct Replica {
    pub service: Service,
    pub url: String,
    pub home: Project,
}

impl Replica {
    /// With [`TOKENS`], on a free port.
    pub fn start(options: &[&str]) -> Self {
        Self::start_in(Project::new(), "127.0.0.1:0", options)
    }

    pub fn start_in(home: Project, address: &str, options: &[&str]) -> Self {
        Self::start_as(home.command(DAEMON), home, address, options)
    }

    /// `command` is the daemon, or something that becomes it.
    pub fn start_as(mut command: Command, home: Project, address: &str, options: &[&str]) -> Self {
        home.write("tokens", TOKENS);
        command.args(["--listen", address, "--token-file", "tokens"]).args(options);
        let mut service = Service::start(&mut command, home.outside("log"));
        let url_in = |log: String| {
            Some(log.split_once("serving the farm on ")?.1.split_once('\n')?.0.to_owned())
        };
        service.wait_for(|service| url_in(service.log()).is_some());
        Self { url: url_in(service.log()).unwrap(), service, home }
    }

    pub fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    pub fn workstation(&self, token: &str) -> Project {
        workstation(&self.url, token)
    }

    /// The status code and the body.
    pub fn get(&self, path: &str, options: &[&str]) -> (u16, String) {
        let mut curl = self.home.command("curl");
        curl.args(["-s", "-w", "%{stderr}%{http_code}", &format!("{}{path}", self.url)]);
        let output = curl.args(options).output().unwrap();
        (text(&output.stderr).parse().unwrap(), text(&output.stdout))
    }

    pub fn metric(&self, name: &str) -> f64 {
        // The certificate is not what is being tested here.
        let (_, page) = self.get("/metrics", &["-k", "--oauth2-bearer", "read-secret"]);
        let value = |line: &str| line.strip_prefix(&format!("shadercache_{name} "))?.parse().ok();
        page.lines().find_map(value).unwrap_or_else(|| panic!("no {name} in {page}"))
    }
}

/// It has `a.frag`, which includes `lib/common.h`. It compiles cold, which spares it a self-check,
/// and is patient, as tests share their cores.
pub fn workstation(url: &str, token: &str) -> Project {
    let project = Project::new()
        .with_env("SHADERCACHE_SERVER", url)
        .with_env("SHADERCACHE_TOKEN", token)
        .with_env("SHADERCACHE_SERVER_TIMEOUT", "30s")
        .with_env("SHADERCACHE_COLD", "1");
    project.write("lib/common.h", "#define LEVEL 1.0\n");
    project.write("a.frag", shader("lib/common.h"));
    project
}

pub fn shader(header: &str) -> String {
    FRAGMENT
        .replace("void main", &format!("#include \"{header}\"\nvoid main"))
        .replace("1.0", "LEVEL")
}

pub const COMPILE: [&str; 4] = ["glslc", "a.frag", "-o", "a.spv"];

impl Project {
    /// Even while a core of its own is free.
    pub fn compiling_remotely(self) -> Self {
        self.with_env("SHADERCACHE_REMOTE_COMPILE", "always")
    }

    /// Compiles one of many variants of `a.frag`. Returns the result.
    #[track_caller]
    pub fn variant(&self, number: usize) -> Vec<u8> {
        let output = format!("{number}.spv");
        self.succeed(&["glslc", "a.frag", &format!("-Dcolour=colour{number}"), "-o", &output]);
        self.read(output)
    }

    #[track_caller]
    pub fn variants(&self, numbers: std::ops::Range<usize>) -> Vec<Vec<u8>> {
        numbers.map(|number| self.variant(number)).collect()
    }

    /// Compiles `a.frag`, and waits until the farm has it.
    #[track_caller]
    pub fn contribute(&self) {
        self.succeed(&COMPILE);
        self.succeed(&["flush"]);
    }

    /// Hits, misses, and compiles on this machine.
    #[track_caller]
    pub fn assert_work(&self, expected: [u64; 3]) {
        let stats = self.stats();
        let counted = ["hits", "misses", "compiles"].map(|name| stats[name].as_u64().unwrap());
        assert_eq!(counted, expected, "{stats:#}");
    }
}

/// What `deploy/make-secrets` makes for 127.0.0.1.
pub struct Secrets(Project);

impl Secrets {
    pub fn new() -> Self {
        let home = Project::new();
        let script = repository().join("deploy/make-secrets");
        assert!(home.command(script).args([".", "127.0.0.1"]).status().unwrap().success());
        Self(home)
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path(name).to_str().unwrap().into()
    }

    pub fn tls_options(&self) -> [String; 2] {
        [("cert", "farm.pem"), ("key", "farm.pem.key")]
            .map(|(option, file)| format!("--tls-{option}={}", self.path(file)))
    }

    pub fn trusted_by(&self, workstation: Project) -> Project {
        workstation.with_env("SHADERCACHE_TLS_CA", &self.path("ca.pem"))
    }
}
