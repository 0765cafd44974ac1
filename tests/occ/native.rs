//! PTX and host objects.

use super::{SCALE, assert_has};
use crate::support::{Project, repository, text, tool};

const BUSY: &str = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable
kernel void k(global half *out, constant float *weights, local long *scratch, read_only image2d_t image, sampler_t s) {
    atom_add(scratch, sub_group_reduce_add((long)get_local_id(0)));
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_fetch_add((global atomic_int *)out + 1, 1);
    out[0] = tanh(out[1]) + (half)native_exp(read_imagef(image, s, (float2)(weights[*scratch])).x);
    printf(\"%s %d\\n\", \"item\", (int)*scratch);
}";

impl Project {
    #[track_caller]
    fn assemble(&self, ptx: &str, sm: &str) {
        self.external(&format!("{} -O0 -arch={sm} {ptx} -o /dev/null", tool("cuda/bin/ptxas")));
    }
}

#[test]
fn ptxas_accepts_every_sm_and_every_part_of_the_built_in_library() {
    let project = Project::new();
    project.write("a.cl", SCALE);
    for sm in "50 52 53 60 61 62 70 72 73 75 80 82 86 87 89 90 90a 100a 101 103 120a 121".split(' ')
    {
        project.occ(&format!("--src a.cl --target ptx --sub-target sm_{sm}"));
        project.assemble("a.ptx", &format!("sm_{}", sm.replace("73", "72").replace("82", "80")));
    }
    // This ptxas does not read PTX 9.0.
    assert_has(
        &project.occ("--src a.cl --target ptx --sub-target sm_110 --out -"),
        &[".version 9.0\n.target sm_110"],
    );
    assert_has(
        &project.occ("--src a.cl --target ptx --ptx-version 85 --out -"),
        &[".version 8.5\n.target sm_50"],
    );
    project.write("busy.cl", BUSY);
    project.occ("--src busy.cl --target ptx --cl-std 2.0 --emit-debug-info");
    project.assemble("busy.ptx", "sm_50");
    assert_has(&text(&project.read("busy.ptx")), &[".loc", "busy.cl", "shfl.sync", "vprintf"]);
}

#[test]
fn cuda_flags_reach_the_ptx_and_the_real_assembler() {
    let project = Project::new();
    let ptx = |flags: &str| project.occ(&format!("--target ptx --out - {flags}"));
    project.write("a.cu", "#include <cuda_runtime.h>\n#include <stdint.h>\n#include <assert.h>
        extern \"C\" __global__ void k(float *p, uint32_t n) {
            __shared__ float s[64];
            assert(n);
            printf(\"%u\", n);
            s[threadIdx.x] = expf(p[0]) + __CUDA_ARCH__ + FLOOR_COMPUTE_INFO_HAS_IMAGE_DEPTH_COMPARE_SUPPORT;
            __syncthreads();
            atomicAdd(p, __shfl_down_sync(~0u, s[n], 1));
        }");
    let plain = ptx("--src a.cu");
    assert!(
        plain.contains("ld.shared.b32 \t%r")
            && !plain.contains("__assertfail")
            && !plain.contains(".maxnreg")
    );
    let shared_address =
        |ptx: &str| ptx.lines().find(|line| line.contains("ld.shared")).unwrap().contains("[%rd");
    assert!(!shared_address(&plain) && shared_address(&ptx("--src a.cu --cuda-no-short-ptr")));
    assert_has(
        &ptx("--src a.cu --assert --cuda-max-registers 24"),
        &["__assertfail", ".maxnreg 24"],
    );
    assert_ne!(ptx("--src a.cu --depth-compare hw"), plain);
    assert_eq!(ptx("--src a.cu --fubar-pch"), plain);
    project.occ(&format!(
        "--src a.cu --sub-target sm_80 --cuda-sass a.sass --cuda-sdk {}",
        tool("cuda")
    ));
    assert_has(&text(&project.read("a.sass")), &["code for sm_80", "Function : k", "BAR.SYNC"]);
    assert!(project.read("a.cubin").starts_with(b"\x7fELF"));
    project.refuses("--src a.cu --cuda-sass - --cuda-sdk /none", "ptxas is not at /none/bin/ptxas");
    // Pointers that live in memory keep the size that the front end gave them.
    project.write("b.cl", "kernel void k(global int *p, local int *a, local int *b) { local int *volatile both[] = {a, b}; *p = *both[*p]; }");
    assert!(shared_address(&ptx("--src b.cl")));
    project.refuses(
        "--src b.cl --target ptx --error-on-ptr-type-alloca",
        "a stack allocation of pointers remains in k",
    );
    project.refuses("--src b.cl --target host --error-on-alloca", "a stack allocation remains");
    // LLVM aborts on a short pointer to a structure that is passed by value.
    project.write("d.cl", "typedef struct { int a[16]; } S;\n__attribute__((noinline)) int f(S s, int i) { s.a[i] = 1; return s.a[3]; }
        kernel void k(global S *p) { p->a[0] = f(p[1], p->a[0]); }");
    project.occ("--src d.cl --target ptx");
    project.write("e.cu", "int plain() { return 1; }\n__global__ void k(int *p) { *p = plain(); }");
    project.refuses("--src e.cu", "__host__ function");
    project.occ("--src e.cu --fubar-pch -- -default-device");
    project.write("c.cl", "kernel void k(global long *p) { *p = (long)p; }");
    project.refuses("--src c.cl --target ptx --error-on-ptr-int-casts", "a cast between");
}

#[test]
fn every_tier_uses_its_own_instructions_and_links() {
    let project = Project::new();
    project.write("a.cl", "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\nkernel void k(global int16 *v, global half *h) { v[0] *= v[1]; h[0] += h[1]; }");
    let x86 = ["\tpmulld", "vpmulld\t", "%ymm", "%zmm", "%zmm"].map(|sign| ("x86", sign));
    let arm = ["fadd\ts", "fadd\th", "fadd\th", "fadd\th", "fadd\th", "fadd\th", "fadd\th"]
        .map(|sign| ("arm", sign));
    for (tier, (family, sign)) in (1..).zip(x86).chain((1..).zip(arm)) {
        let line = format!("--src a.cl --target host --sub-target {family}-{tier}");
        project.occ(&line);
        assert_has(&project.external("llvm-objdump-22 -d a.o"), &[sign]);
        project.external("ld.lld-22 -shared a.o -o a.so");
    }
    assert_has(&project.occ("--src a.cl --target host --out -"), &["k:", "pmulld"]);
}

#[test]
fn the_example_runs_a_kernel_with_barriers() {
    let (project, example) = (Project::new(), repository().join("examples/kernels"));
    project.succeed(&["--src", example.join("sum.cl").to_str().unwrap(), "--target", "host"]);
    let launcher = example.join("shadercache_host.c");
    let program = project.build_program(
        "run_sum",
        &example.join("run_sum.c"),
        &[launcher.to_str().unwrap(), "sum.o", "-lm"],
    );
    assert_eq!(
        project.external(&program),
        "group 0: 2016\ngroup 1: 6112\ngroup 2: 10208\ngroup 3: 14304\n"
    );
    project.succeed(&["--src", example.join("saxpy.cu").to_str().unwrap()]);
    project.assemble("saxpy.ptx", "sm_50");
}

#[test]
fn what_is_undefined_is_named_and_an_abort_of_llvm_costs_one_request() {
    let project = Project::new();
    project.write(
        "a.cl",
        "void elsewhere(void);\nkernel void k(global int *p) { elsewhere(); *p = get_fence(p); }",
    );
    for target in ["ptx", "host"] {
        let cause = "undefined for this target: get_fence (_Z9get_fencePv), elsewhere";
        project.refuses(&format!("--src a.cl --cl-std 2.0 --target {target}"), cause);
    }
    let module = |call: &str| {
        format!(
            "define ptx_kernel void @k(ptr %p) {{\n %v = call {call}\n store i32 %v, ptr %p\n ret void\n}}"
        )
    };
    project.write("abort.ll", module("i32 @llvm.amdgcn.workitem.id.x()"));
    project.write("fine.ll", module("i32 @llvm.nvvm.read.ptx.sreg.tid.x()"));
    let daemon = project.daemon_pid();
    project.refuses(
        "--src abort.ll --target ptx",
        "workitem.id.x\nshadercache: shadercache-llvm crashed",
    );
    project.occ("--src fine.ll --target ptx");
    project.assemble("fine.ptx", "sm_50");
    assert_eq!(project.daemon_pid(), daemon);
    assert!(!project.path("a.ptx").exists() && !project.path("abort.ptx").exists());
    project.refuses("--src fine.ll --target host", "llvm.nvvm.read.ptx.sreg.tid.x");
}
