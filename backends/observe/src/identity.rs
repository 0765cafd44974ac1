//! A toolchain, with the file states that have to hold for it to stay the same.

use crate::environment::Environment;
use crate::hasher::FileHasher;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shadercache_key::KeyBuilder;
use shadercache_model::{AccessKind, Digest, FileKind, FilePath, FileState, Toolchain};
use shadercache_platform::inputs::LOADER_CACHE;

/// A toolchain as it is installed now.
#[derive(Clone)]
pub struct Identity {
    pub toolchain: Toolchain,
    pub(crate) guards: Vec<Guard>,
    /// Whether it asks for the local time in every run, as Python and loggers do, although none of
    /// its scripts speaks of a date.
    pub(crate) reads_clock_idly: bool,
    /// For an unknown tool: the name by which it is started.
    pub(crate) first_word: Option<FilePath>,
}

/// What a probe found. The file `toolchain-DIGEST` holds one of these, sealed.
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

/// A file query of the probe, with its answer.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Guard {
    pub access: AccessKind,
    pub path: FilePath,
    pub state: FileState,
    /// Empty unless the probe read the file.
    pub stamp: Bytes,
    /// The stamp's name, if it proved the content. This spares each check a read of the digest table.
    pub proof: Option<Bytes>,
    /// Whether a compile's manifest entry can leave this query out.
    pub in_digest: bool,
    /// Whether another guard fails whenever this one would.
    pub implied: bool,
}

impl Guard {
    pub fn is_part(&self) -> bool {
        !self.stamp.is_empty() && self.path != LOADER_CACHE
    }

    fn holds(&self, hasher: &FileHasher) -> bool {
        if self.stamp.is_empty() {
            hasher.look(self.access, &self.path, u64::MAX) == self.state
        } else {
            hasher.is_unchanged(&self.path, &self.stamp, self.proof.as_deref(), &self.state)
        }
    }
}

impl Identity {
    /// For an unknown tool. No run of it is known to be harmless, so there is no probe: the program
    /// and its libraries are inputs like any other. It gets only the named variables.
    pub fn unprobed(program: &[u8], first_word: &[u8], variables: &[&str]) -> Self {
        let toolchain = Toolchain {
            digest: KeyBuilder::new("unknown tool").field(program).field(first_word).finish(),
            program: program.into(),
            variables: Environment::Own.pick(variables),
            ..Toolchain::default()
        };
        // The recorder judges that for each of its processes.
        let reads_clock_idly = true;
        Self {
            toolchain,
            guards: Vec::new(),
            reads_clock_idly,
            first_word: Some(first_word.into()),
        }
    }

    /// Keys more variables.
    pub fn add_variables(&mut self, names: &[String]) {
        self.toolchain.variables.extend(Environment::Own.pick(names));
    }

    /// Changes when a part is rewritten, even with its old content, which spoils a process that
    /// has it mapped.
    pub fn stamps(&self) -> Vec<&[u8]> {
        self.guards.iter().filter(|guard| guard.is_part()).map(|guard| &guard.stamp[..]).collect()
    }

    /// Costs one `stat` for each path. A part is hashed only where its stamp proves nothing.
    pub fn still_holds(&self, hasher: &FileHasher) -> bool {
        self.guards.iter().all(|guard| guard.implied || guard.holds(hasher))
    }

    /// The file queries whose answers the digest covers.
    pub(crate) fn covered(&self) -> impl Iterator<Item = (AccessKind, &[u8])> {
        let covered =
            self.guards.iter().filter(|guard| guard.in_digest && guard.path != LOADER_CACHE);
        covered.map(|guard| (guard.access, &guard.path[..]))
    }

    /// Every path that the toolchain accesses when it starts, and what is there.
    pub fn paths(&self) -> impl Iterator<Item = (&[u8], FileKind)> {
        self.guards.iter().map(|guard| (&guard.path[..], guard.state.kind))
    }
}
