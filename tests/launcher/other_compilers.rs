//! The hazards and the differential test, for the tools that have no search path or no depfile.
//!
//! `DIFFERENTIAL_STEPS` and `DIFFERENTIAL_SEED` choose a longer or another run.

use super::standard_input::piped;
use super::subjects::{value, words};
use crate::support::{Project, text, tool};
use fastrand::Rng;
use std::fs::{self, File};

const QSB: &str = "/usr/lib/qt6/bin/qsb";

#[derive(Clone, Copy)]
struct Tool {
    /// `@` stands for the top of the checkout.
    line: &'static str,
    /// The source and its text, if the varying input is a header of it.
    main: Option<(&'static str, &'static str)>,
    /// The input that varies.
    input: &'static str,
    content: fn(&Project, usize) -> Vec<u8>,
}

const HEADER: Tool =
    Tool { line: "", main: None, input: "src/a.h", content: |_, number| value(number).into() };

const NAGA: Tool = Tool {
    line: "naga @src/a.wgsl @out/a.spv @out/a.metal",
    main: None,
    input: "src/a.wgsl",
    content: |_, number| format!("@compute @workgroup_size({number}) fn main() {{}}\n").into(),
};

const BAKER: Tool = Tool {
    line: "qsb --glsl 330 --hlsl 50 @src/a.frag -o @out/a.qsb",
    main: Some((
        "src/a.frag",
        "#version 310 es\n#extension GL_GOOGLE_include_directive : enable\n#include \"a.h\"\n\
         layout(location = 0) out highp vec4 c;\nvoid main() { c = vec4(VALUE); }\n",
    )),
    ..HEADER
};

const MATC: Tool = Tool {
    line: "matc -p mobile -o @out/a.filamat @src/a.mat",
    main: Some((
        "src/a.mat",
        "material { name : \"a\", domain : postprocess }\nfragment {\n#include \"a.h\"\n\
         void postProcess(inout PostProcessInputs p) { p.color = vec4(VALUE); }\n}\n",
    )),
    ..HEADER
};

const OCLOC: Tool = Tool {
    line: "ocloc compile -file @src/a.cl -device tgllp -out_dir @out -options -I@src",
    main: Some(("src/a.cl", "#include \"a.h\"\nkernel void k(global int *o) { *o = VALUE; }\n")),
    ..HEADER
};

const fn on_module(line: &'static str) -> Tool {
    Tool { line, main: None, input: "src/a.spv", content: module }
}

const SPIRV_TOOLS: [Tool; 4] = [
    on_module("spirv-val @src/a.spv"),
    on_module("spirv-dis @src/a.spv -o @out/a.spvasm"),
    on_module("spirv-remap --map all -i @src/a.spv -o @out"),
    on_module("spirv-link @src/a.spv -o @out/a.spv"),
];

fn module(project: &Project, number: usize) -> Vec<u8> {
    let assembly = format!(
        "OpCapability Shader\nOpMemoryModel Logical GLSL450\nOpEntryPoint GLCompute %m \"main\"\n\
         OpExecutionMode %m LocalSize {number} 1 1\n%v = OpTypeVoid\n%f = OpTypeFunction %v\n\
         %m = OpFunction %v None %f\n%l = OpLabel\nOpReturn\nOpFunctionEnd\n"
    );
    let file = project.write(project.outside("a.spvasm"), assembly);
    project.command("spirv-as").arg(file).args(["-o", "-"]).output().unwrap().stdout
}

impl Tool {
    fn line(&self, top: &str) -> Vec<String> {
        let mut line: Vec<_> = self.line.split(' ').map(|word| word.replace('@', top)).collect();
        match line[0].as_str() {
            "naga" => line[0] = tool("naga/bin/naga"),
            "ocloc" => line[0] = tool("ocloc/usr/bin/ocloc"),
            "qsb" => line[0] = QSB.into(),
            _ => {}
        }
        line
    }

    fn write(&self, project: &Project, number: usize) {
        fs::create_dir_all(project.path("out")).unwrap();
        self.main.map(|(name, text)| project.write(name, text));
        project.delete(self.input);
        project.write(self.input, (self.content)(project, number));
    }

    fn link(&self, project: &Project, number: usize) {
        project.write(format!("src/real{number}"), (self.content)(project, number));
        project.link(self.input, &format!("real{number}"));
    }
}

/// Without the seed, no two runs of the bare qsb need be equal.
fn project() -> Project {
    Project::new().with_env("QT_HASH_SEED", "0").with_env("LANG", "C.UTF-8")
}

fn survives_the_hazards(tool: Tool) {
    let (project, line) = (project(), tool.line(""));
    tool.write(&project, 1);
    project.miss_then_hit(&line);
    // A change that keeps the size and the time.
    let time = fs::metadata(project.path(tool.input)).unwrap().modified().unwrap();
    let file = project.write(tool.input, (tool.content)(&project, 2));
    File::options().write(true).open(file).unwrap().set_modified(time).unwrap();
    project.miss_then_hit(&line);
    for number in [3, 4] {
        tool.link(&project, number);
        project.miss_then_hit(&line);
    }
    project.delete(tool.input);
    project.compare(&line);
    project.write(tool.input, "damaged");
    project.compare(&line);
    tool.write(&project, 1);
    assert!(project.compare(&line).1);
    // The hit cannot be written.
    project.delete("out");
    let bare = project.effect_of(project.command(&line[0]).args(&line[1..]));
    project.delete("out");
    assert_eq!(project.effect_of(&mut project.client(&words(&line))), bare);
}

/// Returns how many of the steps were hits.
fn follows_random_edits(tool: Tool) -> u64 {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let mut random = Rng::with_seed(number("DIFFERENTIAL_SEED", 1));
    let mut project = project();
    let tops = ["a", "deep/b", "c#é"].map(|name| project.path(name));
    for _ in 0..number("DIFFERENTIAL_STEPS", 100) / 8 {
        project.root.clone_from(random.choice(&tops).unwrap());
        tool.write(&project, random.usize(1..3));
        if random.usize(..4) == 0 {
            tool.link(&project, random.usize(1..3));
        }
        let top =
            if random.bool() { format!("{}/", project.root.display()) } else { String::new() };
        assert_eq!(project.compare(&tool.line(&top)).0.status, Some(0));
    }
    project.counter("hits")
}

fn is_cached(tool: Tool) {
    survives_the_hazards(tool);
    assert!(follows_random_edits(tool) > 0, "{}", tool.line);
}

#[test]
fn no_edit_gives_a_stale_hit_with_naga() {
    is_cached(NAGA);
}

#[test]
fn no_edit_gives_a_stale_hit_with_qsb() {
    is_cached(BAKER);
}

#[test]
fn no_edit_gives_a_stale_hit_with_matc() {
    is_cached(MATC);
}

#[test]
fn no_edit_gives_a_stale_hit_with_ocloc() {
    is_cached(OCLOC);
}

#[test]
fn no_edit_gives_a_stale_hit_with_the_spirv_tools() {
    SPIRV_TOOLS.into_iter().for_each(is_cached);
}

#[test]
fn another_checkout_hits() {
    for (tool, is_absolute) in [(NAGA, true), (BAKER, true), (MATC, true), (OCLOC, false)] {
        let mut project = project();
        for (index, top) in ["a", "deep/b"].map(|name| project.path(name)).iter().enumerate() {
            project.root.clone_from(top);
            tool.write(&project, 1);
            let top = if is_absolute { format!("{}/", top.display()) } else { String::new() };
            let is_hit = project.compare(&tool.line(&top)).1;
            assert_eq!(is_hit, index == 1, "{}: {}", tool.line, project.succeed(&["explain"]));
        }
    }
}

#[test]
fn qsb_passes_a_recheck_without_a_seed_and_may_run_the_optimiser() {
    let seeded = project();
    BAKER.write(&seeded, 1);
    seeded.miss_then_hit(&[QSB, "-O", "-s", "src/a.frag", "-o", "a.qsb"]);
    let project = Project::new().with_env("SHADERCACHE_RECHECK", "100%");
    BAKER.write(&project, 1);
    for _ in 0..4 {
        project.succeed(&words(&BAKER.line("")));
    }
    assert_eq!([project.counter("rechecks"), project.counter("recheck_failures")], [3, 0]);
}

#[test]
fn ocloc_is_keyed_by_its_variables_and_names_its_outputs_in_many_ways() {
    let mut project = project();
    OCLOC.write(&project, 1);
    for flags in [
        "-device skl -output k -output_no_suffix",
        "-device dg2 -cpp_file",
        "-device skl,dg1 -output k.ar",
    ] {
        let line = format!("{} -file src/a.cl -options -Isrc {flags}", OCLOC.line("")[0]);
        assert!(!project.miss_then_hit(&Vec::from_iter(line.split(' '))).files.is_empty());
    }
    project.miss_then_hit(&OCLOC.line(""));
    project.env.insert("IGC_ForceOCLSIMDWidth".into(), "8".into());
    project.miss_then_hit(&OCLOC.line(""));
}

#[test]
fn naga_works_on_standard_input_and_in_a_batch() {
    let (project, naga) = (project(), tool("naga/bin/naga"));
    let source = (NAGA.content)(&project, 1);
    let line = [&naga, "--stdin-file-path", "a.wgsl", "a.spv"];
    let bare = piped(&project, project.command(&naga).args(&line[1..]), &source);
    for _ in 0..2 {
        assert_eq!(piped(&project, &mut project.client(&line), &source), bare);
    }
    project.assert_counts([1, 1, 0]);
    project.write("a.wgsl", source);
    project.write(
        "m.toml",
        format!("[[shader]]\ncompiler = '{naga}'\nsource = 'a.wgsl'\ntarget = 'hlsl'"),
    );
    project.succeed(&["batch", "m.toml"]);
    assert!(text(&project.read("out/a.wgsl.hlsl")).contains("numthreads(1, 1, 1)"));
}
