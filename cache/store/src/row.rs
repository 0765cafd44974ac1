//! A row of the catalog: a hint that a frame lies at some place.

use crate::frame::{Header, Kind, short};
use std::ops::RangeInclusive;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub segment: u32,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A record with this key.
    Record,
    /// The blob with this digest.
    Blob,
    /// A segment in which some record leads to this blob.
    Reference,
}

/// Seven bytes of a digest, the role, the segment and the offset; sorted in that order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row(pub u128);

pub type Rows = RangeInclusive<Row>;

impl Row {
    pub const ALL: Rows = Row(0)..=Row(u128::MAX);

    pub fn new(name: u64, role: Role, place: Place) -> Self {
        let head = name & !0xff | role as u64;
        Self(u128::from(head) << 64 | u128::from(place.segment) << 32 | u128::from(place.offset))
    }

    /// The rows that lead to a frame.
    pub fn of(header: &Header, place: Place) -> Vec<Self> {
        match header.kind {
            Kind::Removed => Vec::new(),
            Kind::Blob => vec![Self::new(short(&header.name), Role::Blob, place)],
            Kind::Record(_) => vec![
                Self::new(short(&header.name), Role::Record, place),
                Self::new(header.result, Role::Reference, Place { offset: 0, ..place }),
            ],
        }
    }

    pub fn named(name: u64, role: Role) -> Rows {
        let first = Self::new(name, role, Place { segment: 0, offset: 0 });
        first..=Self(first.0 | u128::from(u64::MAX))
    }

    /// All rows, in 256 even parts.
    pub fn pages() -> impl Iterator<Item = Rows> {
        (0..256).map(|page: u128| Self(page << 120)..=Self(page << 120 | u128::MAX >> 8))
    }

    pub fn name(self) -> u64 {
        (self.0 >> 64) as u64 & !0xff
    }

    pub fn has_role(self, role: Role) -> bool {
        (self.0 >> 64) as u8 == role as u8
    }

    pub fn place(self) -> Place {
        Place { segment: (self.0 >> 32) as u32, offset: u64::from(self.0 as u32) }
    }

    pub fn bucket(self) -> [u8; 2] {
        ((self.0 >> 112) as u16).to_be_bytes()
    }
}
