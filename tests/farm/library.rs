//! Calls from memory reach the farm: through a library, and through plain gRPC with no settings.

use super::rig::{COMPILE, GLSLC, Replica, Service, shader};
use crate::library::{Caller, table};
use crate::support::{DAEMON, FRAGMENT, Project};
use shadercache_client::Connection;
use shadercache_model::FarmAccess;
use shadercache_proto::harness_client::HarnessClient;
use shadercache_proto::library_client::LibraryClient;
use shadercache_proto::{CompileCall, HarnessCall, Shader, Verdict, harness_call};
use shadercache_settings::Places;
use tonic::transport::Channel;

fn sources() -> Vec<(String, String)> {
    vec![
        ("a.frag".into(), shader("lib/common.h")),
        ("lib/common.h".into(), "#define LEVEL 1.0\n".into()),
    ]
}

fn call() -> CompileCall {
    let files = sources().into_iter().map(|(path, text)| (path, text.into())).collect();
    CompileCall { command: COMPILE.map(String::from).to_vec(), files, ..CompileCall::default() }
}

/// A daemon in the foreground, which reads the project's settings.
async fn own_daemon(project: &Project) -> (Service, Channel) {
    let mut daemon = Service::start(&mut project.command(DAEMON), project.outside("log"));
    daemon.wait_for(|daemon| daemon.log().contains("listening"));
    let connection = Connection::to_running(&Places::new(&project.cache)).await;
    (daemon, connection.unwrap().unwrap().channel)
}

#[test]
fn the_farm_compiles_from_a_librarys_memory_and_a_launcher_elsewhere_hits() {
    let farm = Replica::start(&GLSLC);
    let caller = Caller::with(|settings| {
        settings.preferences.remote_first = true;
        settings.preferences.farm = Some(FarmAccess {
            url: farm.url.clone(),
            token: "compile-secret".into(),
            remote_compile: true,
            timeout: std::time::Duration::from_secs(30),
            ..FarmAccess::default()
        });
    });
    assert!(!caller.like_bare(&COMPILE, &sources(), table(&sources())).hit);
    assert_eq!((caller.project.counter("compiles"), farm.metric("compiles_total")), (0, 1.0));
    let reader = farm.workstation("read-secret");
    reader.assert_like_bare(&COMPILE, 1);
    reader.assert_work([1, 0, 0]);
}

#[tokio::test]
async fn a_plain_caller_gets_the_daemons_own_farm() {
    let farm = Replica::start(&[]);
    for (token, is_hit) in [("write-secret", false), ("read-secret", true)] {
        let project = farm.workstation(token);
        let (_daemon, channel) = own_daemon(&project).await;
        let shader = Shader { source: FRAGMENT.into(), stage: 1, ..Shader::default() };
        let build =
            HarnessCall { work: Some(harness_call::Work::Build(shader)), ..Default::default() };
        let built = HarnessClient::new(channel.clone()).call(build).await.unwrap().into_inner();
        let compiled = LibraryClient::new(channel).compile(call()).await.unwrap().into_inner();
        assert_eq!([built.verdict(), compiled.verdict()], [Verdict::Ok; 2], "{compiled:?}");
        assert_eq!([built.hit, compiled.hit], [is_hit; 2]);
        if !is_hit {
            project.succeed(&["flush"]);
        }
    }
}

#[tokio::test]
async fn a_network_peer_has_its_role_the_listed_compilers_and_no_file_of_the_farm() {
    let farm = Replica::start(&GLSLC);
    let secret = farm.home.write("secret.h", "#define LEVEL 1.0\n");
    let mut prying = call();
    prying.files.insert("a.frag".into(), shader(secret.to_str().unwrap()).into());
    let with_program = |program: &str| {
        let mut call = call();
        call.command[0] = program.into();
        call
    };
    let mut client = LibraryClient::connect(farm.url.clone()).await.unwrap();
    for (token, call, expected) in [
        ("read-secret", call(), Verdict::Denied),
        ("compile-secret", with_program("/nowhere/glslc"), Verdict::Ok),
        ("read-secret", call(), Verdict::Ok),
        ("compile-secret", prying, Verdict::Rejected),
        ("compile-secret", with_program("/usr/bin/glslangValidator"), Verdict::Failed),
    ] {
        let mut call = tonic::Request::new(call);
        call.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
        let reply = client.compile(call).await.unwrap().into_inner();
        assert_eq!(reply.verdict(), expected, "{reply:?}");
    }
}
