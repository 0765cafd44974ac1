//! A toolchain, with the file states that have to hold for it to stay the same.

use crate::environment::Environment;
use crate::hasher::FileHasher;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shadercache_key::KeyBuilder;
use shadercache_key::runtime::digest_without_runtime;
use shadercache_model::{
    AccessKind, Digest, FileKind, FilePath, FileQuery, FileState, Observation, Toolchain,
};
use shadercache_platform::inputs::LOADER_CACHE;
use shadercache_platform::stamp::Stamp;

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
    /// Whether a traced run gave its parts. If not, only the portable recorder knows what they cover.
    pub is_traced: bool,
    /// False if the caller has asked for the portable recorder.
    pub allows_injection: bool,
    /// See [`Note::has_own_keys`].
    pub(crate) has_own_keys: bool,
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
    /// Set if its digest says that certain files are missing. A traced toolchain with the same
    /// parts may have those, so the two must not share entries.
    pub has_own_keys: bool,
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
    /// `stamp` is that of a file that was read.
    pub fn new(seen: Observation, stamp: Option<Stamp>, hasher: &FileHasher) -> Self {
        let Observation { query, state } = seen;
        Self {
            access: query.access,
            path: query.path,
            state,
            stamp: stamp.map_or_else(Bytes::new, |stamp| stamp.to_bytes().to_vec().into()),
            proof: stamp.and_then(|stamp| hasher.proof(&stamp, &state)).map(Bytes::from),
            in_digest: false,
            implied: false,
        }
    }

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
            is_traced: true,
            allows_injection: true,
            has_own_keys: false,
        }
    }

    /// What stands for it under `system_runtime = "ignored"`.
    pub fn digest_without_runtime(&self) -> Digest {
        let digest = digest_without_runtime(&self.toolchain);
        if self.has_own_keys { as_untraced(digest) } else { digest }
    }

    /// Makes these paths inputs of each compile like any others. The digest stays.
    pub fn leave_out(&mut self, is_left_out: impl Fn(&[u8]) -> bool) {
        self.guards.retain(|guard| !is_left_out(&guard.path));
        self.toolchain.parts.retain(|part| !is_left_out(&part.path));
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

    pub(crate) fn observations(&self) -> impl Iterator<Item = Observation> {
        let query = |guard: &Guard| FileQuery::new(guard.access, &guard.path);
        self.guards.iter().map(move |guard| Observation { query: query(guard), state: guard.state })
    }

    /// Every path that the toolchain accesses when it starts, and what is there.
    pub fn paths(&self) -> impl Iterator<Item = (&[u8], FileKind)> {
        self.guards.iter().map(|guard| (&guard.path[..], guard.state.kind))
    }
}

/// See [`Note::has_own_keys`].
pub(crate) fn as_untraced(digest: Digest) -> Digest {
    KeyBuilder::new("untraced toolchain").field(digest).finish()
}
