//! The hashing of keys.

use shadercache_model::Digest;

/// Enters every key. Raise it when equal fields could stand for a different result than before.
pub const KEY_SCHEME: u64 = 1;

/// Hashes a list of fields. Each is prefixed with its length, so no two lists share a key.
#[derive(Clone)]
pub struct KeyBuilder(blake3::Hasher);

impl KeyBuilder {
    /// `purpose` keeps apart keys that are made for different things from equal fields.
    pub fn new(purpose: &str) -> Self {
        let mut key = Self(blake3::Hasher::new());
        key.number(KEY_SCHEME).field(purpose);
        key
    }

    /// Adds one field.
    pub fn field(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        self.0.update(&(bytes.len() as u64).to_le_bytes());
        self.0.update(bytes);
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

    /// The key of the fields so far.
    pub fn finish(&self) -> Digest {
        self.0.finalize().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    #[test]
    fn different_lists_of_fields_never_share_a_key() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut seen = HashMap::new();
        for _ in 0..5000 {
            let fields: Vec<Vec<u8>> = (0..random.usize(..4))
                .map(|_| (0..random.usize(..3)).map(|_| random.u8(..2)).collect())
                .collect();
            let key = fields.iter().fold(&mut KeyBuilder::new("test"), KeyBuilder::field).finish();
            assert_eq!(seen.entry(key).or_insert_with(|| fields.clone()), &fields);
        }
        assert!(seen.len() > 300);
    }
}
