//! The metrics and the status page.

use super::rig::{COMPILE, Replica, shader};
use crate::support::{repository, text};

const HOSTILE_NAME: &str = "<img src=x onerror=alert(1)>&amp;.h";

/// Two hits, and three misses of which a header caused one.
fn farm_with_history() -> Replica {
    let farm = Replica::start(&[]);
    let [first, second] = ["write-secret", "read-secret"].map(|token| farm.workstation(token));
    let odd = ["glslc", "<b>bold.frag", "-o", "odd.spv"];
    for project in [&first, &second] {
        project.write(odd[1], shader(HOSTILE_NAME));
        project.write(HOSTILE_NAME, "#define LEVEL 1.0\n");
        project.succeed(&odd);
        project.succeed(&COMPILE);
        project.succeed(&["flush"]);
    }
    second.write(HOSTILE_NAME, "#define LEVEL 2.0\n");
    second.succeed(&odd);
    second.succeed(&["flush"]);
    farm
}

#[test]
fn page_and_metrics_need_a_token_only_read_and_keep_names_in_their_namespace() {
    let farm = farm_with_history();
    for path in ["/", "/metrics", "/anything"] {
        assert_eq!(farm.get(path, &[]).0, 401);
        assert_eq!(farm.get(path, &["-u", "read-secret:wrong"]).0, 401);
    }
    assert_eq!(farm.get("/", &["-u", ":write-secret", "-X", "POST"]).0, 405);
    assert!(farm.get("/", &["-u", ":read-secret"]).1.contains("a.frag"));
    for path in ["/", "/metrics"] {
        let (code, page) = farm.get(path, &["-u", ":other-secret"]);
        assert!(code == 200 && !page.contains(".frag") && !page.contains("onerror"), "{page}");
    }
    let counted = ["hits_total", "misses_total", "uploads_total", "store_entries"];
    assert_eq!(counted.map(|name| farm.metric(name)), [2.0, 3.0, 2.0, 2.0]);
    assert!(farm.metric("saved_seconds_total") > 0.0);
}

#[test]
fn the_dashboard_asks_only_for_metrics_that_exist() {
    let farm = Replica::start(&["--shared-store", "memory:///"]);
    let (_, metrics) = farm.get("/metrics", &["-u", ":read-secret"]);
    let dashboard = std::fs::read_to_string(repository().join("deploy/grafana-dashboard.json"));
    let dashboard = dashboard.unwrap();
    let words = dashboard.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    let names: Vec<_> = words.filter(|word| word.starts_with("shadercache_")).collect();
    assert!(names.len() > 15);
    for name in names {
        let is_it = |line: &str| line.split([' ', '{']).next() == Some(name);
        assert!(metrics.lines().any(is_it), "{name} is not in {metrics}");
    }
}

#[test]
fn a_browser_shows_the_charts_and_file_names_as_text() {
    let farm = farm_with_history();
    let mut browser = farm.home.command("chromium");
    browser.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--dump-dom"]);
    browser.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    // The page must need no other host, and the browser is to contact none.
    browser.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    browser.arg(format!("--user-data-dir={}", farm.home.outside("profile").display()));
    if rustix::process::geteuid().is_root() {
        browser.arg("--no-sandbox");
    }
    let output =
        browser.arg(format!("http://me:read-secret@{}/", farm.address())).output().unwrap();
    let page = text(&output.stdout);
    for expected in [
        "<dd>40%</dd>",
        "2 hits, 3 misses",
        "&lt;b&gt;bold.frag",
        "&lt;img src=x onerror=alert(1)&gt;&amp;amp;.h",
    ] {
        assert!(page.contains(expected), "{expected} is not in {page}{}", text(&output.stderr));
    }
    assert!(page.matches("<svg").count() == 2 && page.matches("<rect").count() >= 2, "{page}");
    assert!(["<img", "<script", "<b>bold", "://"].iter().all(|bad| !page.contains(bad)), "{page}");
}
