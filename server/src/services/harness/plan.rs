//! Reads a harness's call into the plan of tool runs that answers it.

use bytes::Bytes;
use shadercache_pipeline::harness::{MESH_LIMITS, Phase, Plan, Step};
use shadercache_proto::{
    BuildFlag, Recipe, Shader, ShaderLanguage, ShaderStage, SpirvModule, SpirvVersion,
    VulkanVersion,
};

const BINARY: &str = "shader.spv";
const SPIRV_MAGIC: [u8; 4] = 0x0723_0203_u32.to_le_bytes();

/// Those of the CTS's limits that differ from glslc's.
const LIMITS: &str = "-flimit=MaxLights 32 MaxTextureUnits 32 MaxTextureCoords 32 \
    MaxVertexAttribs 64 MaxVaryingFloats 64 MaxVertexTextureImageUnits 32 MaxTextureImageUnits 32 \
    MaxFragmentUniformComponents 4096 MaxDrawBuffers 32 MaxVertexUniformVectors 128 \
    MaxVaryingVectors 8 MaxFragmentUniformVectors 16 MaxComputeUniformComponents 1024 \
    MaxGeometryUniformComponents 1024 MaxGeometryVaryingComponents 64 \
    MaxFragmentAtomicCounterBuffers 1 MaxAtomicCounterBufferSize 16384 MaxTransformFeedbackBuffers 8";
/// By [`ShaderStage`]. The extension tells glslc the stage.
const SOURCE_NAMES: [&str; 14] = [
    "shader.vert",
    "shader.frag",
    "shader.geom",
    "shader.tesc",
    "shader.tese",
    "shader.comp",
    "shader.rgen",
    "shader.rahit",
    "shader.rchit",
    "shader.rmiss",
    "shader.rint",
    "shader.rcall",
    "shader.task",
    "shader.mesh",
];

/// By [`SpirvVersion`]: the assembler's and the optimiser's environment, and glslc's two flags.
const TARGETS: [(&str, &str, [&str; 2]); 7] = [
    ("spv1.0", "--target-env=vulkan1.0", ["--target-env=vulkan1.0", "--target-spv=spv1.0"]),
    ("spv1.1", "--target-env=vulkan1.1", ["--target-env=vulkan1.1", "--target-spv=spv1.1"]),
    ("spv1.2", "--target-env=vulkan1.1", ["--target-env=vulkan1.1", "--target-spv=spv1.2"]),
    ("spv1.3", "--target-env=vulkan1.1", ["--target-env=vulkan1.1", "--target-spv=spv1.3"]),
    ("spv1.4", "--target-env=vulkan1.1spv1.4", ["--target-env=vulkan1.2", "--target-spv=spv1.4"]),
    ("spv1.5", "--target-env=vulkan1.2", ["--target-env=vulkan1.2", "--target-spv=spv1.5"]),
    ("spv1.6", "--target-env=vulkan1.3", ["--target-env=vulkan1.3", "--target-spv=spv1.6"]),
];

/// These replace the environments above, which are Vulkan's.
const OTHER_APIS: [(VulkanVersion, &str); 5] = [
    (VulkanVersion::Opengl45, "--target-env=opengl4.5"),
    (VulkanVersion::Opencl12, "--target-env=opencl1.2"),
    (VulkanVersion::Opencl20, "--target-env=opencl2.0"),
    (VulkanVersion::Opencl21, "--target-env=opencl2.1"),
    (VulkanVersion::Opencl22, "--target-env=opencl2.2"),
];

/// The validator gets only the first of these that is set.
const LAYOUT_OPTIONS: [(BuildFlag, &str); 4] = [
    (BuildFlag::SkipBlockLayout, "--skip-block-layout"),
    (BuildFlag::AllowScalarOffsets, "--scalar-block-layout"),
    (BuildFlag::AllowStd430Ubos, "--uniform-buffer-standard-layout"),
    (BuildFlag::AllowRelaxedOffsets, "--relax-block-layout"),
];
const VALIDATOR_OPTIONS: [(BuildFlag, &str); 4] = [
    (BuildFlag::AllowWorkgroupScalarOffsets, "--workgroup-scalar-block-layout"),
    (BuildFlag::AllowNonConstOffsets, "--allow-offset-texture-operand"),
    (BuildFlag::Maintenance4, "--allow-localsizeid"),
    (BuildFlag::Maintenance9, "--allow-vulkan-32-bit-bitwise"),
];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("{1} is not a known {0}")]
    Unknown(&'static str, i64),
    #[error("the binary is not SPIR-V: it must be whole words, the first of them 0x07230203")]
    NotSpirv,
    #[error("OpenCL takes SPIR-V assembly, and no GLSL or HLSL")]
    NotForOpenCl,
}

pub fn build(shader: Shader) -> Result<Plan, Malformed> {
    let flags = Flags::new(shader.flags)?;
    let spirv: SpirvVersion = known(shader.spirv, "SPIR-V version")?;
    let api = known(shader.vulkan, "Vulkan version")?;
    let validation = validation(api, flags);
    let (universal, for_vulkan, [mut for_glslc, version]) = TARGETS[spirv as usize];
    let other = OTHER_APIS.iter().find(|(other, _)| *other == api);
    let environment = other.map_or(for_vulkan, |&(_, option)| option);
    let optimizer = |phase, pass| Step {
        phase,
        input: BINARY,
        options: vec![environment, "--skip-validation", pass],
    };
    let mut input = shader.source;
    let mut steps = match known(shader.language, "language")? {
        ShaderLanguage::SpirvAssembly => {
            let options = vec!["--preserve-numeric-ids", "--target-env", universal];
            vec![Step { phase: Phase::Assemble, input: "shader.spvasm", options }]
        }
        _ if other.is_some() && api != VulkanVersion::Opengl45 => {
            return Err(Malformed::NotForOpenCl);
        }
        language => {
            if other.is_some() {
                for_glslc = environment;
            }
            if flags.has(BuildFlag::UseStorageBufferStorageClass) {
                input = with_storage_buffer_pragma(&input);
            }
            vec![compilation(language, known(shader.stage, "stage")?, [for_glslc, version], flags)]
        }
    };
    steps.extend(shader.strip.then(|| optimizer(Phase::Strip, "--strip-debug")));
    let pass = match known(shader.recipe, "optimisation recipe")? {
        Recipe::None => None,
        Recipe::Performance => Some("-O"),
        Recipe::Size => Some("-Os"),
    };
    if let Some(pass) = pass {
        steps.extend([validation.clone(), optimizer(Phase::Optimize, pass)]);
    }
    steps.extend(shader.validate.then_some(validation));
    Ok(Plan { input, steps })
}

pub fn validate(module: SpirvModule) -> Result<Plan, Malformed> {
    let step = validation(known(module.vulkan, "Vulkan version")?, Flags::new(module.flags)?);
    on_binary(module.binary, step)
}

pub fn disassemble(module: SpirvModule) -> Result<Plan, Malformed> {
    let step = Step { phase: Phase::Disassemble, input: BINARY, options: Vec::new() };
    on_binary(module.binary, step)
}

fn on_binary(input: Bytes, step: Step) -> Result<Plan, Malformed> {
    if !input.starts_with(&SPIRV_MAGIC) || !input.len().is_multiple_of(4) {
        return Err(Malformed::NotSpirv);
    }
    Ok(Plan { input, steps: vec![step] })
}

#[derive(Clone, Copy)]
struct Flags(u32);

impl Flags {
    fn new(bits: u32) -> Result<Self, Malformed> {
        let set = (0..32).map(|at| bits & 1 << at).filter(|&bit| bit != 0);
        set.into_iter()
            .try_for_each(|bit| known::<BuildFlag>(bit as i32, "build flag").map(drop))?;
        Ok(Self(bits))
    }

    fn has(self, flag: BuildFlag) -> bool {
        self.0 & flag as u32 != 0
    }

    fn options(self, table: [(BuildFlag, &'static str); 4]) -> impl Iterator<Item = &'static str> {
        table.into_iter().filter(move |&(flag, _)| self.has(flag)).map(|(_, option)| option)
    }
}

fn known<T: TryFrom<i32>>(number: i32, what: &'static str) -> Result<T, Malformed> {
    T::try_from(number).map_err(|_| Malformed::Unknown(what, number.into()))
}

fn compilation(
    language: ShaderLanguage,
    stage: ShaderStage,
    [environment, version]: [&'static str; 2],
    flags: Flags,
) -> Step {
    let mut options = vec![environment, version, LIMITS];
    options.extend((stage == ShaderStage::Mesh).then_some(MESH_LIMITS));
    options.extend((language == ShaderLanguage::Hlsl).then_some("-xhlsl"));
    options.extend(flags.has(BuildFlag::AllowRelaxedOffsets).then_some("-fhlsl-offsets"));
    Step { phase: Phase::Compile, input: SOURCE_NAMES[stage as usize], options }
}

fn validation(vulkan: VulkanVersion, flags: Flags) -> Step {
    let environment = match vulkan {
        VulkanVersion::V10 => "vulkan1.0",
        VulkanVersion::V11 if flags.has(BuildFlag::Spirv14) => "vulkan1.1spv1.4",
        VulkanVersion::V11 => "vulkan1.1",
        VulkanVersion::V12 | VulkanVersion::Sc10 => "vulkan1.2",
        VulkanVersion::V13 => "vulkan1.3",
        VulkanVersion::V14 => "vulkan1.4",
        VulkanVersion::Opengl45 => "opengl4.5",
        VulkanVersion::Opencl12 => "opencl1.2",
        VulkanVersion::Opencl20 => "opencl2.0",
        VulkanVersion::Opencl21 => "opencl2.1",
        VulkanVersion::Opencl22 => "opencl2.2",
    };
    let mut options = vec!["--target-env", environment];
    options.extend(flags.options(LAYOUT_OPTIONS).take(1).chain(flags.options(VALIDATOR_OPTIONS)));
    Step { phase: Phase::Validate, input: BINARY, options }
}

fn with_storage_buffer_pragma(source: &[u8]) -> Bytes {
    let first_line = source.iter().position(|&byte| byte == b'\n').map(|end| end + 1);
    let (head, rest) =
        source.split_at(first_line.filter(|_| source.starts_with(b"#version")).unwrap_or(0));
    [head, b"#pragma use_storage_buffer\n", rest].concat().into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use Phase::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    #[test]
    fn a_recipe_validates_before_it_optimises() {
        let shader = Shader { recipe: 2, strip: true, validate: true, ..Shader::default() };
        let phases = Vec::from_iter(build(shader).unwrap().steps.iter().map(|step| step.phase));
        assert_eq!(phases, [Compile, Strip, Validate, Optimize, Validate]);
    }

    #[test]
    fn the_validator_gets_one_layout_rule() {
        let options =
            |bits| validation(VulkanVersion::V11, Flags::new(bits).unwrap()).options[1..].join(" ");
        assert_eq!(options(2 | 4 | 8), "vulkan1.1 --scalar-block-layout");
        assert_eq!(options(2 | 8), "vulkan1.1 --uniform-buffer-standard-layout");
        assert_eq!(
            options(2 | 16 | 1 << 16),
            "vulkan1.1spv1.4 --relax-block-layout --workgroup-scalar-block-layout"
        );
    }

    #[test]
    fn validator_options_count_only_when_it_runs() {
        let plan = |validate, vulkan, flags| {
            build(Shader { validate, vulkan, flags, ..Shader::default() })
        };
        assert_eq!(plan(false, 0, 0), plan(false, 3, 4));
        assert_ne!(plan(true, 0, 0), plan(true, 3, 0));
        assert_ne!(plan(true, 0, 0), plan(true, 0, 4));
    }

    prop_compose! {
        fn shaders()(
            source in vec(0..2u8, 0..2), language in 0..3, stage in 0..14, spirv in 0..7,
            vulkan in 0..6, flags in prop::bits::u32::masked(0xF_003F), recipe in 0..3,
            strip in any::<bool>(), validate in any::<bool>(),
        ) -> Shader {
            let source = source.into();
            Shader { source, language, stage, spirv, vulkan, flags, recipe, strip, validate }
        }
    }

    proptest! {
        #[test]
        fn two_calls_share_a_key_only_if_they_run_the_same(calls in vec((shaders(), 0..2u8), 8)) {
            let mut seen = std::collections::HashMap::new();
            for (shader, tools) in &calls {
                // Beside each call stand those that differ from it in one thing.
                let other = &calls[0].0;
                for near in [
                    shader.clone(),
                    Shader { source: other.source.clone(), ..shader.clone() },
                    Shader { language: other.language, ..shader.clone() },
                    Shader { stage: other.stage, ..shader.clone() },
                    Shader { spirv: other.spirv, ..shader.clone() },
                    Shader { vulkan: other.vulkan, ..shader.clone() },
                    Shader { flags: shader.flags & shader.flags.wrapping_sub(1), ..shader.clone() },
                    Shader { recipe: other.recipe, ..shader.clone() },
                    Shader { strip: other.strip, ..shader.clone() },
                    Shader { validate: other.validate, ..shader.clone() },
                ] {
                    let run = (build(near).unwrap(), *tools);
                    let first = seen.entry(run.0.key(&[run.1])).or_insert_with(|| run.clone());
                    prop_assert_eq!(&*first, &run);
                }
            }
        }
    }

    #[test]
    fn the_pragma_follows_a_leading_version_line() {
        assert_eq!(
            with_storage_buffer_pragma(b"#version 450\nx"),
            "#version 450\n#pragma use_storage_buffer\nx"
        );
        assert_eq!(with_storage_buffer_pragma(b"x\ny"), "#pragma use_storage_buffer\nx\ny");
    }

    #[test]
    fn unknown_values_are_named() {
        let error = |shader| build(shader).unwrap_err().to_string();
        assert_eq!(
            error(Shader { recipe: 3, ..Shader::default() }),
            "3 is not a known optimisation recipe"
        );
        assert_eq!(
            error(Shader { flags: 65, ..Shader::default() }),
            "64 is not a known build flag"
        );
        assert_eq!(validate(SpirvModule::default()), Err(Malformed::NotSpirv));
    }
}
