//! Early cutoff for glslc and glslang.

use super::subjects::Subject::{self, *};
use crate::support::{Effect, Project, both_glslc, tool};
use bstr::ByteSlice;

pub const SHADER: &str = "#version 310 es\n#extension GL_GOOGLE_include_directive : enable\n\
    #include \"common.h\"\nlayout(binding = 0) buffer B { int o; };\n\
    void main() { o = twice(VALUE); }\n";
pub const COMMON: &str = "#define VALUE 1\nint twice(int x) { return 2 * x; }\n";
pub const UNUSED: &str =
    "#define SPARE 2\nstruct Spare { int a; };\nint spare(Spare s) { return s.a; }\n";
const ALL: [Subject; 4] = [Glslc, NewGlslc, Glslang, NewGlslang];

fn project() -> Project {
    let project = Project::new();
    project.write("a.comp", SHADER);
    project.write("common.h", COMMON);
    project
}

impl Project {
    /// The command must miss, and do what the bare compiler does. Also says if it was cut off.
    #[track_caller]
    fn miss(&self, line: &[impl AsRef<str>]) -> (Effect, bool) {
        let before = self.counter("cutoffs");
        let (effect, is_hit) = self.compare(line);
        assert!(!is_hit);
        (effect, self.counter("cutoffs") > before)
    }

    #[track_caller]
    fn is_cut_off(&self, subject: Subject, more: &[&str]) -> bool {
        let flags = [&[subject.optimising_flag()], more].concat();
        let (effect, is_cut_off) = self.miss(&subject.line("a.comp", "a", &flags));
        assert_eq!(effect.status, Some(0), "{subject:?}: {effect:?}");
        is_cut_off
    }
}

#[test]
fn an_edit_that_leaves_the_module_alone_skips_the_optimiser_and_keeps_its_own_diagnostics() {
    let project = project();
    for subject in ALL {
        let line = subject.line("a.comp", "a", &[subject.optimising_flag()]);
        let after = |text: String| {
            project.write("common.h", text);
            let (effect, is_cut_off) = project.miss(&line);
            (effect.status == Some(0), is_cut_off)
        };
        project.write("new.h", UNUSED);
        assert_eq!(after(COMMON.into()), (true, false), "{subject:?}");
        assert_eq!(after(format!("{COMMON}{UNUSED}")), (true, true), "{subject:?}");
        let warning = subject.warning();
        assert_eq!(after(format!("\n{warning}{COMMON}#include \"new.h\"\n")), (true, true));
        assert_eq!(after(format!("{COMMON}int never() {{ return nothing; }}\n")), (false, false));
        let by_line = COMMON.replace("2 * x", "x * __LINE__");
        assert_eq!(after(by_line.clone()), (true, false));
        assert_eq!(after(format!("\n{by_line}")), (true, false));
    }
    project.assert_counts([0, 24, 0]);
    assert!(project.stats()["cutoff_seconds_saved"].as_f64().unwrap() > 0.0);
    assert!(project.succeed(&["stats"]).contains("Cutoffs      8 ("));
}

#[test]
fn permutations_and_checkouts_share_a_remainder_unless_an_option_may_reach_it() {
    let mut project = project();
    for subject in ALL {
        assert!(!project.is_cut_off(subject, &[]));
        assert!(!project.succeed(&["explain"]).contains("cut off"));
        assert!(project.is_cut_off(subject, &["-DNOTHING=1", "-Iabsent"]), "{subject:?}");
        assert!(project.succeed(&["explain"]).contains("It was cut off, which saved"));
        let other = if matches!(subject, Glslc | NewGlslc) { "-w" } else { "-g0" };
        assert!(!project.is_cut_off(subject, &[other]));
        assert!(project.is_cut_off(subject, &[other, "-DNOTHING"]));
        assert!(!project.is_cut_off(subject, &["-g"]));
        assert!(!project.is_cut_off(subject, &["-g", "-DNOTHING"]));
    }
    project.root = project.outside("other");
    project.write("a.comp", SHADER);
    project.write("common.h", format!("{UNUSED}{COMMON}"));
    for subject in ALL {
        assert!(project.is_cut_off(subject, &[]));
    }
}

#[test]
fn text_outputs_several_sources_and_hlsl_are_cut_off_too() {
    let project = project();
    project.write("b.comp", SHADER.replace("VALUE", "7"));
    project
        .write("c.hlsl", "#include \"common.h\"\nfloat4 main() : SV_Target { return twice(1); }\n");
    let [glslc, new_glslc] = both_glslc();
    let new_glslang = tool("shaderc/bin/glslang");
    let lines: [&[&str]; 6] = [
        &[&glslc, "-O", "-S", "a.comp"],
        &[&new_glslc, "-Os", "-mfmt=c", "-c", "a.comp", "b.comp"],
        &[&new_glslc, "-fshader-stage=frag", "c.hlsl"],
        &[&new_glslang, "-V", "-D", "-S", "frag", "-e", "main", "c.hlsl"],
        &[&new_glslang, "-V", "-Os", "-H", "a.comp"],
        &["glslangValidator", "-V", "-Os", "--vn", "words", "-o", "a.h", "a.comp"],
    ];
    for (edit, expected) in [("", false), (UNUSED, true)] {
        project.write("common.h", format!("{COMMON}{edit}"));
        for line in lines {
            let (effect, is_cut_off) = project.miss(line);
            assert_eq!((effect.status, is_cut_off), (Some(0), expected), "{line:?}: {effect:?}");
        }
    }
}

#[test]
fn what_the_optimiser_refuses_or_remarks_on_is_reported_every_time() {
    let project = project();
    let [glslc, new_glslc] = both_glslc();
    // Its validator refuses an instruction that no extension allows.
    let odd = SHADER.replace("310 es", "450\n#extension GL_EXT_spirv_intrinsics : enable");
    project.write(
        "a.comp",
        odd.replace(
            "void main() {",
            "spirv_instruction(id = 9999) void odd();\nvoid main() { odd();",
        ),
    );
    for program in [glslc, new_glslc, "glslangValidator".into(), tool("shaderc/bin/glslang")] {
        let flags: &[&str] = if program.ends_with("glslc") { &["-O"] } else { &["-V", "-Os"] };
        for define in ["-DONE", "-DTWO"] {
            let (effect, is_cut_off) =
                project.miss(&[&[&program[..], define, "a.comp"], flags].concat());
            assert!(!effect.stderr.is_empty() && !is_cut_off, "{program}: {effect:?}");
        }
    }
}

#[test]
fn a_recheck_an_eviction_and_the_cold_setting_reuse_no_remainder() {
    let mut project = project();
    assert!(!project.is_cut_off(Glslc, &[]));
    project.succeed(&["evict", "a.comp"]);
    assert!(!project.is_cut_off(Glslc, &[]));

    project.env.insert("SHADERCACHE_RECHECK".into(), "100%".into());
    assert!(project.compare(&Glslc.line("a.comp", "a", &["-O"])).1);
    assert_eq!(["rechecks", "cutoffs"].map(|name| project.counter(name)), [1, 0]);
    // A remainder is rechecked like any other hit.
    project.is_cut_off(Glslc, &["-DONE"]);
    let counters = ["rechecks", "recheck_failures"].map(|name| project.counter(name));
    assert_eq!(counters, [2, 0]);
    assert_eq!(project.stats()["cutoff_seconds_saved"], 0.0);

    project.env = [("SHADERCACHE_COLD".into(), "1".into())].into();
    assert!(!project.is_cut_off(Glslc, &["-DTWO"]));
}

#[test]
fn a_batch_and_occs_command_line_are_cut_off() {
    let project = project();
    let manifest = "[[shader]]\ncompiler = 'glslc'\nsource = 'a.comp'\nargs = ['-O']\n\
        matrix = { NOTHING = [0, 1, 2, 3] }\n";
    project.write("m.toml", manifest);
    project.succeed(&["batch", "m.toml", "--out", "out"]);
    assert_eq!(["misses", "cutoffs"].map(|name| project.counter(name)), [4, 3]);

    let occ = ["--target", "spirv", "--src", "a.comp", "--out", "a.spv", "--", "-O"];
    project.succeed(&occ);
    let before = project.read("a.spv");
    project.write("common.h", format!("{COMMON}{UNUSED}"));
    project.succeed(&occ);
    assert_eq!(project.read("a.spv"), before);
    assert_eq!(["misses", "cutoffs"].map(|name| project.counter(name)), [6, 4]);
    assert!(project.succeed(&["explain"]).contains("It was cut off"));
}

#[test]
fn a_module_is_stored_once_for_its_compile_and_its_remainder() {
    const ZSTD_FRAME: &[u8] = b"\x28\xb5\x2f\xfd";
    for more in [&[][..], &["-MD", "-MF", "a.d"]] {
        let project = project();
        project.succeed(&[&["glslc", "-O", "a.comp"], more, &["-o", "a.spv"]].concat());
        let files = std::fs::read_dir(project.cache.join("store/v1")).unwrap().flatten();
        let segments = files.filter_map(|file| std::fs::read(file.path()).ok());
        let blobs = segments.map(|segment| segment.find_iter(ZSTD_FRAME).count());
        assert_eq!(blobs.sum::<usize>(), 1, "{more:?}");
    }
}
