//! What a purge says and records, its dry run and its time window.

use super::rig::Replica;
use crate::support::Project;

fn now(project: &Project) -> String {
    let date = project.command("date").args(["-u", "+%FT%T.%6NZ"]).output().unwrap();
    crate::support::text(&date.stdout).trim().into()
}

#[test]
fn a_purge_says_how_much_it_voids_and_a_dry_run_voids_nothing() {
    let farm = Replica::start(&[]);
    let [ci, nightly, outsider] =
        ["write-secret", "second-secret", "other-secret"].map(|it| farm.workstation(it));
    for (project, numbers) in [(&ci, 0..2), (&nightly, 2..3)] {
        project.variants(numbers);
        project.succeed(&["flush"]);
    }
    let purge =
        |by: &Project, more: &[&str]| by.succeed(&[&["purge", "--producer", "ci"], more].concat());
    assert_eq!(purge(&ci, &["--dry-run"]), "Would void 2 entries of ci, counted on 1 replica.\n");
    assert!(purge(&outsider, &["--dry-run"]).starts_with("Would void 0 entries"));
    let reader = farm.workstation("read-secret");
    reader.variants(0..3);
    reader.assert_work([3, 0, 0]);
    assert!(!farm.service.log().contains("a purge"));

    assert_eq!(purge(&nightly, &[]), "Voided 2 entries of ci, counted on 1 replica.\n");
    assert!(purge(&nightly, &[]).starts_with("Voided 0 entries"));
    assert!(
        farm.service.log().contains(r#"a purge by="nightly" namespace="default" producer="ci""#)
    );
    assert_eq!(farm.metric(r#"purges_total{namespace="default",target="producer"}"#), 2.0);

    let page = farm.get("/", &["-u", ":read-secret"]).1;
    let key = &page.split_once("<code>").unwrap().1[..64];
    assert!(ci.succeed(&["purge", "--key", key]).contains(&format!(" under {key}, ")));
    assert!(farm.service.log().contains(&format!("key=\"{key}\"")));
}

#[test]
fn a_window_spares_what_came_before_it_and_after() {
    let farm = Replica::start(&[]);
    let [ci, earlier] = ["write-secret", "read-secret"].map(|token| farm.workstation(token));
    let [since, until, _] = [0, 1, 2].map(|number| {
        ci.variant(number);
        ci.succeed(&["flush"]);
        now(&ci)
    });
    earlier.variants(0..3);
    earlier.succeed(&["stop"]);
    let purge = |window: &[&'static str]| [&["purge", "--producer", "ci"], window].concat();
    assert!(ci.fail(&purge(&["--since", "1h", "--until", "2h"])).contains("start after its end"));
    assert!(ci.fail(&purge(&["--since", "lately"])).contains("expected an age such as 2h"));
    assert!(
        ci.succeed(&purge(&["--since", "1h", "--dry-run"])).starts_with("Would void 3 entries")
    );
    let said = ci.succeed(&["purge", "--producer", "ci", "--since", &since, "--until", &until]);
    assert!(said.starts_with("Voided 1 entry of ci since 2"), "{said}");

    let newcomer = farm.workstation("read-secret");
    for (project, hits) in [(&newcomer, 0), (&earlier, 3)] {
        project.variant(1);
        project.assert_work([hits, 1, 1]);
        project.variants(0..3);
        project.assert_work([hits + 3, 1, 1]);
    }
}
