//! Function records outside an archive, as they travel with a compile's result.

use crate::cursor::{Cursor, narrow, put_u32s};
use crate::{FormatError, Function, Version};

impl Function {
    /// A count, and that many records of version 7.
    pub fn write_list(functions: &[Self]) -> Result<Vec<u8>, FormatError> {
        let mut out = Vec::new();
        put_u32s(&mut out, [narrow(functions.len(), "function count")?]);
        functions.iter().try_for_each(|function| function.write(&mut out, Version::V7, false))?;
        Ok(out)
    }

    pub fn read_list(list: &[u8]) -> Result<Vec<Self>, FormatError> {
        let mut input = Cursor::new(list, "the function list");
        let count = input.u32()?;
        input.repeat(count, |input| Self::read(input, Version::V7))
    }
}
