//! SPIRV-Cross, which turns SPIR-V into GLSL, HLSL, Metal or reflection data.

use super::spirv_tools::CHECK_FILES;
use crate::flags::{Flag, Flags, Role::*, Shape::*};
use shadercache_model::{BatchError, BatchSyntax, FileSyntax, TargetRequest, TargetSyntax};
use shadercache_model::{Binding, OutputKind};
use shadercache_model::{Compiler, PersistentWorker, PortableRules};

pub static COMPILER: Compiler = Compiler {
    names: &["spirv-cross"],
    origin: "Debian's spirv-cross",
    parse: |args| Flags::read(TABLE, args)?.invocation(Binding::Free),
    // Its `--version` sets the version of GLSL.
    probe: &["--revision"],
    persistent: PersistentWorker::forked(
        CHECK_FILES,
        &[&["check.spv"], &["check.spv", "--msl", "--output", "out"]],
    ),
    help: &["--help"],
    batch: BatchSyntax {
        entry: Some("--entry"),
        stage: Some("--stage"),
        files: FileSyntax::Last("--output"),
        target: batch_target,
        ..BatchSyntax::SPIRV_TOOL
    },
    portable: Some(PortableRules::without_includes("SPIR-V")),
    ..Compiler::PLAIN
};

const TABLE: &[Flag] = &[
    ("--output", Separate(1), Writes(OutputKind::File)),
    (
        "-V --combined-samplers-inherit-bindings --cpp --disable-storage-image-qualifier-deduction
         --dump-resources --emit-line-directives --es --fixup-clipspace
         --flatten-multidimensional-arrays --flatten-ubo --flip-vert-y --force-temporary
         --force-zero-initialized-variables --glsl-emit-push-constant-as-ubo
         --glsl-emit-ubo-as-plain-uniforms --glsl-ext-framebuffer-fetch-noncoherent
         --glsl-force-flattened-io-blocks --hlsl --hlsl-enable-16bit-types --hlsl-enable-compat
         --hlsl-flatten-matrix-vertex-input-semantics --hlsl-force-storage-buffer-as-uav
         --hlsl-nonwritable-uav-texture-as-srv --hlsl-preserve-structured-buffers
         --hlsl-support-nonzero-basevertex-baseinstance --metal --msl --msl-argument-buffers
         --msl-arrayed-subpass-input --msl-capture-output --msl-check-discarded-frag-stores
         --msl-decoration-binding --msl-disable-frag-depth-builtin
         --msl-disable-frag-stencil-ref-builtin --msl-dispatch-base --msl-domain-lower-left
         --msl-emulate-cube-array --msl-emulate-subgroups
         --msl-force-active-argument-buffer-resources --msl-force-native-arrays
         --msl-force-sample-rate-shading --msl-framebuffer-fetch --msl-invariant-float-math
         --msl-ios --msl-ios-use-simdgroup-functions --msl-multi-patch-workgroup --msl-multiview
         --msl-multiview-no-layered-rendering --msl-no-clip-distance-user-varying
         --msl-no-manual-helper-invocation-updates --msl-pad-fragment-output
         --msl-raw-buffer-tese-input --msl-swizzle-texture-samples --msl-texture-1d-as-2d
         --msl-texture-buffer-native --msl-vertex-for-tessellation
         --msl-view-index-from-device-index --no-420pack-extension --no-es
         --no-support-nonzero-baseinstance --relax-nan-checks --remove-unused-variables
         --separate-shader-objects --vulkan-glsl-disable-ext-samplerless-texture-functions
         --vulkan-semantics --hlsl-user-semantic --msl-agx-manual-cube-grad-fixup
         --msl-auto-disable-rasterization --msl-disable-rasterization
         --msl-emulate-reversed-depth-viewport --msl-force-frag-with-side-effects-execution
         --msl-input-attachment-is-ds-attachment --msl-no-readwrite-texture-fences
         --msl-replace-recursive-inputs --msl-runtime-array-rich-descriptor
         --msl-sample-dref-lod-array-as-grad",
        Switch,
        Keyed,
    ),
    (
        "--cpp-interface-name --entry --extension --force-recompile-max-debug-iterations
         --glsl-ovr-multiview-view-count --hlsl-auto-binding --iterations
         --mask-stage-output-builtin --msl-additional-fixed-sample-mask --msl-argument-buffer-tier
         --msl-combined-sampler-suffix --msl-device-argument-buffer --msl-discrete-descriptor-set
         --msl-enable-frag-output-mask --msl-fixed-subgroup-size --msl-r32ui-linear-texture-align
         --msl-r32ui-linear-texture-align-constant-id --msl-version --shader-model --stage --version
         --msl-default-point-size",
        Separate(1),
        Keyed,
    ),
    (
        "--glsl-remap-ext-framebuffer-fetch --hlsl-basevertex-baseinstance-binding
         --mask-stage-output-location --msl-dynamic-buffer --msl-inline-uniform-block --pls-in
         --pls-out --remap-variable-type --set-hlsl-named-vertex-input-semantic
         --set-hlsl-vertex-input-semantic --glsl-descriptor-heap-set-binding",
        Separate(2),
        Keyed,
    ),
    (
        "--msl-shader-input --msl-shader-output --remap --rename-entry-point
         --rename-interface-variable",
        Separate(3),
        Keyed,
    ),
    ("--msl-add-shader-input --msl-add-shader-output", Separate(4), Keyed),
    // It takes the next word for the format unless that starts with two dashes.
    (
        "--reflect",
        Counted(|rest| rest.first().is_some_and(|word| !word.starts_with(b"--")).into()),
        Keyed,
    ),
    ("--help", Joined, TooHard),
    // The help of some releases lists the second, which they refuse.
    ("--revision --msl-argument-buffers-tier", Switch, TooHard),
];

fn batch_target(target: &TargetRequest) -> Result<TargetSyntax, BatchError> {
    const KNOWN: &str = "spirv-cross's targets are glsl, hlsl and msl";
    match target.name {
        Some("glsl") | None => Ok(TargetSyntax::new(None::<&str>, "glsl")),
        Some("hlsl") => Ok(TargetSyntax::new(["--hlsl"], "hlsl")),
        Some("msl") => Ok(TargetSyntax::new(["--msl"], "metal")),
        Some(other) => Err(BatchError::UnknownTarget(KNOWN, other.into())),
    }
}
