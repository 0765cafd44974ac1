//! The targets file: a JSON array with one object for each target.

use super::field::{Pair, Value};
use super::kinds::{Backend, MetalDevice, Target, VulkanDevice};
use crate::error::TargetError;
use crate::{JsonError, Version, json};
use serde_json::{Map, Value as Json};

type Object = Map<String, Json>;

/// Gives the targets in the file's order, each once.
pub fn parse_targets(file: &[u8]) -> Result<Vec<Target>, JsonError> {
    let objects: Vec<Object> = json::parse(file)?;
    let mut seen = std::collections::HashSet::new();
    let mut targets = Vec::new();
    for (number, object) in (1..).zip(objects) {
        let target =
            parse_target(object).map_err(|problem| JsonError::Target { number, problem })?;
        targets.extend(seen.insert(target).then_some(target));
    }
    if targets.is_empty() { Err(JsonError::NoTargets) } else { Ok(targets) }
}

fn parse_target(mut object: Object) -> Result<Target, TargetError> {
    let mut backend = Backend::default();
    read(&object, "type", &mut backend)?;
    let mut target = Target::blank(backend);
    match &mut target {
        Target::Host(host) => read(&object, "arch", &mut host.arch)?,
        Target::Cuda(cuda) => {
            read(&object, "sm", &mut cuda.sm)?;
            if !object.get("sm_aa").is_some_and(Json::is_boolean) {
                object.insert("sm_aa".into(), (cuda.sm >= Pair(9, 0)).into());
            }
            object.entry("max_registers").or_insert(0.into());
        }
        _ => {}
    }
    // A file that was written for version 4 lacks the later keys.
    for field in target.fields(Version::V7) {
        if field.since == Version::V4 || object.contains_key(field.name) {
            read(&object, field.name, field.value)?;
        }
    }
    target.word(Version::V7)?;
    check(&target)?;
    Ok(target)
}

fn read(object: &Object, key: &'static str, value: &mut dyn Value) -> Result<(), TargetError> {
    let json = object.get(key).ok_or(TargetError::MissingKey(key))?;
    value.set_json(json).ok_or_else(|| TargetError::Value {
        key,
        found: json.to_string(),
        expected: value.expected(),
    })
}

/// Refuses what no device can load.
fn check(target: &Target) -> Result<(), TargetError> {
    let (amd, simd_width) = match target {
        Target::Cuda(cuda) if cuda.ptx < Pair(8, 0) => {
            return Err(TargetError::OldPtx);
        }
        Target::Metal(metal) if metal.target != MetalDevice::Generic => {
            (metal.target == MetalDevice::Amd, metal.simd_width)
        }
        Target::Vulkan(vulkan) if vulkan.target != VulkanDevice::Generic => {
            (vulkan.target == VulkanDevice::Amd, vulkan.simd_width)
        }
        _ => return Ok(()),
    };
    match (simd_width, amd) {
        (0 | 32, _) | (64, true) => Ok(()),
        _ => Err(TargetError::SimdWidth(simd_width)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CUDA: &str = r#"{"type": "CUDA", "sm": [9, 0], "sm_aa": "auto", "ptx": [8, 0],
        "is_ptx": true, "image_depth_compare_support": false, "note": 1}"#;
    const METAL: &str = r#"{"type": "Metal", "version": [3, 1], "platform": "macOS",
        "target": "amd", "simd_width": 64, "soft_printf": true, "barycentric_coord_support": false}"#;

    #[test]
    fn targets_keep_their_order_and_come_once() {
        let host = r#"{"type": "host", "arch": "arm", "tier": 7}"#;
        let file =
            format!("\u{feff}[ // GPUs\r\n{CUDA}, /* again */ {CUDA},\r\n{METAL}, # CPU\n{host}]");
        let targets = parse_targets(file.as_bytes()).unwrap();
        let expected = [
            "CUDA sm=9.0 sm_aa ptx=8.0 is_ptx",
            "Metal version=3.1 platform=macos target=amd simd_width=64 soft_printf",
            "Host tier=arm-7",
        ];
        assert_eq!(Vec::from_iter(targets.iter().map(Target::to_string)), expected);
    }

    #[test]
    fn a_mistake_is_named_with_its_target() {
        let mistakes = [
            (CUDA.replace("is_ptx", "isptx"), "the key `is_ptx` is missing"),
            (CUDA.replace("[9, 0]", "90"), "`sm` is 90, but must be [major, minor]"),
            (CUDA.replace("[9, 0]", "[9, 16]"), "`sm` is too large for the format"),
            (CUDA.replace("[8, 0]", "[7, 8]"), "`ptx` must be at least 8.0"),
            (METAL.replace("amd", "intel"), "this vendor's devices have no `simd_width` of 64"),
            (
                r#"{"type": "Host", "arch": "x86", "tier": 6}"#.into(),
                "`tier` is 6, but must be from 1 to 5",
            ),
        ];
        for (object, problem) in mistakes {
            let error = parse_targets(format!("[{CUDA}, {object}]").as_bytes()).unwrap_err();
            assert_eq!(error.to_string(), format!("target 2: {problem}"));
        }
        assert!(matches!(parse_targets(b"[]"), Err(JsonError::NoTargets)));
    }
}
