//! The format versions. Archive, targets and function records always share one.

use crate::FormatError;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Version {
    V4 = 4,
    V5,
    V6,
    #[default]
    V7,
}

impl Version {
    pub const ALL: [Self; 4] = [Self::V4, Self::V5, Self::V6, Self::V7];

    pub fn number(self) -> u32 {
        self as u32
    }
}

impl TryFrom<u32> for Version {
    type Error = FormatError;

    fn try_from(number: u32) -> Result<Self, FormatError> {
        Self::ALL.into_iter().find(|v| v.number() == number).ok_or(FormatError::Version(number))
    }
}
