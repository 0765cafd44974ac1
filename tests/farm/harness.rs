//! Harnesses share through a farm too, whether they talk to it or to their own daemon.

use super::rig::{GLSLC, Replica};
use crate::support::{FRAGMENT, Project};
use shadercache_client::harness::{Address, Blocking, Verdict, Work};
use shadercache_model::FarmAccess;
use shadercache_proto::{KeyedValue, Shader, ShaderStage};

fn build() -> Work {
    let stage = ShaderStage::Fragment.into();
    Work::Build(Shader { source: FRAGMENT.into(), stage, ..Shader::default() })
}

fn put() -> Work {
    Work::Put(KeyedValue { key: "key".into(), value: "value".into() })
}

fn get() -> Work {
    Work::Get("key".into())
}

fn harness(workstation: &Project, token: &str) -> Blocking {
    let (url, token) = (workstation.env["SHADERCACHE_SERVER"].clone(), token.into());
    let access = FarmAccess {
        url,
        token,
        timeout: std::time::Duration::from_secs(30),
        ..FarmAccess::default()
    };
    Blocking::new(crate::harness::address(workstation, |settings| {
        settings.preferences.farm = Some(access);
        settings.preferences.cold = true;
    }))
}

#[test]
fn what_a_harness_built_or_put_is_a_hit_on_another_workstation_until_it_is_purged() {
    let farm = Replica::start(&[]);
    let harness = |project: &Project| harness(project, &project.env["SHADERCACHE_TOKEN"]);
    let [first, second] = ["write-secret", "second-secret"].map(|token| farm.workstation(token));
    let built = harness(&first).call(build()).unwrap();
    harness(&first).call(put()).unwrap();
    first.succeed(&["flush"]);

    let other = harness(&second);
    assert_eq!(other.call(build()).unwrap().data, built.data);
    assert_eq!(other.call(get()).unwrap().data, "value");
    second.assert_work([2, 0, 0]);
    second.succeed(&["purge", "--producer", "ci"]);
    assert_eq!(other.call(get()).unwrap().verdict(), Verdict::Absent);
}

#[test]
fn roles_and_namespaces_hold_for_a_harness_on_the_network() {
    let farm = Replica::start(&[GLSLC, ["--toolchain", "/usr/bin/spirv-val"]].concat());
    let verdict = |token: &str, work| {
        let address = Address::Url { url: farm.url.clone(), token: Some(token.into()) };
        match Blocking::new(address).call(work) {
            Ok(reply) => reply.verdict(),
            Err(error) => error.verdict(),
        }
    };
    for (token, work, expected) in [
        ("wrong", get(), Verdict::Denied),
        ("read-secret", build(), Verdict::Denied),
        ("compile-secret", build(), Verdict::Ok),
        ("read-secret", build(), Verdict::Ok),
        ("compile-secret", put(), Verdict::Denied),
        ("write-secret", put(), Verdict::Ok),
        ("read-secret", get(), Verdict::Ok),
        ("other-secret", get(), Verdict::Absent),
    ] {
        assert_eq!(verdict(token, work), expected, "{token}");
    }
}

#[test]
fn a_value_stays_with_its_token_and_an_old_one_never_replaces_a_newer() {
    let farm = Replica::start(&[]);
    let [first, second, third] = ["write-secret"; 3].map(|token| farm.workstation(token));
    for (project, value) in [(&first, "old"), (&second, "new")] {
        let put = Work::Put(KeyedValue { key: "key".into(), value: value.into() });
        harness(project, "write-secret").call(put).unwrap();
        project.succeed(&["stop"]);
    }
    assert_eq!(harness(&first, "other-secret").call(get()).unwrap().verdict(), Verdict::Absent);
    assert_eq!(harness(&first, "write-secret").call(get()).unwrap().data, "old");
    first.succeed(&["stop"]);
    assert_eq!(harness(&third, "write-secret").call(get()).unwrap().data, "new");
}

#[test]
fn an_open_stream_ends_when_its_token_is_revoked() {
    let farm = Replica::start(&[]);
    let token = Some("write-secret".into());
    let harness = Blocking::new(Address::Url { url: farm.url.clone(), token });
    assert_eq!(harness.call(put()).unwrap().verdict(), Verdict::Ok);
    farm.home.write("tokens", "read read-secret\n");
    crate::support::processes::wait_until("the refusal", || {
        harness.call(get()).is_err_and(|error| error.verdict() == Verdict::Denied)
    });
}
