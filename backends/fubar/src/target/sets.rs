//! The built-in sets of targets.

use super::field::{self, Pair, choices};
use super::kinds::MetalPlatform::{Ios, IosSimulator, MacOs, VisionOs, VisionOsSimulator};
use super::kinds::{Arch, Cuda, Host, Metal, MetalDevice, MetalPlatform, OpenCl, Target, Vulkan};
use crate::Version;

choices!(TargetSet { All = "all", Minimal = "minimal", Graphics = "graphics" });

/// A PTX version, and its SMs without and with the `a` suffix.
type CudaRow = (Pair, &'static [u8], &'static [u8]);

const MINIMAL_CUDA: &[CudaRow] = &[
    (Pair(8, 0), &[50, 52, 60, 61, 70, 75, 80, 86, 87, 89], &[90]),
    (Pair(8, 6), &[], &[100, 101]),
    (Pair(8, 7), &[], &[120]),
];
const FURTHER_CUDA: &[CudaRow] = &[
    (Pair(8, 0), &[53, 62, 72, 90], &[]),
    (Pair(8, 6), &[100, 101], &[]),
    (Pair(8, 7), &[120], &[]),
    (Pair(8, 8), &[103, 121], &[103, 121]),
];

type MetalRow = (MetalPlatform, &'static [Pair]);

const METAL_3: &[Pair] = &[Pair(3, 0), Pair(3, 1), Pair(3, 2)];
const METAL_BEFORE_V7: &[MetalRow] = &[
    (MacOs, METAL_3),
    (Ios, METAL_3),
    (VisionOs, &[Pair(3, 2)]),
    (IosSimulator, &[Pair(3, 0)]),
    (VisionOsSimulator, &[Pair(3, 0)]),
];
const METAL_4: &[Pair] = &[Pair(3, 2), Pair(4, 0), Pair(4, 1)];
const METAL_V7: &[MetalRow] = &[(MacOs, METAL_4), (Ios, METAL_4), (VisionOs, METAL_4)];

impl TargetSet {
    /// The targets of every back end. A build takes those that its source language can reach.
    pub fn targets(self, version: Version) -> Vec<Target> {
        let current = version == Version::V7;
        let mut targets = Vec::new();
        if self != Self::Graphics {
            targets.extend(cuda(MINIMAL_CUDA));
            targets.extend([opencl(Pair(1, 2), true), opencl(Pair(2, 0), false)]);
            targets.extend(hosts());
        }
        targets.extend(metal(current));
        targets.push(vulkan(current));
        if self == Self::All {
            targets.extend(cuda(FURTHER_CUDA));
            targets.extend([opencl(Pair(1, 2), false), opencl(Pair(3, 0), false)]);
        }
        targets
    }
}

fn cuda(rows: &[CudaRow]) -> impl Iterator<Item = Target> {
    rows.iter().flat_map(|&(ptx, plain, suffixed)| {
        let sms = plain.iter().map(|sm| (sm, false)).chain(suffixed.iter().map(|sm| (sm, true)));
        sms.map(move |(sm, sm_aa)| {
            let sm = Pair(sm / 10, sm % 10);
            Target::Cuda(Cuda { sm, sm_aa, ptx, is_ptx: true, ..Cuda::default() })
        })
    })
}

fn opencl(version: Pair, is_spir: bool) -> Target {
    Target::OpenCl(OpenCl { version, is_spir, ..OpenCl::default() })
}

fn hosts() -> impl Iterator<Item = Target> {
    Arch::ALL
        .iter()
        .flat_map(|&arch| (1..=arch.tiers()).map(move |tier| Target::Host(Host { arch, tier })))
}

fn metal(current: bool) -> impl Iterator<Item = Target> {
    let rows = if current { METAL_V7 } else { METAL_BEFORE_V7 };
    rows.iter().flat_map(move |&(platform, versions)| {
        let mac = platform == MacOs;
        versions.iter().map(move |&version| {
            Target::Metal(Metal {
                version,
                platform,
                target: if mac { MetalDevice::Generic } else { MetalDevice::Apple },
                simd_width: 32,
                soft_printf: false,
                barycentric_coord_support: mac || current,
                mesh_shading_support: current && !(mac && version == Pair(3, 2)),
            })
        })
    })
}

fn vulkan(current: bool) -> Target {
    Target::Vulkan(Vulkan {
        version: Pair(1, 3),
        spirv: Pair(1, 6),
        tessellation_support: true,
        subgroup_uniform_cf_support: current,
        ..Vulkan::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn each_set_has_distinct_words_in_every_version() {
        for version in Version::ALL {
            for (name, count) in [("graphics", 10), ("minimal", 38), ("all", 51)] {
                let targets = TargetSet::named(name).unwrap().targets(version);
                let words: HashSet<_> = targets.iter().map(|t| t.word(version).unwrap()).collect();
                assert_eq!((targets.len(), words.len()), (count, count));
            }
        }
    }
}
