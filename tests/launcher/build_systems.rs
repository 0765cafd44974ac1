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

/// Each command goes from the compiler's path to something else of its SDK.
const NEIGHBOURS: &str = r#"cmake_minimum_required(VERSION 3.20)
project(shaders NONE)
find_program(GLSL_VALIDATOR glslangValidator PATHS "${PROGRAMS}" NO_DEFAULT_PATH)
find_program(OPTIMISER spirv-opt)
add_executable(Sdk::cross IMPORTED)
set_property(TARGET Sdk::cross PROPERTY IMPORTED_LOCATION /usr/bin/spirv-cross)
include("${MODULE}")
shadercache_route(OPTIMISER Sdk::cross)
get_filename_component(real "${GLSL_VALIDATOR}" REALPATH)
get_filename_component(bin "${real}" DIRECTORY)
get_filename_component(sdk "${bin}" DIRECTORY)
get_filename_component(programs "${GLSL_VALIDATOR}" DIRECTORY)
add_custom_target(shaders ALL VERBATIM
  COMMAND "${real}" -V "-I${sdk}/include" "${CMAKE_SOURCE_DIR}/a.comp" -o a.spv
  COMMAND "${bin}/glslang" -V "-I${bin}/../include" "${CMAKE_SOURCE_DIR}/a.comp" -o b.spv
  COMMAND "${programs}/spirv-val" a.spv
  COMMAND "${OPTIMISER}" a.spv -o c.spv
  COMMAND Sdk::cross a.spv --output a.glsl)
"#;

#[test]
fn cmake_routes_any_variable_or_target_and_keeps_the_compilers_neighbours() {
    let project = Project::new();
    project.write("CMakeLists.txt", NEIGHBOURS);
    let include = "#extension GL_GOOGLE_include_directive : enable\n#include \"value.h\"";
    project.write("a.comp", Glslang.source(include));
    project.write("my sdk [1]/include/value.h", value(1));
    let validator = project.path("my sdk [1]/bin/glslangValidator");
    let validator = project.install("/usr/bin/glslangValidator", validator.to_str().unwrap());
    project.link("my sdk [1]/bin/glslang", "glslangValidator");
    project.link("programs/glslangValidator", &validator);
    project.link("programs/spirv-val", "/usr/bin/spirv-val");
    let settings = [
        format!("-DSHADERCACHE_EXECUTABLE={CLIENT}"),
        format!("-DPROGRAMS={}", project.path("programs").display()),
        format!("-DMODULE={}", repository().join("cmake/Shadercache.cmake").display()),
    ];
    for _ in 0..2 {
        let mut configure = project.command("cmake");
        let configured = configure.args(["-GNinja", "-S.", "-Bbuild"]).args(&settings).output();
        assert_eq!(text(&configured.unwrap().stderr), "");
        let built = project.command("ninja").arg("-Cbuild").output().unwrap();
        assert!(built.status.success(), "{built:?}");
    }
    assert_eq!(project.read("build/a.spv"), project.read("build/b.spv"));
    let stats = project.stats();
    assert_eq!(stats["misses"], 3, "{stats:#}");
    assert!(stats["hits"].as_u64() >= Some(3), "{stats:#}");
}
