//! GLSL, HLSL and SPIR-V assembly, for Vulkan and for Metal.

use super::{COMPUTE, assert_has, words};
use crate::support::{CLIENT, FRAGMENT, Project, text, tool};

#[test]
fn a_shader_equals_that_of_glslc_and_a_header_edit_is_noticed() {
    let project = Project::new();
    project.write("a.frag", FRAGMENT.replace("vec4(1.0)", "\n#include \"tint.h\"\n"));
    for (round, tint) in [(1, "vec4(X)"), (2, "vec4(X + 1)")] {
        project.write("dir/tint.h", tint);
        project.external("glslc --target-env=vulkan1.1 -DX=2 -Idir a.frag -o bare.spv");
        project.occ("--src a.frag --target spirv --vulkan-std 1.1 --out a.spv -- -DX=2 -Idir");
        project.occ("--vulkan-std 1.1 --src a.frag -- -D X=2 -I dir");
        assert_eq!(project.read("a.spv"), project.read("bare.spv"));
        assert_eq!(project.read("a.frag.spv"), project.read("bare.spv"));
        project.assert_counts([round, round, 0]);
    }
}

#[test]
fn every_stage_and_language_is_compiled() {
    let project = Project::new();
    let rays = "#extension GL_EXT_ray_tracing : require\n";
    let mesh = "#extension GL_EXT_mesh_shader : require\n";
    let stages = [
        ("vert", "Vertex", ""),
        ("frag", "Fragment", ""),
        ("comp", "GLCompute", ""),
        ("geom", "Geometry", "layout(points) in; layout(points, max_vertices = 1) out;"),
        ("tesc", "TessellationControl", "layout(vertices = 3) out;"),
        ("tese", "TessellationEvaluation", "layout(triangles) in;"),
        ("task", "TaskEXT", mesh),
        (
            "mesh",
            "MeshEXT",
            &format!("{mesh}layout(points, max_vertices = 1, max_primitives = 1) out;"),
        ),
        ("rgen", "RayGeneration", rays),
        ("rint", "Intersection", rays),
        ("rahit", "AnyHit", rays),
        ("rchit", "ClosestHit", rays),
        ("rmiss", "Miss", rays),
        ("rcall", "Callable", rays),
    ];
    for (stage, model, head) in stages {
        project.write(format!("a.{stage}"), format!("#version 460\n{head}\nvoid main() {{}}\n"));
        assert_has(
            &project.occ(&format!("--src a.{stage} --out -")),
            &[&format!("OpEntryPoint {model}")],
        );
    }
    project.write("p.hlsl", "float4 shade() : SV_Target { return 1; }");
    project.occ(
        "--src p.hlsl --stage frag --spirv-text p.spvasm --out first.spv -- -fentry-point=shade",
    );
    assert_has(&project.occ("--src p.spvasm -vv"), &["fragment shade"]);
    project.external("spirv-val --target-env vulkan1.3 p.spv");
}

#[test]
fn stripping_optimising_and_debug_info_are_options() {
    let project = Project::new();
    project.write("a.comp", COMPUTE.replace("values[0] += 1.0;", "float unused = 2.0;"));
    let text = |flags: &str| project.occ(&format!("--src a.comp --out - {flags}"));
    assert_has(&text(""), &["OpName %unused", "OpStore"]);
    assert!(!text("--strip").contains("OpName") && text("--strip").contains("OpStore"));
    for flags in [
        "--optimize speed",
        "--optimize size",
        "--spirv-opt",
        "--spirv-opt eliminate-dead-code-aggressive",
    ] {
        assert!(!text(flags).contains("OpStore"), "{flags}");
    }
    assert_has(&text("--emit-debug-info"), &["OpLine", "a.comp"]);
}

#[test]
fn a_failure_has_a_status_and_a_cause_and_leaves_the_old_output() {
    let project = Project::new();
    project.write("a.frag.spv", "old");
    project.write("a.frag", FRAGMENT.replace("vec4(1.0)", "undeclared"));
    project.refuses("--src a.frag", "a.frag:4: error: 'undeclared'");
    project.write("bad.spvasm", "OpCapability Shader\nOpMemoryModel Logical GLSL450\n");
    project.refuses("--src bad.spvasm --out a.frag.spv", "the SPIR-V is not valid");
    project.write("a.frag", FRAGMENT);
    for (line, cause) in [
        ("--src a.frag --vulkan-std 1.4", "the installed glslc does not know this"),
        (
            "--src a.frag --spirv-opt trim-capabilities",
            "the installed spirv-opt does not know this",
        ),
        ("--src missing.frag", "cannot read missing.frag"),
        ("--src a.frag --frob", "'--frob'"),
        ("--src a.frag --out ./a.frag", "./a.frag is the source itself"),
        ("--src a.frag --out no/folder.spv", "cannot write no/folder.spv"),
        ("--src a.frag --target air", "metal was not found"),
        ("--src a.cpp", "libfloor's C++ dialect"),
    ] {
        project.refuses(line, cause);
        assert_eq!(project.fail(&super::words(line)).lines().count(), 1, "{line}");
    }
    assert_eq!(project.read("a.frag.spv"), b"old");
    let newer = format!("{}:/usr/bin", tool("shaderc/bin"));
    project.with_env("PATH", &newer).occ("--src a.frag --vulkan-std 1.4");
}

#[test]
fn capability_flags_become_macros_or_say_that_they_have_no_effect() {
    let project = Project::new();
    let flags = "--64-bit-atomics --ext-64-bit-atomics --32-bit-float-atomics --barycentric-coord \
        --mesh-shading --soft-printf --assert --no-double --simd-width 64";
    let macros = "FLOOR_COMPUTE_INFO_HAS_64_BIT_ATOMICS FLOOR_COMPUTE_INFO_HAS_NATIVE_EXTENDED_64_BIT_ATOMICS \
        FLOOR_COMPUTE_INFO_HAS_32_BIT_FLOAT_ATOMICS FLOOR_COMPUTE_INFO_HAS_BARYCENTRIC_COORD \
        FLOOR_COMPUTE_INFO_HAS_MESH_SHADING FLOOR_COMPUTE_HAS_SOFT_PRINTF FLOOR_ASSERT_1 \
        FLOOR_COMPUTE_NO_DOUBLE FLOOR_COMPUTE_INFO_SIMD_WIDTH_64";
    let check = |name| format!("#ifdef {name}\n#if {name}\n#error set\n#endif\n#endif\n");
    project.write(
        "a.vert",
        format!(
            "#version 450\n{}void main() {{}}",
            super::words(macros).into_iter().map(check).collect::<String>()
        ),
    );
    project.occ("--src a.vert");
    for flag in flags.split(" --") {
        project
            .refuses(&format!("--src a.vert --{}", flag.trim_start_matches('-')), "'#error' : set");
    }
    project.write(
        "d.vert",
        "#version 450\nlayout(location = 0) in double d;\nvoid main() { gl_PointSize = float(d); }",
    );
    project.refuses("--src d.vert --no-double", "double precision");
    let output = project.run(&["--src", "d.vert", "--sub-groups"]);
    assert_eq!(
        text(&output.stderr),
        "shadercache: warning: --sub-groups has no effect on GLSL for spirv (vulkan)\n"
    );
    assert!(output.status.success());
}

#[test]
fn blocks_are_as_large_as_their_layout_says() {
    let project = Project::new();
    for (block, size) in [
        ("layout(std140, binding = 0) uniform U { mat2 m; }", 32),
        ("layout(std140, row_major, binding = 0) uniform U { mat2x3 m; }", 48),
        ("layout(push_constant) uniform U { vec3 m; }", 12),
    ] {
        project.write(
            "a.vert",
            format!("#version 450\n{block};\nvoid main() {{ gl_Position.x = length(m[0]); }}"),
        );
        assert_has(&project.occ("--src a.vert -vv"), &[&format!("0: {size} bytes")]);
    }
}

#[test]
fn a_link_named_occ_compiles_and_hands_libfloor_sources_to_a_real_occ() {
    let project = Project::new();
    project.write("a.comp", COMPUTE);
    project.write("a.cpp", "");
    project.write_script("real/occ", "#!/bin/sh\necho \"libfloor got $*\"\n");
    std::os::unix::fs::symlink(CLIENT, project.path("occ")).unwrap();
    let path = format!("{0}:{0}/real:/usr/bin", project.root.display());
    let project = project.with_env("PATH", &path);
    let printed = project.external("occ --src a.comp --test -vv");
    assert_has(
        &printed,
        &[
            "kernel main, local size 8x1x1 [#args: 1]",
            "16 bytes, global, storage buffer",
            "llvmpipe",
            ": loaded",
        ],
    );
    assert_eq!(
        project.external("occ --src a.cpp --newer-flag"),
        "libfloor got --src a.cpp --newer-flag\n"
    );
    assert_has(&project.external("occ --help"), &["--sub-target"]);
    project
        .with_env("VK_ICD_FILENAMES", "/none")
        .refuses("--test-bin a.comp.spv", "no Vulkan driver is present");
}

/// Apple's compiler cannot be had here. This one wraps its arguments and its source.
const METAL: &str = r#"#include <stdio.h>
int main(int count, char **words) {
    if (count < 4) return 0;
    FILE *in = fopen(words[count - 3], "r"), *out = fopen(words[count - 1], "w");
    fputs("MTLB", out);
    for (int i = 1; i < count; i++) fprintf(out, " %s", words[i]);
    for (int c; (c = fgetc(in)) != EOF;) fputc(c, out);
}"#;

#[test]
fn metal_gets_its_platform_and_what_spirv_cross_makes_of_glsl() {
    let project = Project::new().with_stand_in("metal", METAL);
    project.write("a.comp", COMPUTE);
    assert_has(
        &project.occ("--src a.comp --target air --sub-target macos --metal-std 3.0 -vv"),
        &["kernel main0"],
    );
    assert_has(
        &text(&project.read("a.comp.metallib")),
        &["-std=metal3.0 --target=air64-apple-macosx13.0.0", "kernel void main0("],
    );
    project.write("b.metal", "// the source");
    project.occ("--src b.metal --sub-target visionos_sim --emit-debug-info --debug-preprocess-condense -- -DX");
    assert_has(
        &text(&project.read("b.metallib")),
        &["xros2.0.0-simulator", "-gline-tables-only", "-E -P", "-DX=1 b.metal", "// the source"],
    );
    project.occ("--src b.metal --fubar graphics");
    assert_has(&project.occ("--fubar-dis b.fubar"), &["entries: 9"]);
    assert_has(&project.occ("doctor"), &["programs/metal", "Google's clspv project"]);
}

#[test]
fn a_tool_may_be_any_script() {
    let cases = [
        ("exec /usr/bin/glslc \"$@\"", true),
        ("exec nice /usr/bin/glslc \"$@\"", false),
        (
            "test \"$1\" = --version && exec /usr/bin/glslc $1; timeout 60 /usr/bin/glslc \"$@\"",
            false,
        ),
        (
            "python3 -c 'import os, sys; os.execv(sys.argv[1], sys.argv[1:])' /usr/bin/glslc \"$@\" | cat",
            false,
        ),
    ];
    for (script, is_stored) in cases {
        let project = Project::new();
        project.write("a.comp", COMPUTE);
        project.write("bad.comp", COMPUTE.replace("values[0]", "undeclared"));
        project.occ("--src a.comp --out plain.spv");
        let wrapper = project.script("glslc", script);
        let project = project.with_env("SHADERCACHE_TOOLS", &format!("glslc={wrapper}"));
        for _ in 0..2 {
            assert!(
                project.run(&words("--src a.comp --out wrapped.spv")).status.success(),
                "{script}"
            );
            assert_eq!(project.read("wrapped.spv"), project.read("plain.spv"), "{script}");
        }
        assert_eq!(project.counter("hits"), u64::from(is_stored), "{script}");
        project.refuses("--src bad.comp --out bad.spv", "'undeclared' : undeclared identifier");
    }
}

#[test]
fn what_a_script_reads_outside_the_sandbox_gives_no_wrong_hit() {
    // In the sandbox the first one fails, and the others go on without `cat`.
    for compile in [
        "timeout 60 /usr/bin/glslc $(cat flags)",
        "/usr/bin/glslc $(cat flags 2>/dev/null)",
        "/usr/bin/glslc $(/bin/cat flags 2>/dev/null)",
    ] {
        let project = Project::new();
        let default = "\n#ifndef STEP\n#define STEP 9.0\n#endif\nSTEP";
        project.write("a.comp", COMPUTE.replace("1.0", default));
        let script = format!("test \"$1\" = --version && exec /usr/bin/glslc $1; {compile} \"$@\"");
        let wrapper = format!("glslc={}", project.script("glslc", &script));
        for step in ["-DSTEP=1.0", "-DSTEP=2.0"] {
            project.write("flags", step);
            project.occ(&format!("--src a.comp --out plain.spv -- {step}"));
            let mut wrapped = project.client(&words("--src a.comp --out wrapped.spv"));
            assert!(wrapped.env("SHADERCACHE_TOOLS", &wrapper).output().unwrap().status.success());
            assert_eq!(project.read("wrapped.spv"), project.read("plain.spv"), "{compile} {step}");
        }
    }
}

#[test]
fn two_outputs_cannot_share_a_file() {
    let project = Project::new();
    project.write("a.comp", COMPUTE);
    project.refuses("--src a.comp --out o --spirv-text o", "o is named for two outputs");
    project.occ("--src a.comp --out /dev/null --spirv-text /dev/null");
}
