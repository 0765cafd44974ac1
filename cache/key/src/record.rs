//! Turns a compile into a manifest entry and a result without the caller's folders, and back.

use crate::Job;
use crate::roots::starts_word;
use crate::runtime::is_locale_data;
use crate::windows::Folded;
use bstr::ByteSlice;
use bytes::Bytes;
use shadercache_model::Piece;
use shadercache_model::{
    AccessKind, FileKind, FileState, ManifestEntry, Observation, OutputFile, Report, Run, Step,
    StoredResult,
};
use shadercache_model::{Binding, OutputKind};
use shadercache_model::{FilePath, NotStored};
use shadercache_model::{is_library, resolved};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

impl Job {
    /// `sources` are the states behind the manifest key; the compiler must have seen the same.
    pub fn record(
        &self,
        sources: &[FileState],
        run: &Run,
        report: &Report,
    ) -> Result<(ManifestEntry, StoredResult), NotStored> {
        let steps = self.steps(&report.observations);
        self.check_storable(sources, run, &steps)?;
        let mut binding = Binding::Free;
        if report.mentions_paths || self.mentions_in_flags().paths {
            binding = Binding::Inputs;
        }
        let mut foreign = steps.iter().filter(|step| self.is_foreign(step));
        let is_own_file = |step: &Step| step.name.starts_with(b"/") && !is_locale_data(&step.name);
        let has_own_files = foreign.clone().any(is_own_file);
        let installation = has_own_files.then(|| self.installation(&steps));
        // An unknown tool gets every path as it is keyed. Its recorder says if it learnt of its folder.
        let is_tied = if self.invocation.is_observed() {
            report.mentions_paths
        } else {
            foreign.any(|step| self.is_astray(step))
        };
        // No search of the result can tell whether it names the root folder.
        let may_name_root = self.working_folder == "/" && self.invocation.may_hold_folder;
        if is_tied || may_name_root {
            binding = Binding::WorkingFolder;
        }
        // A warning may name `a/../b` as `b`, outside its anchor.
        let climbs = |step: &Step| step.anchor != 0 && step.name.contains_str("/..");
        let has_printed = !run.stdout.is_empty() || !run.stderr.is_empty();
        if has_printed && !self.compiler.prints_paths_verbatim && steps.iter().any(climbs) {
            binding = binding.max(Binding::Inputs);
        }
        let mut result = StoredResult::default();
        for file in &run.files {
            let output = self.invocation.outputs.get(file.output as usize);
            if output.ok_or(NotStored::UnknownOutput)?.kind != OutputKind::Depfile {
                binding = binding.max(self.binding_shown_by(&file.content));
            } else if self.depfile(&steps).is_some_and(|text| text == file.content) {
                result.depfiles.push(file.output);
                continue;
            } else {
                // It may hold any path, escaped so that a search would not find it.
                binding = Binding::WorkingFolder;
            }
            result.files.push(file.clone());
        }
        result.stdout = self.template(&run.stdout, &mut binding);
        result.stderr = self.template(&run.stderr, &mut binding);
        let bound_to = (binding > self.invocation.binding).then(|| self.place(binding));
        Ok((ManifestEntry { steps, bound_to, installation, contributors: Vec::new() }, result))
    }

    /// What the compiler would give this caller. `None` if the records do not fit the command line.
    pub fn render(&self, entry: &ManifestEntry, result: &StoredResult) -> Option<Run> {
        let mut files = result.files.clone();
        if self.invocation.is_observed() && !files.iter().all(|file| self.leads_to(&file.name)) {
            return None;
        }
        for &output in &result.depfiles {
            let content = self.depfile(&entry.steps)?.into();
            files.push(OutputFile { output, name: Bytes::new(), content });
        }
        let fill = |pieces: &[Piece]| -> Option<Bytes> {
            let mut text = Vec::new();
            for piece in pieces {
                text.extend_from_slice(&piece.text);
                text.extend(self.roots.join_as_typed(piece.anchor, b"")?.iter());
            }
            Some(text.into())
        };
        Some(Run { status: 0, stdout: fill(&result.stdout)?, stderr: fill(&result.stderr)?, files })
    }

    fn check_storable(
        &self,
        sources: &[FileState],
        run: &Run,
        steps: &[Step],
    ) -> Result<(), NotStored> {
        if steps.iter().any(|step| step.kind == FileKind::Other) {
            return Err(NotStored::OddInput);
        }
        // By digest, as a compiler may open the source under another spelling.
        let mut unseen: BTreeSet<_> = sources.iter().map(|source| source.digest).collect();
        for step in steps {
            unseen.remove(&step.digest);
        }
        if !unseen.is_empty() {
            return Err(NotStored::Changed);
        }
        let wrote_first = run.files.iter().any(|file| file.output == 0 && !file.content.is_empty());
        let complains = [&run.stdout, &run.stderr].iter().any(|text| text.contains_str(" error: "));
        match self.compiler.hides_failure {
            true if !wrote_first => Err(NotStored::NoOutput),
            true if complains => Err(NotStored::HiddenFailure),
            _ => Ok(()),
        }
    }

    fn steps(&self, observations: &[Observation]) -> Vec<Step> {
        let mut files = SameFiles::default();
        let seen = self.relative_observations(observations);
        seen.iter()
            .map(|(query, state)| {
                let (anchor, name) = self.roots.split(&query.path);
                Step {
                    access: query.access,
                    anchor,
                    name: FilePath::new(name),
                    kind: state.kind,
                    digest: state.digest,
                    same_file_as: files.next(state),
                }
            })
            .collect()
    }

    fn depfile(&self, steps: &[Step]) -> Option<Vec<u8>> {
        let read = steps
            .iter()
            .filter(|step| step.access == AccessKind::Content && step.kind == FileKind::File);
        // What comes before the source, and any library, only sets the compiler up.
        let read =
            read.skip_while(|step| self.is_foreign(step)).filter(|step| !is_library(&step.name));
        let spell = |step: &Step| match self.compiler.resolves_dependencies {
            true => self.roots.join(step.anchor, &step.name),
            false => self.roots.join_as_typed(step.anchor, &step.name),
        };
        let paths: Option<Vec<_>> = read.map(spell).collect();
        let mut paths = paths?;
        if self.compiler.resolves_dependencies {
            let mut listed = HashSet::new();
            paths.iter_mut().for_each(|path| *path = resolved(&self.working_folder, path));
            paths.retain(|path| listed.insert(path.clone()));
            if self.typed.is_some() {
                paths.iter_mut().for_each(|path| *path = path.to_windows().into());
            }
        }
        Some((self.compiler.depfile?)(&self.invocation, &paths))
    }

    fn binding_shown_by(&self, content: &[u8]) -> Binding {
        if self.typed.is_some() {
            self.binding_shown_on_windows(&Folded::of(content))
        } else if self.working_folder.len() > 1 && content.contains_str(&self.working_folder) {
            Binding::WorkingFolder
        } else if self.invocation.outputs.iter().any(|output| content.contains_str(&output.path)) {
            Binding::CommandLine
        } else if self.roots.anchors_in(content).any(|(span, _)| shows_anchor(content, span)) {
            Binding::Inputs
        } else {
            Binding::Free
        }
    }

    fn binding_shown_on_windows(&self, content: &Folded) -> Binding {
        if content.has_absolute_path() || content.may_name(&self.working_folder) {
            Binding::WorkingFolder
        } else if self.invocation.outputs.iter().any(|output| content.may_name(&output.path)) {
            Binding::CommandLine
        } else if self.roots.anchors().iter().any(|anchor| content.may_name_under(anchor)) {
            Binding::Inputs
        } else {
            Binding::Free
        }
    }

    /// Cuts the anchors out of a text, and raises `binding` for whatever else of the caller is in it.
    fn template(&self, text: &Bytes, binding: &mut Binding) -> Vec<Piece> {
        let mut cuts = Vec::new();
        let is_separator = |&byte: &u8| byte == b'/' || (byte == b'\\' && self.typed.is_some());
        // Text with a zero byte is a binary on standard output, whose lengths must not change.
        if !text.contains(&0) {
            for (Range { start, end }, anchor) in self.roots.anchors_in(text) {
                let is_inner = text[..start].last().is_some_and(is_separator);
                if starts_word(text, start) && !is_inner && text.get(end).is_some_and(is_separator)
                {
                    cuts.push((start, end, anchor));
                }
            }
        }
        cuts.sort_unstable();
        let mut pieces = Vec::new();
        let mut done = 0;
        for (start, end, anchor) in cuts.into_iter().chain([(text.len(), text.len(), 0)]) {
            if start >= done {
                *binding = self.binding_shown_by(&text[done..start]).max(*binding);
                pieces.push(Piece { text: text.slice(done..start), anchor });
                done = end;
            }
        }
        pieces
    }
}

/// A relative anchor is often an ordinary word, so it counts only as the start of a path.
fn shows_anchor(content: &[u8], anchor: Range<usize>) -> bool {
    content[anchor.start] == b'/' || content.get(anchor.end) == Some(&b'/')
}

/// Numbers a run of states by the first one that is the same file.
#[derive(Default)]
pub(crate) struct SameFiles {
    first: HashMap<u64, u32>,
    count: u32,
}

impl SameFiles {
    pub(crate) fn next(&mut self, state: &FileState) -> u32 {
        self.count += 1;
        if state.identity == 0 {
            return 0;
        }
        let first = *self.first.entry(state.identity).or_insert(self.count);
        if first == self.count { 0 } else { first }
    }
}
