//! Identifies a toolchain by what a [`Probe`] finds it to consist of.
//!
//! The answer is noted with the stamp of each path that the run looked at. While those hold, a
//! call costs one `stat` for each, and no hashing.

use crate::environment::digest_of;
use crate::hasher::FileHasher;
use crate::probe::{Probe, ToolchainError};
use crate::tracer::LOADER_CACHE;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shadercache_key::KeyBuilder;
use shadercache_model::NotStored;
use shadercache_model::{AccessKind, FileKind, FileState, RELEASE, Toolchain};
use shadercache_model::{Digest, FilePath};
use shadercache_model::{seal, unseal};
use shadercache_platform::as_bytes;
use shadercache_platform::stamp::Stamp;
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
#[derive(Serialize, Deserialize)]
pub(crate) struct Note {
    pub toolchain: Toolchain,
    pub guards: Vec<Guard>,
    /// The words of its scripts, any of which may be the name of a variable.
    pub script_words: Vec<Bytes>,
    /// A digest of those variables at the probe, which may have led a script to its target.
    pub script_variables: Digest,
    pub reads_clock_idly: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Guard {
    pub access: AccessKind,
    pub path: FilePath,
    pub state: FileState,
    /// For a file's content.
    pub stamp: Vec<u8>,
    /// Whether a compile's trace can leave this look out.
    pub in_digest: bool,
    /// Whether another guard fails whenever this one would.
    pub implied: bool,
}

impl Identity {
    /// Changes when a part is rewritten, even with its old content, which spoils a process that
    /// has it mapped.
    pub fn stamps(&self) -> Vec<&[u8]> {
        let parts = self.guards.iter().filter(|guard| guard.path != LOADER_CACHE);
        parts.map(|guard| &guard.stamp[..]).collect()
    }

    pub fn still_holds(&self, hasher: &FileHasher) -> bool {
        self.guards.iter().filter(|guard| !guard.implied).all(|guard| {
            match guard.stamp.is_empty() {
                true => hasher.look(guard.access, &guard.path, u64::MAX) == guard.state,
                false => Stamp::of(&guard.path).is_ok_and(|stamp| stamp.to_bytes() == *guard.stamp),
            }
        })
    }

    /// The looks whose findings the digest covers.
    pub(crate) fn covered(&self) -> impl Iterator<Item = (AccessKind, &[u8])> {
        let covered =
            self.guards.iter().filter(|guard| guard.in_digest && guard.path != LOADER_CACHE);
        covered.map(|guard| (guard.access, &guard.path[..]))
    }

    /// Every path that the toolchain looks at when it starts, and what is there.
    pub fn paths(&self) -> impl Iterator<Item = (&[u8], FileKind)> {
        self.guards.iter().map(|guard| (&guard.path[..], guard.state.kind))
    }
}

/// `notes` is the private folder in which the answer is kept. It need not exist.
pub fn identify(
    probe: &Probe,
    notes: &Path,
    hasher: &FileHasher,
) -> Result<Identity, ToolchainError> {
    let loader_variables = probe.environment.pick(&LOADER_VARIABLES);
    let mut name = KeyBuilder::new("toolchain note 2");
    name.field(RELEASE)
        .field(probe.compiler.name())
        .field(probe.program)
        .list(probe.compiler.probe);
    name.list(&probe.extra_parts.iter().map(as_bytes).collect::<Vec<_>>());
    let file =
        notes.join(format!("toolchain-{:.32}", name.field(digest_of(&loader_variables)).finish()));
    let adopt = |note: Note| {
        let script_variables = probe.environment.pick(&note.script_words);
        let same_variables = digest_of(&script_variables) == note.script_variables;
        let Note { toolchain, guards, reads_clock_idly, .. } = note;
        let mut identity = Identity { toolchain, guards, reads_clock_idly };
        identity.toolchain.variables =
            [probe.environment.pick(probe.compiler.variables), script_variables].concat();
        identity.toolchain.ambient_variables = probe.environment.ambient();
        identity.toolchain.loader_variables.clone_from(&loader_variables);
        (same_variables && identity.still_holds(hasher)).then_some(identity)
    };
    if let Some(identity) = Note::load(&file).and_then(adopt) {
        return Ok(identity);
    }
    let note = probe.run(hasher).or_else(|error| match error {
        ToolchainError::Unclear(NotStored::Changed) => probe.run(hasher),
        error => Err(error),
    })?;
    // Without a note, the next call probes again.
    let _ = note.save(&file);
    adopt(note).ok_or(NotStored::Changed.into())
}

impl Note {
    fn load(file: &Path) -> Option<Self> {
        postcard::from_bytes(unseal(&std::fs::read(file).ok()?)?).ok()
    }

    fn save(&self, file: &Path) -> io::Result<()> {
        let mut temporary = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
        temporary.write_all(&seal(&postcard::to_stdvec(self).map_err(io::Error::other)?))?;
        temporary.persist(file)?;
        Ok(())
    }
}
