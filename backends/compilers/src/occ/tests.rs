use super::*;
use bstr::BString;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use shadercache_model::Binding;

fn words(line: &str) -> Vec<BString> {
    line.split(' ').map(|word| word.replace('~', " ").into()).collect()
}

fn resolve(line: &str) -> Result<Resolved, Error> {
    Args::read(&words(line))?.resolve()
}

fn request(line: &str) -> Request {
    resolve(line).unwrap().request
}

const CL: &str = "--src a.cl --target spirv --sub-target opencl";

#[test]
fn equal_spellings_give_one_request() {
    for (left, right) in [
        ("-- -DX -Iinc", "-- -I inc -D X=1"),
        ("-- -DA=1 -DB=2 -w", "-- -DA=1~-D~B=2~-w"),
        ("-- -cl-mad-enable -w -cl-mad-enable", "-- -w -cl-kernel-arg-info -cl-mad-enable"),
        ("--cl-std 2.0", "-- -cl-std=CL1.1 -cl-std=CL2.0"),
        ("--emit-debug-info", "-- -profiling"),
        ("-- -cl-opt-disable -O3", "-- -O0"),
        ("--no-double --with-double --ptx-version 86", "--out x.spv -vv --test"),
        ("--optimize size", "--spirv-opt Os"),
        ("-spirv-fp-contract=on", "-- --spirv-max-version=1.0 -x spir"),
        ("-- --spirv-ext=+SPV_A,-all --spirv-ext=+SPV_B", "--spirv-ext=-all,-SPV_B,+SPV_B"),
    ] {
        assert_eq!(request(&format!("{CL} {left}")), request(&format!("{CL} {right}")), "{left}");
    }
    assert_eq!(
        request("--src a.frag -- -D X -Ii"),
        request("--src a.frag --stage frag -- -DX -I i")
    );
}

#[test]
fn what_can_change_the_result_changes_the_key() {
    let variants = [
        "-v",
        "--no-double",
        "--sub-groups",
        "--sub-groups --simd-width 16",
        "--image-rw sw",
        "--cl-std 2.0",
        "--cl-std 2.1",
        "--sub-target opencl-cpu",
        "--spirv-text t",
        "--strip",
        "-- -DX -UX",
        "-- -UX -DX",
        "-- -DX=a~b",
        "-- -DX=",
        "-- -Ia -Ib",
        "-- -Ib -Ia",
        "-- -g",
        "-- -gline-tables-only",
        "-- --spirv-ext=-all",
        "-- --spirv-ext-inst=none",
        "-- --spirv-mem2reg=false",
        "-- --spirv-allow-unknown-intrinsics",
    ];
    let keys = variants.map(|variant| request(&format!("{CL} {variant}")).invocation().words);
    for (position, key) in keys.iter().enumerate() {
        assert!(!keys[..position].contains(key), "{}", variants[position]);
    }
}

#[test]
fn any_request_reads_back_from_its_normalised_arguments() {
    let sources = ["a.cl", "a.clcpp", "a.cu", "a.ll", "d/a.frag", "a.hlsl", "a.spvasm", "a.metal"];
    let targets =
        ["spir", "spirv", "spirv --sub-target opencl", "ptx --sub-target sm_90a", "air", "host"];
    let flags = "--assert|--no-double|--sub-groups|--simd-width 8|--cl-std 2.2|--emit-debug-info|\
        --image-rw hw|--depth-compare hw|--spirv-opt|--optimize speed|--out -|--cuda-sass s|-vv|\
        --cuda-max-registers 32|--stage vert|--vulkan-std 1.1|--metal-std 4.0|--strip|--fubar-pch";
    let options = "-DX|-D Y=a~-w|-I ~d|-O0|-Os|-g|-w|-cl-std=CLC++|-cl-ext=a,-b|-s a/b.cl|-Wall|\
        -include p.h|-triple spir|--spirv-ext=+all|--spirv-allow-unknown-intrinsics|-std=c++20|\
        -fubo-binding-base frag 2|-fshader-stage=comp";
    let some = |words: &'static str, most| vec(select(Vec::from_iter(words.split('|'))), 0..=most);
    let lines =
        (select(sources.to_vec()), select(targets.to_vec()), some(flags, 4), some(options, 2));
    let requests = lines.prop_filter_map("no route", |(source, target, flags, options)| {
        let words = [vec!["--src", source, "--target", target], flags, vec!["--"], options];
        Some(resolve(&words.concat().join(" ")).ok()?.request)
    });
    proptest!(|(request in requests)| {
        prop_assert_eq!(Request::from_args(&request.args()), Ok(request.clone()));
        prop_assert_eq!(Request::decode(&request.encode(), &request.args()), Some(request));
    });
}

#[test]
fn an_encoded_request_counts_only_together_with_its_own_arguments() {
    let (one, other) = (request("--src a.frag"), request("--src a.frag -- -DX"));
    assert_eq!(Request::decode(&one.encode(), &other.args()), None);
    assert_eq!(Request::decode(b"", &one.args()), None);
}

#[test]
fn a_version_that_no_flag_gave_is_checked_too() {
    let args =
        Args { vulkan_std: Some(Version(1, 9)), ..Args::read(&words("--src a.frag")).unwrap() };
    assert_eq!(
        args.resolve().err().unwrap().to_string(),
        "invalid value '1.9' for --vulkan-std: expected 1.0, 1.1, 1.2, 1.3, 1.4"
    );
}

#[test]
fn a_bad_command_line_gets_one_line_that_names_the_cause() {
    for (line, expected) in [
        ("--target ptx", "no source: name it with --src FILE"),
        ("--src a.cl --frob", "unexpected argument '--frob' found"),
        ("--src a.cl --out", "a value is required for '--out <FILE>' but none was supplied"),
        ("--src a.cl -- -cl-frob", "unknown option -cl-frob for OpenCL C"),
        ("--src a.cl -- -Xclang -load", "unknown option -Xclang for OpenCL C"),
        ("--src a.cl -- b.cl", "unknown option b.cl for OpenCL C"),
        ("--src a.cl -- -D", "-D lacks its value"),
        ("--src a.frag -- -o x", "unknown option -o for GLSL"),
        ("--src a.cu -- -cl-mad-enable", "unknown option -cl-mad-enable for CUDA"),
        ("--src a.cu --target spir", "CUDA cannot be compiled for spir; its targets are ptx"),
        (
            "--src a.txt",
            "cannot tell the language of a.txt from its extension: name it with --lang",
        ),
        (
            "--src a.cl --target host --sub-target x86-6",
            "invalid value 'x86-6' for --sub-target: expected x86-1 to x86-5, or arm-1 to arm-7",
        ),
        (
            "--src a.cl --spirv-fp-contract=maybe",
            "invalid value 'maybe' for --spirv-fp-contract: expected on, off, fast",
        ),
    ] {
        assert_eq!(resolve(line).err().unwrap().to_string(), expected);
    }
    assert_eq!(resolve("--src a.cpp").err(), Some(Error::Libfloor("a.cpp".into())));
}

#[test]
fn flags_without_an_effect_are_reported() {
    let line = "--src a.cl --target ptx --sub-groups --vulkan-std 1.3 --assert -- --spirv-mem2reg";
    assert_eq!(resolve(line).unwrap().idle, ["--vulkan-std", "--sub-groups", "--spirv-mem2reg"]);
}

#[test]
fn versions_are_raised_to_what_the_device_needs() {
    let target = |line: &str| request(line).target.args().join(" ");
    assert!(target("--src a.cu --sub-target sm_120a").ends_with("sm_120a --ptx-version=87"));
    assert!(target("--src a.cu --sub-target sm_80a").ends_with("sm_80 --ptx-version=80"));
    assert!(target("--src a.metal --sub-target visionos_simulator").ends_with("--metal-std=3.2"));
}

#[test]
fn default_outputs_are_named_after_the_source_and_never_replace_it() {
    let sources = ["d/a.frag", "a.vert.hlsl", "a.CL", "a.bc", "a.cu", "a.cl --target host"];
    let outputs = sources.map(|source| request(&format!("--src {source}")).default_output());
    assert_eq!(outputs, ["a.frag.spv", "a.vert.spv", "a.bc", "a.bc.bc", "a.ptx", "a.o"]);
}

#[test]
fn only_results_that_hold_paths_are_bound_to_them() {
    let binding = |line: &str| request(line).invocation().binding;
    assert_eq!(binding(CL), Binding::Free);
    assert_eq!(binding("--src a.cl --target spir"), Binding::Inputs);
    assert_eq!(binding("--src a.frag --emit-debug-info"), Binding::Inputs);
}

#[test]
fn a_build_string_is_split_as_opencl_does() {
    let words = split_build_string(b" -I \"a b\"\t-DS=\\\"x\\\" 'c d' \"open end");
    assert_eq!(words, ["-I", "a b", "-DS=\\\"x\\\"", "'c", "d'", "open end"]);
}

#[test]
fn a_folder_that_is_named_like_a_flag_of_the_translator_stays_a_folder() {
    for source in ["a.frag", "a.cl"] {
        let request = request(&format!("--src {source} -- -I--spirv-fp-contract=off"));
        assert_eq!(Request::from_args(&request.args()), Ok(request));
    }
}
