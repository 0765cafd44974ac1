//! `shadercache shims` and the CMake module.

use super::subjects::{Subject::*, value};
use crate::support::{CLIENT, Project, repository, text, tool};

#[test]
fn shims_stand_in_for_the_compilers_on_path_or_for_the_one_that_they_are_tied_to() {
    let project = Project::new();
    project.write("a.comp", Glslc.source(&value(1)));
    let mut line = Glslc.line("a.comp", "out", &["-g"]);
    for (subject, tie) in [(Glslc, None), (NewGlslc, Some(NewGlslc.program())), (Glslc, None)] {
        project.succeed(&["shims", "links"].into_iter().chain(tie.as_deref()).collect::<Vec<_>>());
        let bare = project.effect_of(project.command(subject.program()).args(&line[1..]));
        line[0] = project.path("links/glslc").to_str().unwrap().into();
        assert_eq!(project.effect_of(project.command(&line[0]).args(&line[1..])), bare);
    }
    project.assert_counts([1, 2, 0]);
    assert!(
        ["dxc", "glslangValidator", "clang-15"]
            .iter()
            .all(|name| project.path("links").join(name).exists())
    );
}

#[test]
fn shims_replace_no_real_compiler() {
    let project = Project::new();
    project.write("bin/spirv-opt", "real");
    assert!(project.fail(&["shims", "bin"]).contains("bin/spirv-opt exists"));
    assert_eq!(project.read("bin/spirv-opt"), b"real");
    assert!(!project.path("bin/glslc").exists());
}

#[test]
fn the_cmake_example_rebuilds_only_what_a_header_reaches_and_then_nothing() {
    let project = Project::new();
    let run = |program: &str, args: &[&str]| {
        let output = project.command(program).args(args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        text(&output.stdout)
    };
    let build = |top: &str| run("ninja", &["-C", &format!("{top}/build")]);
    // This glslc is not on PATH, and has to be the one that runs.
    let glslc = tool("shaderc/bin/glslc");
    for top in ["first", "second"] {
        project.write(
            format!("{top}/cmake/Shadercache.cmake"),
            include_bytes!("../../cmake/Shadercache.cmake"),
        );
        std::fs::create_dir(project.path(top).join("examples")).unwrap();
        let (example, copy) =
            (repository().join("examples/cmake"), format!("{top}/examples/cmake"));
        run("cp", &["-r", example.to_str().unwrap(), &copy]);
        let programs = [
            format!("-DSHADERCACHE_EXECUTABLE={CLIENT}"),
            format!("-DVulkan_GLSLC_EXECUTABLE={glslc}"),
        ];
        run(
            "cmake",
            &["-GNinja", "-S", &copy, "-B", &format!("{top}/build"), &programs[0], &programs[1]],
        );
        build(top);
    }
    project.assert_counts([3, 3, 0]);
    let bare = project
        .command(&glslc)
        .args(["-O", "first/examples/cmake/shaders/lit.frag", "-o", "-"])
        .output();
    assert_eq!(project.read("second/build/lit.frag.spv"), bare.unwrap().stdout);

    // The depfiles of the second checkout came from hits.
    let header = "second/examples/cmake/shaders/light.glsl";
    project.write(header, text(&project.read(header)).replace("0.1", "0.2"));
    let log = build("second");
    assert!(
        log.contains("lit.frag") && log.contains("bake.comp") && !log.contains("quad"),
        "{log}"
    );
    project.assert_counts([3, 5, 0]);
    for top in ["first", "second"] {
        assert!(build(top).contains("no work to do"));
    }
}
