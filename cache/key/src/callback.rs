//! A call of a program's include callback, as a step of a manifest entry.
//!
//! ```text
//! path = name 0x00 context earlier[32] is_foreign:u8
//! ```

use bstr::ByteSlice;
use shadercache_model::{AccessKind, Digest, FileQuery};

/// What a compiler library asks of the program that calls it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IncludeCall<'a> {
    /// The file that is wanted. It has no zero byte.
    pub name: &'a [u8],
    /// The callback's other arguments, in an encoding of that library's hook.
    pub context: &'a [u8],
    /// Covers all calls before this one, and their answers. A replay follows it from step to step,
    /// and so makes only the calls that the library would make.
    pub earlier: Digest,
    /// Whether the question comes from another machine's entry.
    pub is_foreign: bool,
}

impl<'a> IncludeCall<'a> {
    /// The query that stands for it.
    pub fn query(&self) -> FileQuery {
        let path = [self.name, &[0], self.context, &self.earlier.0, &[self.is_foreign.into()]];
        FileQuery { access: AccessKind::Content, path: path.concat().into() }
    }

    /// `None` for the path of a file.
    pub fn read(path: &'a [u8]) -> Option<Self> {
        let (name, rest) = path.split_once_str("\0")?;
        let (&is_foreign, rest) = rest.split_last()?;
        let (context, earlier) = rest.split_last_chunk()?;
        Some(Self { name, context, earlier: Digest(*earlier), is_foreign: is_foreign != 0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn a_call_is_read_as_it_was_written(
            name in vec(1..4_u8, 0..4),
            context in vec(0..3_u8, 0..40),
            earlier: [u8; 32],
            is_foreign: bool,
        ) {
            let call = IncludeCall { name: &name, context: &context, earlier: Digest(earlier), is_foreign };
            let query = call.query();
            prop_assert_eq!(IncludeCall::read(&query.path), Some(call));
            prop_assert_eq!(IncludeCall::read(&name), None);
        }
    }
}
