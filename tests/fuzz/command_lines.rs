use super::for_edits_of;
use bstr::{BString, ByteSlice};
use shadercache_compilers::compilers::ALL;
use shadercache_compilers::{Nesting, occ};
use shadercache_key::Job;
use shadercache_model::{FilePath, Toolchain};

const LINES: &[&str] = &[
    "glslc -O -c /s/a.frag -I/s/inc -DX=1 -MD -MF /o/a.d -MT t -o /o/a.spv --target-env=vulkan1.2",
    "glslc -fshader-stage=comp ../a.glsl -g -S -x hlsl -fentry-point=m -fubo-binding-base frag 1 -MD",
    "glslangValidator -V d/a.frag.glsl b.vert --depfile x.d -Iinc --target-env spirv1.3",
    "glslang --shift-UBO-binding frag 1 0 2 1 --sib 3 --rsb frag t0 0 1 -V a.frag -gVS --vn v -o a.h",
    "dxc /T ps_6_0 /Work/a.hlsl /Fo o -Fhh -Fre r -MD -Zi -Fd pdbs/ -I inc",
    "dxc -spirv -vkbr t0 0 1 2 -fvk-b-shift 1 all -denorm ftz -fspv-max-id FF a.hlsl -MF a.d",
    "slangc a.slang -entry a -o a.spv -entry b -o b.spv -fvk-t-shift 1 0 -I inc -depfile a.d",
    "spirv-as a.spvasm --target-env vulkan1.1 -o a.spv",
    "spirv-opt --loop-fission 4 --set-spec-const-default-value 1:2 a.spv -O -o b.spv",
    "spirv-cross a.spv --rename-entry-point a b vert --version 450 --reflect --output a.json",
    "llvm-spirv -r --spec-const 1:i8:2 d/a.spv --spirv-max-version=1.0 --o=b",
    "clang -c -x cl -Xclang -mlink-builtin-bitcode -Xclang c.bc -include h a.cl -MD -MP -MQ q -I../i",
    "metal -c -std=metal3.0 d/a.metal",
    "occ --src a.cpp --cuda-sass s --target ptx --out o -- -DX=1 -Iinc",
];

pub fn words(line: &[u8]) -> Vec<BString> {
    line.split_str(" ").map(BString::from).collect()
}

pub fn job(line: &[u8], working_folder: &str) -> Option<Job> {
    let mut args = words(line);
    let compiler = shadercache_compilers::named(args.remove(0).to_str().ok()?)?;
    let invocation = (compiler.parse)(&args).ok()?;
    Job::new(compiler, args, invocation, working_folder.into(), Toolchain::default()).ok()
}

#[test]
fn any_command_line_is_keyed_or_refused_and_any_name_goes_into_a_depfile() {
    for_edits_of(LINES, 4000, |line| {
        let Some(job) = job(line, "/build") else { return false };
        assert_eq!(job.manifest_key(&[]), self::job(line, "/build").unwrap().manifest_key(&[]));
        job.describe(&[]);
        let paths: Vec<_> = job.args.iter().map(FilePath::new).collect();
        job.compiler.depfile.map(|write| write(&job.invocation, &paths));
        true
    });
}

#[test]
fn any_request_of_occs_command_line_reads_back_from_its_own_arguments() {
    let lines = [
        "--src a.frag --target spirv --vulkan-std 1.2 --out a.spv --spirv-text t -- -DX=1 -I inc",
        "--src a.cl --target ptx --sub-target sm_80 -- -cl-std=CL2.0 -cl-mad-enable -D A -UB",
        "--src a.cl --target spirv --spirv-fp-contract=off --spirv-max-version=1.1 -- -g -w",
        "--src a.cl --target host --sub-target x86-3",
    ];
    let accepted = |line: &[u8]| occ::Args::read(&words(line)).and_then(|args| args.resolve()).ok();
    for_edits_of(&lines, 400, |line| {
        let Some(request) = accepted(line).map(|resolved| resolved.request) else { return false };
        assert_eq!(occ::Request::from_args(&request.args()).as_ref(), Ok(&request));
        request.invocation();
        true
    });
}

#[test]
fn any_response_file_is_split_into_words_that_it_could_hold() {
    let readers = || ALL.iter().filter_map(|compiler| compiler.response_file);
    for_edits_of(&["-c\r\n'a b'.cl \"-DX=\\\"1\\\"\" c\\ d # note\n-Iinc"], 2000, |text| {
        let lists: Vec<_> = readers().filter_map(|read| read(text).ok()).collect();
        assert!(lists.iter().all(|words| words.concat().len() <= text.len()));
        !lists.is_empty()
    });
}

#[test]
fn no_text_makes_a_single_open_too_deep() {
    for_edits_of(
        &["#ifndef A\r\n# define A\n#include \"../a.h\"\n#include <b>\n#pragma once"],
        2000,
        |text| {
            let mut nesting = Nesting::new(0);
            nesting.learn(b"a.h", text);
            assert_eq!(nesting.open(b"a.h"), Ok(()));
            true
        },
    );
}
