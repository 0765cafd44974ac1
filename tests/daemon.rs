//! The daemon starts by itself, once, and keeps to itself.

use crate::support::processes::{is_running, signal, wait_until};
use crate::support::{CLIENT, DAEMON, FRAGMENT, Project, text};
use rustix::process::Signal;
use shadercache_client::Connection;
use shadercache_settings::Places;
use std::fs;
use std::os::unix::fs::MetadataExt;

#[test]
fn sixty_four_clients_at_once_make_one_daemon_and_one_compile() {
    for has_stale_socket in [false, true] {
        let project = Project::new();
        project.write("tint.h", "// tint\n");
        project.write("a.frag", FRAGMENT.to_owned() + "#include \"tint.h\"\n");
        if has_stale_socket {
            let daemon = project.daemon_pid();
            signal(daemon, Signal::KILL);
            wait_until("the daemon's end", || !is_running(daemon));
            assert!(project.cache.join("local/socket").exists());
        }
        let outputs: Vec<_> = (0..64).map(|number| format!("{number}.spv")).collect();
        let start =
            |output: &String| project.client(&["glslc", "a.frag", "-o", output]).spawn().unwrap();
        for mut client in outputs.iter().map(start).collect::<Vec<_>>() {
            assert!(client.wait().unwrap().success());
        }
        let right = project.command("glslc").args(["a.frag", "-o", "-"]).output().unwrap().stdout;
        assert!(outputs.iter().all(|output| project.read(output) == right));
        project.assert_counts([63, 1, 0]);
        assert_eq!(project.counter("compiles"), 1);
    }
}

#[test]
fn the_daemon_keeps_nothing_of_its_first_caller() {
    let project = Project::new().with_env("SECRET", "of the first caller");
    let held = project.write("held", "");
    // `output` also shows that the daemon has let go of the caller's pipes.
    let caller =
        project.command("sh").args(["-c", "exec \"$0\" stats 7<held", CLIENT]).output().unwrap();
    assert!(caller.status.success());
    let process = std::path::PathBuf::from(format!("/proc/{}", project.daemon_pid()));
    // The one variable is a constant of ours, which selects the protocol of GitHub's cache.
    assert_eq!(fs::read(process.join("environ")).unwrap(), b"ACTIONS_CACHE_SERVICE_V2=true\0");
    assert_eq!(fs::read_link(process.join("cwd")).unwrap().to_str(), Some("/"));
    let mut descriptors = fs::read_dir(process.join("fd")).unwrap().flatten();
    assert!(
        descriptors.all(|entry| !fs::read_link(entry.path()).is_ok_and(|target| target == held))
    );
    for private in ["local", "local/socket"] {
        assert_eq!(fs::metadata(project.cache.join(private)).unwrap().mode() & 0o077, 0);
    }
}

#[test]
fn entries_and_counters_outlive_the_daemon_in_a_folder_of_any_length() {
    let mut project = Project::new();
    project.cache = project.outside(&"long".repeat(40));
    project.write("a.frag", FRAGMENT);
    project.succeed(&["glslc", "a.frag"]);
    let daemon = project.daemon_pid();
    project.succeed(&["stop"]);
    assert!(!is_running(daemon));
    project.succeed(&["glslc", "a.frag"]);
    project.assert_counts([1, 1, 0]);
    assert!(project.stats()["seconds_saved"].as_f64().unwrap() > 0.0);
    project.succeed(&["stats", "--zero"]);
    project.succeed(&["clear"]);
    assert_eq!(project.counter("entries"), 0);
    project.succeed(&["glslc", "a.frag"]);
    project.assert_counts([0, 1, 0]);
}

#[test]
fn an_idle_daemon_leaves() {
    let project = Project::new().with_env("SHADERCACHE_IDLE_TIME", "100ms");
    let daemon = project.daemon_pid();
    wait_until("the daemon's end", || !is_running(daemon));
    assert!(!project.cache.join("local/socket").exists());
}

#[test]
fn a_second_daemon_for_one_folder_is_refused() {
    let project = Project::new();
    project.daemon_pid();
    let second = project.command(DAEMON).output().unwrap();
    assert!(!second.status.success() && text(&second.stderr).contains("another daemon is using"));
}

#[test]
fn without_a_usable_cache_or_with_it_disabled_the_compiler_still_runs() {
    let mut project = Project::new().with_env("SHADERCACHE_DISABLE", "1");
    project.write("a.frag", FRAGMENT);
    project.assert_like_bare(&["glslc", "a.frag"], 1);
    assert!(!project.cache.exists());
    project.env.clear();
    project.cache = project.path("a.frag/cache");
    assert!(project.assert_told_once().contains("a.frag is not a folder"));
    assert!(text(&project.run(&["doctor"]).stdout).contains("not available, so nothing is cached"));
}

#[tokio::test]
async fn stock_tools_can_list_the_services_through_reflection() {
    use tonic_reflection::pb::v1::ServerReflectionRequest;
    use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
    use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
    use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;
    let project = Project::new();
    project.daemon_pid();
    let connection = Connection::to_running(&Places::new(&project.cache)).await.unwrap().unwrap();
    let message_request = Some(MessageRequest::ListServices(String::new()));
    let request =
        tokio_stream::once(ServerReflectionRequest { message_request, host: String::new() });
    let mut client = ServerReflectionClient::new(connection.channel.clone());
    let mut replies = client.server_reflection_info(request).await.unwrap().into_inner();
    let reply = replies.message().await.unwrap().unwrap().message_response;
    let Some(MessageResponse::ListServicesResponse(list)) = reply else { panic!("{reply:?}") };
    for name in ["shadercache.v1.Compiler", "shadercache.v1.Harness", "grpc.health.v1.Health"] {
        assert!(list.service.iter().any(|service| service.name == name), "{name}");
    }
}
