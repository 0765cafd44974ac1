//! SPIR, and SPIR-V for OpenCL.

use super::{OPENCL, SCALE, assert_has};
use crate::support::Project;

#[test]
fn pocl_loads_spir_and_spirv_and_refuses_what_is_damaged() {
    let project = Project::new();
    project.write("a.cl", SCALE);
    let printed = project.occ("--src a.cl --test -vv");
    assert_has(
        &printed,
        &[
            "kernel scale [#args: 2]\n  0: 4 bytes, global\n  1: 4 bytes\n",
            "OpenCL device",
            ": loaded",
        ],
    );
    assert_has(
        &project.occ("--src a.cl --out -"),
        &["spir_kernel void @scale(float addrspace(1)*"],
    );
    project.write("cut.bc", &project.read("a.bc")[..200]);
    project.fail(&["--test-bin", "cut.bc", "info"]);
    project.refuses("--test-bin a.cl", "this is not SPIR");
    project.refuses("--src a.cl --target spirv", "clspv was not found");
    let project = project.with_pocl_for_spirv();
    assert_has(&project.occ(&format!("--src a.bc {OPENCL} --test")), &[": loaded"]);
    project
        .with_env("OCL_ICD_VENDORS", "/none")
        .refuses("--test-bin a.spv", "no OpenCL driver is present");
}

#[test]
fn each_capability_decides_what_a_kernel_may_use() {
    let project = Project::new();
    let wide = "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n";
    for (head, body, without, with, sign) in [
        (
            "",
            "double d = *p; *p = d * d;",
            "--no-double",
            "--no-double --with-double",
            "OpCapability Float64",
        ),
        (wide, "atom_add(p, 1);", "", "--64-bit-atomics", "OpAtomicIAdd"),
        ("", "atom_max(p, 1);", "--64-bit-atomics", "--ext-64-bit-atomics", "OpAtomicSMax"),
        ("", "atom_min(p, 1);", "-- -w", "--ext-64-bit-atomics -- -w", "OpAtomicSMin"),
        (
            "",
            "atom_or(p, 1);",
            "-- -Wno-incompatible-pointer-types",
            "--ext-64-bit-atomics",
            "OpAtomicOr",
        ),
        (
            "#ifndef cl_khr_subgroups\n#error\n#endif\n",
            "*p = sub_group_reduce_add(*p);",
            "--cl-std 2.0",
            "--cl-std 2.0 --sub-groups",
            "OpGroupIAdd",
        ),
        ("", "long *generic_pointer = p;", "", "--cl-std 3.0", "OpSource OpenCL_C 300000"),
        (
            "kernel void both(read_write image2d_t i) {}\n",
            "",
            "--cl-std 3.0 --image-rw sw",
            "--cl-std 3.0",
            "ReadWrite",
        ),
        (
            "",
            "*p = 77 / FLOOR_COMPUTE_INFO_SIMD_WIDTH_16;",
            "--sub-groups",
            "--sub-groups --simd-width 16",
            " 77",
        ),
        ("", "*p = 78 * FLOOR_COMPUTE_INFO_TYPE_CPU;", "", "--sub-target opencl-cpu", " 78"),
        ("", "*p = 79 * FLOOR_COMPUTE_PARAM_WORKAROUND;", "", "--workarounds", " 79"),
        ("", "int unused;", "--warnings -- -Werror", "-- -Werror", "OpEntryPoint"),
    ] {
        project.write("a.cl", format!("{head}kernel void k(global long *p) {{ {body} }}"));
        project.refuses(
            &format!("--src a.cl {OPENCL} {without}"),
            if body.starts_with("atom_") { "--64-bit-atomics" } else { "error" },
        );
        assert_has(&project.occ(&format!("--src a.cl {OPENCL} --out - {with}")), &[sign]);
    }
}

#[test]
fn build_and_translator_options_shape_valid_spirv() {
    let project = Project::new();
    project.write("a.cl", "#include <assert.h>\nkernel void k(global float *p, int n) {\n  assert(n > 0);\n  global int *loose = p;\n  *p = p[1] * p[2] + p[n + 1];\n}");
    let text = |flags: &str| project.occ(&format!("--src a.cl {OPENCL} --spirv-text - {flags}"));
    let plain = text("");
    for (flags, sign) in [
        ("--assert", "printf"),
        ("--emit-debug-info", "OpLine"),
        ("-- -g", "OpLine"),
        ("-- -cl-opt-disable", "Function\n"),
        ("-- -cl-fast-relaxed-math", "FPFastMathMode"),
        ("-- -triple spir-unknown-unknown", "Physical32"),
        ("-- --spirv-max-version=1.4", "; Version: 1.4"),
        ("-- --spirv-ext=+SPV_KHR_no_integer_wrap_decoration", "NoSignedWrap"),
        ("--spirv-fp-contract=off", "ContractionOff"),
        ("-- --spirv-replace-fmuladd-with-ocl-mad=false", "OpFMul"),
    ] {
        assert!(text(flags).matches(sign).count() > plain.matches(sign).count(), "{flags}");
        project.external("spirv-val a.spv");
    }
    project.refuses(
        &format!("--src a.cl {OPENCL} -- --spirv-preserve-auxdata"),
        "llvm-spirv does not know this",
    );
    project.refuses(&format!("--src a.cl {OPENCL} -- --spirv-ext=+SPV_NO_such"), "SPV_NO_such");
    project.write("t.clcpp", "template <class T> T twice(T x) { return x + x; }\nkernel void k(global int *p) { *p = twice(*p); }");
    assert_has(&project.occ(&format!("--src t.clcpp {OPENCL} --out -")), &["_Z5twiceIiET_S0_"]);
}

/// clspv cannot be had here. This one writes whichever module its source holds.
const CLSPV: &str = r#"#include <stdio.h>
int main(int count, char **words) {
    if (count < 4) return 0;
    fprintf(stderr, "%s %s\n", words[1], words[2]);
    FILE *in = fopen(words[count - 3], "r"), *out = fopen(words[count - 1], "w");
    for (int c; (c = fgetc(in)) != EOF;) fputc(c, out);
}"#;

#[test]
fn what_clspv_makes_is_validated() {
    let project = Project::new().with_stand_in("clspv", CLSPV);
    project.write("a.comp", super::COMPUTE);
    project.external("glslc a.comp -o valid.cl");
    project.occ("--src valid.cl --target spirv");
    assert_eq!(project.read("valid.spv"), project.read("valid.cl"));
    project.write("text.cl", SCALE);
    project.refuses(
        "--src text.cl --target spirv --vulkan-std 1.2",
        "--cl-std=CL1.2 --spv-version=1.5",
    );
}

#[test]
fn the_later_of_two_warning_flags_wins() {
    let project = Project::new();
    project.write("a.cl", format!("#warning mind\n{SCALE}"));
    project.occ("--src a.cl -- -Werror -Wno-error");
    project.refuses("--src a.cl -- -Wno-error -Werror", "error: mind");
}
