//! What a toolchain consists of: everything that a short, traced run of it loads.
//!
//! The answer is noted with the stamp of each path that the run looked at. While those hold, a
//! call costs one `stat` for each, and no hashing.

use crate::executable::{ELF_MAGIC, is_script, starts_with};
use crate::intercept::Stopped;
use crate::look::Looker;
use crate::process::KILLED;
use crate::stamp::Stamp;
use crate::tracer::{LOADER_CACHE, Traced, Tracer, is_time_zone};
use crate::{as_bytes, as_path};
use bstr::ByteSlice;
use bytes::Bytes;
use prost::Message;
use shadercache_command::{Compiler, NotStored, holds};
use shadercache_key::{Digest, KeyBuilder};
use shadercache_proto::{Kind, Limits, Look, Part, RELEASE, State, Toolchain, Variable};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

const LOADER_VARIABLES: [&str; 3] = ["LD_AUDIT", "LD_LIBRARY_PATH", "LD_PRELOAD"];
/// A shell reads these without a script naming them.
const SHELL_VARIABLES: [&str; 5] = ["BASH_ENV", "CDPATH", "ENV", "HOME", "PATH"];

/// The environment in which a toolchain runs.
pub enum Environment {
    /// That of this process.
    Own,
    Only(Vec<Variable>),
}

pub struct Probe<'a> {
    pub compiler: &'static Compiler,
    /// Absolute.
    pub program: &'a [u8],
    /// Files that count as parts although the probe does not load them, such as built-in headers.
    pub extra_parts: &'a [PathBuf],
    pub environment: &'a Environment,
    pub limits: Limits,
}

#[derive(Debug, thiserror::Error)]
pub enum ToolchainError {
    #[error("the compiler cannot be traced: {0}")]
    Untraceable(#[from] Stopped),
    #[error(transparent)]
    Unclear(#[from] NotStored),
}

impl From<io::Error> for ToolchainError {
    fn from(error: io::Error) -> Self {
        Self::Untraceable(error.into())
    }
}

#[derive(Clone)]
pub struct Identity {
    pub toolchain: Toolchain,
    guards: Vec<Guard>,
    /// Whether it asks for the local time in every run, as Python and loggers do, although none of
    /// its scripts speaks of a date.
    pub(crate) reads_clock_idly: bool,
}

/// The file `toolchain-DIGEST` holds one of these, followed by its BLAKE3.
#[derive(Message)]
struct Note {
    #[prost(message, required, tag = 1)]
    toolchain: Toolchain,
    #[prost(message, repeated, tag = 2)]
    guards: Vec<Guard>,
    /// The words of its scripts, any of which may be the name of a variable.
    #[prost(bytes = "bytes", repeated, tag = 3)]
    script_words: Vec<Bytes>,
    /// A digest of those variables at the probe, which may have led a script to its target.
    #[prost(bytes = "vec", tag = 4)]
    script_variables: Vec<u8>,
    #[prost(bool, tag = 5)]
    reads_clock_idly: bool,
}

#[derive(Clone, Message)]
struct Guard {
    #[prost(enumeration = "Look", tag = 1)]
    look: i32,
    #[prost(bytes = "bytes", tag = 2)]
    path: Bytes,
    #[prost(message, required, tag = 3)]
    state: State,
    /// For a file's content.
    #[prost(bytes = "vec", tag = 4)]
    stamp: Vec<u8>,
    /// Whether a compile's trace can leave this look out.
    #[prost(bool, tag = 5)]
    in_digest: bool,
    /// Whether another guard fails whenever this one would.
    #[prost(bool, tag = 6)]
    implied: bool,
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

impl Probe<'_> {
    fn run(&self, looker: &Looker) -> Result<Note, ToolchainError> {
        let empty = tempfile::tempdir()?;
        let folder = empty.path().canonicalize()?;
        let mut command = Command::new(as_path(self.program));
        command.args(self.compiler.probe).current_dir(&folder).stdin(File::open("/dev/null")?);
        self.environment.apply(&mut command);
        // A shell would look at the folders that these name.
        command.env("PWD", &folder).env_remove("OLDPWD");
        let traced = Tracer::new(None, as_bytes(&folder), looker, self.limits)?.run(command)?;
        // It may not have loaded all of its parts.
        if traced.run.status == KILLED {
            return Err(NotStored::Changed.into());
        }
        // What a probe writes, and when, does not matter.
        if let Some(problem) =
            traced.problem.filter(|p| !matches!(p, NotStored::UnknownOutput | NotStored::Clock))
        {
            return Err(problem.into());
        }
        let mut guards = self.guards(&traced, as_bytes(&folder), looker)?;
        let script_words = script_words(&guards, traced.programs)?;
        let scripted = !script_words.is_empty();
        classify(&mut guards, scripted);
        let script_variables = digest_of(&self.environment.pick(&script_words)).0.to_vec();
        Ok(Note {
            toolchain: self.toolchain(&guards, scripted),
            reads_clock_idly: reads_clock_idly(&guards),
            guards,
            script_words,
            script_variables,
        })
    }

    fn guards(
        &self,
        traced: &Traced,
        folder: &[u8],
        looker: &Looker,
    ) -> Result<Vec<Guard>, NotStored> {
        let seen =
            traced.observations.iter().cloned().filter_map(|seen| seen.question.zip(seen.state));
        let extra = self.extra_parts.iter().map(|path| {
            let question = shadercache_proto::Question::new(Look::Content, as_bytes(path));
            let state = looker.look(Look::Content, &question.path, u64::MAX);
            (question, state)
        });
        let mut guards = Vec::new();
        for (question, state) in seen.chain(extra) {
            // What it looked for in its empty folder, a compile looks for in the caller's.
            let path = match question.path.strip_prefix(folder) {
                Some([b'/', relative @ ..]) if relative.contains_str(".so") => {
                    question.path.slice_ref(relative)
                }
                Some(_) => continue,
                None if holds(&question.path, folder) => continue,
                None => question.path.clone(),
            };
            let mut stamp = Vec::new();
            if question.look() == Look::Content && state.kind() == Kind::File {
                // The stamp is taken first, so it cannot be newer than the digest.
                let taken =
                    Stamp::of(&path).ok().filter(Stamp::settle).ok_or(NotStored::Changed)?;
                if looker.look(Look::Content, &path, u64::MAX) != state {
                    return Err(NotStored::Changed);
                }
                stamp = taken.to_bytes().to_vec();
            }
            guards.push(Guard {
                look: question.look,
                path,
                state,
                stamp,
                in_digest: false,
                implied: false,
            });
        }
        Ok(guards)
    }

    fn toolchain(&self, guards: &[Guard], scripted: bool) -> Toolchain {
        let is_part = |guard: &&Guard| !guard.stamp.is_empty() && guard.path != LOADER_CACHE;
        let part =
            |guard: &Guard| Part { path: guard.path.clone(), digest: guard.state.digest.clone() };
        let parts: Vec<Part> = guards.iter().filter(is_part).map(part).collect();
        let mut digest = KeyBuilder::new("toolchain");
        digest.field(file_name(self.program));
        for (name, content) in
            parts.iter().map(|p| (file_name(&p.path), &p.digest)).collect::<BTreeSet<_>>()
        {
            digest.field(name).field(content);
        }
        // A script can act on anything that it finds. Those of a pipe run in any order.
        let found = guards.iter().filter(|guard| scripted && guard.stamp.is_empty());
        for (look, path, kind, content) in
            found.map(|g| (g.look, &g.path, g.state.kind, &g.state.digest)).collect::<BTreeSet<_>>()
        {
            digest.number(look as u64).field(path).number(kind as u64).field(content);
        }
        let (digest, program) =
            (Bytes::from_owner(digest.finish()), Bytes::copy_from_slice(self.program));
        Toolchain { digest, program, parts, scripted, ..Toolchain::default() }
    }
}

/// Empty if no script or other wrapper takes part.
fn script_words(guards: &[Guard], programs: usize) -> io::Result<Vec<Bytes>> {
    let files =
        || guards.iter().filter(|guard| !guard.stamp.is_empty() && guard.path != LOADER_CACHE);
    if programs <= 1 && !files().any(|guard| is_script(&guard.path)) {
        return Ok(Vec::new());
    }
    let mut words: BTreeSet<Vec<u8>> = SHELL_VARIABLES.iter().map(|&name| name.into()).collect();
    // The first file is the wrapper, even if it is a compiled one.
    for (_, guard) in files()
        .enumerate()
        .filter(|&(index, guard)| index == 0 || !starts_with(&guard.path, ELF_MAGIC))
    {
        let text = std::fs::read(as_path(&guard.path))?;
        let found = text.split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_');
        words.extend(found.filter(|word| word.iter().any(u8::is_ascii_alphabetic)).map(Vec::from));
    }
    Ok(words.into_iter().map(Bytes::from).collect())
}

fn reads_clock_idly(guards: &[Guard]) -> bool {
    let speaks_of_date = |guard: &Guard| {
        let text = if is_script(&guard.path) {
            std::fs::read(as_path(&guard.path))
        } else {
            Ok(Vec::new())
        };
        let is_time = |word: &[u8]| {
            matches!(
                word,
                b"date" | b"datetime" | b"strftime" | b"localtime" | b"ctime" | b"asctime"
            )
        };
        text.unwrap_or_default().split(|byte| !byte.is_ascii_alphabetic()).any(is_time)
    };
    guards.iter().any(|guard| is_time_zone(&guard.path))
        && !guards.iter().filter(|guard| !guard.stamp.is_empty()).any(speaks_of_date)
}

/// The loader's search only leads to the parts, so where it looked need not be in any key.
fn classify(guards: &mut [Guard], scripted: bool) {
    let paths = |keep: &dyn Fn(&Guard) -> bool| -> Vec<Bytes> {
        guards.iter().filter(|guard| keep(guard)).map(|guard| guard.path.clone()).collect()
    };
    let loaded =
        paths(&|guard| file_name(&guard.path).contains_str(".so") || !guard.stamp.is_empty());
    let absent = paths(&|guard| guard.state.kind() == Kind::Absent && guard.look() != Look::Link);
    for guard in guards {
        guard.in_digest = scripted || loaded.iter().any(|path| holds(&guard.path, path));
        guard.implied =
            absent.iter().any(|folder| *folder != guard.path && holds(folder, &guard.path));
    }
}

impl Note {
    fn load(file: &Path) -> Option<Self> {
        let bytes = Bytes::from(std::fs::read(file).ok()?);
        let (body, check) = bytes.split_last_chunk()?;
        (Digest::of(body) == Digest(*check)).then(|| Self::decode(bytes.slice_ref(body)).ok())?
    }

    fn save(&self, file: &Path) -> io::Result<()> {
        let body = self.encode_to_vec();
        let mut temporary = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
        temporary.write_all(&[&body[..], Digest::of(&body).as_ref()].concat())?;
        temporary.persist(file)?;
        Ok(())
    }
}

impl Environment {
    /// The variables under which a toolchain behaves as it did for the client that described it.
    pub fn of(toolchain: &Toolchain) -> Self {
        Self::Only([&toolchain.variables[..], &toolchain.loader_variables].concat())
    }

    pub fn apply(&self, command: &mut Command) {
        if let Self::Only(variables) = self {
            command
                .env_clear()
                .envs(variables.iter().map(|v| (as_path(&v.name), as_path(&v.value))));
        }
    }

    fn ambient(&self) -> Vec<Variable> {
        let mut variables = self.pick(&["PATH", "PWD"]);
        let is_other_name = |path: &[u8]| {
            std::env::current_dir().is_ok_and(|real| as_bytes(&real) != path)
                && Stamp::of(path).map(|s| s.identity()) == Stamp::of(b".").map(|s| s.identity())
        };
        variables.retain(|variable| variable.name != "PWD" || is_other_name(&variable.value));
        variables
    }

    /// Those of the named variables that are set.
    fn pick(&self, names: &[impl AsRef<[u8]>]) -> Vec<Variable> {
        let pick = |name: &[u8]| match self {
            Self::Own => std::env::var_os(as_path(name)).map(|value| Variable {
                name: Bytes::copy_from_slice(name),
                value: value.into_encoded_bytes().into(),
            }),
            Self::Only(variables) => {
                variables.iter().find(|variable| variable.name == name).cloned()
            }
        };
        names.iter().filter_map(|name| pick(name.as_ref())).collect()
    }
}

fn digest_of(variables: &[Variable]) -> Digest {
    let fields: Vec<_> =
        variables.iter().flat_map(|variable| [&variable.name, &variable.value]).collect();
    KeyBuilder::new("variables").list(&fields).finish()
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit_str("/").next().unwrap_or_default()
}
