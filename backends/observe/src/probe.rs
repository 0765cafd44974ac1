//! What a toolchain consists of: everything that a short, recorded run of it loads.

use crate::environment::{Environment, digest_of};
use crate::executable::{ELF_MAGIC, is_script, starts_with};
use crate::hasher::FileHasher;
use crate::identity::{Guard, Note, as_untraced};
use crate::portable::guards_of;
use crate::recording::{Recording, file_speaks_of_date, is_time_zone};
use crate::system::record_command;
use bstr::ByteSlice;
use bytes::Bytes;
use shadercache_engine::RecordError;
use shadercache_key::KeyBuilder;
use shadercache_model::{
    AccessKind, Compiler, FileKind, FilePath, FileQuery, Limits, NotStored, Observation, Part,
    Toolchain, file_name, holds,
};
use shadercache_platform::inputs::NULL_DEVICE;
use shadercache_platform::process::KILLED;
use shadercache_platform::stamp::Stamp;
use shadercache_platform::{as_bytes, as_path};
use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::Command;

/// A shell reads these without a script naming them.
const SHELL_VARIABLES: [&str; 5] = ["BASH_ENV", "CDPATH", "ENV", "HOME", "PATH"];

/// A program to identify, and the surroundings in which it runs.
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
    Untraceable(#[from] RecordError),
    #[error(transparent)]
    Unclear(#[from] NotStored),
}

impl From<io::Error> for ToolchainError {
    fn from(error: io::Error) -> Self {
        Self::Untraceable(error.into())
    }
}

impl Probe<'_> {
    pub(crate) fn run(&self, hasher: &FileHasher) -> Result<Note, ToolchainError> {
        let empty = tempfile::tempdir()?;
        let folder = empty.path().canonicalize()?;
        let mut command = Command::new(as_path(self.program));
        command.args(self.compiler.probe).current_dir(&folder).stdin(File::open(NULL_DEVICE)?);
        self.environment.apply(&mut command);
        // A shell would look at the folders that these name.
        command.env("PWD", &folder).env_remove("OLDPWD");
        let recording = record_command(command, as_bytes(&folder), hasher, self.limits)?;
        // It may not have loaded all of its parts.
        if recording.run.status == KILLED {
            return Err(NotStored::Changed.into());
        }
        if let Some(problem) = recording.problem {
            return Err(problem.into());
        }
        let mut guards = self.guards(&recording, as_bytes(&folder), hasher)?;
        let script_words = script_words(&guards, recording.programs)?;
        let scripted = !script_words.is_empty();
        classify(&mut guards, scripted);
        let script_variables = digest_of(&self.environment.pick(&script_words));
        Ok(Note {
            toolchain: self.toolchain(&guards, scripted),
            reads_clock_idly: reads_clock_idly(&guards),
            guards,
            script_words,
            script_variables,
            has_own_keys: false,
        })
    }

    /// Reads the program's imports, and does not run it.
    pub(crate) fn read(&self, hasher: &FileHasher) -> Result<Note, ToolchainError> {
        let Self { compiler, program, extra_parts, environment, .. } = *self;
        let mut guards = guards_of(compiler, program, extra_parts, environment, hasher)?;
        classify(&mut guards, false);
        let rules = compiler.portable_rules()?;
        let has_own_keys = !rules.late_libraries.is_empty() || !rules.own_files.is_empty();
        let mut toolchain = self.toolchain(&guards, false);
        if has_own_keys {
            toolchain.digest = as_untraced(toolchain.digest);
        }
        Ok(Note {
            toolchain,
            guards,
            script_words: Vec::new(),
            script_variables: digest_of(&[]),
            reads_clock_idly: false,
            has_own_keys,
        })
    }

    fn guards(
        &self,
        recording: &Recording,
        folder: &[u8],
        hasher: &FileHasher,
    ) -> Result<Vec<Guard>, NotStored> {
        let seen = recording.observations.iter().cloned().map(|seen| (seen.query, seen.state));
        let extra = self.extra_parts.iter().map(|path| {
            let query = FileQuery::new(AccessKind::Content, as_bytes(path));
            let state = hasher.look(AccessKind::Content, &query.path, u64::MAX);
            (query, state)
        });
        let mut guards = Vec::new();
        for (query, state) in seen.chain(extra) {
            // What it looked for in its empty folder, a compile looks for in the caller's.
            let path = match query.path.strip_prefix(folder) {
                Some([b'/', relative @ ..]) if relative.contains_str(".so") => {
                    FilePath::new(relative)
                }
                Some(_) => continue,
                None if holds(&query.path, folder) => continue,
                None => query.path.clone(),
            };
            let mut stamp = None;
            if query.access == AccessKind::Content && state.kind == FileKind::File {
                stamp = Some(Stamp::of(&path).map_err(|_| NotStored::Changed)?);
            }
            let query = FileQuery { path, ..query };
            guards.push(Guard::new(Observation { query, state }, stamp, hasher));
        }
        Ok(guards)
    }

    fn toolchain(&self, guards: &[Guard], scripted: bool) -> Toolchain {
        let part = |guard: &Guard| Part {
            path: guard.path.clone(),
            digest: guard.state.digest.unwrap_or_default(),
        };
        let parts: Vec<Part> = guards.iter().filter(|guard| guard.is_part()).map(part).collect();
        let mut digest = KeyBuilder::new("toolchain");
        digest.field(file_name(self.program));
        for (name, content) in
            parts.iter().map(|p| (file_name(&p.path), &p.digest)).collect::<BTreeSet<_>>()
        {
            digest.field(name).field(content);
        }
        // Release 0.1.0 recorded too little of a script's run, so its entries must not be found.
        if scripted {
            digest.field("all of a script's calls");
        }
        // A script can act on anything that it finds. Those of a pipe run in any order.
        let found = guards.iter().filter(|guard| scripted && guard.stamp.is_empty());
        for (access, path, kind, content) in found
            .map(|g| (g.access, &g.path, g.state.kind, g.state.digest_bytes()))
            .collect::<BTreeSet<_>>()
        {
            digest.number(access as u64).field(path).number(kind as u64).field(content);
        }
        let (digest, program) = (digest.finish(), FilePath::new(self.program));
        Toolchain { digest, program, parts, scripted, ..Toolchain::default() }
    }
}

/// Empty if no script or other wrapper takes part.
fn script_words(guards: &[Guard], programs: usize) -> io::Result<Vec<Bytes>> {
    let files = || guards.iter().filter(|guard| guard.is_part());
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
    let speaks_of_date = |guard: &Guard| is_script(&guard.path) && file_speaks_of_date(&guard.path);
    guards.iter().any(|guard| is_time_zone(&guard.path))
        && !guards.iter().filter(|guard| !guard.stamp.is_empty()).any(speaks_of_date)
}

/// The loader's search only leads to the parts, so where it looked need not be in any key.
fn classify(guards: &mut [Guard], scripted: bool) {
    let paths = |keep: &dyn Fn(&Guard) -> bool| -> Vec<FilePath> {
        guards.iter().filter(|guard| keep(guard)).map(|guard| guard.path.clone()).collect()
    };
    let loaded =
        paths(&|guard| file_name(&guard.path).contains_str(".so") || !guard.stamp.is_empty());
    let absent =
        paths(&|guard| guard.state.kind == FileKind::Absent && guard.access != AccessKind::Link);
    for guard in guards {
        guard.in_digest = scripted || loaded.iter().any(|path| holds(&guard.path, path));
        guard.implied =
            absent.iter().any(|folder| *folder != guard.path && holds(folder, &guard.path));
    }
}
