use super::{ALL, response_file};
use bstr::BString;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use shadercache_model::{Binding, OutputKind};
use shadercache_model::{Invocation, Uncacheable};
use std::collections::HashMap;

fn parsed(line: &str) -> Result<Invocation, Uncacheable> {
    let mut words = line.split_whitespace();
    let compiler = crate::named(words.next().unwrap()).unwrap();
    (compiler.parse)(&words.map(BString::from).collect::<Vec<_>>())
}

#[test]
fn outputs_are_found_where_each_compiler_puts_them() {
    for (line, expected) in [
        ("glslangValidator -V d/a.frag.glsl b.vert --depfile x.d", "x.d vert.spv frag.spv"),
        ("glslang -V -S comp a.glsl limits.conf", "comp.spv"),
        ("dxc /T ps_6_0 /Work/a.hlsl /Fo o -Fhh -Fre r -MD", "o h r /Work/a.d"),
        ("slangc a.slang -entry a -o a.spv -entry b -o b.spv", "b.spv a.spv"),
        ("spirv-as a.spvasm", "out.spv"),
        ("spirv-cross a.spv --reflect --output a.json", "a.json"),
        ("llvm-spirv-15 d/a.bc --spirv-max-version=1.0", "d/a.spv"),
        ("llvm-spirv --r a.spv --spirv-target-env CL2.0", "a.bc"),
        ("llvm-spirv -s a.bc --o=b", "b"),
        ("clang-22 -c -emit-llvm d/a.cl -MD", "a.bc a.d"),
        ("clang -S -x cl a.txt -o d.x/k -MMD", "d.x/k d.x/k.d"),
        ("nvcc -c d/a.cu -MD", "a.o a.d"),
        ("nvcc --fatbin a.cu --output-file=d/k.x -MMD -Xcompiler -o=other", "d/k.x d/k.d"),
        ("ptxas -arch=sm_80 a.ptx", "elf.o"),
        ("cicc --gen_module_id_file --module_id_file_name m a.ii -o a.ptx", "m a.ptx"),
        ("metal -c -std=metal3.0 d/a.metal", "a.air"),
        ("occ --src a.cpp --cuda-sass s --target ptx -- -DX=1", "cuda.ptx s cuda.cubin"),
        ("occ --spirv-text t --src a.cpp --target spirv --out o", "o t"),
    ] {
        let paths = parsed(line).unwrap().outputs.into_iter().map(|output| output.path);
        assert_eq!(BString::from(bstr::join(" ", paths)), expected, "{line}");
    }
    let named_by_dxc = parsed("dxc a.hlsl -Zi -Fd pdbs/").unwrap();
    assert_eq!(named_by_dxc.outputs[0].kind, OutputKind::Folder);
}

#[test]
fn values_of_flags_are_not_taken_for_sources() {
    for line in [
        "glslang --shift-UBO-binding frag 1 0 2 1 --sib 3 --rsb frag t0 0 1 -V source",
        "glslang --sdub name 0 1 --D X --rsb 2 source",
        "dxc -vkbr t0 0 1 2 -fvk-b-shift 1 all -denorm ftz -fspv-max-id FF source",
        "slangc -fvk-t-shift 1 0 -r library -- source",
        "spirv-opt --loop-fission 4 --set-spec-const-default-value 1:2 source",
        "spirv-cross --rename-entry-point a b vert --version 450 source",
        "llvm-spirv -r --spec-const 1:i8:2 --spirv-mem2reg=false source",
        "clang -c -x cl -Xclang -mlink-builtin-bitcode -Xclang clc.bc -include h source",
    ] {
        assert_eq!(parsed(line).unwrap().sources().collect::<Vec<_>>(), ["source"], "{line}");
    }
}

#[test]
fn results_are_bound_to_the_paths_that_they_can_hold() {
    for (line, binding) in [
        ("glslang -V a.frag -g0", Binding::Free),
        ("glslang -V a.frag -g", Binding::Inputs),
        ("glslang -V a.frag -gVS", Binding::CommandLine),
        ("glslang -V a.frag -gVS --vn a", Binding::WorkingFolder),
        ("dxc a.hlsl -spirv", Binding::Free),
        ("dxc a.hlsl -spirv -fspv-debug=tool", Binding::CommandLine),
        ("dxc a.hlsl /Zi", Binding::CommandLine),
        ("slangc a.slang -o a.spv", Binding::Free),
        ("slangc a.slang -o a.slang-module", Binding::WorkingFolder),
        ("clang -c a.cl", Binding::Inputs),
        ("clang -c a.cl -g", Binding::WorkingFolder),
    ] {
        assert_eq!(parsed(line).unwrap().binding, binding, "{line}");
    }
}

#[test]
fn what_is_not_understood_is_refused_with_its_reason() {
    for (line, reason) in [
        ("dxc a.hlsl -fnew-flag=1", "unknown flag -fnew-flag"),
        ("slangc a.slang -Xdxc -Zi", "-X is not cached"),
        ("slangc a.slang -target exe -o a", "a program for the host is not cached"),
        ("glslc a.frag -flimit-file -", "standard input"),
        ("llvm-spirv -r", "no source"),
        ("llvm-spirv a.bc --fnvar-spv-out=b", "-fnvar- is not cached"),
        ("clang -c a.c -fanything", "clang on other languages than OpenCL is not cached"),
        ("clang a.cl", "linking is not cached"),
        ("clang -c a.cl -march=native", "a native processor is not cached"),
        ("clang -c a.cl -Wp,-MD,a.d", "-Wp, is not cached"),
        ("clang -c a.cl -Xclang -load", "unknown flag -Xclang -load"),
        ("nvcc a.cu", "linking is not cached"),
        ("nvcc -c a.cu -arch=native", "a native processor is not cached"),
        ("nvcc -c a.cu -Xcompiler=-O2,-march=native", "a native processor is not cached"),
        ("nvcc -c a.cu -DX=$USER", "a word for the compiler's shell is not cached"),
        ("nvcc -c a.cu --keep-dir=k", "--keep-dir is not cached"),
        ("hipcc --genco a.hip -o a", "a native processor is not cached"),
        ("clang --cuda-device-only -S a.cu", "device code without -o is not cached"),
        ("occ --src a.cpp -- -DX=$USER", "a word for occ's shell is not cached"),
        ("occ --src a.cpp --target air", "a result with a random name is not cached"),
    ] {
        assert_eq!(parsed(line).unwrap_err().to_string(), reason, "{line}");
    }
}

const DXC_SPIRV_OPTIONS: &str = "-fcgl; -Zi; -fspv-debug=source; -fspv-debug=rich; -Zpr; -Vd;
    -enable-16bit-types; -ffinite-math-only; -fno-finite-math-only; -Gis; -denorm ftz; -denormany;
    -fspv-reflect; -fvk-invert-y; -fvk-use-dx-position-w; -Wno-vk-emulated-features;
    -Wno-vk-ignored-features; -fspv-preserve-bindings; -fspv-preserve-interface; -fvk-use-dx-layout;
    -fvk-use-gl-layout; -fvk-use-scalar-layout; -fspv-use-legacy-buffer-matrix-order;
    -fspv-flatten-resource-arrays; -fspv-reduce-load-size; -fvk-auto-shift-bindings;
    -fvk-support-nonzero-base-instance; -fvk-support-nonzero-base-vertex;
    -fspv-fix-func-call-arguments; -fspv-enable-maximal-reconvergence;
    -fspv-use-vulkan-memory-model; -fspv-use-unknown-image-format; -fvk-stage-io-order=alpha;
    -fspv-target-env=vulkan1.2; -fspv-max-id FF; -fvk-b-shift 1 0; -fvk-b-shift 2 0;
    -fvk-s-shift 1 0; -fvk-t-shift 1 all; -fvk-u-shift 1 0; -fvk-bind-register t3 0 1 2;
    -vkbr t3 0 2 2; -fvk-bind-globals 1 0; -fvk-bind-resource-heap 1 0; -fvk-bind-sampler-heap 1 0;
    -fvk-bind-counter-heap 1 0; -fspv-extension=KHR; -Oconfig=--ccp,-O; -Oconfig=-O,--ccp;
    -fspv-entrypoint-name=x; -pack-optimized; -pack_optimized; -fspv-print-all; -HV 2021; -Od; -O3;
    -fspv-use-descriptor-heap; -fspv-use-emulated-heap";

const TRANSLATOR_OPTIONS: &str =
    "--spirv-max-version=1.0; -spirv-max-version 1.1; --spirv-ext=+all;
    --spirv-ext=-all; --spirv-mem2reg; --spirv-mem2reg=false; --spirv-gen-kernel-arg-name-md;
    --spec-const=1:i8:2; --spirv-ext-inst=none; --spirv-target-env=CL2.0; --spirv-fp-contract=off;
    --spirv-allow-unknown-intrinsics; --spirv-allow-unknown-intrinsics=llvm.;
    --spirv-allow-extra-diexpressions; --spirv-debug-info-version=legacy;
    --spirv-replace-fmuladd-with-ocl-mad=false; --spirv-replace-fmuladd-with-ocl-mad=true;
    --preserve-ocl-kernel-arg-type-metadata-through-string; --spirv-emit-function-ptr-addr-space;
    --spirv-preserve-auxdata; --spirv-builtin-format=global; -r; -s; --to-text; --to-binary;
    --spirv-tools-dis; --spec-const-info; --spirv-print-report";

#[test]
fn every_spirv_option_is_understood_and_keyed_in_its_order() {
    for (start, options) in
        [("dxc -spirv a", DXC_SPIRV_OPTIONS), ("llvm-spirv a", TRANSLATOR_OPTIONS)]
    {
        let options: Vec<_> = options.split(';').map(str::trim).collect();
        let mut seen = HashMap::new();
        for first in &options {
            for second in &options {
                let line = format!("{start} {first} {second}");
                let words = format!("{:?}", parsed(&line).unwrap().words);
                assert_eq!(seen.insert(words, line), None);
            }
        }
    }
}

/// With `|` between them.
const PIECES: &str = "|-|--|/|=|-o|-o=|--o|-i|-I|-MD|-MF|-Fd|-Xclang|-c|1|a.cl|é.frag|.|--sib|--rsb|\
    --src|--out|--reflect|-S|--D|/Fo";

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn any_command_line_is_refused_or_has_one_of_its_words_as_a_source(
        args in vec(select(Vec::from_iter(PIECES.split('|').map(BString::from))), 0..6),
    ) {
        for invocation in ALL.iter().filter_map(|compiler| (compiler.parse)(&args).ok()) {
            let source = invocation.sources().next().unwrap();
            prop_assert!(invocation.reads_input() || args.iter().any(|word| word.ends_with(source)));
        }
    }
}

#[test]
fn every_compiler_says_where_to_get_it() {
    assert!(ALL.iter().all(|compiler| !compiler.origin.is_empty()));
}

#[test]
fn response_files_are_split_as_llvm_splits_them() {
    let words = response_file::read_as_llvm(b"\xef\xbb\xbf-c\r\n'a b'.cl \"-DX=\\\"1\\\"\" c\\ d");
    assert_eq!(words.unwrap(), ["-c", "a b.cl", "-DX=\"1\"", "c d"]);
    for unusual in [&b"\xff\xfe-\0c\0"[..], b"@nested", b"''", b"'open", b"end\\"] {
        assert!(response_file::read_as_llvm(unusual).is_err());
    }
}
