//! A harness's entry points, environments and rechecks.

use crate::harness::address;
use crate::support::{Project, text};
use shadercache_client::harness::{
    Blocking, Shader, ShaderLanguage, ShaderStage, Verdict, VulkanVersion, Work,
};

const KERNEL: &str = "OpCapability Addresses\nOpCapability Kernel\nOpMemoryModel Physical64 OpenCL\n\
    OpEntryPoint Kernel %k \"k\"\n%void = OpTypeVoid\n%fn = OpTypeFunction %void\n\
    %k = OpFunction %void None %fn\n%start = OpLabel\nOpReturn\nOpFunctionEnd\n";
/// Vulkan has no uniforms outside a block.
const FOR_OPENGL: &str = "#version 330\n#extension GL_ARB_explicit_uniform_location : require\n\
    layout(location = 0) uniform vec4 tint;\nlayout(location = 0) out vec4 colour;\n\
    void main() { colour = tint; }\n";

fn shader(source: &'static str, language: ShaderLanguage, api: VulkanVersion) -> Shader {
    Shader {
        source: source.into(),
        language: language.into(),
        stage: ShaderStage::Fragment.into(),
        vulkan: api.into(),
        validate: true,
        ..Shader::default()
    }
}

#[test]
fn hlsl_needs_its_entry_point_and_each_api_has_its_own_rules() {
    use {ShaderLanguage::*, VulkanVersion::*};
    let project = Project::new();
    let client = Blocking::new(address(&project, |_| {}));
    for (source, language, api, verdict, said) in [
        ("float4 PSMain() : SV_Target { return 1; }", Hlsl, V10, Verdict::Rejected, "Entry point"),
        ("void main() {}", Hlsl, V10, Verdict::Ok, ""),
        (FOR_OPENGL, Glsl, V10, Verdict::Rejected, "outside a block"),
        (FOR_OPENGL, Glsl, Opengl45, Verdict::Ok, ""),
        (FOR_OPENGL, Glsl, Opencl12, Verdict::Invalid, "assembly"),
        (KERNEL, SpirvAssembly, V10, Verdict::Rejected, "Capability"),
        (KERNEL, SpirvAssembly, Opencl12, Verdict::Ok, ""),
        (KERNEL, SpirvAssembly, Opencl20, Verdict::Ok, ""),
        (KERNEL, SpirvAssembly, Opencl21, Verdict::Ok, ""),
        (KERNEL, SpirvAssembly, Opencl22, Verdict::Ok, ""),
    ] {
        let shader = Shader { strip: true, recipe: 1, ..shader(source, language, api) };
        let reply = client.call(Work::Build(shader)).unwrap();
        assert!(reply.verdict() == verdict && reply.log.contains(said), "{api:?}: {reply:?}");
    }
    project.write("a.frag", FOR_OPENGL);
    let bare =
        project.command("glslc").args(["--target-env=opengl", "a.frag", "-o-"]).output().unwrap();
    let built = client.call(Work::Build(shader(FOR_OPENGL, Glsl, Opengl45))).unwrap();
    assert_eq!(built.data, bare.stdout, "{}", text(&bare.stderr));
}

#[test]
fn a_hit_is_rechecked() {
    let project = Project::new();
    let client = Blocking::new(address(&project, |settings| settings.preferences.recheck = 1.0));
    let build = Work::Build(shader(KERNEL, ShaderLanguage::SpirvAssembly, VulkanVersion::Opencl12));
    assert_eq!([(); 2].map(|()| client.call(build.clone()).unwrap().hit), [false, true]);
    assert_eq!(["rechecks", "compiles"].map(|name| project.counter(name)), [1, 2]);
}
