//! A cache that cannot be used says so once, and the build goes on.

use crate::support::{CLIENT, FRAGMENT, Project, text};
use std::fs;
use std::os::unix::net::UnixListener;
use std::path::Path;

const MANIFEST: &str =
    "out_dir = '.'\n[[shader]]\ncompiler = 'glslc'\nsource = 'a.frag'\nmatrix = { N = [1, 2] }\n";

impl Project {
    /// Compiles `a.frag` three times. The first call prints one line, which is returned.
    #[track_caller]
    pub fn assert_told_once(&self) -> String {
        let line = ["glslc", "a.frag"];
        let first = self.effect_of(&mut self.client(&line));
        let bare = self.assert_like_bare(&line, 2);
        assert_eq!((first.status, first.files), (bare.status, bare.files));
        let told = text(&first.stderr);
        assert!(
            told.starts_with("shadercache: the cache in ") && told.lines().count() == 1,
            "{told}"
        );
        told
    }
}

fn project() -> Project {
    let project = Project::new();
    project.write("a.frag", FRAGMENT);
    let temporary = project.outside("temporary");
    fs::create_dir(&temporary).unwrap();
    project.with_env("TMPDIR", temporary.to_str().unwrap())
}

#[test]
fn occ_and_a_batch_tell_once_too() {
    let occ = ["--src", "a.frag", "--target", "spirv", "--out", "a.spv"];
    for command in [&occ[..], &["batch", "jobs.toml"]] {
        let project = project();
        project.write("jobs.toml", MANIFEST);
        fs::write(&project.cache, "").unwrap();
        for expected in [1, 0] {
            let output = project.run(command);
            let told = text(&output.stderr).matches("is not a folder").count();
            assert!(output.status.success() && told == expected, "{output:?}");
        }
        assert!(project.fail(&["stats"]).contains("set SHADERCACHE_DIR"));
    }
}

#[test]
fn a_folder_that_another_machine_holds_is_told_and_not_waited_for() {
    let project = project();
    // The lock and the socket are as a network file system shows them.
    fs::create_dir_all(project.cache.join("local")).unwrap();
    let lock = fs::File::create(project.cache.join("local/daemon.lock")).unwrap();
    lock.lock().unwrap();
    drop(UnixListener::bind(project.cache.join("local/socket")).unwrap());
    assert!(project.assert_told_once().contains("a daemon on another machine has it"));
    assert!(project.fail(&["stop"]).contains("a folder on a local disk"));
    drop(lock);
    project.assert_like_bare(&["glslc", "a.frag"], 2);
    project.assert_counts([1, 1, 0]);
}

#[test]
fn a_missing_daemon_and_too_few_descriptors_are_told() {
    let project = project();
    let alone = project.outside("shadercache");
    assert!(project.command("cp").arg(CLIENT).arg(&alone).status().unwrap().success());
    let glslc = project.command("sh").args(["-c", "command -v glslc"]).output().unwrap().stdout;
    let mut without_daemon = project.command(&alone);
    without_daemon.env("PATH", "/nowhere").args([text(&glslc).trim(), "a.frag"]);
    let mut limited = project.command("prlimit");
    limited.args(["--nofile=16", CLIENT, "glslc", "a.frag"]);
    for (mut command, cause) in [(without_daemon, "neither beside"), (limited, "ulimit -n")] {
        let [first, second] = [(); 2].map(|()| command.output().unwrap());
        assert!(first.status.success() && text(&first.stderr).contains(cause), "{first:?}");
        assert!(second.status.success() && second.stderr.is_empty(), "{second:?}");
    }
}

#[test]
fn another_users_folder_is_left_alone_by_every_command() {
    let mut project = project();
    let is_root = rustix::process::geteuid().is_root();
    let private = project.cache.join("local");
    fs::create_dir(&project.cache).unwrap();
    if is_root {
        fs::create_dir(&private).unwrap();
        std::os::unix::fs::chown(&private, Some(54321), None).unwrap();
    } else {
        std::os::unix::fs::symlink("/usr/share", &private).unwrap();
    }
    let before = fs::read_dir(&private).unwrap().count();
    assert!(project.assert_told_once().contains("belongs to another user"));
    project.succeed(&["--src", "a.frag", "--target", "spirv", "--out", "a.spv"]);
    project.write("jobs.toml", MANIFEST);
    project.succeed(&["batch", "jobs.toml"]);
    project.run(&["doctor"]);
    assert!(project.fail(&["clear"]).contains("a folder of your own"));
    assert_eq!(fs::read_dir(&private).unwrap().count(), before);

    // Only root can write into another user's home, as under `sudo -E`.
    let home = project.outside("home");
    let home = if is_root { home.as_path() } else { Path::new("/usr/share") };
    if is_root {
        fs::create_dir(home).unwrap();
        std::os::unix::fs::chown(home, Some(54321), None).unwrap();
    }
    project.env.insert("HOME".into(), home.to_str().unwrap().into());
    project.env.insert("SHADERCACHE_DIR".into(), String::new());
    project.assert_told_once();
    assert!(!home.join(".cache").exists());
}

#[test]
fn the_tag_for_backups_covers_the_cache_and_no_other_files() {
    let is_tagged = |folder: &Path| {
        fs::read_to_string(folder.join("CACHEDIR.TAG"))
            .is_ok_and(|tag| tag.starts_with("Signature: 8a477f597d28d172789f06886806bc55"))
    };
    let own = project();
    own.stats();
    assert!(is_tagged(&own.cache));
    let mut mixed = project();
    mixed.cache = mixed.root.clone();
    mixed.stats();
    assert!(!is_tagged(&mixed.cache) && is_tagged(&mixed.cache.join("store")));
}

#[test]
fn a_cap_that_no_store_fits_in_is_refused_by_name_and_empties_nothing() {
    use shadercache_client::harness::{Address, Client};
    use shadercache_proto::harness_call::Work;
    let project = project();
    project.succeed(&["glslc", "a.frag"]);
    let output = project.client(&["stats"]).env("SHADERCACHE_MAX_SIZE", "50").output().unwrap();
    assert!(text(&output.stderr).contains("SHADERCACHE_MAX_SIZE: a store does not fit"));

    let mut settings = shadercache_settings::Settings::in_folder(project.cache.clone());
    settings.preferences.max_size = 50;
    let address = Address::With { settings: settings.into(), start: false };
    let reply = tokio::runtime::Runtime::new().unwrap().block_on(async {
        Client::connect(&address).await.unwrap().call(Work::Get("key".into())).await.unwrap()
    });
    assert!(reply.log.starts_with("max_size: a store does not fit"), "{reply:?}");
    project.succeed(&["glslc", "a.frag"]);
    project.assert_counts([1, 1, 0]);
}
