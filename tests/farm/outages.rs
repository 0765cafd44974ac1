//! A farm in trouble fails no build.

use super::rig::stock::free_ports;
use super::rig::{COMPILE, Replica, workstation};
use crate::support::Project;
use crate::support::processes::{signal, wait_until};
use rustix::process::{Pid, Signal, WaitOptions, waitpid};

fn trouble(project: &Project) -> String {
    project.stats()["farm"]["trouble"].as_str().unwrap().into()
}

#[test]
fn a_farm_that_is_down_shows_and_gets_the_uploads_when_it_comes() {
    let [port] = free_ports();
    let address = format!("127.0.0.1:{port}");
    let project = workstation(&format!("http://{address}"), "write-secret").compiling_remotely();
    project.assert_like_bare(&COMPILE, 2);
    assert!(project.succeed(&["stats"]).contains("is not in use: Connection refused"));
    assert!(project.fail(&["doctor"]).contains("is not in use: Connection refused"));
    assert!(project.fail(&["flush"]).contains("1 uploads are still waiting"));

    let farm = Replica::start_in(Project::new(), &address, &[]);
    wait_until("the upload arrives by itself", || farm.metric("uploads_total") == 1.0);
    wait_until("the farm is in use", || trouble(&project).is_empty());
}

#[test]
fn a_farm_that_hangs_is_waited_for_once() {
    let farm = Replica::start(&[]);
    let project = farm.workstation("read-secret").with_env("SHADERCACHE_SERVER_TIMEOUT", "250ms");
    wait_until("the farm is in use", || trouble(&project).is_empty());
    project.succeed(&["stats", "--zero"]);
    signal(farm.service.child.id(), Signal::STOP);
    // Its threads go on answering until one of them has taken the signal.
    waitpid(Some(Pid::from_child(&farm.service.child)), WaitOptions::UNTRACED).unwrap();
    project.variants(0..4);
    // The lookups that nobody waits for run out of time one by one, while the build goes on.
    wait_until("the farm is given up", || trouble(&project).contains("does not answer"));
    project.variant(4);
    wait_until("a second lookup has ended", || {
        project.stats()["farm"]["errors"].as_u64() >= Some(3)
    });
    let stats = project.stats();
    assert_eq!(stats["farm"]["late_calls"], 1, "{stats:#}");
    assert!(!trouble(&project).is_empty());

    signal(farm.service.child.id(), Signal::CONT);
    wait_until("the farm is in use again", || trouble(&project).is_empty());
}

#[test]
fn wrong_settings_are_named_and_fail_no_build() {
    let farm = Replica::start(&[]);
    for (name, value, expected) in [
        ("TOKEN", "wrong", "the farm refuses the token"),
        ("TOKEN", "", "SHADERCACHE_TOKEN is not set"),
        ("TLS_CA", "absent.pem", "cannot read absent.pem"),
        ("SERVER", farm.address(), "must be https://HOST:PORT, or http:// on loopback"),
    ] {
        let project =
            farm.workstation("write-secret").with_env(&format!("SHADERCACHE_{name}"), value);
        project.succeed(&COMPILE);
        assert!(trouble(&project).contains(expected), "{}", trouble(&project));
        project.succeed(&["stop"]);
    }
}

#[test]
fn a_token_file_is_read_as_people_save_it() {
    let farm = Replica::start(&[]);
    let project = farm.workstation("");
    project.write("settings/token", "\u{feff}read-secret\r\n");
    project.write("settings/config.toml", "token_file = 'token'\n");
    assert_eq!(trouble(&project.with_env("SHADERCACHE_CONFIG", "settings/config.toml")), "");
}

#[test]
fn a_mistyped_token_does_not_fail_the_flush_of_a_later_job() {
    let farm = Replica::start(&[]);
    let project = farm.workstation("mistyped");
    project.variant(1);
    let project = project.with_env("SHADERCACHE_TOKEN", "write-secret");
    project.contribute();
    assert_eq!(project.stats()["farm"]["uploads"], 1);
}

#[test]
fn a_local_command_does_not_resize_a_replica() {
    let farm = Replica::start(&[]);
    farm.workstation("write-secret").contribute();
    assert!(
        farm.home
            .client(&["stats"])
            .env("SHADERCACHE_MAX_SIZE", "1M")
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(farm.metric("store_max_bytes"), (10_u64 << 30) as f64);
}
