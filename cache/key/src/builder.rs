//! The hashing of keys.

use shadercache_model::{Compiler, Digest, Toolchain};

/// Enters every key. Raise it when equal fields could stand for a different result than before.
pub const KEY_SCHEME: u64 = 1;

/// BLAKE3 is several times faster on this much at once than on short fields.
const BATCH_BYTES: usize = 64 << 10;

/// Hashes a list of fields. Each is prefixed with its length, so no two lists share a key.
pub struct KeyBuilder {
    hasher: blake3::Hasher,
    pending: Vec<u8>,
}

impl KeyBuilder {
    /// `purpose` keeps apart keys that are made for different things from equal fields.
    pub fn new(purpose: &str) -> Self {
        let mut key = Self { hasher: blake3::Hasher::new(), pending: Vec::with_capacity(512) };
        key.number(KEY_SCHEME).field(purpose);
        key
    }

    /// Adds one field.
    pub fn field(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        self.pending.extend_from_slice(&length_of(bytes));
        if self.pending.len() + bytes.len() < BATCH_BYTES {
            self.pending.extend_from_slice(bytes);
        } else {
            self.hasher.update(&self.pending).update(bytes);
            self.pending.clear();
        }
        self
    }

    /// Adds a number as a field of eight bytes.
    pub fn number(&mut self, number: u64) -> &mut Self {
        self.field(number.to_le_bytes())
    }

    /// Adds a counted list, whose end cannot be mistaken for the fields after it.
    pub fn list<T: AsRef<[u8]>>(&mut self, items: &[T]) -> &mut Self {
        self.number(items.len() as u64);
        items.iter().fold(self, Self::field)
    }

    /// Adds a compiler, its installation and the variables that it reads.
    pub fn toolchain(&mut self, compiler: &Compiler, toolchain: &Toolchain) -> &mut Self {
        self.field(compiler.name()).field(toolchain.key_digest());
        self.number(toolchain.variables.len() as u64);
        toolchain.variables.iter().fold(self, |key, it| key.field(&it.name).field(&it.value))
    }

    /// The key of the fields so far.
    pub fn finish(&self) -> Digest {
        self.prefix().0.finalize().into()
    }

    /// Hashes the fields so far, for many keys that begin with them.
    pub fn prefix(&self) -> KeyPrefix {
        let mut hasher = self.hasher.clone();
        hasher.update(&self.pending);
        KeyPrefix(hasher)
    }
}

/// A key that lacks only its last field.
pub struct KeyPrefix(blake3::Hasher);

impl KeyPrefix {
    /// The key that [`KeyBuilder`] gives with this field at the end.
    pub fn finish_with(&self, field: &[u8]) -> Digest {
        self.0.clone().update(&length_of(field)).update(field).finalize().into()
    }
}

fn length_of(field: &[u8]) -> [u8; 8] {
    (field.len() as u64).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    fn lists() -> impl Strategy<Value = Vec<Vec<u8>>> {
        vec(vec(0..2_u8, 0..3), 0..4)
    }

    proptest! {
        #[test]
        fn a_key_is_the_hash_of_all_fields(lengths in vec(0..2 * BATCH_BYTES, 0..5)) {
            let mut key = KeyBuilder::new("test");
            let mut whole = key.pending.clone();
            for length in lengths {
                let field = vec![length as u8; length];
                whole.extend_from_slice(&[&(length as u64).to_le_bytes(), &field[..]].concat());
                prop_assert_eq!(key.prefix().finish_with(&field), Digest::of(&whole));
                key.field(field);
            }
            prop_assert_eq!(key.finish(), Digest::of(&whole));
        }

        #[test]
        fn different_lists_of_fields_never_share_a_key(all in vec(lists(), 2..20)) {
            let key = |fields: &[Vec<u8>]| {
                fields.iter().fold(&mut KeyBuilder::new("test"), KeyBuilder::field).finish()
            };
            for other in &all[1..] {
                prop_assert_eq!(key(&all[0]) == key(other), all[0] == *other);
            }
        }
    }
}
