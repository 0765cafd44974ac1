//! nvcc and its steps, ptxas, and the device code of clang and hipcc. None of them needs a GPU.

use super::subjects::{Subject::*, value};
use crate::support::{CLIENT, Effect, Project, text, tool};
use bstr::{BString, ByteSlice};

const KERNELS: &str = "#include \"value.h\"\n\
    namespace { __global__ void hidden(int *o) { *o = 2; } }\n\
    __global__ void open(int *o) { int unused; *o = VALUE; } // one\n\
    void launch(int *o) { hidden<<<1, 1>>>(o); }\n";
const SM_80: &str = "-gencode arch=compute_80,code=sm_80";
const SM_90: &str = "--generate-code=arch=compute_90,code=[compute_90,sm_90]";

fn line(program: &str, args: &str) -> Vec<String> {
    let program = tool(&format!("nvcc/bin/{program}"));
    [program].into_iter().chain(args.split_whitespace().map(String::from)).collect()
}

/// For a source that does without the runtime's header, which takes most of a small compile.
fn quick(args: &str) -> Vec<String> {
    line("nvcc", &format!("-D__CUDA_RUNTIME_H__ {args}"))
}

/// An object names the temporary file that it was compiled from, and that has nvcc's process id.
fn without_process_id(mut effect: Effect) -> Effect {
    for content in effect.files.values_mut().flatten() {
        for start in Vec::from_iter(content.find_iter("tmpxft_")) {
            content[start + 7..start + 15].fill(b'0');
        }
    }
    effect
}

impl Project {
    /// It must do as the bare compiler does. Returns how many hits and misses it took.
    #[track_caller]
    fn hits_and_misses(&self, line: &[String]) -> [u64; 2] {
        let counts = || ["hits", "misses"].map(|name| self.counter(name));
        let before = counts();
        let bare = self.effect_of(self.command(&line[0]).args(&line[1..]));
        let cached = self.effect_of(self.command(CLIENT).args(line));
        assert_eq!(without_process_id(cached), without_process_id(bare), "{line:?}");
        let after = counts();
        [after[0] - before[0], after[1] - before[1]]
    }

    #[track_caller]
    fn assert_whole_hit(&self, line: &[String]) {
        assert_eq!(self.hits_and_misses(line), [1, 0], "{}", self.succeed(&["explain"]));
    }
}

#[test]
fn an_object_hits_and_after_a_comment_edit_only_the_preprocessor_runs() {
    let mut project = Project::new();
    project.write("a.cu", KERNELS);
    project.write("value.h", value(1));
    let compile = line("nvcc", &format!("{SM_80} -c a.cu -MD"));
    assert_eq!(project.hits_and_misses(&compile), [0, 5]);
    project.write("a.cu", KERNELS.replace("// one", "/* two */"));
    assert_eq!(project.hits_and_misses(&compile), [4, 1]);

    let words: Vec<&str> = compile.iter().map(String::as_str).collect();
    project.succeed(&words);
    project.assert_counts([5, 6, 0]);
    project.env.insert("SHADERCACHE_RECHECK".into(), "100%".into());
    project.succeed(&words);
    assert_eq!(["rechecks", "recheck_failures"].map(|name| project.counter(name)), [5, 0]);

    project.env.clear();
    let with_new_target = line("nvcc", &format!("{SM_80} {SM_90} -c a.cu -MD"));
    assert_eq!(project.hits_and_misses(&with_new_target), [3, 4]);
}

#[test]
fn the_host_step_follows_its_headers_its_options_and_the_device_code() {
    let project = Project::new();
    project.write("real/other.h", "");
    project.link("out", "real");
    let source = |number| format!("__global__ void k(int *o) {{ *o = {number}; }}\n");
    project.write("a.cu", source(1));
    let compile = |flags: &str| line("nvcc", &format!("{SM_80} -c a.cu -o out/a.o -Iinc {flags}"));
    assert_eq!(project.hits_and_misses(&compile("")), [0, 5]);
    project.assert_whole_hit(&compile(""));
    assert_eq!(project.hits_and_misses(&compile("-Xcompiler -fPIC")), [3, 2]);
    // Only the host compiler's last run reads this header.
    let header = "#include_next <fatbinary_section.h>\nint added = 1;\n";
    project.write("inc/fatbinary_section.h", header);
    assert_eq!(project.hits_and_misses(&compile("")), [3, 2]);
    project.write("a.cu", source(2));
    assert_eq!(project.hits_and_misses(&compile("")), [0, 5]);
}

#[test]
fn two_objects_of_a_source_without_external_symbols_can_be_linked() {
    let project = Project::new();
    project.write("a.cu", "static __global__ void k() {}\n");
    let status =
        |line: Vec<String>| project.command(CLIENT).args(line).output().unwrap().status.code();
    for name in ["one", "two"] {
        assert_eq!(status(line("nvcc", &format!("{SM_80} -dc a.cu -o {name}.o"))), Some(0));
    }
    assert_eq!(status(line("nvcc", &format!("{SM_80} -dlink one.o two.o -o both.o"))), Some(0));
}

#[test]
fn a_new_target_compiles_only_that_target() {
    let project = Project::new();
    project.write("a.cu", Nvcc.source(&value(1)));
    assert_eq!(project.hits_and_misses(&quick(&format!("-fatbin a.cu {SM_90}"))), [0, 3]);
    let both = quick(&format!("-fatbin a.cu {SM_80} {SM_90}"));
    assert_eq!(project.hits_and_misses(&both), [2, 3]);
    project.assert_whole_hit(&both);
}

#[test]
fn a_result_that_was_made_from_cached_steps_follows_their_programs() {
    let project = Project::new();
    // Only nvcc and ptxas are copies, and nvcc finds all else through links beside itself.
    let toolkit = project.outside("toolkit");
    let at = |name: &str| toolkit.join(name).to_str().unwrap().to_owned();
    for name in ["bin/nvcc", "bin/nvcc.profile", "bin/ptxas"] {
        project.install(&tool(&format!("nvcc/{name}")), &at(name));
    }
    for name in ["include", "lib", "nvvm"] {
        let target = tool(&format!("nvcc/targets/x86_64-linux/{name}"));
        project.link(&at(&format!("targets/x86_64-linux/{name}")), &target);
    }
    let mut compile = quick("-cubin -arch=sm_80 a.cu");
    compile[0] = at("bin/nvcc");
    for (comment, expected) in [("// one", [0, 3]), ("// two", [2, 1])] {
        project.write("a.cu", Nvcc.source(&value(1)) + comment);
        assert_eq!(project.hits_and_misses(&compile), expected);
    }
    let longer = [project.read(at("bin/ptxas")), vec![0]].concat();
    let longer = project.write(project.outside("ptxas"), longer);
    project.install(longer.to_str().unwrap(), &at("bin/ptxas"));
    assert_eq!(project.hits_and_misses(&compile), [1, 2]);
}

#[test]
fn each_phase_gives_nvccs_own_files_warnings_and_errors() {
    let project = Project::new();
    project.write("src/a.cu", Nvcc.source("#include <value.h>\nstatic int unused;"));
    project.write("my headers/value.h", value(1));
    project.write("options.rsp", "-I\"my headers\"\r\n-arch sm_80\r\n");
    for args in [
        "-ptx -MD -MP",
        "--cubin -lineinfo --output-file=a.bin -MMD -MF deps -MT target",
        "-cubin -G",
        "-fatbin --threads 2",
    ] {
        let compile = quick(&format!("src/a.cu --options-file options.rsp {args}"));
        assert_ne!(project.hits_and_misses(&compile)[1], 0);
        project.assert_whole_hit(&compile);
    }
    // The first fails in cicc, and the second in ptxas.
    for body in ["undeclared;", "asm(\"nonsense;\");"] {
        project.write("b.cu", format!("__attribute__((global)) void k() {{ {body} }}"));
        let compile = quick("-cubin -arch=sm_80 b.cu");
        let [bare, cached] = [&compile[..], &[&[CLIENT.into()], &compile[..]].concat()]
            .map(|line| project.effect_of(project.command(&line[0]).args(&line[1..])));
        assert_ne!(bare.status, Some(0));
        let ending = |text: &BString| text.rsplit_str("_b.").next().unwrap().to_vec();
        assert_eq!((cached.status, ending(&cached.stderr)), (bare.status, ending(&bare.stderr)));
    }
}

#[test]
fn the_host_compiler_and_nvccs_variables_are_part_of_the_key() {
    let mut project = Project::new();
    let directives =
        "#if defined __clang__\n#define VALUE 1\n#elif !defined VALUE\n#define VALUE 2\n#endif";
    project.write("a.cu", Nvcc.source(directives));
    project.link("host/c++", "/usr/bin/g++");
    let compile = quick("-ptx -arch=sm_80 -ccbin host/c++ a.cu");
    let first = project.compare(&compile).0;
    project.assert_whole_hit(&compile);
    project.env.insert("NVCC_APPEND_FLAGS".into(), "-DVALUE=3".into());
    let second = project.compare(&compile).0;
    project.env.clear();
    project.link("host/c++", "/usr/bin/clang++-15");
    let third = project.compare(&compile).0;
    assert!(third.status == Some(0) && first != second && first != third, "{third:?}");

    project.env.insert("NVCC_APPEND_FLAGS".into(), "-DVALUE=$NUMBER".into());
    project.compare(&compile);
    assert_eq!(project.counter("uncacheable"), 1);
}

#[test]
fn a_header_that_appears_in_a_new_folder_is_seen() {
    let project = Project::new();
    project.write("a.cu", Nvcc.source("#include <deep/down/value.h>"));
    project.write("first/other.h", "");
    let compile = quick("-ptx -arch=sm_80 -Ifirst -Isecond a.cu");
    for (number, folder) in ["second", "first"].into_iter().enumerate() {
        project.write(format!("{folder}/deep/down/value.h"), value(number));
        assert_eq!(project.hits_and_misses(&compile), [0, 2]);
        project.assert_whole_hit(&compile);
    }
}

#[test]
fn the_date_is_not_stored_even_if_a_macro_pastes_its_name() {
    let project = Project::new();
    project
        .write("a.cu", Nvcc.source("#define JOIN(a, b) a##b\n#define VALUE JOIN(__TI, ME__)[7]"));
    assert!(
        project.command(CLIENT).args(quick("-ptx -arch=sm_80 a.cu")).status().unwrap().success()
    );
    assert_eq!(project.stats()["not_stored_reasons"]["the source uses the date or time"], 1);
}

#[test]
fn equal_headers_are_one_to_gcc_only_while_their_times_are_equal() {
    let project = Project::new();
    let header = "#pragma once\n#ifdef VALUE\n#undef VALUE\n#define VALUE 2\n#else\n#define VALUE 1\n#endif\n";
    project.write("a.cu", Nvcc.source("#include \"a.h\"\n#include \"b.h\""));
    let [first, second] = ["@1000", "@2000"].map(|time| {
        for (name, time) in [("a.h", "@1000"), ("b.h", time)] {
            project.write(name, header);
            assert!(project.command("touch").args(["-d", time, name]).status().unwrap().success());
        }
        project.compare(&quick("-ptx -arch=sm_80 a.cu")).0
    });
    assert_ne!(first, second);
}

#[test]
fn ptxas_hits_in_another_folder_and_follows_its_source() {
    let project = Project::new();
    let ptx = |name| {
        format!(".version 7.0\n.target sm_80\n.address_size 64\n.entry {name}() {{ ret; }}\n")
    };
    let compile = |folder: &str| line("ptxas", &format!("-arch=sm_80 -O3 {folder}/a.ptx"));
    project.write("one/a.ptx", ptx("first"));
    project.write("two/a.ptx", ptx("first"));
    project.miss_then_hit(&compile("one"));
    project.assert_whole_hit(&compile("two"));
    project.write("two/a.ptx", ptx("second"));
    project.miss_then_hit(&compile("two"));
}

#[test]
fn hipcc_and_clang_cache_a_code_object() {
    let project = Project::new();
    project.write(
        "a.hip",
        "#include <hip/hip_runtime.h>\n__global__ void k(int *o) { *o = threadIdx.x; }",
    );
    let project = project.with_env("HIP_PLATFORM", "amd");
    project.miss_then_hit(&["hipcc", "--genco", "--offload-arch=gfx900", "a.hip", "-o", "a.co"]);
    project.write("b.hip", ClangHip.source(&value(1)));
    let both = "clang++-15 --cuda-device-only --offload-arch=gfx900 --offload-arch=gfx1030 \
        -nogpuinc -nogpulib -c b.hip -o b.co";
    project.miss_then_hit(&Vec::from_iter(both.split_whitespace()));
}

#[test]
fn cmake_takes_it_as_the_cuda_compiler_launcher() {
    let project = Project::new();
    project.write("a.cu", "#include <value.h>\n__global__ void k(int *o) { *o = VALUE; }\n");
    project.write("include/value.h", value(1));
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.25)\nproject(a CUDA)\nadd_library(a OBJECT a.cu)\n\
         target_include_directories(a PRIVATE include)\n",
    );
    let run = |program: &str, args: &[&str]| {
        let output = project.command(program).args(args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        text(&output.stdout)
    };
    let compiler = format!("-DCMAKE_CUDA_COMPILER={}", tool("nvcc/bin/nvcc"));
    let launcher = format!("-DCMAKE_CUDA_COMPILER_LAUNCHER={CLIENT}");
    // The last spares it a trial build.
    let settings = ["-DCMAKE_CUDA_ARCHITECTURES=80", "-DCMAKE_CUDA_COMPILER_FORCED=ON"];
    run("cmake", &[&["-Bbuild", &compiler, &launcher], &settings[..]].concat());
    run("make", &["-Cbuild"]);
    run("make", &["-Cbuild", "clean", "all"]);
    project.assert_counts([1, 5, 0]);
    project.write("include/value.h", value(2));
    assert!(run("make", &["-Cbuild"]).contains("Building CUDA object"));
    project.assert_counts([1, 10, 0]);
}
