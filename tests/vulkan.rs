//! What comes out of the cache runs on a Vulkan driver.

use crate::support::{Project, repository, text};

#[test]
fn a_cached_compute_shader_gives_the_right_numbers_on_the_software_driver() {
    let project = Project::new();
    let runner = project.build_program(
        "run_compute",
        &repository().join("tests/tools/run_compute.cpp"),
        &["-std=c++20", "-lvulkan"],
    );
    project.write(
        "squares.comp",
        "#version 450\n#include \"offset.h\"\nlayout(local_size_x = 64) in;\n\
         layout(binding = 0) buffer Numbers { uint numbers[]; };\n\
         void main() { uint i = gl_LocalInvocationID.x; numbers[i] = i * i + OFFSET; }\n",
    );
    for offset in [7, 1000, 7, 1000] {
        project.write("offset.h", format!("#define OFFSET {offset}\n"));
        project.succeed(&["glslc", "-O", "squares.comp", "-o", "squares.spv"]);
        let ran = project.command(&runner).args(["squares.spv", "64"]).output().unwrap();
        let expected: String = (0..64).map(|i| format!("{}\n", i * i + offset)).collect();
        assert_eq!(text(&ran.stdout), expected, "{}", text(&ran.stderr));
    }
    project.assert_counts([2, 2, 0]);
}
