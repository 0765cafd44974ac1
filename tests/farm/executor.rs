//! A Remote Execution API service compiles misses. It is buildbox-casd, whose actions see nothing
//! of this machine's files.

use super::overflow::{slow_shader, start};
use super::rig::services::{Server, bare_variants};
use super::rig::stock::free_ports;
use super::rig::{COMPILE, Replica, Secrets, Service, shader, workstation};
use crate::launcher::subjects::Subject::{DxcSpirv, Dxil};
use crate::launcher::subjects::{value, words};
use crate::support::processes::wait_until;
use crate::support::{FRAGMENT, Project, text};
use std::net::{TcpListener, TcpStream};

fn using(project: Project, url: &str) -> Project {
    project.with_env("SHADERCACHE_EXECUTOR", url).compiling_remotely()
}

fn agent(address: &str) -> Project {
    using(workstation("", ""), &format!("grpc://{address}"))
}

fn counter(project: &Project, name: &str) -> u64 {
    project.stats()["executor"][name].as_u64().unwrap()
}

#[test]
fn a_worker_with_nothing_installed_gives_the_compilers_own_results() {
    let (server, farm) = (Server::start("executor"), Replica::start(&[]));
    let url = format!("grpc://{}", server.address);
    let project = using(farm.workstation("write-secret"), &url);
    project.write("src/b.frag", shader("top.h"));
    project.write("include/top.h", "#extension GL_none : warn\n#include \"../lib/common.h\"\n");
    let line = ["glslc", "src/b.frag", "-Iinclude", "-MD", "-g", "-o", "b.spv"];
    project.assert_like_bare(&line, 2);
    project.assert_work([1, 1, 0]);

    // The programs travel once, and the results are shared like the machine's own.
    let sent = counter(&project, "uploaded_bytes");
    project.contribute();
    assert!(counter(&project, "uploaded_bytes") - sent < 10_000);
    let reader = farm.workstation("read-secret");
    reader.assert_like_bare(&COMPILE, 1);
    reader.assert_work([1, 0, 0]);

    project.write("c.frag", FRAGMENT);
    project.assert_like_bare(&["glslangValidator", "-V", "c.frag", "-o", "c.spv"], 1);
    project.assert_work([1, 3, 0]);

    // A failure is the local compiler's to report.
    project.write("lib/common.h", "#error broken\n");
    assert_eq!(project.assert_like_bare(&COMPILE, 1).status, Some(1));
}

#[test]
fn dxc_gets_the_workstations_locales() {
    let server = Server::start("executor");
    let project = agent(&server.address);
    for (number, subject) in [DxcSpirv, Dxil].into_iter().enumerate() {
        let directives = format!("{}// Größe\n#include \"value.h\"", subject.warning());
        project.write("ä.hlsl", subject.source(&directives));
        project.write("value.h", value(number));
        project.assert_like_bare(&words(&subject.line("ä.hlsl", "out", &[])), 2);
    }
    let reasons = project.stats()["executor"]["not_remote_reasons"].to_string();
    assert_eq!(reasons, "{}");
    project.assert_work([2, 2, 0]);
}

#[test]
fn a_result_that_was_made_without_a_file_which_is_here_is_not_used() {
    let server = Server::start("executor");
    let project = agent(&server.address);
    // The scan misses the second directive, so the worker finds only the header in `far` for it.
    let includes = "#/**/include \"level.h\"\nvoid main";
    project.write("a.frag", shader("far/level.h").replace("void main", includes));
    project.write("level.h", "#undef LEVEL\n#define LEVEL 1.0\n");
    project.write("far/level.h", "#undef LEVEL\n#define LEVEL 2.0\n");
    project.assert_like_bare(&["glslc", "-Ifar", "a.frag", "-o", "a.spv"], 2);
    project.assert_work([1, 1, 1]);
    let reasons = project.stats()["executor"]["not_remote_reasons"].to_string();
    assert!(reasons.contains("a file that was not sent"), "{reasons}");
}

#[test]
fn jobs_share_actions_and_outlive_a_service_that_loses_its_files_or_dies() {
    let [port] = free_ports();
    let mut server = Server::start_on("executor", port);
    let project = agent(&server.address);
    assert_eq!(project.variants(0..1), bare_variants(0..1));
    drop(server);
    server = Server::start_on("executor", port);
    assert_eq!(project.variants(1..2), bare_variants(1..2));
    project.assert_work([0, 2, 0]);

    let before = counter(&project, "actions");
    let lines = (2..10).map(|n| format!("a.frag -Dcolour=colour{n}\n"));
    let start_variant = |(line, n): (String, usize)| {
        let mut job = project.client(&["glslc", "-o", &format!("{n}.spv")]);
        job.args(line.split_whitespace()).spawn().unwrap()
    };
    let jobs = Vec::from_iter(lines.zip(2..).map(start_variant));
    jobs.into_iter().for_each(|mut job| assert!(job.wait().unwrap().success()));
    assert_eq!(
        Vec::from_iter((2..10).map(|n| project.read(format!("{n}.spv")))),
        bare_variants(2..10)
    );
    project.assert_work([0, 10, 0]);
    let actions = counter(&project, "actions");
    assert!(actions - before < 8, "{actions}");

    project.write("slow.frag", slow_shader());
    let mut job = start(&project, 11);
    wait_until("the action is sent", || counter(&project, "actions") > actions);
    drop(server);
    assert!(job.wait().unwrap().success());
    assert_eq!(project.variants(12..13), bare_variants(12..13));
    assert!(text(&project.run(&["doctor"]).stdout).contains("is not in use: Unavailable"));
}

#[test]
fn a_service_that_never_answers_holds_up_no_build() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let project = agent(&silent.local_addr().unwrap().to_string())
        .with_env("SHADERCACHE_REMOTE_COMPILE", "false")
        .with_env("SHADERCACHE_JOBS", "1");
    project.write("slow.frag", slow_shader());
    let jobs = Vec::from_iter((0..4).map(|number| start(&project, number)));
    jobs.into_iter().for_each(|mut job| assert!(job.wait().unwrap().success()));
    project.assert_work([0, 4, 4]);
    silent.set_nonblocking(true).unwrap();
    assert!(silent.accept().is_ok(), "the service was never tried");
}

#[test]
fn tls_headers_and_properties_reach_the_service() {
    let (server, secrets, home) = (Server::start("executor"), Secrets::new(), Project::new());
    let [port] = free_ports();
    let (certificate, behind) = (secrets.path("farm.pem"), &server.address);
    let configuration = format!(
        "listen service\n mode http\n timeout connect 5s\n timeout client 1m\n timeout server 1m\n \
         bind 127.0.0.1:{port} ssl crt {certificate} alpn h2\n \
         http-request deny unless {{ req.hdr(x-api-key) -m str key-secret }}\n \
         server casd {behind} proto h2\n"
    );
    let mut haproxy = home.command("/usr/sbin/haproxy");
    haproxy.args(["-db", "-n", "200", "-f"]).arg(home.write("haproxy.cfg", configuration));
    let mut proxy = Service::start(&mut haproxy, home.outside("log"));
    proxy.wait_for(|_| TcpStream::connect(("127.0.0.1", port)).is_ok());

    let mut project =
        secrets.trusted_by(using(workstation("", ""), &format!("grpcs://127.0.0.1:{port}")));
    for (number, (key, system, compiles)) in
        [("wrong-secret", "linux", 1), ("key-secret", "linux", 1), ("key-secret", "plan9", 2)]
            .into_iter()
            .enumerate()
    {
        project = project
            .with_env("SHADERCACHE_EXECUTOR_HEADERS", &format!("X-Api-Key = {key}"))
            .with_env("SHADERCACHE_EXECUTOR_PROPERTIES", &format!("OSFamily={system}"));
        assert_eq!([project.variant(number)], *bare_variants(number..number + 1));
        project.assert_work([0, number as u64 + 1, compiles]);
        assert!(!project.succeed(&["stats"]).contains("secret"));
    }
}
