//! A SPIR-V binary as a list of instructions.

use bytes::Bytes;
use spirv_tools::TargetEnv;
use std::collections::HashMap;

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;

/// The opcodes that are looked at.
pub(super) mod op {
    pub const EXT_INST_IMPORT: u16 = 11;
    pub const EXT_INST: u16 = 12;
    pub const ENTRY_POINT: u16 = 15;
    pub const EXECUTION_MODE: u16 = 16;
    pub const CAPABILITY: u16 = 17;
    pub const TYPE_VOID: u16 = 19;
    pub const TYPE_INT: u16 = 21;
    pub const TYPE_FLOAT: u16 = 22;
    pub const TYPE_VECTOR: u16 = 23;
    pub const TYPE_MATRIX: u16 = 24;
    pub const TYPE_IMAGE: u16 = 25;
    pub const TYPE_SAMPLER: u16 = 26;
    pub const TYPE_SAMPLED_IMAGE: u16 = 27;
    pub const TYPE_ARRAY: u16 = 28;
    pub const TYPE_RUNTIME_ARRAY: u16 = 29;
    pub const TYPE_STRUCT: u16 = 30;
    pub const TYPE_POINTER: u16 = 32;
    pub const TYPE_FUNCTION: u16 = 33;
    pub const CONSTANT: u16 = 43;
    pub const CONSTANT_COMPOSITE: u16 = 44;
    pub const SPEC_CONSTANT: u16 = 50;
    pub const FUNCTION: u16 = 54;
    pub const VARIABLE: u16 = 59;
    pub const DECORATE: u16 = 71;
    pub const MEMBER_DECORATE: u16 = 72;
    pub const EXECUTION_MODE_ID: u16 = 331;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this is no SPIR-V module, or it is cut short")]
pub struct Malformed;

#[derive(Clone, Copy)]
pub(super) struct Instruction<'a> {
    pub opcode: u16,
    pub operands: &'a [u32],
}

impl Instruction<'_> {
    /// 0, which is no id, if there are too few.
    pub fn operand(self, index: usize) -> u32 {
        self.operands.get(index).copied().unwrap_or(0)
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
        let whole = module.words.first() == Some(&MAGIC) && HEADER_WORDS + length == words.len();
        if whole { Ok(module) } else { Err(Malformed) }
    }

    pub fn words(&self) -> &[u32] {
        &self.words
    }

    pub(super) fn instructions(&self) -> impl Iterator<Item = Instruction<'_>> {
        let mut rest = self.words.get(HEADER_WORDS..).unwrap_or_default();
        std::iter::from_fn(move || {
            let (whole, after) = rest.split_at_checked((rest.first()? >> 16) as usize)?;
            let (first, operands) = whole.split_first()?;
            rest = after;
            Some(Instruction { opcode: *first as u16, operands })
        })
    }

    pub(super) fn all(&self, opcode: u16) -> impl Iterator<Item = Instruction<'_>> {
        self.instructions().filter(move |each| each.opcode == opcode)
    }

    pub fn has_capability(&self, capability: u32) -> bool {
        self.all(op::CAPABILITY).any(|each| each.operand(0) == capability)
    }

    /// Whether it is for OpenCL rather than Vulkan.
    pub fn is_for_opencl(&self) -> bool {
        const KERNEL: u32 = 6;
        self.has_capability(KERNEL)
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
        let Some(byte) = self.all(op::TYPE_INT).find(is_byte) else { return Vec::new() };
        let bytes = self.all(op::CONSTANT).filter(|each| each.operand(0) == byte.operand(0));
        let bytes: HashMap<u32, u8> =
            bytes.map(|each| (each.operand(1), each.operand(2) as u8)).collect();
        let text = |array: Instruction| -> Vec<u8> {
            array.operands.iter().skip(2).map(|id| bytes.get(id).copied().unwrap_or(0)).collect()
        };
        self.all(op::CONSTANT_COMPOSITE)
            .map(text)
            .filter(|text| text.contains(&b'/'))
            .flatten()
            .collect()
    }

    /// Drops the extended instructions that describe types and scopes. `OpLine` stays.
    pub(crate) fn without_debug_instructions(&self) -> Bytes {
        let is_debug = |name: String| name.contains("DebugInfo") || name == "SPIRV.debug";
        let imports = self.all(op::EXT_INST_IMPORT).filter(|each| is_debug(each.string_at(1)));
        let sets: Vec<u32> = imports.map(|each| each.operand(0)).collect();
        let kept = self.instructions().filter(|each| match each.opcode {
            op::EXT_INST_IMPORT => !sets.contains(&each.operand(0)),
            op::EXT_INST => !sets.contains(&each.operand(2)),
            _ => true,
        });
        let mut words = self.words[..HEADER_WORDS].to_vec();
        for Instruction { opcode, operands } in kept {
            words.push((operands.len() as u32 + 1) << 16 | u32::from(opcode));
            words.extend(operands);
        }
        words.into_iter().flat_map(u32::to_le_bytes).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn binary(body: &[u32]) -> Vec<u8> {
        [MAGIC, 0x1_0000, 0, 9, 0].iter().chain(body).flat_map(|word| word.to_le_bytes()).collect()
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

    #[test]
    fn any_module_is_described_without_a_panic_or_a_loop() {
        let opcodes = [15, 16, 21, 23, 24, 25, 27, 28, 29, 30, 32, 33, 43, 54, 59, 71, 72, 331];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let mut body = Vec::new();
            for _ in 0..60 {
                let count = random.u32(..7);
                body.push((count + 1) << 16 | random.choice(opcodes).unwrap());
                body.extend(
                    (0..count).map(|_| random.choice([0, 1, 2, 3, 6, 12, 33, u32::MAX]).unwrap()),
                );
            }
            let module = Module::parse(&binary(&body)).unwrap();
            assert_eq!(module.functions().len(), module.all(op::ENTRY_POINT).count());
        }
    }
}
