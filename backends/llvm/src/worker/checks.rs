//! What must not remain in a module. LLVM itself would emit an undefined call without a word.

use super::{ir, raw};
use anyhow::{Result, bail, ensure};
use inkwell::module::Module;
use inkwell::values::{BasicValue, InstructionOpcode, InstructionValue};
use std::collections::BTreeSet;

pub const FROM_CUDA_DRIVER: [&str; 4] = ["vprintf", "malloc", "free", "__assertfail"];

pub fn resolved(module: &Module, is_ptx: bool) -> Result<()> {
    let is_provided = |name: &str| match is_ptx {
        true => name.starts_with("llvm.") || FROM_CUDA_DRIVER.contains(&name),
        // The optimiser turns printf into the simpler ones.
        false if name.starts_with("llvm.") => !name.starts_with("llvm.nvvm."),
        false => ["printf", "puts", "putchar"].contains(&name),
    };
    // Dynamic shared memory is declared and never defined.
    let variables = module.get_globals().filter(|variable| {
        !ir::points_into(variable.as_pointer_value().get_type().into(), ir::SHARED)
    });
    let all = module.get_functions().map(|function| function.as_global_value()).chain(variables);
    let used = all
        .filter(|each| each.is_declaration() && each.as_pointer_value().get_first_use().is_some());
    let names = used.map(|each| each.get_name().to_string_lossy().into_owned());
    refuse(names.filter(|name| !is_provided(name)).collect())
}

/// Generating code can add calls of its own.
pub fn resolved_in_ptx(ptx: &[u8]) -> Result<()> {
    let text = String::from_utf8_lossy(ptx);
    let declarations = text.lines().filter_map(|line| line.strip_prefix(".extern .func"));
    let names = declarations
        .filter_map(|rest| rest.trim_end_matches(['(', ')', ';']).split_whitespace().last());
    refuse(names.filter(|name| !FROM_CUDA_DRIVER.contains(name)).map(Into::into).collect())
}

fn refuse(symbols: BTreeSet<String>) -> Result<()> {
    let named: Vec<_> = symbols.iter().map(|symbol| readable(symbol)).collect();
    ensure!(named.is_empty(), "undefined for this target: {}", named.join(", "));
    Ok(())
}

/// Puts the plain name before a mangled one, which still tells the overload.
fn readable(symbol: &str) -> String {
    let plain = || {
        let rest = symbol.strip_prefix("_Z")?;
        let name = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        name.get(..rest[..rest.len() - name.len()].parse().ok()?)
    };
    plain().map_or_else(|| symbol.into(), |name| format!("{name} ({symbol})"))
}

#[derive(clap::Args)]
pub struct Forbidden {
    #[arg(long)]
    error_on_alloca: bool,
    #[arg(long)]
    error_on_ptr_type_alloca: bool,
    #[arg(long)]
    error_on_ptr_int_casts: bool,
}

impl Forbidden {
    pub fn check(&self, module: &Module) -> Result<()> {
        for function in module.get_functions() {
            if let Some((what, flag)) =
                ir::instructions(function).find_map(|each| self.offence(each))
            {
                bail!("{what} remains in {}, against --error-on-{flag}", ir::name(function));
            }
        }
        Ok(())
    }

    fn offence(&self, instruction: InstructionValue) -> Option<(&'static str, &'static str)> {
        let holds_pointer = || {
            instruction.get_allocated_type().is_ok_and(|kind| raw::holds_pointer(&kind, |_| true))
        };
        match instruction.get_opcode() {
            InstructionOpcode::Alloca if self.error_on_alloca => {
                Some(("a stack allocation", "alloca"))
            }
            InstructionOpcode::Alloca if self.error_on_ptr_type_alloca && holds_pointer() => {
                Some(("a stack allocation of pointers", "ptr-type-alloca"))
            }
            InstructionOpcode::PtrToInt | InstructionOpcode::IntToPtr
                if self.error_on_ptr_int_casts =>
            {
                Some(("a cast between a pointer and an integer", "ptr-int-casts"))
            }
            _ => None,
        }
    }
}
