//! Identifies a toolchain by a [`Probe`], and keeps the answer in a note for the next call.

use crate::environment::digest_of;
use crate::hasher::FileHasher;
use crate::identity::{Identity, Note};
use crate::probe::{Probe, ToolchainError};
use crate::system::tracing_refusal;
use shadercache_engine::RecordError;
use shadercache_key::KeyBuilder;
use shadercache_model::{NotStored, RELEASE, seal, unseal};
use shadercache_platform::inputs::LOADER_VARIABLES;
use shadercache_platform::stamp::Stamp;
use shadercache_platform::{as_bytes, replace};
use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

const PREFIX: &str = "toolchain-";

/// A build that unpacks its compiler into a new folder each time leaves a note each time.
const MAX_NOTES: usize = 256;

/// By a traced run, or as [`identify_untraced`] where the system refuses one. `notes` is the
/// private folder in which the answer is kept. It need not exist.
pub fn identify(
    probe: &Probe,
    notes: &Path,
    hasher: &FileHasher,
) -> Result<Identity, ToolchainError> {
    Ok(Identity { allows_injection: true, ..read_or_probe(probe, notes, hasher, true)? })
}

/// By the program's imports, and the files that its compiler is known to load.
pub fn identify_untraced(
    probe: &Probe,
    notes: &Path,
    hasher: &FileHasher,
) -> Result<Identity, ToolchainError> {
    read_or_probe(probe, notes, hasher, false)
}

fn read_or_probe(
    probe: &Probe,
    notes: &Path,
    hasher: &FileHasher,
    is_traced: bool,
) -> Result<Identity, ToolchainError> {
    let loader_variables = probe.environment.pick(&LOADER_VARIABLES);
    let mut name = KeyBuilder::new("toolchain note 5");
    name.field(RELEASE)
        .number(is_traced.into())
        .field(probe.compiler.name())
        .field(probe.program)
        .list(probe.compiler.probe);
    // Containers that share a cache folder may have different programs at one path.
    name.number(Stamp::of(probe.program).map_or(0, |stamp| stamp.identity()));
    name.list(&probe.extra_parts.iter().map(as_bytes).collect::<Vec<_>>());
    let file =
        notes.join(format!("{PREFIX}{:.32}", name.field(digest_of(&loader_variables)).finish()));
    let adopt = |note: Note| {
        let script_variables = probe.environment.pick(&note.script_words);
        let same_variables = digest_of(&script_variables) == note.script_variables;
        let Note { toolchain, guards, reads_clock_idly, has_own_keys, .. } = note;
        let mut identity = Identity {
            toolchain,
            guards,
            reads_clock_idly,
            first_word: None,
            is_traced,
            allows_injection: false,
            has_own_keys,
        };
        identity.toolchain.variables =
            [probe.environment.pick(probe.compiler.variables), script_variables].concat();
        identity.toolchain.ambient_variables = probe.environment.ambient();
        identity.toolchain.loader_variables.clone_from(&loader_variables);
        (same_variables && identity.still_holds(hasher)).then_some(identity)
    };
    if let Some(identity) = load(&file).and_then(adopt) {
        return Ok(identity);
    }
    if is_traced && tracing_refusal().is_some() {
        return identify_untraced(probe, notes, hasher);
    }
    let run = || if is_traced { probe.run(hasher) } else { probe.read(hasher) };
    write_note(notes, &file, run, adopt)
}

#[cold]
#[inline(never)]
fn write_note(
    notes: &Path,
    file: &Path,
    run: impl Fn() -> Result<Note, ToolchainError>,
    adopt: impl Fn(Note) -> Option<Identity>,
) -> Result<Identity, ToolchainError> {
    // The jobs of a batch arrive together, and would each hash the same libraries.
    let turn = turn_for(file);
    let _probing = turn.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(identity) = load(file).and_then(&adopt) {
        return Ok(identity);
    }
    let note = run().or_else(|error| match error {
        ToolchainError::Unclear(NotStored::Changed) => run(),
        ToolchainError::Untraceable(RecordError::System(error))
            if error.kind() == io::ErrorKind::Interrupted =>
        {
            run()
        }
        error => Err(error),
    })?;
    // Without a note, the next call probes again.
    let _ = save(&note, file).and_then(|()| remove_oldest_notes(notes, PREFIX));
    adopt(note).ok_or(NotStored::Changed.into())
}

/// The lock that this process's threads share while any of them wants to write that note.
fn turn_for(note: &Path) -> Arc<Mutex<()>> {
    static TURNS: Mutex<BTreeMap<PathBuf, Arc<Mutex<()>>>> = Mutex::new(BTreeMap::new());
    let mut turns = TURNS.lock().unwrap_or_else(PoisonError::into_inner);
    turns.retain(|_, turn| Arc::strong_count(turn) > 1);
    turns.entry(note.into()).or_default().clone()
}

fn load(file: &Path) -> Option<Note> {
    postcard::from_bytes(unseal(&fs::read(file).ok()?)?).ok()
}

fn save(note: &Note, file: &Path) -> io::Result<()> {
    replace::write(file, &seal(&postcard::to_stdvec(note).map_err(io::Error::other)?))
}

/// Caps the number of notes whose names start with `prefix`.
pub fn remove_oldest_notes(folder: &Path, prefix: &str) -> io::Result<()> {
    let is_note = |file: &fs::DirEntry| as_bytes(&file.file_name()).starts_with(prefix.as_bytes());
    let dated = |file: fs::DirEntry| Some((file.metadata().ok()?.modified().ok()?, file.path()));
    let mut notes: Vec<_> =
        fs::read_dir(folder)?.flatten().filter(is_note).filter_map(dated).collect();
    notes.sort();
    notes.iter().rev().skip(MAX_NOTES).try_for_each(|(_, path)| fs::remove_file(path))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::{Duration, UNIX_EPOCH};

    #[test]
    fn only_the_oldest_notes_past_the_cap_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let notes = (0..MAX_NOTES + 2).map(|number| format!("{PREFIX}{number}"));
        let names: Vec<String> = ["digests-1".into()].into_iter().chain(notes).collect();
        for (age, name) in (0..).zip(&names) {
            let file = fs::File::create(folder.path().join(name)).unwrap();
            file.set_modified(UNIX_EPOCH + Duration::from_secs(age)).unwrap();
        }
        remove_oldest_notes(folder.path(), PREFIX).unwrap();
        let gone: Vec<_> = names.iter().filter(|name| !folder.path().join(name).exists()).collect();
        assert_eq!(gone, ["toolchain-0", "toolchain-1"]);
    }
}
