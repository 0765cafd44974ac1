//! Identifies a toolchain by what a [`Probe`] finds it to consist of.
//!
//! The answer is noted with the stamp of each path that the run looked at. While those hold, a
//! call costs one `stat` for each, and no hashing.

use crate::as_bytes;
use crate::environment::digest_of;
use crate::look::Looker;
use crate::probe::{Probe, ToolchainError};
use crate::stamp::Stamp;
use crate::tracer::LOADER_CACHE;
use bytes::Bytes;
use prost::Message;
use shadercache_command::NotStored;
use shadercache_key::{KeyBuilder, seal, unseal};
use shadercache_proto::{Kind, Look, RELEASE, State, Toolchain};
use std::io::{self, Write};
use std::path::Path;

const LOADER_VARIABLES: [&str; 3] = ["LD_AUDIT", "LD_LIBRARY_PATH", "LD_PRELOAD"];

#[derive(Clone)]
pub struct Identity {
    pub toolchain: Toolchain,
    guards: Vec<Guard>,
    /// Whether it asks for the local time in every run, as Python and loggers do, although none of
    /// its scripts speaks of a date.
    pub(crate) reads_clock_idly: bool,
}

/// The file `toolchain-DIGEST` holds one of these, sealed.
#[derive(Message)]
pub(crate) struct Note {
    #[prost(message, required, tag = 1)]
    pub toolchain: Toolchain,
    #[prost(message, repeated, tag = 2)]
    pub guards: Vec<Guard>,
    /// The words of its scripts, any of which may be the name of a variable.
    #[prost(bytes = "bytes", repeated, tag = 3)]
    pub script_words: Vec<Bytes>,
    /// A digest of those variables at the probe, which may have led a script to its target.
    #[prost(bytes = "vec", tag = 4)]
    pub script_variables: Vec<u8>,
    #[prost(bool, tag = 5)]
    pub reads_clock_idly: bool,
}

#[derive(Clone, Message)]
pub(crate) struct Guard {
    #[prost(enumeration = "Look", tag = 1)]
    pub look: i32,
    #[prost(bytes = "bytes", tag = 2)]
    pub path: Bytes,
    #[prost(message, required, tag = 3)]
    pub state: State,
    /// For a file's content.
    #[prost(bytes = "vec", tag = 4)]
    pub stamp: Vec<u8>,
    /// Whether a compile's trace can leave this look out.
    #[prost(bool, tag = 5)]
    pub in_digest: bool,
    /// Whether another guard fails whenever this one would.
    #[prost(bool, tag = 6)]
    pub implied: bool,
}

impl Identity {
    /// Changes when a part is rewritten, even with its old content, which spoils a process that
    /// has it mapped.
    pub fn stamps(&self) -> Vec<&[u8]> {
        let parts = self.guards.iter().filter(|guard| guard.path != LOADER_CACHE);
        parts.map(|guard| &guard.stamp[..]).collect()
    }

    pub fn still_holds(&self, looker: &Looker) -> bool {
        self.guards.iter().filter(|guard| !guard.implied).all(|guard| {
            match guard.stamp.is_empty() {
                true => looker.look(guard.look(), &guard.path, u64::MAX) == guard.state,
                false => Stamp::of(&guard.path).is_ok_and(|stamp| stamp.to_bytes() == *guard.stamp),
            }
        })
    }

    /// The looks whose findings the digest covers.
    pub(crate) fn covered(&self) -> impl Iterator<Item = (Look, &[u8])> {
        let covered =
            self.guards.iter().filter(|guard| guard.in_digest && guard.path != LOADER_CACHE);
        covered.map(|guard| (guard.look(), &guard.path[..]))
    }

    /// Every path that the toolchain looks at when it starts, and what is there.
    pub fn paths(&self) -> impl Iterator<Item = (&[u8], Kind)> {
        self.guards.iter().map(|guard| (&guard.path[..], guard.state.kind()))
    }
}

/// `notes` is the private folder in which the answer is kept. It need not exist.
pub fn identify(probe: &Probe, notes: &Path, looker: &Looker) -> Result<Identity, ToolchainError> {
    let loader_variables = probe.environment.pick(&LOADER_VARIABLES);
    let mut name = KeyBuilder::new("toolchain note");
    name.field(RELEASE)
        .field(probe.compiler.name())
        .field(probe.program)
        .list(probe.compiler.probe);
    name.list(&probe.extra_parts.iter().map(as_bytes).collect::<Vec<_>>());
    let file =
        notes.join(format!("toolchain-{:.32}", name.field(digest_of(&loader_variables)).finish()));
    let adopt = |note: Note| {
        let script_variables = probe.environment.pick(&note.script_words);
        let same_variables = digest_of(&script_variables).as_ref() == note.script_variables;
        let Note { toolchain, guards, reads_clock_idly, .. } = note;
        let mut identity = Identity { toolchain, guards, reads_clock_idly };
        identity.toolchain.variables =
            [probe.environment.pick(probe.compiler.variables), script_variables].concat();
        identity.toolchain.ambient_variables = probe.environment.ambient();
        identity.toolchain.loader_variables.clone_from(&loader_variables);
        (same_variables && identity.still_holds(looker)).then_some(identity)
    };
    if let Some(identity) = Note::load(&file).and_then(adopt) {
        return Ok(identity);
    }
    let note = probe.run(looker).or_else(|error| match error {
        ToolchainError::Unclear(NotStored::Changed) => probe.run(looker),
        error => Err(error),
    })?;
    // Without a note, the next call probes again.
    let _ = note.save(&file);
    adopt(note).ok_or(NotStored::Changed.into())
}

impl Note {
    fn load(file: &Path) -> Option<Self> {
        let bytes = Bytes::from(std::fs::read(file).ok()?);
        Self::decode(bytes.slice_ref(unseal(&bytes)?)).ok()
    }

    fn save(&self, file: &Path) -> io::Result<()> {
        let mut temporary = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
        temporary.write_all(&seal(&self.encode_to_vec()))?;
        temporary.persist(file)?;
        Ok(())
    }
}
