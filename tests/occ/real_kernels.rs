//! What kernels in use need beyond the core of their language.

use super::{OPENCL, assert_has};
use crate::support::{Project, text, tool};

/// It has no CUDA toolkit, whatever this machine has.
fn project() -> Project {
    Project::new().with_env("CUDA_HOME", "/nowhere")
}

#[test]
fn a_scalar_condition_chooses_between_vectors() {
    let project = project().with_pocl_for_spirv();
    project.write(
        "a.cl",
        "kernel void k(global float4 *o, global int3 *p, int n) {
            o[0] = n ? (float4)(1.0f) : (float4)(0.0f);
            p[0] = n > 2 ? (int3)(1, 2, 3) : (int3)(4);
            p[1] = p[2] < p[3];
        }",
    );
    let listing = project.occ(&format!("--src a.cl {OPENCL} --out -"));
    assert_has(&listing, &["Version: 1.0", "Construct %v4bool", "Construct %v3bool"]);
    assert_has(&project.occ(&format!("--src a.cl {OPENCL} --test")), &[": loaded"]);
}

#[test]
fn asm_is_a_keyword_for_ptx_unless_the_kernel_has_it_as_a_name() {
    let project = project();
    let kernel = |body| format!("kernel void k(global uint *o) {{ {body} }}");
    project.write(
        "a.cl",
        kernel(r#"uint n; asm volatile("mov.u32 %0, %%laneid;" : "=r"(n)); atomic_add(o, n);"#),
    );
    assert_has(&project.occ("--src a.cl --target ptx --out -"), &["%laneid"]);
    project.refuses("--src a.cl --target host", "'asm'");
    project.write("a.cl", kernel("uint asm = 7; *o = asm;"));
    project.occ("--src a.cl --target ptx");
}

#[test]
fn intrinsics_and_halves_pass_the_assembler_with_our_header_and_with_the_toolkits() {
    let project = project();
    project.write("a.cu", include_str!("intrinsics.cu"));
    let instructions = [
        "mul24.lo.u32",
        "%clock64",
        "cvt.rmi.s32.f32",
        "fma.rp.f32",
        "sad.s32",
        "dp4a.s32.s32",
        "activemask",
        "match.any.sync.b64",
        "redux.sync.min.u32",
        "fma.rn.f16",
    ];
    let with_ptxas = format!("--cuda-sdk {} --cuda-sass a.sass", tool("cuda"));
    project.occ(&format!("--src a.cu {with_ptxas} -- -arch=sm_86"));
    assert_has(&text(&project.read("a.ptx")), &instructions);
    project.refuses("--src a.cu --sub-target sm_75", "__reduce_min_sync");

    project.write("b.cu", include_str!("toolkit.cu"));
    project.refuses("--src b.cu --sub-target sm_86", "'cuda_fp8.h' file not found");
    let line = format!("--src b.cu --sub-target sm_86 -v --cuda-sdk {}", tool("nvcc"));
    assert_has(&project.occ(&line), &["b.cu: miss"]);
    assert_has(&project.occ(&line), &["b.cu: hit"]);
    assert_has(&text(&project.read("b.ptx")), &[&instructions[..], &["wmma.mma.sync"]].concat());
    project.external(&format!("{} -arch sm_86 b.ptx", tool("cuda/bin/ptxas")));
}

#[test]
fn nvrtcs_options_are_taken() {
    let project = project();
    project.write("inc/n.h", "float scaled(float x) { return x * N; }");
    project.write("a.cu", "extern \"C\" __global__ void k(float *p) { *p = scaled(*p) + p[1]; }");
    let ptx = |options: &str| {
        let always = "--include-path=inc --pre-include n.h --define-macro=N=3 \
                      --device-as-default-execution-space --std c++14 --restrict --prec-div=false";
        project.occ(&format!("--src a.cu --out - -- {always} {options}"))
    };
    assert_has(&ptx("--fmad=false -fmad true"), &[".target sm_50", "fma.rn.f32"]);
    assert_has(
        &ptx("--gpu-architecture=compute_80 --maxrregcount=32 --fmad=false --ftz=true -lineinfo"),
        &[".target sm_80", ".maxnreg 32", "mul.rn.ftz.f32", ".loc"],
    );
    project.refuses("--src a.cu -- --fmad=perhaps", "expected true or false");
    project.refuses("--src a.cu -- -rdc=true", "unknown option -rdc=true");
}
