//! A purge is a rule, not a deletion. Whoever holds a copy of an entry checks it before use, so
//! the purge also reaches copies on machines that were off at the time.

use bytes::Bytes;
use shadercache_model::{seal, unseal};
use shadercache_platform::replace::Draft;
use shadercache_proto::PurgeRule;
use shadercache_proto::purge_rule::Target;
use std::collections::HashMap;
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::path::Path;

/// Since 1970.
pub fn now_micros() -> u64 {
    shadercache_proto::micros(std::time::SystemTime::now())
}

/// The rules of one namespace.
#[derive(Clone, Debug, Default)]
pub struct Purges {
    keys: HashMap<Bytes, Vec<Window>>,
    producers: HashMap<String, Vec<Window>>,
    /// The moment of the last purge of a key.
    latest_key: Option<u64>,
}

/// The times at which the void entries were made.
type Window = RangeInclusive<u64>;

impl Purges {
    pub fn add(&mut self, rule: &PurgeRule) {
        let windows = match rule.target.clone() {
            Some(Target::Key(key)) => {
                self.latest_key = self.latest_key.max(Some(rule.until_micros));
                self.keys.entry(key).or_default()
            }
            Some(Target::Producer(producer)) => self.producers.entry(producer).or_default(),
            None => return,
        };
        let new = rule.since_micros..=rule.until_micros;
        windows.retain(|old| !(new.contains(old.start()) && new.contains(old.end())));
        windows.push(new);
    }

    /// A remainder would bring back the result of a purged key. Nothing says which results hold
    /// it, so the purge of any key voids it.
    pub fn cover_remainders(&self, created_micros: u64) -> bool {
        self.latest_key.is_some_and(|until| created_micros <= until)
    }

    pub fn cover(&self, key: &[u8], producer: &str, created_micros: u64) -> bool {
        self.windows(key, producer).any(|window| window.contains(&created_micros))
    }

    /// For the producer's own copy. The farm's copy has the time of its upload, which may be any
    /// time later, so the start of a window spares nothing.
    pub fn cover_original(&self, key: &[u8], producer: &str, created_micros: u64) -> bool {
        self.windows(key, producer).any(|window| created_micros <= *window.end())
    }

    /// Whether the original is void if `host` made it under any one token.
    pub fn cover_any_token(&self, key: &[u8], host: &str, created_micros: u64) -> bool {
        let may_be_it = |producer: &str| producer.split_once('@').is_none_or(|(_, it)| it == host);
        let producers = self.producers.iter().filter(|(producer, _)| may_be_it(producer));
        let rules = producers.map(|(_, windows)| windows).chain(self.keys.get(key));
        rules.flatten().any(|window| created_micros <= *window.end())
    }

    fn windows(&self, key: &[u8], producer: &str) -> impl Iterator<Item = &Window> {
        let name = token_name(producer);
        let rules = [self.keys.get(key), self.producers.get(producer), self.producers.get(name)];
        rules.into_iter().flatten().flatten()
    }
}

/// The `NAME` of `NAME@HOST`.
pub fn token_name(producer: &str) -> &str {
    producer.split_once('@').map_or(producer, |(name, _host)| name)
}

impl<'a> FromIterator<&'a PurgeRule> for Purges {
    fn from_iter<I: IntoIterator<Item = &'a PurgeRule>>(rules: I) -> Self {
        let mut purges = Self::default();
        rules.into_iter().for_each(|rule| purges.add(rule));
        purges
    }
}

/// Replaces a sealed record in one step.
pub(crate) fn save(path: &Path, record: &impl prost::Message) -> io::Result<()> {
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    let draft = Draft::beside(path)?;
    draft.file().write_all(&seal(&record.encode_to_vec()))?;
    draft.file().sync_data()?;
    draft.replace(path)
}

/// What [`save`] wrote, if it ever did. `None` if the file is damaged.
pub(crate) fn load<M: prost::Message + Default>(path: &Path) -> Option<M> {
    let loaded = match std::fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Some(M::default()),
        content => content.ok().and_then(|content| M::decode(unseal(&content)?).ok()),
    };
    if loaded.is_none() {
        tracing::warn!("{} is damaged", path.display());
    }
    loaded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_covers_its_target_up_to_its_moment() {
        let rule =
            |target| PurgeRule { target: Some(target), until_micros: 10, ..Default::default() };
        let rules = [
            rule(Target::Key("key".into())),
            rule(Target::Producer("ci".into())),
            rule(Target::Producer("artists@seven".into())),
        ];
        let purges: Purges = rules.iter().collect();
        assert!(purges.cover(b"key", "anyone@one", 10) && !purges.cover(b"key", "anyone@one", 11));
        assert!(purges.cover(b"other", "ci@one", 3) && !purges.cover(b"other", "cinema@ci", 3));
        assert!(purges.cover(b"other", "artists@seven", 3));
        assert!(!purges.cover(b"other", "artists@eight", 3));
    }

    #[test]
    fn windows_spare_what_lies_outside_them_but_no_earlier_original() {
        let rule = |(since_micros, until_micros)| PurgeRule {
            target: Some(Target::Producer("ci".into())),
            since_micros,
            until_micros,
            ..Default::default()
        };
        let purges: Purges = [(2, 4), (3, 3), (7, 7), (7, 8)].map(rule).iter().collect();
        let void = (0..10).filter(|&time| purges.cover(b"key", "ci@one", time));
        assert_eq!(Vec::from_iter(void), [2, 3, 4, 7, 8]);
        assert!(purges.cover_original(b"key", "ci@one", 1));
        assert!(!purges.cover_original(b"key", "ci@one", 9));
    }
}
