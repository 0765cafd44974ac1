//! `SPVC`, the payload of a Vulkan entry: SPIR-V modules with their entry points.
//!
//! ```text
//! container = "SPVC" 2:u32 m:u32 (functions:u32 words:u32){m} module{m} (kind:u32* name*){m}
//! name      = text, then 1 to 4 NULs up to a multiple of 4
//! ```

use crate::cursor::{Cursor, narrow, put_name, put_u32s};
use crate::{FormatError, FunctionKind};

const MAGIC: &str = "SPVC";
const VERSION: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Module {
    pub spirv: Vec<u8>,
    pub functions: Vec<(FunctionKind, String)>,
}

pub fn read_spvc(container: &[u8]) -> Result<Vec<Module>, FormatError> {
    let rest = container.strip_prefix(MAGIC.as_bytes()).ok_or(FormatError::Magic(MAGIC))?;
    let mut input = Cursor::new(rest, "the SPVC container");
    if input.u32()? != VERSION {
        return Err(FormatError::Damaged("the SPVC container is not of version 2"));
    }
    let count = input.u32()?;
    let sizes = input.repeat(count, |input| Ok((input.u32()?, input.u32()?)))?;
    let binaries = sizes.iter().map(|&(_, words)| input.take(u64::from(words) * 4));
    let binaries = binaries.collect::<Result<Vec<_>, _>>()?;
    let modules = sizes.iter().zip(binaries).map(|(&(functions, _), spirv)| {
        let kinds = input.repeat(functions, |input| input.u32().map(FunctionKind))?;
        let names = input.repeat(functions, |input| {
            let name = input.name()?;
            input.take(3 - name.len() as u64 % 4)?;
            Ok(name)
        })?;
        Ok(Module { spirv: spirv.to_vec(), functions: kinds.into_iter().zip(names).collect() })
    });
    modules.collect()
}

pub fn write_spvc(modules: &[Module]) -> Result<Vec<u8>, FormatError> {
    let mut out = Vec::from(MAGIC);
    put_u32s(&mut out, [VERSION, narrow(modules.len(), "module count")?]);
    for Module { spirv, functions } in modules {
        if !spirv.len().is_multiple_of(4) {
            return Err(FormatError::Damaged("a SPIR-V module is not made of whole words"));
        }
        let words = narrow(spirv.len() / 4, "module")?;
        put_u32s(&mut out, [narrow(functions.len(), "function count")?, words]);
    }
    modules.iter().for_each(|module| out.extend(&module.spirv));
    for module in modules {
        put_u32s(&mut out, module.functions.iter().map(|(kind, _)| kind.0));
        for (_, name) in &module.functions {
            put_name(&mut out, name)?;
            out.resize(out.len().next_multiple_of(4), 0);
        }
    }
    Ok(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_padded_with_one_to_four_nuls() {
        let functions =
            vec![(FunctionKind::KERNEL, "main".into()), (FunctionKind::VERTEX, "abc".into())];
        let modules = [Module { spirv: b"WORD".into(), functions }];
        let container = write_spvc(&modules).unwrap();
        let expected = b"SPVC\x02\0\0\0\x01\0\0\0\x02\0\0\0\x01\0\0\0WORD\
                         \x01\0\0\0\x02\0\0\0main\0\0\0\0abc\0";
        assert_eq!(container, expected);
        assert_eq!(read_spvc(&container).unwrap(), modules);
        assert!((0..container.len()).all(|length| read_spvc(&container[..length]).is_err()));
    }
}
