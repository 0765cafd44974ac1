//! `shadercache batch`.

use crate::support::{CLIENT, Project, text, tool};
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::{Duration, SystemTime};

const TINTED: &str = "#version 310 es\nprecision highp float;\n#include \"tint.h\"\n\
    layout(location = 0) out vec4 colour;\nvoid main() { colour = vec4(TINT, A, B, 1.0); }\n";
const PLAIN: &str = "#version 310 es\nvoid main() { gl_Position = vec4(1.0); }\n";
const HLSL: &str = "float4 red() : SV_Target { return float4(1, 0, 0, N); }\n\
    float4 blue() : SV_Target { return float4(0, 0, 1, N); }\n";
const MANIFEST: &str = "[defaults]\ncompiler = 'glslc'\ninclude = ['inc']\n\n\
    [[shader]]\nsource = 'a.frag'\nmatrix = { A = [0, 1], B = [2, 3] }\n\n[[shader]]\nsource = 'b.vert'\n";
const COUNTS: [&str; 4] = ["hits", "compiled", "failed", "written"];

fn shaders() -> Project {
    let project = Project::new();
    for (name, content) in [
        ("m.toml", MANIFEST),
        ("a.frag", TINTED),
        ("b.vert", PLAIN),
        ("inc/tint.h", "#define TINT 0.5\n"),
    ] {
        project.write(name, content);
    }
    project
}

fn counts(summary: &str) -> [u64; 4] {
    let summary: Value = serde_json::from_str(summary).unwrap();
    COUNTS.map(|name| summary[name].as_u64().unwrap())
}

#[track_caller]
fn batch(project: &Project, args: &[&str]) -> [u64; 4] {
    counts(&project.succeed(&[&["batch", "--json"], args].concat()))
}

/// `line` ends with the flag that names the output.
#[track_caller]
fn assert_made_by(project: &Project, output: &str, line: &str) {
    let (words, expected) = (Vec::from_iter(line.split(' ')), project.outside("expected"));
    let ran = project.command(words[0]).args(&words[1..]).arg(&expected).output().unwrap();
    assert!(ran.status.success(), "{}", text(&ran.stderr));
    assert!(project.read(output) == std::fs::read(expected).unwrap(), "{output}");
}

fn backdate(project: &Project, name: &str) -> SystemTime {
    let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 30);
    std::fs::File::open(project.path(name)).unwrap().set_modified(long_ago).unwrap();
    long_ago
}

#[test]
fn outputs_are_the_compilers_and_stay_untouched_while_equal() {
    for cold in ["0", "1"] {
        let project = shaders().with_env("SHADERCACHE_COLD", cold);
        assert_eq!(batch(&project, &["m.toml"]), [0, 5, 0, 5]);
        assert_made_by(&project, "out/a.frag.A_1.B_2.spv", "glslc -Iinc -DA=1 -DB=2 a.frag -o");
        let long_ago = backdate(&project, "out/a.frag.A_1.B_2.spv");
        project.write("out/b.vert.spv", "damaged");
        assert_eq!(batch(&project, &["m.toml"]), [5, 0, 0, 1]);
        project.write("inc/tint.h", "#define TINT 0.5 // the same\n");
        assert_eq!(batch(&project, &["m.toml"]), [1, 4, 0, 0]);
        assert_eq!(
            project.path("out/a.frag.A_1.B_2.spv").metadata().unwrap().modified().unwrap(),
            long_ago
        );
    }
}

#[test]
fn every_back_end_builds_in_one_manifest() {
    let project = shaders();
    let dxc = tool("dxc/bin/dxc");
    project.write("c.hlsl", HLSL);
    project.write("k.cl", "kernel void fill(global int *out) { *out = N; }\n");
    project.write(
        "m.toml",
        format!(
            "defaults.defines.N = 1\n\
             [[shader]]\nsource = 'c.hlsl'\nstage = 'frag'\nentry = ['red', 'blue']\n\
             [[shader]]\nsource = 'k.cl'\ntarget = ['spir', 'spirv:opencl', 'ptx:sm_86', 'host']\n\
             [[shader]]\nsource = 'b.vert'\ncompiler = 'glslangValidator'\n\
             [[shader]]\nsource = 'c.hlsl'\ncompiler = '{dxc}'\nstage = 'ps_6_0'\nentry = 'red'\n\
             target = 'spirv'\noutput = 'dxc/{{stem}}_{{entry}}.{{ext}}'\n"
        ),
    );
    assert_eq!(batch(&project, &["m.toml"]), [0, 8, 0, 8]);
    assert_made_by(&project, "out/b.vert.spv", "glslangValidator -V -DN=1 b.vert -o");
    assert_made_by(
        &project,
        "out/dxc/c_red.spv",
        &format!("{dxc} -T ps_6_0 -spirv -E red -DN=1 c.hlsl -Fo"),
    );
    assert!(text(&project.read("out/k.cl.ptx_sm_86.ptx")).contains(".target sm_86"));
    assert!(project.read("out/k.cl.host.o").starts_with(b"\x7fELF"));
    assert_ne!(project.read("out/c.hlsl.red.spv"), project.read("out/c.hlsl.blue.spv"));
    assert_eq!(batch(&project, &["m.toml"]), [8, 0, 0, 0]);
}

#[test]
fn shadermake_lines_build_with_either_compiler() {
    let project = Project::new();
    project.write("s/c.hlsl", HLSL);
    project.write("s/shaders.cfg", "// colours\r\nc.hlsl -T ps -E {red,blue} -D N={0,1}\r\n");
    for compiler in [vec![], vec!["--compiler", &tool("dxc/bin/dxc")]] {
        assert_eq!(
            batch(&project, &[&["s/shaders.cfg", "-o", "built"], &compiler[..]].concat()),
            [0, 4, 0, 4]
        );
    }
    let names =
        std::fs::read_dir(project.path("built")).unwrap().map(|file| file.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_str().unwrap().starts_with("c_red_")).count(), 2);
}

#[test]
fn errors_stop_nothing_and_equal_jobs_compile_once() {
    let project = shaders();
    project.write("inc/tint.h", "#if A\n#error no A\n#endif\n#define TINT 0.5\n");
    let more =
        "[[shader]]\nsource = 'b.vert'\noutput = 'twin.spv'\n[[shader]]\nsource = 'gone.vert'\n";
    project.write("m.toml", [MANIFEST, more].concat());
    let ran = project.run(&["batch", "m.toml", "--json", "--stamp", "stamp"]);
    let (summary, errors) = (text(&ran.stdout), text(&ran.stderr));
    assert_eq!((ran.status.code(), counts(&summary)), (Some(1), [1, 3, 3, 4]));
    assert_eq!(errors.matches("'#error' : no A").count(), 1, "{errors}");
    assert!(
        errors
            .contains("m.toml:5: failed to make out/a.frag.A_1.B_3.spv from a.frag -DA=1 -DB=3\n"),
        "{errors}"
    );
    let failure = &serde_json::from_str::<Value>(&summary).unwrap()["failures"][2];
    assert_eq!(
        (&failure["line"], &failure["log"]),
        (&14.into(), &"cannot read gone.vert\n".into())
    );
    assert!(!project.path("stamp").exists());
    assert_eq!(project.read("out/twin.spv"), project.read("out/b.vert.spv"));
}

#[test]
fn a_bad_manifest_is_refused_before_anything_runs() {
    let project = shaders();
    let limit = project.fail(&["batch", "m.toml", "--max-jobs", "4"]);
    assert_eq!(
        limit,
        "shadercache: m.toml:9: with these, the jobs pass the limit of 4 (--max-jobs)\n"
    );
    project.write("m.toml", [MANIFEST, "[[shader]]\nsource = 'b.vert'\n"].concat());
    assert_eq!(
        project.fail(&["batch", "m.toml"]),
        "shadercache: m.toml:11: out/b.vert.spv is also an output of line 9\n"
    );
    assert!(!project.path("out").exists() && !project.cache.exists());
}

#[test]
fn the_depfile_names_what_was_read_and_drives_ninja() {
    let project = shaders();
    let rule = format!(
        "rule batch\n  command = {CLIENT} batch m.toml --stamp $out --depfile deps\n  depfile = deps\nbuild stamp: batch\n"
    );
    project.write("build.ninja", rule);
    let ninja_works =
        || !text(&project.command("ninja").output().unwrap().stdout).contains("no work");
    project.write("inc/tint.h", "#include \"old one.h\"\n");
    project.write("inc/old one.h", "#define TINT 0.1\n");
    assert_eq!([ninja_works(), ninja_works()], [true, false]);
    project.write("inc/old one.h", "#define TINT 0.2\n");
    assert!(ninja_works());

    project.write("inc/tint.h", "#define TINT 0.3\n");
    for expected in [[1, 4, 0, 4], [5, 0, 0, 0]] {
        assert_eq!(batch(&project, &["m.toml"]), expected);
        let rule = text(&project.read("out/m.toml.d")).replace("\\\n", "");
        assert!(rule.starts_with("out/a.frag.A_0.B_2.spv out/"), "{rule}");
        assert!(
            rule.ends_with("out/b.vert.spv:   m.toml   a.frag   b.vert   inc/tint.h\n"),
            "{rule}"
        );
    }
}

#[test]
fn a_batch_builds_without_the_cache() {
    for (name, value) in [("SHADERCACHE_DISABLE", "1"), ("SHADERCACHE_DIR", "/dev/null/cache")] {
        let project = shaders().with_env(name, value);
        project.write("m.toml", "[[shader]]\nsource = 'b.vert'\n[[shader]]\nsource = 'b.vert'\ncompiler = 'glslc'\noutput = 'own'");
        assert_eq!(batch(&project, &["m.toml"]), [0, 2, 0, 2]);
        assert_made_by(&project, "out/own", "glslc b.vert -o");
        assert!(!project.cache.exists());
    }
}

#[test]
fn a_terminal_gets_a_progress_bar() {
    let project = shaders().with_env("TERM", "xterm");
    let line = format!("{CLIENT} batch m.toml");
    let shown = text(
        &project.command("script").args(["-qec", &line, "/dev/null"]).output().unwrap().stdout,
    );
    assert!(shown.contains(" 1/5") && shown.contains("5 jobs in"), "{shown}");
    assert_eq!(project.run(&["batch", "m.toml"]).stderr, b"");
}

#[test]
fn the_tools_of_the_launcher_get_their_own_spelling() {
    let project = shaders();
    project.write("k.cl", "kernel void fill(global int *out) { *out = N; }\n");
    project.succeed(&["glslc", "b.vert", "-o", "b.spv"]);
    let tables = [
        "source = 'k.cl'\ncompiler = 'clang-15'\ntarget = 'spir64'",
        "source = 'b.spv'\ncompiler = 'spirv-opt'\nargs = ['-O']",
        "source = 'b.spv'\ncompiler = 'spirv-cross'\ntarget = 'msl'",
    ];
    project.write(
        "m.toml",
        format!("defaults.defines.N = 1\n[[shader]]\n{}", tables.join("\n[[shader]]\n")),
    );
    assert_eq!(batch(&project, &["m.toml"]), [0, 3, 0, 3]);
    assert_made_by(&project, "out/k.cl.bc", "clang-15 --target=spir64 -emit-llvm -c -DN=1 k.cl -o");
    assert_made_by(&project, "out/b.spv.spv", "spirv-opt -O b.spv -o");
    assert_made_by(&project, "out/b.spv.metal", "spirv-cross --msl b.spv --output");
    assert_eq!(batch(&project, &["m.toml"]), [3, 0, 0, 0]);
}

#[test]
fn shadermake_lines_get_halves_and_keep_their_entry_points_name() {
    let project = Project::new();
    project.write(
        "c.hlsl",
        "RWBuffer<float> o;\n[numthreads(1, 1, 1)] void blur() { o[0] = float16_t(o[1]); }\n",
    );
    project.write("c.cfg", "c.hlsl -T cs -E blur -O0\n");
    for compiler in [tool("dxc/bin/dxc"), tool("slang/slangtorch/bin/slangc")] {
        assert_eq!(batch(&project, &["c.cfg", "--compiler", &compiler]), [0, 1, 0, 1]);
        let listing =
            project.command(tool("shaderc/bin/spirv-dis")).arg("out/c_blur.spirv").output();
        let listing = text(&listing.unwrap().stdout);
        assert!(
            listing.lines().any(|line| line.contains("OpEntryPoint") && line.contains("\"blur\""))
        );
    }
    assert_eq!(project.counter("uncacheable"), 0);
}

#[test]
fn a_job_that_runs_uncached_is_counted_and_explained_and_names_its_headers() {
    let project = Project::new();
    project.write("k.cl", "#include \"n.h\"\nkernel void fill(global int *out) { *out = N; }\n");
    project.write("n.h", "#define N 1\n");
    let table = "source = 'k.cl'\ncompiler = 'clang-15'\ntarget = 'spir64'\ndefines.T = '__DATE__'";
    project.write("m.toml", format!("[[shader]]\n{table}"));
    assert_eq!(batch(&project, &["m.toml"]), [0, 1, 0, 1]);
    project.assert_counts([0, 0, 1]);
    assert!(project.succeed(&["explain", "k.cl"]).contains("a clock macro"));
    let rule = text(&project.read("out/m.toml.d"));
    assert!(rule.contains("n.h") && rule.contains("/opencl-c-base.h"), "{rule}");
    assert!(!rule.contains(".so"), "{rule}");
}

#[test]
fn an_output_that_its_compiler_compares_is_no_input() {
    let project = shaders();
    let wrapper = project.script("compare", "cmp -s $1 $3 || cp $1 $3");
    project.write("m.toml", format!("[[shader]]\nsource = 'b.vert'\ncompiler = '{wrapper}'"));
    assert_eq!([batch(&project, &["m.toml"])[3], batch(&project, &["m.toml"])[3]], [1, 0]);
    let rule = text(&project.read("out/m.toml.d")).replace("\\\n", "");
    assert_eq!(rule, format!("out/b.vert.o:   m.toml   {wrapper}   b.vert\n"));
}

#[test]
fn one_interrupt_ends_a_batch_of_slow_jobs_in_silence() {
    use crate::support::processes::{signal, wait_until};
    let project = Project::new();
    project.write("a.cl", crate::launcher::fork_server::ENDLESS);
    let table = "source = 'a.cl'\ncompiler = 'clang-15'\ntarget = 'spir64'\nargs = ['-O0']";
    project
        .write("m.toml", format!("[[shader]]\n{table}\nmatrix.N = {:?}", Vec::from_iter(0..500)));
    let running = project.client(&["batch", "m.toml"]).stderr(Stdio::piped()).spawn().unwrap();
    let files = || std::fs::read_dir(project.path("out")).map_or(0, Iterator::count);
    wait_until("a temporary file", || files() > 0);
    signal(running.id(), rustix::process::Signal::TERM);
    let ended = running.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), text(&ended.stderr), files()), (None, String::new(), 0));
}

#[test]
fn a_miss_of_a_pipeline_is_explained_by_its_output() {
    let project = shaders();
    project.write("m.toml", "[[shader]]\nsource = 'b.vert'\n");
    batch(&project, &["m.toml"]);
    project.succeed(&["--src", "b.vert", "--out", "own.spv", "--", "-DOWN"]);
    assert!(project.succeed(&["explain", "out/b.vert.spv"]).contains("no earlier compile"));
    assert!(project.succeed(&["explain", "own.spv"]).contains("-DOWN was added"));
}

#[test]
fn a_batch_builds_while_the_daemon_is_stopped() {
    use crate::support::processes::signal;
    let project = shaders();
    project.write(
        "m.toml",
        [MANIFEST, "[[shader]]\nsource = 'b.vert'\noutput = 'twin'\n"]
            .concat()
            .replace("compiler = 'glslc'\n", ""),
    );
    let daemon = project.daemon_pid();
    signal(daemon, rustix::process::Signal::STOP);
    let ran = project.run(&["batch", "m.toml"]);
    signal(daemon, rustix::process::Signal::CONT);
    assert!(ran.status.success(), "{}", text(&ran.stderr));
    assert_eq!(project.read("out/twin"), project.read("out/b.vert.spv"));
}

struct Watching(Child);

impl Drop for Watching {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn a_watch_rebuilds_just_what_a_saved_file_affects() {
    let project = shaders();
    let mut command = project.client(&["batch", "m.toml", "--watch", "--json"]);
    let mut watch = Watching(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let (lines, (sender, rounds)) =
        (BufReader::new(watch.0.stdout.take().unwrap()).lines(), std::sync::mpsc::channel());
    std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
    let next_round = || counts(&rounds.recv_timeout(Duration::from_secs(120)).unwrap());
    let save = |name: &str, content: &str| {
        std::fs::rename(project.write("saving", content), project.path(name)).unwrap();
        next_round()
    };
    assert_eq!(next_round(), [0, 5, 0, 5]);
    assert_eq!(save("inc/tint.h", "#define TINT 0.1\n"), [0, 4, 0, 4]);
    assert_eq!(save("b.vert", "broken"), [0, 0, 1, 0]);
    project.succeed(&["stop"]);
    assert_eq!(save("b.vert", PLAIN), [1, 0, 0, 0]);
    // A new header beside the source hides the one in the include folder.
    assert_eq!(save("tint.h", "#include \"later.h\"\n"), [0, 0, 4, 0]);
    assert_eq!(save("inc/later.h", "#define TINT 0.2\n"), [0, 4, 0, 4]);
    assert_eq!(save("m.toml", &MANIFEST.replace("[2, 3]", "[2, 3, 4]")), [0, 2, 0, 2]);
    std::fs::rename(project.path("out"), project.path("gone")).unwrap();
    assert_eq!(next_round(), [7, 0, 0, 7]);
    project.delete("out/b.vert.spv");
    assert_eq!(next_round(), [1, 0, 0, 1]);
    // No notification comes for a link's target, nor for a folder that is yet to be made.
    project.write(project.outside("far/b.vert"), PLAIN.replace("1.0", "2.0"));
    std::os::unix::fs::symlink("../far/b.vert", project.path("saving")).unwrap();
    std::fs::rename(project.path("saving"), project.path("b.vert")).unwrap();
    assert_eq!(next_round(), [0, 1, 0, 1]);
    assert_eq!(save("../far/b.vert", PLAIN), [1, 0, 0, 1]);
    assert_eq!(save("tint.h", "#include \"new/deep/tint.h\"\n"), [0, 0, 6, 0]);
    std::fs::create_dir_all(project.path("new/deep")).unwrap();
    assert_eq!(save("new/deep/tint.h", "#define TINT 0.3\n"), [0, 6, 0, 6]);
}
