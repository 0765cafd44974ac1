//! Finds the stored manifest entry that holds for a caller's files.

use crate::Job;
use crate::record::SameFiles;
use shadercache_model::FilePath;
use shadercache_model::{AccessKind, FileKind, FileQuery, FileState, ManifestEntry};
use std::collections::{BTreeMap, HashMap};

/// The entries under one manifest key, each with what it leads to. A path that several of them
/// share is asked about once.
pub struct Manifest<T> {
    paths: Vec<(AccessKind, u32, FilePath)>,
    members: Vec<Member<T>>,
}

struct Member<T> {
    index: usize,
    entry: ManifestEntry,
    /// For each step, its index in `paths`.
    paths: Vec<u32>,
    target: T,
}

impl<T> FromIterator<(ManifestEntry, T)> for Manifest<T> {
    fn from_iter<I: IntoIterator<Item = (ManifestEntry, T)>>(entries: I) -> Self {
        let mut set = Self::default();
        let mut indexes = HashMap::new();
        for (entry, target) in entries {
            let paths = entry.steps.iter().map(|step| {
                *indexes.entry((step.access, step.anchor, step.name.clone())).or_insert_with_key(
                    |path| {
                        set.paths.push(path.clone());
                        set.paths.len() as u32 - 1
                    },
                )
            });
            let paths = paths.collect();
            set.members.push(Member { index: set.members.len(), entry, paths, target });
        }
        set
    }
}

impl<T> Default for Manifest<T> {
    fn default() -> Self {
        Self { paths: Vec::new(), members: Vec::new() }
    }
}

impl<T> Manifest<T> {
    /// The entry at a position of [`Self::iter`].
    pub fn get(&self, index: usize) -> (&ManifestEntry, &T) {
        let member = &self.members[index];
        (&member.entry, &member.target)
    }

    /// The entries, in the order in which they were collected.
    pub fn iter(&self) -> impl Iterator<Item = (&ManifestEntry, &T)> {
        self.members.iter().map(|member| (&member.entry, &member.target))
    }

    /// Starts a replay. `sources` answer the queries about the job's sources.
    pub fn replay<'a>(&'a self, job: &Job, sources: &[FileState]) -> Replay<'a, T> {
        let members: Vec<_> =
            self.members.iter().filter(|member| job.is_at_home(&member.entry)).collect();
        let mut wanted = vec![false; self.paths.len()];
        for &index in members.iter().flat_map(|member| &member.paths) {
            wanted[index as usize] = true;
        }
        let known: BTreeMap<&[u8], _> =
            job.invocation.sources().map(|path| &path[..]).zip(sources).collect();
        let states = vec![FileState::of(FileKind::Other); self.paths.len()];
        let mut replay = Replay { members, states, asked: Vec::new(), queries: Vec::new() };
        for (index, (access, anchor, name)) in self.paths.iter().enumerate() {
            // Most of a long manifest is the system's headers, whose names need no copy.
            let path =
                if *anchor == 0 { Some(name.clone()) } else { job.roots.join(*anchor, name) };
            let Some(path) = path.filter(|_| wanted[index]) else {
                continue;
            };
            match known.get(&path[..]) {
                Some(&state) if *access == AccessKind::Content => replay.states[index] = *state,
                _ => {
                    replay.asked.push(index);
                    replay.queries.push(FileQuery { access: *access, path });
                }
            }
        }
        replay
    }

    /// Starts a replay of entries that have no anchors. The queries of each keep their order.
    pub fn replay_as_spelled(&self) -> Replay<'_, T> {
        let query = |(access, _, name): &(_, _, FilePath)| FileQuery {
            access: *access,
            path: name.clone(),
        };
        Replay {
            queries: self.paths.iter().map(query).collect(),
            members: self.members.iter().collect(),
            states: vec![FileState::of(FileKind::Other); self.paths.len()],
            asked: (0..self.paths.len()).collect(),
        }
    }
}

impl Job {
    /// The file queries of a manifest entry, as this caller spells them.
    pub fn queries(&self, entry: &ManifestEntry) -> Vec<FileQuery> {
        let spelled = entry.steps.iter().filter_map(|step| {
            Some(FileQuery { access: step.access, path: self.roots.join(step.anchor, &step.name)? })
        });
        spelled.collect()
    }
}

/// Send the `queries` to the caller, pass on the answers, then take the matches.
pub struct Replay<'a, T> {
    /// What the caller has to answer.
    pub queries: Vec<FileQuery>,
    members: Vec<&'a Member<T>>,
    /// By the set's paths. What is not answered stays `Other`, which matches nothing.
    states: Vec<FileState>,
    asked: Vec<usize>,
}

impl<'a, T> Replay<'a, T> {
    /// Takes one answer for each of the `queries`.
    pub fn answer(&mut self, answers: &[FileState]) {
        for (&index, state) in self.asked.iter().zip(answers) {
            self.states[index] = *state;
        }
    }

    /// The entries that hold for the caller.
    pub fn matches(&self) -> impl Iterator<Item = (&'a ManifestEntry, &'a T)> + '_ {
        let holding = self.members.iter().filter(|member| self.holds(member));
        holding.map(|member| (&member.entry, &member.target))
    }

    /// The positions of [`Self::matches`] in the manifest.
    pub fn matching_indexes(&self) -> Vec<usize> {
        let holding = self.members.iter().filter(|member| self.holds(member));
        holding.map(|member| member.index).collect()
    }

    fn holds(&self, member: &Member<T>) -> bool {
        let states = member.paths.iter().map(|&index| &self.states[index as usize]);
        let mut pairs = member.entry.steps.iter().zip(states);
        let mut files = SameFiles::default();
        pairs.clone().all(|(step, state)| {
            step.kind == state.kind && step.digest == state.digest && step.kind != FileKind::Other
        }) && pairs.all(|(step, state)| step.same_file_as == files.next(state))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::glslc_job;
    use bytes::Bytes;
    use shadercache_model::Digest;
    use shadercache_model::{Observation, Report, Run, StoredResult};

    fn file(content: &str, identity: u64) -> FileState {
        FileState {
            identity,
            ..FileState::with_digest(FileKind::File, Digest::of(content.as_bytes()))
        }
    }

    fn stored(
        line: &str,
        seen: &[(&str, FileState)],
        stderr: &'static str,
    ) -> Manifest<StoredResult> {
        let observations = seen.iter().map(|(path, state)| Observation {
            query: FileQuery::new(AccessKind::Content, path),
            state: *state,
        });
        let report = Report { observations: observations.collect(), ..Report::default() };
        let run = Run { stderr: stderr.into(), ..Run::default() };
        [glslc_job(line).record(&[], &run, &report).unwrap()].into_iter().collect()
    }

    fn served(set: &Manifest<StoredResult>, line: &str, answers: &[FileState]) -> Option<Bytes> {
        let job = glslc_job(line);
        let mut replay = set.replay(&job, &[]);
        replay.answer(answers);
        replay.matches().next().map(|(entry, result)| job.render(entry, result).unwrap().stderr)
    }

    #[test]
    fn another_checkout_is_asked_about_and_told_of_its_own_paths() {
        let set = stored("/a/x.frag", &[("/a/x.h", file("h", 1))], "/a/x.h:1: warning");
        assert_eq!(set.replay(&glslc_job("/b#c/x.frag"), &[]).queries[0].path, "/b#c/x.h");
        assert_eq!(served(&set, "/b#c/x.frag", &[file("h", 7)]).unwrap(), "/b#c/x.h:1: warning");
        assert_eq!(served(&set, "/b#c/x.frag", &[file("edited", 7)]), None);
        assert_eq!(served(&set, "/b#c/x.frag", &[]), None);
    }

    #[test]
    fn a_path_outside_every_root_binds_the_result() {
        let set = stored("/a/src/x.frag", &[("/a/x.h", file("h", 1))], "");
        assert!(served(&set, "/a/src/x.frag", &[file("h", 1)]).is_some());
        assert!(served(&set, "/b/src/x.frag", &[file("h", 1)]).is_none());
    }

    #[test]
    fn one_file_under_two_names_differs_from_two_equal_files() {
        let set = stored("x.frag", &[("a.h", file("h", 1)), ("b.h", file("h", 1))], "");
        assert!(served(&set, "x.frag", &[file("h", 5), file("h", 5)]).is_some());
        assert!(served(&set, "x.frag", &[file("h", 5), file("h", 6)]).is_none());
    }
}
