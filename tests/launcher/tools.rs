//! What is particular to each compiler.

use super::subjects::{Subject::*, value, words};
use crate::support::{CLIENT, FRAGMENT, Project, text, tool};
use shadercache_compilers::compilers::ALL;
use shadercache_compilers::unknown_flags;
use std::path::Path;

fn line(program: &str, flags: &str) -> Vec<String> {
    [program].into_iter().chain(flags.split_whitespace()).map(String::from).collect()
}

fn make(project: &Project, program: &str, flags: &str) {
    let output = project.command(program).args(flags.split(' ')).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn the_spirv_tools_are_cached_and_follow_their_input() {
    let project = Project::new();
    let new = |name: &str| tool(&format!("shaderc/bin/{name}"));
    for colour in ["1.0", "0.5"] {
        project.write("a.frag", FRAGMENT.replace("1.0", colour));
        project.write("passes", "--strip-debug\n");
        make(&project, "glslc", "a.frag -o a.spv");
        make(&project, "spirv-dis", "a.spv -o a.spvasm");
        for (program, flags) in [
            ("spirv-opt", "-O --loop-fission 4 a.spv -o b.spv"),
            (&new("spirv-opt"), "-Oconfig=passes a.spv -o -"),
            ("spirv-as", "--target-env vulkan1.0 a.spvasm"),
            (&new("spirv-as"), "a.spvasm -o b.spv"),
            ("spirv-cross", "a.spv --msl --msl-version 20100 --output a.metal"),
            ("spirv-cross", "a.spv --version 450 --no-es"),
        ] {
            project.miss_then_hit(&line(program, flags));
        }
    }
    project.write("passes", "--compact-ids\n");
    project.miss_then_hit(&line(&new("spirv-opt"), "-Oconfig=passes a.spv -o -"));
    project.assert_like_bare(&["spirv-opt", "--strip-debug", "a.spv", "-o", "a.spv"], 2);
    assert_eq!(project.counter("resident_compiles"), project.counter("compiles"));
}

#[test]
fn llvm_spirv_is_cached_in_both_directions_and_across_folders() {
    let project = Project::new();
    project.write("a.cl", Clang.source(&value(1)));
    make(&project, "clang-15", "-c -emit-llvm --target=spir64 -Xclang -no-opaque-pointers a.cl");
    make(&project, "llvm-spirv-15", "a.bc -o b.spv");
    project.write("flags", "--spirv-max-version=1.0");
    for folder in ["one", "two"] {
        project.write(format!("{folder}/a.bc"), project.read("a.bc"));
        project.write(format!("{folder}/b.spv"), project.read("b.spv"));
        for flags in [
            "@flags DIR/a.bc",
            "-spirv-text --spirv-ext=+all --spirv-mem2reg=false DIR/a.bc",
            "-r --spirv-target-env=CL2.0 DIR/b.spv",
            "--to-text DIR/b.spv -o=text",
        ] {
            let (effect, is_hit) =
                project.compare(&line("llvm-spirv-15", &flags.replace("DIR", folder)));
            assert_eq!((effect.files.len(), is_hit), (1, folder == "two"), "{flags}: {effect:?}");
        }
    }
    project.write("flags", "--spirv-max-version=1.1");
    project.miss_then_hit(&line("llvm-spirv-15", "@flags one/a.bc"));
}

#[test]
fn all_outputs_of_dxc_come_from_one_run() {
    let project = Project::new();
    let source = Dxil.source(&value(1));
    project.write("a.hlsl", source.replace("[shader", "[RootSignature(\"UAV(u0)\")] [shader"));
    project.write("pdbs/old.pdb", "old");
    let flags = "-T cs_6_0 a.hlsl -Fo o -Fh h -Fc c -Fe e -Fre re -Frs rs -Fsh sh -Zi -Fd pdbs/";
    let all = line(&Dxil.program(), flags);
    // Against its own first run, as a PDB need not be reproducible.
    let first = project.effect_of(&mut project.client(&words(&all)));
    assert_eq!(first.files.len(), 8, "{first:?}");
    project.assert_hit(&all, &first);
    let bare = project.effect_of(project.command(&all[0]).args(&all[1..]));
    assert!(bare.files.keys().eq(first.files.keys()));
    assert_eq!(bare.files[&project.path("o")], first.files[&project.path("o")]);
}

#[test]
fn an_old_side_output_is_neither_stored_nor_touched() {
    let project = Project::new();
    project.write("a.hlsl", Dxil.source(&value(1)));
    let without_signature = Dxil.line("a.hlsl", "out", &["-Frs", "signature"]);
    project.write("signature", "old");
    let effect = project.miss_then_hit(&without_signature);
    assert_eq!(effect.files.len(), 1);
    project.delete("signature");
    project.assert_hit(&without_signature, &effect);
}

#[test]
fn the_order_of_dxc_options_gives_each_its_own_result() {
    let project = Project::new();
    project.write("a.hlsl", DxcSpirv.source(&value(1)).replace("> o;", "> o : register(u0);"));
    let results =
        ["-fvk-u-shift 1 0 -fvk-u-shift 2 0", "-fvk-u-shift 2 0 -fvk-u-shift 1 0"].map(|flags| {
            project.miss_then_hit(&DxcSpirv.line(
                "a.hlsl",
                "out",
                &flags.split(' ').collect::<Vec<_>>(),
            ))
        });
    assert_ne!(results[0], results[1]);
}

#[test]
fn slang_modules_count_whether_imported_as_source_or_precompiled() {
    let project = Project::new();
    let module =
        |number| project.write("lib/m.slang", format!("public int f() {{ return {number}; }}"));
    project.write("a.slang", Slangc.source("import m;\n#define VALUE f()"));
    let user = Slangc.line("a.slang", "out", &["-Ilib"]);
    module(1);
    let from_source = project.miss_then_hit(&user);
    module(2);
    let precompile = line(&Slangc.program(), "lib/m.slang -o lib/m.slang-module");
    project.miss_then_hit(&precompile);
    project.succeed(&words(&precompile));
    module(1);
    assert_ne!(
        project.miss_then_hit(&user).files.values().next(),
        from_source.files.values().next()
    );
}

#[test]
fn both_glslang_builds_run_warm_and_keep_nothing_from_job_to_job() {
    for subject in [Glslang, NewGlslang] {
        let project = Project::new();
        project.write("a.frag", FRAGMENT);
        project.write("a.vert", "#version 310 es\nvoid main() { gl_Position = vec4(SIZE); }\n");
        project.write("b.frag", FRAGMENT.replace("310 es", "450"));
        project.write("a.comp.hlsl", Dxil.source(&value(1)).replace("[shader(\"compute\")]", ""));
        project.write("limits.conf", "MaxDrawBuffers 4\n");
        let jobs = [
            "-V -DSIZE=1 -g --vn words a.vert -o a.h",
            "-V a.vert",
            "-V -DSIZE=2 a.frag a.vert --depfile d",
            "-V a.frag limits.conf",
            "-V -q --quiet a.frag",
            "a.frag",
            "-G --aml a.frag",
            "--target-env vulkan1.2 -Os b.frag",
            "-V -e main a.comp.hlsl",
        ];
        for flags in jobs {
            project.compare(&line(&subject.program(), flags));
        }
        assert_eq!(project.counter("resident_compiles"), jobs.len() as u64, "{subject:?}");
    }
}

#[test]
fn clang_caches_opencl_and_lets_other_languages_pass() {
    let project = Project::new();
    project.write("a.cl", Clang.source(&value(1)));
    project.write("a.c", "int x;\n");
    for flags in ["-c --target=spirv64 a.cl -MMD -MP", "-S --target=nvptx64--nvidiacl -O2 a.cl"] {
        project.miss_then_hit(&line("clang-22", flags));
    }
    project.compare(&line("clang-22", "-c a.c"));
    project.assert_counts([2, 2, 1]);
}

/// The real one cannot be had. This one fails as it is known to: with status 0.
const OCC: &str = r#"[ "$1" = --version ] && exit
echo "log of $$" >occ.txt
if grep -q good "$2"; then cat "$2" >"$6"; elif [ "$4" = ptx ]; then : >"$6"; fi"#;

#[test]
fn a_failure_that_occ_hides_is_not_stored() {
    let project = Project::new();
    let occ = project.script("occ", OCC);
    for target in ["ptx", "spirv"] {
        let command = line(&occ, &format!("--src a.cpp --target {target} --out out"));
        for text in ["good", "good", "bad", "bad"] {
            project.write("a.cpp", text);
            project.write("out", "old");
            project.succeed(&words(&command));
            let left = if target == "ptx" { "" } else { "old" };
            assert_eq!(project.read("out"), if text == "good" { text } else { left }.as_bytes());
        }
    }
    project.assert_counts([2, 6, 0]);
}

#[test]
fn a_driver_named_metal_is_cached() {
    let project = Project::new();
    // Apple's cannot be had; it is a driver of this family.
    let metal = project.outside("bin/metal").to_str().unwrap().to_owned();
    project.link(&metal, &Clang.program());
    project.write("a.metal", "#include \"a.h\"\nint x = VALUE;\n");
    let results = [1, 2].map(|number| {
        project.write("a.h", value(number));
        project.miss_then_hit(&line(&metal, "-x c++ -c a.metal -o a.air -MMD"))
    });
    assert_ne!(results[0], results[1]);
}

#[test]
fn an_empty_argument_is_passed_over_where_the_compiler_does_so() {
    let project = Project::new();
    project.write("a.fx", DxcSpirv.source(&value(1)));
    project.write("a.cl", Clang.source(&value(1)));
    project.miss_then_hit(&DxcSpirv.line("a.fx", "out", &["", "-nologo", ""]));
    project.miss_then_hit(&Clang.line("a.cl", "out", &[""]));
    // As a flag's value it counts.
    project.miss_then_hit(&DxcSpirv.line("a.fx", "out", &["-I", "", "-nologo"]));
}

#[test]
fn the_other_spirv_tools_are_cached_and_follow_their_input() {
    let project = Project::new();
    project.write("small/.keep", "");
    for colour in ["1.0", "0.5"] {
        project.write("a.frag", FRAGMENT.replace("1.0", colour));
        make(&project, "glslc", "a.frag -o a.spv");
        make(&project, "glslc", "-O a.frag -o b.spv");
        for (program, flags) in [
            ("spirv-val", "--target-env vulkan1.0 a.spv"),
            (&tool("shaderc/bin/spirv-val"), "--scalar-block-layout a.spv"),
            ("spirv-dis", "--raw-id a.spv"),
            (&tool("shaderc/bin/spirv-dis"), "--comment a.spv -o a.spvasm"),
            ("spirv-remap", "--do-everything -i a.spv b.spv -o small"),
        ] {
            project.miss_then_hit(&line(program, flags));
        }
    }
    let (refused, _) = project.compare(&line("spirv-val", "--target-env opencl1.2 a.spv"));
    assert_eq!(refused.status, Some(1));
}

#[test]
fn slangs_coverage_manifest_is_part_of_the_result() {
    let project = Project::new();
    project.write("a.slang", Slangc.source(&value(1)));
    let effect = project.miss_then_hit(&Slangc.line("a.slang", "out", &["-trace-coverage"]));
    assert!(effect.files.keys().any(|path| path.to_string_lossy().ends_with("manifest.json")));
}

#[test]
fn the_tables_hold_every_flag_in_the_help_of_the_tested_compilers() {
    let project = Project::new();
    let mut checked = 0;
    for compiler in ALL.iter().filter(|compiler| !compiler.help.is_empty()) {
        let folders = [
            "/usr/bin".into(),
            tool("shaderc/bin"),
            tool("slang/slangtorch/bin"),
            tool("naga/bin"),
            tool("ocloc/usr/bin"),
            "/usr/lib/qt6/bin".into(),
        ];
        let programs =
            folders.map(|folder| Path::new(&folder).join(compiler.names.last().unwrap()));
        for program in programs.iter().filter(|program| program.exists()) {
            let help = project.command(program).args(compiler.help).output().unwrap();
            let help = text(&[help.stdout, help.stderr].concat());
            assert_eq!(unknown_flags(compiler, &help), [].into(), "{}", program.display());
            checked += 1;
        }
    }
    assert!(checked >= 17, "{checked}");
}

#[test]
fn the_doctor_names_the_flags_that_a_table_lacks() {
    let mut project = Project::new();
    // A later release cannot be had.
    project.script("spirv-opt", "echo '  --strip-debug'; echo '  --later-pass=<n>'");
    project.env.insert("PATH".into(), project.outside("scripts").to_str().unwrap().into());
    assert!(
        project.succeed(&["doctor"]).contains("these of its flags run uncached: --later-pass\n")
    );
}

#[test]
fn spirv_dis_keeps_its_colours_on_a_terminal() {
    let project = Project::new();
    project.write("a.frag", FRAGMENT);
    make(&project, "glslc", "a.frag -o a.spv");
    project.miss_then_hit(&line("spirv-dis", "a.spv"));
    let on_terminal = |launcher: &str| {
        let mut script = project.command("script");
        script.args(["-qec", &format!("{launcher} spirv-dis a.spv"), "/dev/null"]);
        text(&script.output().unwrap().stdout)
    };
    assert!(on_terminal("").contains('\x1b'));
    assert_eq!(on_terminal(CLIENT), on_terminal(""));
}
