//! The kinds of value that a target's fields hold, each as bits, as JSON and as text.

use serde_json::Value as Json;
use std::fmt;

pub trait Value: fmt::Display {
    /// `None` if a part is too large for its bits.
    fn bits(&self) -> Option<u64>;
    /// `None` if the bits mean nothing.
    fn set_bits(&mut self, bits: u64) -> Option<()>;
    fn set_json(&mut self, json: &Json) -> Option<()>;
    /// What `set_json` takes.
    fn expected(&self) -> String;
}

/// A major and a minor version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pair(pub u8, pub u8);

impl fmt::Display for Pair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

impl Value for Pair {
    fn bits(&self) -> Option<u64> {
        (self.0 < 64).then(|| u64::from(self.0) | u64::from(self.1) << 6)
    }

    fn set_bits(&mut self, bits: u64) -> Option<()> {
        *self = Self((bits & 63) as u8, (bits >> 6) as u8);
        Some(())
    }

    fn set_json(&mut self, json: &Json) -> Option<()> {
        let [major, minor] = json.as_array()?.as_slice() else { return None };
        self.0.set_json(major).and(self.1.set_json(minor))
    }

    fn expected(&self) -> String {
        "[major, minor]".into()
    }
}

impl Value for bool {
    fn bits(&self) -> Option<u64> {
        Some((*self).into())
    }

    fn set_bits(&mut self, bits: u64) -> Option<()> {
        *self = bits != 0;
        Some(())
    }

    fn set_json(&mut self, json: &Json) -> Option<()> {
        json.as_bool().map(|value| *self = value)
    }

    fn expected(&self) -> String {
        "true or false".into()
    }
}

impl Value for u8 {
    fn bits(&self) -> Option<u64> {
        Some((*self).into())
    }

    fn set_bits(&mut self, bits: u64) -> Option<()> {
        bits.try_into().ok().map(|value| *self = value)
    }

    fn set_json(&mut self, json: &Json) -> Option<()> {
        self.set_bits(json.as_u64()?)
    }

    fn expected(&self) -> String {
        "a whole number up to 255".into()
    }
}

/// An enumeration that is numbered from 0 in a word, and named in JSON.
macro_rules! choices {
    ($type:ident { $first:ident = $first_name:literal, $($other:ident = $name:literal),* $(,)? }) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub enum $type {
            #[default]
            $first,
            $($other),*
        }

        impl $type {
            pub const ALL: &[Self] = &[Self::$first, $(Self::$other),*];

            pub fn name(self) -> &'static str {
                [$first_name, $($name),*][self as usize]
            }

            /// Ignores letter case.
            pub fn named(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|choice| choice.name().eq_ignore_ascii_case(name))
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }

        impl field::Value for $type {
            fn bits(&self) -> Option<u64> {
                Some(*self as u64)
            }

            fn set_bits(&mut self, bits: u64) -> Option<()> {
                Self::ALL.get(bits as usize).map(|choice| *self = *choice)
            }

            fn set_json(&mut self, json: &serde_json::Value) -> Option<()> {
                Self::named(json.as_str()?).map(|choice| *self = choice)
            }

            fn expected(&self) -> String {
                concat!("one of ", $first_name, $(", ", $name),*).into()
            }
        }
    };
}

pub(super) use choices;
