//! `--fubar` and `--fubar-dis`.

use super::{COMPUTE, SCALE, assert_has};
use crate::support::Project;
use shadercache_fubar::{Archive, read_spvc};

const CUDA: &str = "extern \"C\" __global__ void k(int *p) { *p = VALUE; }";

fn cuda_target(sm: u8) -> String {
    format!(
        r#"{{"type": "CUDA", "sm": [{sm}, 0], "ptx": [8, 0], "is_ptx": true, "image_depth_compare_support": false}}"#
    )
}

impl Project {
    fn archive(&self, name: &str) -> Archive {
        Archive::read(&self.read(name), u64::MAX).unwrap()
    }
}

#[test]
fn entries_equal_single_builds_and_adding_a_target_compiles_one() {
    let project = Project::new();
    project.write("a.cu", CUDA);
    project.write("options.json", r#"{"cli": "-D VALUE=__CUDA_ARCH__", "compress_binaries": true, "cuda": {"max_registers": 40}}"#);
    for (sms, counts) in [(&[5, 7][..], [0, 2, 0]), (&[5, 7, 8, 5], [2, 3, 0])] {
        let targets: Vec<_> = sms.iter().copied().map(cuda_target).collect();
        project.write("targets.json", format!("\u{feff}[ // ours\r\n{}]", targets.join(",")));
        project.occ("--src a.cu --fubar targets.json --fubar-options options.json");
        project.assert_counts(counts);
    }
    let single = project.occ(
        "--src a.cu --sub-target sm_70 --cuda-max-registers 40 --out - -- -DVALUE=__CUDA_ARCH__",
    );
    let archive = project.archive("a.fubar");
    assert!(archive.compressed && archive.entries.len() == 3);
    assert_eq!(archive.entries[1].payload, [single.as_bytes(), b"\0"].concat());
    assert_has(&single, &["700", ".maxnreg 40"]);
    assert_has(
        &project.occ("--fubar-dis a.fubar --fubar-dis-index 2"),
        &["sm=8.0", "max_registers=40", "kernel k", ".target sm_80"],
    );
    let old = project.read("a.fubar");
    project.refuses("--src a.cu --fubar targets.json", "3 of 3 targets failed");
    assert_eq!(project.read("a.fubar"), old);
    project.write("cut.fubar", &old[..old.len() - 9]);
    project.refuses("--fubar-dis cut.fubar", "cut.fubar: ");
    project.write("targets.json", format!("[{}]", cuda_target(12).replace("[8, 0]", "[8, 6]")));
    project.refuses("--src a.cu --fubar targets.json", "sm_120a needs PTX 8.7");
}

#[test]
fn a_built_in_set_means_its_targets_for_the_language() {
    let project = Project::new();
    project.write("a.cl", SCALE);
    project.occ("--src a.cl --fubar minimal --fubar-version 4 --fubar-compress --fubar-pch");
    let archive = project.archive("a.fubar");
    assert_eq!((archive.version.number(), archive.entries.len()), (4, 14 + 2 + 12));
    assert!(
        archive
            .entries
            .iter()
            .all(|entry| entry.functions[0].name == "scale"
                && entry.functions[0].arguments.len() == 2)
    );
    assert_has(
        &project.occ("--fubar-dis a.fubar --fubar-dis-backend opencl --fubar-dis-load"),
        &["spir_kernel", "OpEntryPoint Kernel", ": loaded"],
    );
    assert_has(&project.occ("--fubar-dis a.fubar --fubar-dis-backend host"), &["mulss", "fmul"]);
    assert_eq!(project.occ("--fubar-dis a.fubar --fubar-dis-filter other").lines().count(), 1);
    project.refuses("--src a.cl --fubar graphics", "the set graphics has no target for OpenCL C");
    project.write("a.comp", COMPUTE);
    project.occ("--src a.comp --fubar all --out shader.fubar");
    project.occ("--src a.comp");
    let modules = read_spvc(&project.archive("shader.fubar").entries[0].payload).unwrap();
    assert_eq!(
        (&modules[0].spirv, modules[0].functions[0].1.as_str()),
        (&project.read("a.comp.spv"), "main")
    );
}
