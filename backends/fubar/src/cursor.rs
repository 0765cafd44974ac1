//! Little-endian fields, read with bounds checks.

use crate::FormatError;

pub struct Cursor<'a> {
    rest: &'a [u8],
    /// What is being read, for the error.
    part: &'static str,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8], part: &'static str) -> Self {
        Self { rest: bytes, part }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn take(&mut self, length: u64) -> Result<&'a [u8], FormatError> {
        let parts = usize::try_from(length).ok().and_then(|at| self.rest.split_at_checked(at));
        let (taken, rest) = parts.ok_or(FormatError::Truncated(self.part))?;
        self.rest = rest;
        Ok(taken)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], FormatError> {
        let (taken, rest) =
            self.rest.split_first_chunk().ok_or(FormatError::Truncated(self.part))?;
        self.rest = rest;
        Ok(*taken)
    }

    pub fn u32(&mut self) -> Result<u32, FormatError> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64, FormatError> {
        self.array().map(u64::from_le_bytes)
    }

    /// Reads `count` items. Memory grows with what is really there, whatever `count` claims.
    pub fn repeat<T>(
        &mut self,
        count: u32,
        mut read: impl FnMut(&mut Self) -> Result<T, FormatError>,
    ) -> Result<Vec<T>, FormatError> {
        (0..count).map(|_| read(self)).collect()
    }

    /// Reads a name and the NUL that ends it.
    pub fn name(&mut self) -> Result<String, FormatError> {
        let name = std::ffi::CStr::from_bytes_until_nul(self.rest);
        let name = name.map_err(|_| FormatError::Truncated(self.part))?;
        self.take(name.count_bytes() as u64 + 1)?;
        let name = name.to_str().map_err(|_| FormatError::Damaged("a name is not UTF-8"))?;
        Ok(name.to_owned())
    }
}

pub fn put_u32s(out: &mut Vec<u8>, numbers: impl IntoIterator<Item = u32>) {
    out.extend(numbers.into_iter().flat_map(u32::to_le_bytes));
}

pub fn put_name(out: &mut Vec<u8>, name: &str) -> Result<(), FormatError> {
    if name.contains('\0') {
        return Err(FormatError::NulInName(name.to_owned()));
    }
    out.extend(name.bytes().chain([0]));
    Ok(())
}

pub fn narrow(number: impl TryInto<u32>, what: &'static str) -> Result<u32, FormatError> {
    number.try_into().map_err(|_| FormatError::TooWide(what))
}
