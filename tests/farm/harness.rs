//! Harnesses share through a farm too, whether they talk to it or to their own daemon.

use super::rig::{GLSLC, Replica};
use crate::support::{FRAGMENT, Project};
use shadercache_client::harness::{Address, Blocking, Verdict, Work};
use shadercache_proto::{FarmAccess, KeyedValue, Shader, ShaderStage};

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

#[test]
fn what_a_harness_built_or_put_is_a_hit_on_another_workstation_until_it_is_purged() {
    let farm = Replica::start(&[]);
    let harness = |project: &Project| {
        let (url, token) = (farm.url.clone(), project.env["SHADERCACHE_TOKEN"].clone());
        let access = FarmAccess { url, token, timeout_millis: 30_000, ..FarmAccess::default() };
        Blocking::new(crate::harness::address(project, |settings| {
            settings.preferences.farm = Some(access);
            settings.preferences.cold = true;
        }))
    };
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
