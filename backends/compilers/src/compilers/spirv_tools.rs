//! What the programs of SPIRV-Tools have in common.

use crate::flags::{Flag, Flags};
use bstr::BString;
use shadercache_model::{
    BatchSyntax, Binding, Compiler, Invocation, OutputKind, PortableRules, Uncacheable,
};

pub const TOOL: Compiler = Compiler {
    origin: "Debian's or conda-forge's spirv-tools",
    help: &["--help"],
    batch: BatchSyntax::SPIRV_TOOL,
    portable: Some(PortableRules::without_includes("SPIR-V")),
    ..Compiler::PLAIN
};

/// For the tools that write `out.spv` unless `-o` names another file.
pub fn parse_with_default_output(
    table: &[Flag],
    args: &[BString],
) -> Result<Invocation, Uncacheable> {
    let flags = Flags::read(table, args)?;
    let mut invocation = flags.invocation(Binding::Free)?;
    if !flags.has("-o") {
        invocation.writes("out.spv", OutputKind::File);
    }
    Ok(invocation)
}

pub const CHECK_FILES: &[(&str, &[u8])] =
    &[("check.spvasm", include_bytes!("check.spvasm")), ("check.spv", CHECK_MODULE)];

/// `check.spvasm`, assembled.
const CHECK_MODULE: &[u8] = b"\
    \x03\x02\x23\x07\0\0\x01\0\0\0\x07\0\x05\0\0\0\0\0\0\0\x11\0\x02\0\x01\0\0\0\
    \x0e\0\x03\0\0\0\0\0\x01\0\0\0\x0f\0\x05\0\x05\0\0\0\x01\0\0\0\x6d\x61\x69\x6e\
    \0\0\0\0\x10\0\x06\0\x01\0\0\0\x11\0\0\0\x01\0\0\0\x01\0\0\0\x01\0\0\0\
    \x13\0\x02\0\x02\0\0\0\x21\0\x03\0\x03\0\0\0\x02\0\0\0\x36\0\x05\0\x02\0\0\0\
    \x01\0\0\0\0\0\0\0\x03\0\0\0\xf8\0\x02\0\x04\0\0\0\xfd\0\x01\0\x38\0\x01\0";
