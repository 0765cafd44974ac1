//! What the keys of pipelines cover, and what they leave out.

use super::{OPENCL, SCALE, words};
use crate::support::{Project, text};

#[test]
fn checkouts_share_results_and_get_their_own_paths_in_warnings() {
    let project = Project::new();
    for checkout in ["one", "two"] {
        project.write(format!("{checkout}/src/a.cl"), format!("#include \"a.h\"\n{SCALE}"));
        project.write(format!("{checkout}/include/a.h"), "#warning careful\n");
    }
    for (round, target) in (1..).zip([OPENCL, "--target ptx", "--target host"]) {
        let results = ["one", "two"].map(|checkout| {
            let root = project.path(checkout).display().to_string();
            let line = format!("--src {root}/src/a.cl {target} --out result -- -I{root}/include");
            let output = project.client(&words(&line)).current_dir(&root).output().unwrap();
            assert!(
                text(&output.stderr).contains(&format!("{root}/include/a.h:1:2: warning: careful"))
            );
            project.read(format!("{checkout}/result"))
        });
        assert_eq!(results[0], results[1]);
        project.assert_counts([round, round, 0]);
    }
}

#[test]
fn a_result_that_holds_a_path_or_the_time_is_not_shared() {
    let project = Project::new();
    for checkout in ["one", "two"] {
        project
            .write(format!("{checkout}/a.cl"), "kernel void k(global char *p) { *p = WHERE[*p]; }");
    }
    let build = |checkout: &str, options: &str| {
        project.occ(&format!("--src {checkout}/a.cl --target ptx --out - {options}"))
    };
    // No text of this command line names the macro, and neither target spells the path in bytes.
    let pasted = "-- -DJOIN(a,b)=a##b -DWHERE=JOIN(__FI,LE__)";
    for options in [
        pasted,
        &format!("{OPENCL} {pasted}"),
        "-- -DWHERE=__FILE__",
        "--emit-debug-info -- -DWHERE=\"\"",
    ] {
        assert_ne!(build("one", options), build("two", options), "{options}");
    }
    for _ in 0..2 {
        build("one", "-- -DWHERE=__TIME__");
    }
    project.assert_counts([0, 10, 0]);
}

#[test]
fn after_a_comment_edit_only_the_front_end_runs_and_a_shadowing_header_is_noticed() {
    let project = Project::new();
    project.write("late/factor.h", "#define FACTOR 3");
    let source = "#include \"factor.h\"\nkernel void k(global int *p) { *p *= FACTOR; }\n";
    let build = || {
        [OPENCL, "--target ptx", "--target host"]
            .map(|target| project.occ(&format!("--src a.cl {target} --out - -- -Iearly -Ilate")))
    };
    project.write("a.cl", source);
    let (first, stages) = (build(), project.counter("stages_run"));
    project.write("a.cl", format!("// A comment.\n{source}"));
    assert_eq!((build(), project.counter("stages_run")), (first.clone(), stages));
    project.write("early/factor.h", "#define FACTOR 1234");
    assert!(build().iter().all(|text| text.contains("1234")));
    project.assert_counts([0, 9, 0]);
}

#[test]
fn a_process_that_was_started_ahead_gets_its_options_unchanged() {
    let project = Project::new();
    project.write("a b.cl", "kernel void k() { printf(TEXT); }");
    for round in 0..3 {
        let option = format!(r#"-DTEXT="it's \"{round}\" \\ @x""#);
        let printed = project.succeed(&["--src", "a b.cl", "--out", "-", "--", "-w", &option]);
        super::assert_has(&printed, &[&format!(r#"c"it's \22{round}\22 \\ @x\00""#)]);
    }
}

#[test]
fn a_changed_tool_is_a_miss_and_no_cache_is_needed_to_build() {
    let project = Project::new().with_env("SHADERCACHE_TOOLS", "spirv-val=own-val");
    project.write("a.comp", super::COMPUTE);
    project.refuses("--src a.comp", "spirv-val is not at");
    std::fs::copy("/usr/bin/spirv-val", project.path("own-val")).unwrap();
    project.occ("--src a.comp");
    project.write("own-val", [project.read("own-val"), b"changed".into()].concat());
    project.occ("--src a.comp");
    project.assert_counts([0, 2, 0]);
    let project = project.with_env("SHADERCACHE_RECHECK", "1");
    project.occ("--src a.comp");
    assert_eq!(
        ["rechecks", "recheck_failures", "stages_reused"].map(|name| project.counter(name)),
        [1, 0, 0]
    );
    let project = project.with_env("SHADERCACHE_DIR", "/dev/null/cache");
    project.occ("--src a.comp --out uncached.spv");
    assert_eq!(project.read("uncached.spv"), project.read("a.comp.spv"));
}
