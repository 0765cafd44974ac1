//! `shadercache batch` in ShaderMake's place. ShaderMake is in no package registry, so the expected
//! bytes are built here from the bare compiler's results.

use crate::support::{Project, text, tool};

const SHADER: &str = "Texture2D low : register(t1); Texture2D high : register(t2, space8);
RWBuffer<float> o : register(u0, space7);
[numthreads(8, 1, 1)] void main() { o[0] = WaveActiveSum(low.Load(0).x + high.Load(0).x + N); }\n";

fn project(config: &str) -> Project {
    let project = Project::new();
    project.write("fx/a.b.hlsl", SHADER);
    project.write("s.cfg", config);
    project
}

fn batch(project: &Project, options: &str) {
    let start = ["batch", "s.cfg", "--compiler", &tool("dxc/bin/dxc")];
    project.succeed(&Vec::from_iter(start.into_iter().chain(options.split(' '))));
}

fn names_in(project: &Project, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(project.path(folder)).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn registers_of_the_first_eight_spaces_are_shifted_and_no_vendors_extension_is_used() {
    let project = project("fx/a.b.hlsl -T cs");
    for (options, expected) in [
        ("-DN=1", ["201", "2", "400"]),
        ("-DN=1 --tRegShift 20 --uRegShift=0", ["21", "2", "0"]),
        ("-DN=1 --noRegShifts", ["1", "2", "0"]),
    ] {
        batch(&project, options);
        let mut disassembler = project.command(tool("shaderc/bin/spirv-dis"));
        let listing = text(&disassembler.arg("out/fx/a.b.spirv").output().unwrap().stdout);
        let bindings = listing.lines().filter_map(|line| Some(line.split_once(" Binding ")?.1));
        assert_eq!(Vec::from_iter(bindings), expected, "{options}");
        assert!(!listing.contains("SPV_NV"), "{listing}");
    }
}

#[test]
fn a_blob_holds_its_permutations_in_the_configs_order_and_a_header_holds_the_blob() {
    let project = project("fx/a.b.hlsl -T cs -D N={2,1} -D A");
    let mut blob = b"NVSP".to_vec();
    for number in [2, 1] {
        let line = format!(
            "-T cs_6_5 -E main -DN={number} -DA -O3 -enable-16bit-types fx/a.b.hlsl -Fo bare"
        );
        let mut dxc = project.command(tool("dxc/bin/dxc"));
        assert!(dxc.args(line.split(' ')).status().unwrap().success());
        let binary = project.read("bare");
        blob.extend([5, binary.len() as u32].map(u32::to_le_bytes).concat());
        blob.extend(format!("A N={number}").bytes().chain(binary));
    }
    for _ in 0..2 {
        batch(&project, "-p DXIL --binaryBlob --headerBlob");
        assert_eq!(names_in(&project, "out/fx"), ["a.b.dxil", "a.b.dxil.h"]);
        assert_eq!(project.read("out/fx/a.b.dxil"), blob);
    }
    project.assert_counts([2, 2, 0]);
    let header = text(&project.read("out/fx/a.b.dxil.h"));
    let numbers = header.strip_prefix("// {}\nconst uint8_t g_a_b_dxil[] = {\n    ").unwrap();
    let numbers = numbers.strip_suffix(",\n};\n").unwrap().split(',');
    assert_eq!(Vec::from_iter(numbers.map(|number| number.trim().parse::<u8>().unwrap())), blob);
    let rule = text(&project.read("out/s.cfg.d"));
    assert!(rule.starts_with("out/fx/a.b.dxil.h \\\nout/fx/a.b.dxil:"), "{rule}");
}

#[test]
fn a_shader_without_defines_stands_in_for_its_blob() {
    let project = project("fx/a.b.hlsl -T cs");
    batch(&project, "-DN=1 --binary -o plain");
    batch(&project, "-DN=1 --binaryBlob -o blob");
    assert_eq!(project.read("blob/fx/a.b.spirv"), project.read("plain/fx/a.b.spirv"));
    batch(&project, "-DN=1 --headerBlob --flatten --outputExt .bin -o header");
    assert_eq!(names_in(&project, "header"), ["a.b.bin.h", "s.cfg.d"]);
    assert!(
        project.read("header/a.b.bin.h").starts_with(b"// {}\nconst uint8_t g_a_b_spirv[] = {")
    );

    project.write("s.cfg", "fx/a.b.hlsl -T cs\nfx/a.b.hlsl -T cs -D N=1");
    assert!(project.fail(&["batch", "s.cfg", "-B"]).contains("s.cfg:2: a blob cannot hold"));
}

#[test]
fn a_config_that_leaves_no_job_does_not_succeed_in_silence() {
    let project = project("#ifdef RT\nfx/a.b.hlsl -T cs\n#endif");
    let ran = project.run(&["batch", "s.cfg", "-DRT=0"]);
    assert!(ran.status.success() && text(&ran.stderr).contains("warning: s.cfg: its conditions"));
    project.write("s.cfg", "// nothing\r");
    assert!(project.fail(&["batch", "s.cfg"]).contains("s.cfg:1: the config names no shader"));
}

#[test]
fn a_pdb_goes_into_its_folder_on_a_miss_and_on_a_hit() {
    let project = project("fx/a.b.hlsl -T cs");
    for _ in 0..2 {
        project.delete("out");
        batch(&project, "-DN=1 -p DXIL --PDB");
        assert!(matches!(&names_in(&project, "out/fx/PDB")[..], [name] if name.ends_with(".pdb")));
    }
    project.assert_counts([1, 1, 0]);
}

#[test]
fn shadermakes_own_command_line_is_taken_with_its_rules_for_relative_paths() {
    let project = Project::new();
    project.write("fx/s.cfg", "a.hlsl -T cs");
    for (folder, number) in [("fx", 1), (".", 2)] {
        project.write(format!("{folder}/a.hlsl"), format!("#include <n{number}.h>\n{SHADER}"));
        project.write(format!("{folder}/inc/n{number}.h"), format!("#define N {number}"));
    }
    let line = format!(
        "batch --config fx/s.cfg -p SPIRV --compiler {} -I inc --project Game --serial --continue \
         --relaxedInclude n1.h",
        tool("dxc/bin/dxc")
    );
    for more in ["--out one", "--out two --ignoreConfigDir"] {
        project.succeed(&Vec::from_iter(line.split(' ').chain(more.split(' '))));
    }
    assert_ne!(project.read("one/a.spirv"), project.read("two/a.spirv"));
}
