//! Shaders from memory, through the Rust client. The bare tools are the oracle.

use crate::support::{Project, text, tool};
use futures_util::{StreamExt, stream};
use rustix::process::{Pid, Signal, kill_process};
use shadercache_client::harness::{
    Address, Blocking, BuildFlag, Client, HarnessReply, KeyedValue, Shader, ShaderLanguage,
    ShaderStage, SpirvModule, SpirvVersion, Verdict, VulkanVersion, Work,
};
use shadercache_settings::Settings;
use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

const COMPUTE: &str = "#version 310 es\nlayout(local_size_x = 2) in;\n\
    layout(binding = 0) buffer B { float a; vec3 b; };\n\
    float twice(float x) { return x + x; }\nvoid main() { a = twice(b.x); }\n";
const HLSL: &str = "float4 main(float4 p : SV_Position) : SV_Target { return p * 2; }\n";
const ASSEMBLY: &str = "OpCapability Shader\nOpMemoryModel Logical GLSL450\n\
    OpEntryPoint GLCompute %7 \"main\"\nOpExecutionMode %7 LocalSize 1 1 1\nOpName %7 \"main\"\n\
    %void = OpTypeVoid\n%fn = OpTypeFunction %void\n%7 = OpFunction %void None %fn\n\
    %start = OpLabel\nOpReturn\nOpFunctionEnd\n";

/// Starts the project's daemon.
pub fn address(project: &Project, adjust: impl FnOnce(&mut Settings)) -> Address {
    project.stats();
    let mut settings = Settings::in_folder(project.cache.clone());
    adjust(&mut settings);
    Address::With { settings: settings.into(), start: false }
}

struct Harness {
    client: Blocking,
    project: Project,
}

impl Harness {
    fn new() -> Self {
        Self::with(|_| {})
    }

    fn with(adjust: impl FnOnce(&mut Settings)) -> Self {
        let project = Project::new();
        Self { client: Blocking::new(address(&project, adjust)), project }
    }

    fn with_conda_tools() -> Self {
        let names = ["glslc", "spirv-opt", "spirv-val"];
        Self::with(|settings| {
            settings.tools.extend(
                names.map(|name| (name.into(), tool(&format!("shaderc/bin/{name}")).into())),
            )
        })
    }

    #[track_caller]
    fn expect(&self, verdict: Verdict, work: Work) -> HarnessReply {
        let reply = self.client.call(work).unwrap();
        assert_eq!(reply.verdict(), verdict, "{}", reply.log);
        reply
    }

    #[track_caller]
    fn build(&self, shader: &Shader) -> HarnessReply {
        self.expect(Verdict::Ok, Work::Build(shader.clone()))
    }

    /// Runs a bare tool from the file `in` to the file `out`.
    fn bare(&self, line: &str, input: &[u8]) -> Vec<u8> {
        self.project.write("in", input);
        let words: Vec<_> = line.split(' ').collect();
        let ran = self
            .project
            .command(words[0])
            .args(&words[1..])
            .args(["in", "-o", "out"])
            .output()
            .unwrap();
        assert!(ran.status.success(), "{}", text(&ran.stderr));
        self.project.read("out")
    }
}

fn compute(source: &str) -> Shader {
    Shader {
        source: source.to_owned().into(),
        stage: ShaderStage::Compute.into(),
        ..Shader::default()
    }
}

fn put(key: &'static str, value: impl Into<Vec<u8>>) -> Work {
    Work::Put(KeyedValue { key: key.into(), value: value.into().into() })
}

#[test]
fn each_language_and_recipe_gives_the_bytes_of_the_bare_tools() {
    let harness = Harness::new();
    let plain = harness.bare("glslc -fshader-stage=comp", COMPUTE.as_bytes());
    let stripped = harness.bare("spirv-opt --strip-debug", &plain);
    let hlsl = Shader {
        language: ShaderLanguage::Hlsl.into(),
        stage: ShaderStage::Fragment.into(),
        ..compute(HLSL)
    };
    let assembly = Shader {
        language: ShaderLanguage::SpirvAssembly.into(),
        validate: true,
        ..compute(ASSEMBLY)
    };
    let recipe = |recipe| Shader { strip: true, recipe, ..compute(COMPUTE) };
    let cases = [
        (recipe(1), harness.bare("spirv-opt --target-env=vulkan1.0 -O", &stripped)),
        (recipe(2), harness.bare("spirv-opt --target-env=vulkan1.0 -Os", &stripped)),
        (recipe(0), stripped),
        (compute(COMPUTE), plain),
        (hlsl, harness.bare("glslc -xhlsl -fshader-stage=frag", HLSL.as_bytes())),
        (
            assembly,
            harness
                .bare("spirv-as --preserve-numeric-ids --target-env spv1.0", ASSEMBLY.as_bytes()),
        ),
    ];
    for (shader, expected) in cases {
        let (miss, hit) = (harness.build(&shader), harness.build(&shader));
        assert_eq!((miss.hit, &miss.data[..]), (false, &expected[..]), "{shader:?}");
        let times = miss.times.unwrap();
        assert_eq!(
            (times.translate_micros > 0, times.optimize_micros > 0),
            (true, shader.recipe > 0)
        );
        assert_eq!(hit, HarnessReply { hit: true, ..miss });
    }
    harness.project.assert_counts([6, 6, 0]);
    assert_eq!(harness.project.counter("resident_compiles"), 6);
}

#[test]
fn every_stage_and_version_compiles_and_validates() {
    for harness in [Harness::new(), Harness::with_conda_tools()] {
        let (rays, mesh) = (
            "#extension GL_EXT_ray_tracing : require\n",
            "#extension GL_EXT_mesh_shader : require\n",
        );
        let heads = [
            ("", 0),
            ("", 4),
            ("layout(points) in; layout(points, max_vertices = 1) out;", 3),
            ("layout(vertices = 3) out;", 1),
            ("layout(triangles) in;", 2),
            ("", 5),
            (rays, 5313),
            (rays, 5315),
            (rays, 5316),
            (rays, 5317),
            (rays, 5314),
            (rays, 5318),
            (mesh, 5364),
            (&format!("{mesh}layout(points, max_vertices = 1, max_primitives = 1) out;"), 5365),
        ];
        for (stage, (head, model)) in (0..).zip(heads) {
            let source = format!("#version 460\n{head}\nvoid main() {{}}\n");
            let binary = harness
                .build(&Shader { stage, spirv: 5, vulkan: 2, validate: true, ..compute(&source) })
                .data;
            assert_eq!(execution_model(&binary), model, "stage {stage}");
        }
        for spirv in 0..=6 {
            let shader = Shader { spirv, vulkan: 3, strip: true, recipe: 1, ..compute(COMPUTE) };
            assert_eq!(harness.build(&shader).data[4..8], [0, spirv as u8, 1, 0]);
        }
    }
}

fn execution_model(binary: &[u8]) -> u32 {
    const OP_ENTRY_POINT: u32 = 15;
    let words = Vec::from_iter(binary.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)));
    let mut starts = std::iter::successors(Some(5), |&at| Some(at + (words[at] >> 16) as usize));
    words[starts.find(|&at| words[at] & 0xFFFF == OP_ENTRY_POINT).unwrap() + 1]
}

#[test]
fn a_lax_hit_never_answers_a_strict_request() {
    let harness = Harness::new();
    // These offsets put the vec3 right after the float, which Vulkan 1.0 allows only with a flag.
    let relaxed =
        Shader { flags: BuildFlag::AllowRelaxedOffsets as u32, validate: true, ..compute(COMPUTE) };
    let binary = harness.build(&relaxed).data;
    assert_ne!(binary, harness.build(&compute(COMPUTE)).data);
    let check = |verdict, vulkan: VulkanVersion, flag: BuildFlag| {
        let module =
            SpirvModule { binary: binary.clone(), vulkan: vulkan.into(), flags: flag as u32 };
        harness.expect(verdict, Work::Validate(module)).log
    };
    check(Verdict::Ok, VulkanVersion::V10, BuildFlag::AllowScalarOffsets);
    check(Verdict::Ok, VulkanVersion::V11, BuildFlag::None);
    assert!(check(Verdict::Rejected, VulkanVersion::V10, BuildFlag::None).contains("not aligned"));

    let too_new = Shader {
        spirv: SpirvVersion::V14.into(),
        vulkan: VulkanVersion::V11.into(),
        ..compute(COMPUTE)
    };
    harness.build(&too_new);
    harness.build(&Shader { validate: true, flags: BuildFlag::Spirv14 as u32, ..too_new.clone() });
    harness.expect(Verdict::Rejected, Work::Build(Shader { validate: true, ..too_new }));
    harness.expect(
        Verdict::Rejected,
        Work::Build(Shader { language: ShaderLanguage::Hlsl.into(), ..compute(COMPUTE) }),
    );
}

#[test]
fn the_storage_buffer_flag_shows_in_the_disassembly() {
    let harness = Harness::new();
    let [without, with] = [0, 1].map(|flags| {
        let binary = harness.build(&Shader { flags, ..compute(COMPUTE) }).data;
        let bare = harness.bare("spirv-dis", &binary);
        let listing = harness
            .expect(Verdict::Ok, Work::Disassemble(SpirvModule { binary, ..Default::default() }))
            .data;
        assert_eq!(listing, bare);
        text(&listing).contains("StorageBuffer")
    });
    assert_eq!((without, with), (false, true));
}

#[test]
fn the_limits_of_the_cts_apply_and_an_old_tool_gives_no_verdict() {
    let (old, new) = (Harness::new(), Harness::with_conda_tools());
    let outputs =
        compute("#version 450\nlayout(xfb_buffer = 7, location = 0) out vec4 v;\nvoid main() {}\n");
    old.build(&Shader { stage: ShaderStage::Vertex.into(), ..outputs });
    let mesh = "#version 450\n#extension GL_EXT_mesh_shader : require\n\
        layout(points, max_vertices = 2048, max_primitives = 2048) out;\nvoid main() {}\n";
    new.build(&Shader { stage: ShaderStage::Mesh.into(), spirv: 5, ..compute(mesh) });
    for (vulkan, flags) in
        [(VulkanVersion::V14.into(), 0), (0, BuildFlag::AllowNonConstOffsets as u32)]
    {
        let shader = Shader { vulkan, flags, validate: true, ..compute(COMPUTE) };
        new.build(&shader);
        let log = old.expect(Verdict::Failed, Work::Build(shader)).log;
        assert!(log.contains("this release of spirv-val does not take"), "{log}");
    }
}

#[test]
fn one_bad_shader_fails_alone_and_equal_ones_compile_once() {
    let harness = Harness::with(|settings| settings.preferences.limits.file_bytes = 1000);
    harness.project.write("secret.h", "void main() {}");
    let include =
        format!("#version 310 es\n#include \"{}\"\n", harness.project.path("secret.h").display());
    let cases = [
        (compute(COMPUTE), Verdict::Ok, ""),
        (
            compute("#version 310 es\nvoid main() { oops; }"),
            Verdict::Rejected,
            "shader.comp:2: error: 'oops'",
        ),
        (compute(&include), Verdict::Rejected, "Cannot find or open include file"),
        (Shader { stage: 99, ..compute(COMPUTE) }, Verdict::Invalid, "99 is not a known stage"),
        (compute(&" ".repeat(1001)), Verdict::Invalid, "SHADERCACHE_MAX_FILE_SIZE"),
    ];
    let calls = (0..1000).map(|id| (id, Work::Build(cases[id as usize % 5].0.clone())));
    let mut answered = Vec::new();
    let check = |reply: HarnessReply| {
        let (_, verdict, said) = &cases[reply.id as usize % 5];
        assert!(reply.verdict() == *verdict && reply.log.contains(said), "{reply:?}");
        answered.push(reply.id);
    };
    harness.client.stream(calls, check).unwrap();
    answered.sort();
    assert_eq!(answered, Vec::from_iter(0..1000));
    harness.project.assert_counts([597, 3, 0]);
    assert_eq!([harness.project.counter("compiles"), harness.project.counter("entries")], [3, 1]);
}

#[test]
fn a_hit_keeps_its_warnings_after_a_restart_and_follows_the_compiler() {
    let project = Project::new();
    let link = project.outside("glslc");
    std::os::unix::fs::symlink("/usr/bin/glslc", &link).unwrap();
    let address =
        address(&project, |settings| drop(settings.tools.insert("glslc".into(), link.clone())));
    let harness = Harness { client: Blocking::new(address.clone()), project };
    let warns = compute("#version 310 es\n#extension GL_EXT_not_there : warn\nvoid main() {}\n");
    let first = harness.build(&warns);
    assert!(first.log.contains("GL_EXT_not_there"));

    harness.project.succeed(&["stop"]);
    harness.project.stats();
    assert_eq!(harness.build(&warns), HarnessReply { hit: true, ..first.clone() });

    std::fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink(tool("shaderc/bin/glslc"), &link).unwrap();
    let upgraded = Blocking::new(address).call(Work::Build(warns)).unwrap();
    assert!(upgraded.verdict() == Verdict::Ok && !upgraded.hit);
}

#[test]
fn own_entries_are_exact_ordered_and_apart() {
    let harness = Harness::new();
    let get = |key: &'static str| Work::Get(key.into());
    let large = Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(5 << 20));
    harness.build(&compute(COMPUTE));
    harness.expect(Verdict::Absent, get(COMPUTE));
    let calls = [
        put("a\0b", "1"),
        get("a\0b"),
        put("a\0b", large.clone()),
        get("a\0b"),
        put("a", ""),
        get("a"),
        get("a\0c"),
    ];
    let mut replies = Vec::new();
    harness.client.stream((0..).zip(calls), |reply| replies.push(reply)).unwrap();
    replies.sort_by_key(|reply| reply.id);
    let found = [1, 3, 5, 6].map(|at| replies[at].hit.then_some(&replies[at].data[..]));
    assert!(found == [Some(&b"1"[..]), Some(&large[..]), Some(&[][..]), None]);

    harness.expect(Verdict::Ok, put(COMPUTE, "not SPIR-V"));
    assert_ne!(harness.build(&compute(COMPUTE)).data, "not SPIR-V");
    harness.project.succeed(&["clear"]);
    harness.expect(Verdict::Absent, get("a"));
}

#[tokio::test]
async fn a_stream_that_is_not_read_stops_taking_calls_and_holds_up_nobody() {
    let project = Project::new();
    let client = Client::connect(&address(&project, |_| {})).await.unwrap();
    let key = "k".repeat(64 << 10);
    let pair = KeyedValue { key: key.clone().into(), value: key.clone().into() };
    client.call(Work::Put(pair)).await.unwrap();
    let taken = Arc::new(AtomicU64::new(0));
    let counter = taken.clone();
    let endless = move || (counter.fetch_add(1, Ordering::Relaxed), Work::Get(key.clone().into()));
    let replies = client.stream(stream::repeat_with(endless)).await.unwrap();
    let mut before = u64::MAX;
    while std::mem::replace(&mut before, taken.load(Ordering::Relaxed)) != before {
        assert!(before < 1000);
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    assert!(client.call(Work::Build(compute(COMPUTE))).await.unwrap().verdict() == Verdict::Ok);
    assert_eq!(
        replies.take(before as usize + 100).filter(|reply| ready(reply.is_ok())).count().await
            as u64,
        before + 100
    );
}

#[test]
fn a_frozen_daemon_costs_an_error_and_no_wait() {
    let harness = Harness::new();
    harness.client.ping().unwrap();
    let daemon = Pid::from_raw(harness.project.counter("daemon_pid") as i32).unwrap();
    kill_process(daemon, Signal::STOP).unwrap();
    let errors = [(); 2].map(|()| {
        harness.client.call(Work::Build(compute(COMPUTE))).map_err(|error| error.to_string())
    });
    kill_process(daemon, Signal::CONT).unwrap();
    assert_eq!(errors, [(); 2].map(|()| Err("the daemon does not answer".into())));
}

#[test]
fn a_url_must_be_plain_http() {
    let address = Address::Url { url: "ftp://127.0.0.1:1".into(), token: Some("secret".into()) };
    let error = Blocking::new(address).ping().unwrap_err();
    assert_eq!(error.to_string(), "ftp://127.0.0.1:1 is not http://HOST:PORT on loopback");
}
