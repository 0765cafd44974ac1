//! Results that run, and give the right numbers.

use super::OPENCL;
use crate::support::{Project, repository, tool};

/// What `tests/tools/run_kernels.c` gives work-item `i`.
fn input(i: i32) -> i32 {
    i * 7 - 100
}

/// A kernel of `suite.cl`, and its result for a work-item and its input.
type Expectation = (&'static str, fn(i32, i32) -> i32);

const SUITE: [Expectation; 24] = [
    ("ids", |i, _| i / 8 * 100 + i % 8 + 4 * 32),
    ("division", |_, x| x / 3 * 10 + x % 3),
    ("wide", |_, x| (((i64::from(x) << 40) / 1_000_003) >> 8) as i32),
    ("bits", |_, x| (x.leading_zeros() * 100 + x.count_ones()) as i32),
    ("rotation", |i, x| x.rotate_left(i as u32)),
    ("saturation", |_, x| (x + 100).min(127) + (x * 3).clamp(0, 255)),
    ("high_product", |_, x| ((i64::from(x) * 100_000 * 2_000_000_000) >> 32) as i32),
    ("sine", |_, x| (f64::from(x).sin() * 100.0).floor() as i32),
    ("power", |_, x| (f64::from(1.03f32).powi(x) * 10.0 + 0.25).floor() as i32),
    ("logarithm", |i, _| (f64::from(i + 2).ln() * 1e6).floor() as i32),
    ("rounding", |_, x| (f64::from(x) / 2.0).round_ties_even() as i32),
    ("halves", |_, x| 2 * x),
    ("half_storage", |_, x| x),
    ("vectors", |i, _| (0..4).map(|lane| input(i / 4 * 4 + 3 - lane) * (lane + 1)).sum()),
    ("geometry", |_, x| 3 - x),
    ("selection", |_, x| if x > 0 { x } else { 1 }),
    ("table", |i, x| [2, 3, 5, 7, 11, 13, 17, 19][i as usize % 8] * x),
    ("structure", |i, x| i % 8 + x + i),
    ("stack", |i, _| (0..=i).filter(|n| n % 9 == i % 8).sum()),
    ("branches", |i, x| [x, 5 - x, 5, 0][i as usize % 4]),
    ("exchange", |i, _| input(i ^ 7)),
    ("local_sum", |i, _| (0..8).map(|item| input(i / 8 * 8 + item)).sum()),
    ("histogram", |i, _| (0..32).filter(|n| n % 5 == i).count() as i32),
    ("wide_atomics", |i, _| *[64, 32].get(i as usize).unwrap_or(&0)),
];

impl Project {
    fn runner(&self, flags: &[&str]) -> String {
        self.write("suite.cl", include_str!("suite.cl"));
        self.build_program("run_kernels", &repository().join("tests/tools/run_kernels.c"), flags)
    }

    #[track_caller]
    fn assert_results(&self, runner: &str, binary: &str, suite: &[Expectation]) {
        let names: Vec<_> = suite.iter().map(|(name, _)| format!("{name}_kernel")).collect();
        let printed = self.external(&format!("{runner} {binary} {}", names.join(" ")));
        assert_eq!(printed.lines().count(), suite.len());
        for (line, (name, expected)) in printed.lines().zip(suite) {
            let expected: Vec<_> = (0..32).map(|i| expected(i, input(i)).to_string()).collect();
            assert_eq!(line, expected.join(" "), "{name}");
        }
    }

    fn host_library(&self, flags: &str) {
        self.occ(&format!("--target host --out kernels.o {flags}"));
        self.external("cc -shared -Wl,-z,defs kernels.o -lm -o kernels.so");
    }
}

#[test]
fn kernels_give_their_expected_results_as_spirv_on_pocl() {
    let project = Project::new().with_pocl_for_spirv();
    let runner = project.runner(&[
        "-DOPENCL",
        &tool("pocl/lib/libOpenCL.so.1"),
        &format!("-Wl,-rpath,{}", tool("pocl/lib")),
    ]);
    project.occ(&format!("--src suite.cl {OPENCL} --64-bit-atomics"));
    project.assert_results(&runner, "suite.spv", &SUITE);
}

#[test]
fn kernels_give_their_expected_results_on_this_processor() {
    let project = Project::new();
    let runner = project.runner(&[]);
    for flags in ["", "--cl-std 2.0 --emit-debug-info -- -O0"] {
        project.host_library(&format!("--src suite.cl {flags}"));
        project.assert_results(&runner, "./kernels.so", &SUITE);
    }
}

/// The kernels describe their input as an image of 8 by 4 integers.
const IMAGES: &str = "
typedef struct { global const int *data; ulong row, slice; int size[3]; uint order, type; } Image;
#define KERNEL(NAME, SAMPLER, AT) kernel void NAME##_kernel(global int *out, global const int *in) { \\
    Image image = {in, 32, 128, {8, 4, 1}, CLK_R, CLK_SIGNED_INT32}; int i = get_global_id(0); \\
    out[i] = read(&image, SAMPLER, AT).x; }
int4 read(Image *, sampler_t, float2) __asm(\"_Z11read_imagei14ocl_image2d_ro11ocl_samplerDv2_f\");
KERNEL(border, CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST, (float2)(i - 2, 1))
KERNEL(edge, CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST, (float2)(i - 2, 9))
KERNEL(repeat, CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_REPEAT | CLK_FILTER_NEAREST, (float2)((i - 7.5f) / 8, 0))
KERNEL(mirror, CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_MIRRORED_REPEAT | CLK_FILTER_NEAREST, (float2)((i + 0.5f) / 8, 0))
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
kernel void halves_kernel(global int *out, global const int *in) {
    int i = get_global_id(0);
    out[i] = clamp((half3)in[i], -8.0h, 9.0h).z + isless((half2)i, (half2)4).y;
}
";

#[test]
fn samplers_and_half_functions_of_the_built_in_library_give_the_right_values() {
    let project = Project::new();
    let runner = project.runner(&[]);
    project.write("images.cl", IMAGES);
    project.host_library("--src images.cl");
    let modes: [Expectation; 5] = [
        ("halves", |i, x| x.clamp(-8, 9) - i32::from(i < 4)),
        ("border", |i, _| if (2..10).contains(&i) { input(8 + i - 2) } else { 0 }),
        ("edge", |i, _| input(24 + (i - 2).clamp(0, 7))),
        ("repeat", |i, _| input(i % 8)),
        ("mirror", |i, _| input((i % 16).min(15 - i % 16))),
    ];
    project.assert_results(&runner, "./kernels.so", &modes);
}
