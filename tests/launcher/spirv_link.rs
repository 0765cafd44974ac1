//! spirv-link has one file and one line in the sources, and must work in every interface by those.

use crate::support::{Project, tool};

const LIBRARY: &str = "OpCapability Linkage\nOpCapability Shader\nOpMemoryModel Logical GLSL450
OpDecorate %v LinkageAttributes \"NAME\" Export
%int = OpTypeInt 32 0\n%pointer = OpTypePointer Private %int\n%v = OpVariable %pointer Private\n";

fn assemble(project: &Project, file: &str, exported: &str) {
    project.write("module.spvasm", LIBRARY.replace("NAME", exported));
    let status = project.command("spirv-as").args(["module.spvasm", "-o", file]).status();
    assert!(status.unwrap().success());
}

#[test]
fn the_launcher_follows_each_of_its_modules() {
    let project = Project::new();
    assemble(&project, "a.spv", "first");
    for exported in ["second", "third"] {
        assemble(&project, "b.spv", exported);
        project.miss_then_hit(&["spirv-link", "--create-library", "a.spv", "b.spv"]);
        project.miss_then_hit(&[&tool("shaderc/bin/spirv-link"), "a.spv", "b.spv", "-o", "c.spv"]);
    }
}

#[test]
fn a_batch_a_link_and_the_doctor_know_it() {
    let project = Project::new();
    assemble(&project, "a.spv", "first");
    assemble(&project, "b.spv", "second");
    let table = "compiler = 'spirv-link'\nsource = 'a.spv'\nargs = ['--create-library', 'b.spv']";
    project.write("m.toml", format!("defaults.defines.UNUSED = 1\n[[shader]]\n{table}"));
    project.succeed(&["batch", "m.toml"]);
    project.succeed(&["shims", "links"]);
    let mut link = project.command(project.path("links/spirv-link"));
    link.args(["--create-library", "b.spv", "a.spv", "-o", "linked.spv"]);
    assert!(link.status().unwrap().success());
    assert_eq!(project.read("linked.spv"), project.read("out/a.spv.spv"));
    project.assert_counts([1, 1, 0]);
    assert!(project.succeed(&["doctor"]).contains("spirv-link: runs warm"));
}
