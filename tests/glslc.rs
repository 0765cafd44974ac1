//! `shadercache glslc` does what glslc does.

use crate::support::{CLIENT, FRAGMENT, Project, both_glslc, text};
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

/// A shader that warns, with this many headers, half of them found through `-I DIR/include`.
fn write_shader(project: &Project, dir: &str, headers: usize) {
    let mut includes = String::new();
    for number in 0..headers {
        let folder = if number % 2 == 0 { "include" } else { "src" };
        project.write(
            format!("{dir}/{folder}/h{number}.h"),
            format!("#extension GL_X{} : warn\n", number % 3),
        );
        includes += &format!("#include \"h{number}.h\"\n");
    }
    project.write(
        format!("{dir}/src/a.frag"),
        FRAGMENT.replacen("precision", &(includes + "precision"), 1),
    );
}

#[test]
fn outputs_depfile_and_warnings_equal_those_of_glslc_on_a_miss_and_a_hit() {
    let lines: [&[&str]; 7] = [
        &["-O", "-MD", "-o", "a.spv"],
        &["-MD", "-MF", "deps.d", "-MT", "my target"],
        &["-c", "-MD"],
        &["-S", "--target-env=vulkan1.2"],
        &["-g", "-o", "debug.spv"],
        &["-mfmt=c", "-o", "-"],
        &["-Os", "-o", "-"],
    ];
    for (glslc, cold) in both_glslc().iter().flat_map(|glslc| [(glslc, "0"), (glslc, "1")]) {
        let project = Project::new().with_env("SHADERCACHE_COLD", cold);
        write_shader(&project, "co", 4);
        for flags in lines {
            let bare = project
                .assert_like_bare(&[&[glslc, "co/src/a.frag", "-Ico/include"], flags].concat(), 2);
            assert!(bare.status == Some(0) && !bare.stderr.is_empty(), "{bare:?}");
        }
        project.assert_counts([7, 7, 0]);
        assert_eq!(project.counter("resident_compiles"), if cold == "1" { 0 } else { 7 });
    }
}

#[test]
fn another_checkout_hits_and_gets_its_own_depfile_and_warnings() {
    for (glslc, headers) in both_glslc().iter().zip([70, 14]) {
        let project = Project::new();
        for dir in ["one", "twö $# b"] {
            write_shader(&project, dir, headers);
            let [source, include, output] = ["src/a.frag", "include", "a.spv"]
                .map(|path| format!("{}/{dir}/{path}", project.root.display()));
            project.assert_like_bare(&[glslc, &source, "-I", &include, "-MD", "-o", &output], 1);
        }
        project.assert_counts([1, 1, 0]);
    }
}

#[test]
fn an_edited_or_shadowed_header_misses_and_its_return_hits() {
    let project = Project::new();
    write_shader(&project, "co", 1);
    let line = ["glslc", "co/src/a.frag", "-Ico/include", "-MD", "-o", "a.spv"];
    project.assert_like_bare(&line, 1);
    project.write("co/include/h0.h", "#extension GL_edited : warn\n");
    project.assert_like_bare(&line, 1);
    let shadow = project.write("co/src/h0.h", "#extension GL_shadow : warn\n");
    project.assert_like_bare(&line, 1);
    project.assert_counts([0, 3, 0]);
    fs::remove_file(&shadow).unwrap();
    project.assert_like_bare(&line, 1);
    project.assert_counts([1, 3, 0]);
    fs::create_dir(&shadow).unwrap();
    project.assert_like_bare(&line, 1);
    project.assert_counts([1, 4, 0]);
}

#[test]
fn a_failed_compile_equals_that_of_glslc_and_is_not_stored() {
    for glslc in &both_glslc() {
        let project = Project::new();
        project.write("a.frag", FRAGMENT.replace("vec4(1.0)", "undeclared"));
        project.write("a.spv", "the old output");
        let bare = project.assert_like_bare(&[glslc, "a.frag", "-MD", "-o", "a.spv"], 2);
        assert_eq!(bare.status, Some(1));
        project.assert_counts([0, 2, 0]);
        assert_eq!(project.counter("entries"), 0);
    }
}

#[test]
fn what_cannot_be_cached_runs_unchanged_and_is_counted_with_its_reason() {
    let project = Project::new();
    let source = project.write("a.frag", FRAGMENT);
    for line in [
        &["glslc", "-E", "a.frag"][..],
        &["glslc", "-fnew", "a.frag"],
        &["glslc", "missing.frag"],
        &["echo", "hi"],
    ] {
        project.assert_like_bare(line, 1);
    }
    let from_stdin = |command: &mut std::process::Command| {
        project.effect_of(
            command.args(["-fshader-stage=frag", "-"]).stdin(fs::File::open(&source).unwrap()),
        )
    };
    assert_eq!(
        from_stdin(&mut project.client(&["glslc"])),
        from_stdin(&mut project.command("glslc"))
    );
    project.assert_counts([0, 1, 4]);
    let stats = project.succeed(&["stats"]);
    for reason in
        ["-E is not cached", "unknown flag -fnew", "a source is missing", "not a known compiler"]
    {
        assert!(stats.contains(reason), "{stats}");
    }
}

#[test]
fn a_link_named_glslc_finds_the_real_one_behind_it() {
    let mut project = Project::new();
    project.write("a.frag", FRAGMENT);
    let bare = project.effect_of(project.command("glslc").arg("a.frag"));
    let links = project.outside("links");
    fs::create_dir(&links).unwrap();
    symlink(CLIENT, links.join("glslc")).unwrap();
    assert_eq!(project.effect_of(project.command(links.join("glslc")).arg("a.frag")), bare);
    project
        .env
        .insert("PATH".into(), format!("{}:{}", links.display(), std::env::var("PATH").unwrap()));
    assert_eq!(project.effect_of(project.command("glslc").arg("a.frag")), bare);
    assert_eq!(project.effect_of(&mut project.client(&["glslc", "a.frag"])), bare);
    project.assert_counts([2, 1, 0]);
}

#[test]
fn links_and_devices_are_written_through_and_rights_are_kept() {
    let project = Project::new();
    project.write("a.frag", FRAGMENT);
    project.succeed(&["glslc", "a.frag", "-o", "/dev/null"]);
    symlink("target.spv", project.path("link.spv")).unwrap();
    fs::hard_link(project.write("first.spv", "old"), project.path("second.spv")).unwrap();
    fs::set_permissions(project.write("private.spv", "old"), PermissionsExt::from_mode(0o600))
        .unwrap();
    for output in ["link.spv", "second.spv", "private.spv"] {
        project.succeed(&["glslc", "a.frag", "-o", output]);
    }
    project.assert_counts([3, 1, 0]);
    let right = project.command("glslc").args(["a.frag", "-o", "-"]).output().unwrap().stdout;
    assert!(
        ["target.spv", "first.spv", "private.spv"].iter().all(|name| project.read(name) == right)
    );
    assert!(project.path("link.spv").is_symlink());
    assert_eq!(fs::metadata(project.path("private.spv")).unwrap().mode() & 0o777, 0o600);
    for unwritable in ["no/such/folder.spv", "/dev/full", "."] {
        project.assert_like_bare(&["glslc", "a.frag", "-o", unwritable], 1);
    }
}

#[test]
fn inputs_and_results_larger_than_a_grpc_message_work() {
    let project = Project::new();
    project
        .write("a.frag", FRAGMENT.to_owned() + &format!("//{}\n", "x".repeat(1000)).repeat(4400));
    let bare = project.assert_like_bare(&["glslc", "-g", "a.frag"], 2);
    assert!(bare.files[&project.path("a.spv")].as_ref().unwrap().len() > 4 << 20);
    project.assert_counts([1, 1, 0]);
}

#[test]
fn mistakes_get_one_line_that_names_them() {
    let project = Project::new();
    for (line, named) in [
        (&["glslc", "missing.frag"][..], "missing.frag"),
        (&["no-such-glslc", "a.frag"], "no-such-glslc"),
        (&["/no/such/glslc", "a.frag"], "/no/such/glslc"),
        (&["--frobnicate"], "--frobnicate"),
        (&["stats", "--frobnicate"], "--frobnicate"),
    ] {
        let error = project.fail(line);
        assert!(error.contains(named) && error.lines().count() == 1, "{error}");
    }
    let error = text(
        &project.client(&["stats"]).env("SHADERCACHE_MAX_SIZE", "big").output().unwrap().stderr,
    );
    assert_eq!(
        error,
        "shadercache: SHADERCACHE_MAX_SIZE: `big` is not a size such as 500M or 10G\n"
    );
}
