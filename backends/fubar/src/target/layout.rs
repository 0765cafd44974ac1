//! Where each field lies in a target word. Words, the targets file and text all follow this table.

use super::field::Value;
use super::kinds::{Arch, Backend, Host, Target};
use crate::{FormatError, Version};
use std::fmt;

const ARM_TIER_BASE: u64 = 1000;
const DEFAULT_MIP_LEVELS: u8 = 16;
/// Set in every Vulkan word before version 6.
const DESCRIPTOR_BUFFERS: u64 = 1 << 40;

/// A target as an archive stores it: the version in bits 0 to 3, the back end in 4 to 7.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Word(pub u64);

pub(super) struct Field<'a> {
    pub name: &'static str,
    pub value: &'a mut dyn Value,
    first_bit: u32,
    bit_count: u32,
    pub since: Version,
}

macro_rules! fields {
    ($target:ident: $($name:ident $first_bit:tt + $bit_count:literal $($since:ident)?),* $(,)?) => {
        vec![$(Field {
            name: stringify!($name),
            value: &mut $target.$name,
            first_bit: $first_bit,
            bit_count: $bit_count,
            since: Version::V4$(.max(Version::$since))?,
        }),*]
    };
}

impl Target {
    pub(super) fn fields(&mut self, version: Version) -> Vec<Field<'_>> {
        let vulkan_simd_bit = if version < Version::V6 { 41 } else { 40 };
        match self {
            Self::OpenCl(opencl) => fields!(opencl:
                version 8 + 10, is_spir 18 + 1, target 19 + 4, image_depth_support 23 + 1,
                image_msaa_support 24 + 1, image_mipmap_support 25 + 1,
                image_mipmap_write_support 26 + 1, image_read_write_support 27 + 1,
                double_support 28 + 1, basic_64_bit_atomics_support 29 + 1,
                extended_64_bit_atomics_support 30 + 1, sub_group_support 31 + 1,
                simd_width 32 + 8, sub_group_ballot_support 40 + 1 V7,
            ),
            Self::Cuda(cuda) => fields!(cuda:
                sm 8 + 10, sm_aa 18 + 1, ptx 19 + 10, is_ptx 29 + 1,
                image_depth_compare_support 30 + 1, max_registers 31 + 8,
            ),
            Self::Metal(metal) => fields!(metal:
                version 8 + 10, platform 18 + 4, target 22 + 4, simd_width 26 + 8,
                soft_printf 34 + 1, barycentric_coord_support 35 + 1,
                mesh_shading_support 36 + 1 V7,
            ),
            Self::Host(host) => {
                vec![Field {
                    name: "tier",
                    value: host,
                    first_bit: 8,
                    bit_count: 16,
                    since: Version::V4,
                }]
            }
            Self::Vulkan(vulkan) => fields!(vulkan:
                version 8 + 10, spirv 18 + 10, target 28 + 4, double_support 32 + 1,
                basic_64_bit_atomics_support 33 + 1, extended_64_bit_atomics_support 34 + 1,
                soft_printf 35 + 1, basic_32_bit_float_atomics_support 36 + 1,
                primitive_id_support 37 + 1, barycentric_coord_support 38 + 1,
                tessellation_support 39 + 1, simd_width vulkan_simd_bit + 8,
                max_mip_levels 48 + 5 V6, subgroup_uniform_cf_support 53 + 1 V7,
                low_iub_count 54 + 1 V7, low_desc_set_count 55 + 1 V7,
                untyped_pointers_support 56 + 1 V7, mesh_shading_support 57 + 1 V7,
            ),
        }
    }

    /// Fails, rather than cut a number or drop a capability that `version` cannot state.
    pub fn word(mut self, version: Version) -> Result<Word, FormatError> {
        let mut word = u64::from(version.number()) | (self.backend() as u64 + 1) << 4;
        if let Self::Vulkan(vulkan) = &mut self {
            match (version < Version::V6, vulkan.max_mip_levels) {
                (true, DEFAULT_MIP_LEVELS) => vulkan.max_mip_levels = 0,
                (false, 0) => vulkan.max_mip_levels = DEFAULT_MIP_LEVELS,
                _ => {}
            }
            word |= if version < Version::V6 { DESCRIPTOR_BUFFERS } else { 0 };
        }
        for field in self.fields(version) {
            let bits = field.value.bits().filter(|bits| bits >> field.bit_count == 0);
            let bits = bits.ok_or(FormatError::TooWide(field.name))?;
            if bits != 0 && version < field.since {
                return Err(FormatError::NotInVersion {
                    what: field.name,
                    version: version.number(),
                });
            }
            word |= bits << field.first_bit;
        }
        Ok(Word(word))
    }
}

impl Word {
    pub fn version(self) -> Result<Version, FormatError> {
        Version::try_from(self.0 as u32 & 15)
    }

    pub fn backend(self) -> Option<Backend> {
        Backend::ALL.get((self.0 as usize >> 4 & 15).checked_sub(1)?).copied()
    }

    /// Unknown bits are passed over: libfloor adds some without raising the version.
    pub fn target(self) -> Result<Target, FormatError> {
        let version = self.version()?;
        let mut target = Target::blank(self.backend().ok_or(FormatError::UnknownTarget("type"))?);
        for field in target.fields(version).into_iter().filter(|field| field.since <= version) {
            let bits = self.0 >> field.first_bit & ((1 << field.bit_count) - 1);
            field.value.set_bits(bits).ok_or(FormatError::UnknownTarget(field.name))?;
        }
        Ok(target)
    }
}

/// The back end, then each field that is set.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.backend())?;
        for Field { name, value, bit_count, .. } in { *self }.fields(Version::V7) {
            match value.to_string().as_str() {
                "0" | "false" => {}
                _ if bit_count == 1 => write!(f, " {name}")?,
                text => write!(f, " {name}={text}")?,
            }
        }
        Ok(())
    }
}

/// As occ names a host sub-target.
impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.arch.name().to_lowercase(), self.tier)
    }
}

/// Architecture and tier share one number in a word. In JSON the architecture is read first.
impl Value for Host {
    fn bits(&self) -> Option<u64> {
        let base = if self.arch == Arch::Arm { ARM_TIER_BASE } else { 0 };
        (1..=self.arch.tiers()).contains(&self.tier).then(|| base + u64::from(self.tier))
    }

    fn set_bits(&mut self, bits: u64) -> Option<()> {
        self.arch.set_bits(bits / ARM_TIER_BASE)?;
        self.set_json(&(bits % ARM_TIER_BASE).into())
    }

    fn set_json(&mut self, json: &serde_json::Value) -> Option<()> {
        self.tier.set_json(json)?;
        self.bits().map(drop)
    }

    fn expected(&self) -> String {
        format!("from 1 to {}", self.arch.tiers())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Cuda, Metal, Pair};
    use proptest::prelude::*;

    #[test]
    fn libfloors_words_mean_what_libfloor_says() {
        let images = "image_depth_support image_mipmap_support image_mipmap_write_support";
        let words = [
            (0x3e944, "Host tier=arm-1".into()),
            (0x144, "Host tier=x86-1".into()),
            (0x100_0604_c154, "Vulkan version=1.3 spirv=1.6 target=generic".into()),
            (0x40334, "Metal version=3.0 platform=ios target=generic".into()),
            (0x684_8114, format!("OpenCL version=1.2 is_spir target=generic {images}")),
            (0x2040_0524, "CUDA sm=5.0 ptx=8.0 is_ptx".into()),
        ];
        for (word, text) in words {
            let target = Word(word).target().unwrap();
            assert_eq!((target.to_string(), target.word(Version::V4)), (text, Ok(Word(word))));
        }
    }

    #[test]
    fn every_readable_word_keeps_its_meaning_when_written_again() {
        let readable = (any::<u64>(), 1..=5_u64, 4..=7_u64).prop_filter_map(
            "the word is no target",
            |(fields, backend, version)| {
                let word = Word(fields << 8 | backend << 4 | version);
                Some((word.target().ok()?, word.version().ok()?))
            },
        );
        proptest!(ProptestConfig::with_cases(5000), |((mut target, version) in readable)| {
            if let Target::Vulkan(vulkan) = &mut target
                && version >= Version::V6
            {
                vulkan.max_mip_levels |= 1;
            }
            prop_assert_eq!(target.word(version).unwrap().target(), Ok(target));
        });
    }

    #[test]
    fn nothing_is_cut_or_dropped_silently() {
        let mesh = Target::Metal(Metal { mesh_shading_support: true, ..Metal::default() });
        let error = mesh.word(Version::V4).unwrap_err();
        assert_eq!(error.to_string(), "format version 4 has no `mesh_shading_support`");
        let wide = Target::Cuda(Cuda { sm: Pair(90, 0), ..Cuda::default() });
        assert_eq!(wide.word(Version::V7), Err(FormatError::TooWide("sm")));
    }
}
