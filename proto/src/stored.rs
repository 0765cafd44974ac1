//! The bytes of what is stored. They are format 1, so they never change for equal values.

use crate::convert::{all, digest_from_wire, digest_to_wire, kind_from_wire};
use crate::generated as wire;
use bytes::Bytes;
use prost::Message;
use shadercache_model::{
    Contributor, Digest, Entry, EntryKind, HarnessResult, ManifestEntry, Piece, Run, Step,
    StoredResult, Toolchain, printable,
};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A value that tiers hold as bytes.
pub trait Stored: Sized {
    fn encode(self) -> Bytes;

    /// `None` if the bytes are malformed.
    fn decode(bytes: Bytes) -> Option<Self>;
}

impl Stored for ManifestEntry {
    fn encode(self) -> Bytes {
        wire::Trace::from(self).encode_to_vec().into()
    }

    fn decode(bytes: Bytes) -> Option<Self> {
        wire::Trace::decode(bytes).ok().map(Self::from)
    }
}

impl Stored for StoredResult {
    fn encode(self) -> Bytes {
        let template = |pieces: Vec<Piece>| {
            let piece = |Piece { text, anchor }| wire::template::Piece { text, path: anchor };
            Some(wire::Template { pieces: pieces.into_iter().map(piece).collect() })
        };
        let result = wire::StoredResult {
            files: all(self.files),
            depfiles: self.depfiles,
            stdout: template(self.stdout),
            stderr: template(self.stderr),
        };
        result.encode_to_vec().into()
    }

    fn decode(bytes: Bytes) -> Option<Self> {
        let pieces = |template: Option<wire::Template>| {
            let piece = |wire::template::Piece { text, path }| Piece { text, anchor: path };
            template.unwrap_or_default().pieces.into_iter().map(piece).collect()
        };
        let result = wire::StoredResult::decode(bytes).ok()?;
        Some(Self {
            files: all(result.files),
            depfiles: result.depfiles,
            stdout: pieces(result.stdout),
            stderr: pieces(result.stderr),
        })
    }
}

impl Stored for Run {
    fn encode(self) -> Bytes {
        wire::Run::from(self).encode_to_vec().into()
    }

    fn decode(bytes: Bytes) -> Option<Self> {
        wire::Run::decode(bytes).ok().map(Self::from)
    }
}

impl Stored for HarnessResult {
    fn encode(self) -> Bytes {
        wire::HarnessReply::from(self).encode_to_vec().into()
    }

    fn decode(bytes: Bytes) -> Option<Self> {
        wire::HarnessReply::decode(bytes).ok().map(Self::from)
    }
}

/// A compiler's description, as a shared tier holds it.
pub fn encode_toolchain(name: &str, toolchain: &Toolchain, without_runtime: Digest) -> Bytes {
    wire::FarmToolchain::new(name, toolchain, without_runtime).encode_to_vec().into()
}

impl From<ManifestEntry> for wire::Trace {
    fn from(entry: ManifestEntry) -> Self {
        let step = |step: Step| wire::Step {
            look: wire::Look::from(step.access).into(),
            anchor: step.anchor,
            name: step.name.into_bytes(),
            kind: wire::Kind::from(step.kind).into(),
            digest: digest_to_wire(step.digest),
            same_file_as: step.same_file_as,
        };
        Self {
            steps: entry.steps.into_iter().map(step).collect(),
            bound_to: digest_to_wire(entry.bound_to),
            installation: digest_to_wire(entry.installation),
            contributors: Vec::from_iter(entry.contributors.into_iter().map(|it| {
                wire::Contributor { producer: it.producer, created_micros: it.created_micros }
            })),
        }
    }
}

impl From<wire::Trace> for ManifestEntry {
    fn from(entry: wire::Trace) -> Self {
        let step = |step: wire::Step| {
            // A later release may know more ways of access. Such a step never holds here.
            let is_known = wire::Look::try_from(step.look).is_ok();
            Step {
                access: step.look().into(),
                anchor: step.anchor,
                kind: kind_from_wire(if is_known { step.kind } else { wire::Kind::Other.into() }),
                digest: digest_from_wire(&step.digest),
                name: step.name.into(),
                same_file_as: step.same_file_as,
            }
        };
        Self {
            bound_to: digest_from_wire(&entry.bound_to),
            installation: digest_from_wire(&entry.installation),
            steps: entry.steps.into_iter().map(step).collect(),
            contributors: Vec::from_iter(entry.contributors.into_iter().map(|it| Contributor {
                producer: it.producer,
                created_micros: it.created_micros,
            })),
        }
    }
}

/// The kinds of entry that travel, by their number in a [`wire::SharedEntry`].
const SHARED_KINDS: [EntryKind; 3] = [EntryKind::Compiled, EntryKind::Caller, EntryKind::Cutoff];

/// Microseconds since 1970.
pub fn micros(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |age| age.as_micros() as u64)
}

impl From<&Entry> for wire::SharedEntry {
    fn from(entry: &Entry) -> Self {
        // The options stay on this machine, as a define is source.
        let (label, _) = shadercache_model::split_label(&entry.label);
        Self {
            key: digest_to_wire(Some(entry.key)),
            trace: entry.manifest.clone(),
            result: digest_to_wire(Some(entry.result)),
            shelf: SHARED_KINDS.iter().position(|&kind| kind == entry.kind).unwrap_or(0) as u32,
            producer: entry.producer.clone(),
            label: label.into(),
            compile_micros: entry.compile_micros,
            created_micros: micros(entry.created),
        }
    }
}

impl wire::SharedEntry {
    /// The entry as the local store keeps it under `key`. `None` if it is malformed.
    pub fn into_entry(self, key: Digest, origin: &str) -> Option<Entry> {
        Some(Entry {
            key,
            id: Digest::of(&self.trace),
            kind: *SHARED_KINDS.get(self.shelf as usize)?,
            manifest: self.trace,
            result: Digest::from_slice(&self.result)?,
            producer: printable(&self.producer),
            label: printable(&self.label),
            compile_micros: self.compile_micros,
            created: UNIX_EPOCH.checked_add(Duration::from_micros(self.created_micros))?,
            origin: origin.into(),
        })
    }
}
