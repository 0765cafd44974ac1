//! A SPIR-V binary as a list of instructions.

use crate::failure::Malformed;
use bytes::Bytes;
use spirv::{Capability, MAGIC_NUMBER, Op};
use spirv_tools::TargetEnv;
use std::collections::HashMap;

const HEADER_WORDS: usize = 5;

#[derive(Clone, Copy)]
pub(super) struct Instruction<'a> {
    /// [`Op::Nop`] if it is newer than the `spirv` crate.
    pub opcode: Op,
    first_word: u32,
    pub operands: &'a [u32],
}

impl Instruction<'_> {
    pub const NONE: Self = Self { opcode: Op::Nop, first_word: 0, operands: &[] };

    /// 0, which is no id, if there are too few.
    pub fn operand(self, index: usize) -> u32 {
        self.operands.get(index).copied().unwrap_or(0)
    }

    pub fn append_to(self, words: &mut Vec<u32>) {
        words.push(self.first_word);
        words.extend(self.operands);
    }

    pub fn string_at(self, index: usize) -> String {
        let bytes =
            spirv_tools::binary::from_binary(self.operands.get(index..).unwrap_or_default());
        String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into()
    }
}

/// Its instructions are whole; nothing else is known of it.
pub struct Module {
    words: Vec<u32>,
}

impl Module {
    pub fn parse(binary: &[u8]) -> Result<Self, Malformed> {
        let (words, []) = binary.as_chunks() else { return Err(Malformed) };
        let module = Self { words: words.iter().copied().map(u32::from_le_bytes).collect() };
        let length: usize = module.instructions().map(|each| each.operands.len() + 1).sum();
        let whole =
            module.words.first() == Some(&MAGIC_NUMBER) && HEADER_WORDS + length == words.len();
        if whole { Ok(module) } else { Err(Malformed) }
    }

    pub fn words(&self) -> &[u32] {
        &self.words
    }

    pub(super) fn header(&self) -> &[u32] {
        &self.words[..HEADER_WORDS]
    }

    pub(super) fn instructions(&self) -> impl Iterator<Item = Instruction<'_>> {
        let mut rest = self.words.get(HEADER_WORDS..).unwrap_or_default();
        std::iter::from_fn(move || {
            let (whole, after) = rest.split_at_checked((rest.first()? >> 16) as usize)?;
            let (&first_word, operands) = whole.split_first()?;
            rest = after;
            let opcode = Op::from_u32(first_word & 0xffff).unwrap_or(Op::Nop);
            Some(Instruction { opcode, first_word, operands })
        })
    }

    pub(super) fn all(&self, opcode: Op) -> impl Iterator<Item = Instruction<'_>> {
        self.instructions().filter(move |each| each.opcode == opcode)
    }

    pub(crate) fn has_capability(&self, capability: Capability) -> bool {
        self.all(Op::Capability).any(|each| each.operand(0) == capability as u32)
    }

    pub(crate) fn has_atomics(&self) -> bool {
        let atomics = Op::AtomicLoad..=Op::AtomicXor;
        self.instructions().any(|each| atomics.contains(&each.opcode))
    }

    /// Whether it is for OpenCL rather than Vulkan.
    pub fn is_for_opencl(&self) -> bool {
        self.has_capability(Capability::Kernel)
    }

    /// The environment with the rules of the module's own version, and no others.
    pub(crate) fn universal_environment(&self) -> TargetEnv {
        let [_, minor, major, _] = self.words[1].to_le_bytes();
        format!("spv{major}.{minor}").parse().unwrap_or(TargetEnv::Universal_1_6)
    }

    /// The constant arrays of bytes that hold a slash, one after the other. Each byte of a kernel's
    /// string is a constant of its own.
    pub(crate) fn byte_arrays(&self) -> Vec<u8> {
        let is_byte = |kind: &Instruction| kind.operand(1) == 8;
        let Some(byte) = self.all(Op::TypeInt).find(is_byte) else { return Vec::new() };
        let bytes = self.all(Op::Constant).filter(|each| each.operand(0) == byte.operand(0));
        let bytes: HashMap<u32, u8> =
            bytes.map(|each| (each.operand(1), each.operand(2) as u8)).collect();
        let text = |array: Instruction| -> Vec<u8> {
            array.operands.iter().skip(2).map(|id| bytes.get(id).copied().unwrap_or(0)).collect()
        };
        self.all(Op::ConstantComposite)
            .map(text)
            .filter(|text| text.contains(&b'/'))
            .flatten()
            .collect()
    }

    /// Drops the extended instructions that describe types and scopes. `OpLine` stays.
    pub(crate) fn without_debug_instructions(&self) -> Bytes {
        let is_debug = |name: String| name.contains("DebugInfo") || name == "SPIRV.debug";
        let imports = self.all(Op::ExtInstImport).filter(|each| is_debug(each.string_at(1)));
        let sets: Vec<u32> = imports.map(|each| each.operand(0)).collect();
        let kept = self.instructions().filter(|each| match each.opcode {
            Op::ExtInstImport => !sets.contains(&each.operand(0)),
            Op::ExtInst => !sets.contains(&each.operand(2)),
            _ => true,
        });
        let mut words = self.header().to_vec();
        kept.for_each(|each| each.append_to(&mut words));
        words.into_iter().flat_map(u32::to_le_bytes).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    fn binary(body: &[u32]) -> Vec<u8> {
        [MAGIC_NUMBER, 0x1_0000, 0, 9, 0]
            .iter()
            .chain(body)
            .flat_map(|word| word.to_le_bytes())
            .collect()
    }

    #[test]
    fn only_whole_instructions_make_a_module() {
        assert!(Module::parse(&binary(&[2 << 16 | 17, 6])).unwrap().is_for_opencl());
        for damaged in
            [binary(&[3 << 16 | 17, 6]), binary(&[17]), binary(&[])[..16].to_vec(), vec![]]
        {
            assert_eq!(Module::parse(&damaged).err(), Some(Malformed));
        }
    }

    fn instructions() -> impl Strategy<Value = Vec<u32>> {
        let opcodes = vec![
            15, 16, 20, 21, 23, 24, 25, 27, 28, 29, 30, 32, 33, 43, 54, 59, 71, 72, 169, 331,
            0xfff0,
        ];
        let operands = vec(select(vec![0, 1, 2, 3, 6, 12, 33, u32::MAX]), 0..7);
        let instruction = (select(opcodes), operands).prop_map(|(opcode, operands)| {
            [vec![(operands.len() as u32 + 1) << 16 | opcode], operands].concat()
        });
        vec(instruction, 0..80).prop_map(|all| all.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_module_is_described_and_copied_without_a_panic_or_a_loop(body in instructions()) {
            let module = Module::parse(&binary(&body)).unwrap();
            prop_assert_eq!(module.functions().len(), module.all(Op::EntryPoint).count());
            prop_assert_eq!(module.without_debug_instructions(), binary(&body));
            if let Some(repaired) = module.with_vector_conditions() {
                prop_assert!(Module::parse(&repaired).is_ok());
            }
        }
    }
}
