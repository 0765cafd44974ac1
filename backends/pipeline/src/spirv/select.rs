//! Repairs a choice between two vectors by one condition.
//!
//! llvm-spirv writes it as LLVM has it. Before SPIR-V 1.4 that is not valid: the condition must have
//! as many components as the result.

use super::module::{Instruction, Module};
use bytes::Bytes;
use spirv::Op;
use std::collections::{BTreeMap, HashMap, HashSet};

const FIRST_VERSION_WITH_IT: u32 = 0x1_0400;

impl Module {
    /// `None` if the module needs no repair.
    pub(crate) fn with_vector_conditions(&self) -> Option<Bytes> {
        let mut words = self.header().to_vec();
        let boolean = self.all(Op::TypeBool).next()?.operand(0);
        // After the type's declaration, it comes first only as the type of a result.
        let later = self.instructions().skip_while(|each| each.opcode != Op::TypeBool).skip(1);
        let scalars = later.filter(|each| each.operand(0) == boolean).map(|each| each.operand(1));
        let scalars = HashSet::<u32>::from_iter(scalars);
        let vectors = self.all(Op::TypeVector).map(|each| (each.operand(0), each.operand(2)));
        let widths = HashMap::<u32, u32>::from_iter(vectors);
        let wanted_width = |each: Instruction| {
            let is_scalar_choice = each.opcode == Op::Select && scalars.contains(&each.operand(2));
            widths.get(&each.operand(0)).copied().filter(|&width| is_scalar_choice && width <= 16)
        };
        let needed = Vec::from_iter(self.instructions().filter_map(wanted_width));
        if needed.is_empty() || words[1] >= FIRST_VERSION_WITH_IT {
            return None;
        }

        let mut bound = words[3];
        let mut new_id = || {
            bound = bound.wrapping_add(1);
            bound.wrapping_sub(1)
        };
        let declared = self.all(Op::TypeVector).filter(|each| each.operand(1) == boolean);
        let mut types = BTreeMap::from_iter(declared.map(|it| (it.operand(2), it.operand(0))));
        for each in self.instructions() {
            if let Some(width) = wanted_width(each) {
                let condition = new_id();
                let mut operands = vec![*types.get(&width)?, condition];
                operands.extend((0..width).map(|_| each.operand(2)));
                append(&mut words, Op::CompositeConstruct, &operands);
                let mut operands = each.operands.to_vec();
                *operands.get_mut(2)? = condition;
                append(&mut words, Op::Select, &operands);
                continue;
            }
            each.append_to(&mut words);
            for &width in needed.iter().filter(|_| each.opcode == Op::TypeBool) {
                types.entry(width).or_insert_with(|| {
                    let id = new_id();
                    append(&mut words, Op::TypeVector, &[id, boolean, width]);
                    id
                });
            }
        }
        words[3] = bound;
        Some(words.into_iter().flat_map(u32::to_le_bytes).collect())
    }
}

fn append(words: &mut Vec<u32>, opcode: Op, operands: &[u32]) {
    words.push((operands.len() as u32 + 1) << 16 | opcode as u32);
    words.extend(operands);
}
