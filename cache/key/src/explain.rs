//! Why a compile missed. Each miss is noted in a journal, and compared with earlier ones on demand.

use crate::Job;
use crate::builder::KeyBuilder;
use crate::runtime::is_system_runtime;
use bstr::ByteSlice;
use shadercache_model::Digest;
use shadercache_model::OutputKind;
use shadercache_model::Sort;
use shadercache_model::Toolchain;
use shadercache_model::{FileKind, FileState, Ingredient, ManifestEntry, Miss, Observation, Step};
use shadercache_model::{FilePath, is_on_windows};
use shadercache_model::{file_name, resolved};
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

const MAX_CAUSES: usize = 12;

/// The form in which a [`Miss`] holds a path.
pub fn absolute(working_folder: &[u8], path: &[u8]) -> String {
    let respelled = is_on_windows(working_folder).then(|| FilePath::from_windows(path)).flatten();
    resolved(working_folder, respelled.as_deref().unwrap_or(path)).to_string()
}

/// The form in which an [`Ingredient`] holds content.
pub fn fingerprint(content: &[u8]) -> u64 {
    Digest::of(content).0.first_chunk().map_or(0, |&start| u64::from_le_bytes(start))
}

fn ingredient(sort: Sort, name: &[u8], content: &[u8]) -> Ingredient {
    Ingredient { sort, name: name.as_bstr().to_string(), content: fingerprint(content) }
}

/// The files of a toolchain that its keys cover.
pub fn keyed_parts(toolchain: &Toolchain) -> Vec<Ingredient> {
    let is_whole = toolchain.key_digest() == toolchain.digest;
    let parts = toolchain.parts.iter().filter(|part| is_whole || !is_system_runtime(&part.path));
    parts.map(|part| ingredient(Sort::Part, &part.path, &part.digest.0)).collect()
}

/// Where the description of a toolchain with these [`keyed_parts`] is shared. The first is the
/// program, so installations that differ only in their libraries meet there.
pub fn description_key(compiler: &str, parts: &[Ingredient]) -> Option<Digest> {
    Some(
        KeyBuilder::new("toolchain description")
            .field(compiler)
            .number(parts.first()?.content)
            .finish(),
    )
}

impl Job {
    /// All of a [`Miss`] that is known before the compile.
    pub fn describe(&self, sources: &[FileState]) -> Miss {
        let named = self.invocation.sources().zip(sources);
        let mut ingredients: Vec<_> = named
            .map(|(path, state)| ingredient(Sort::Source, path, state.digest_bytes()))
            .collect();
        let option = ingredient(Sort::Option, b"", b"");
        let named = |text: &Vec<u8>| Ingredient { name: text.to_str_lossy().into(), ..option };
        ingredients.extend(self.options().iter().map(named));
        ingredients.extend(keyed_parts(&self.toolchain));
        let variables = &self.toolchain.variables;
        ingredients.extend(variables.iter().map(|v| ingredient(Sort::Variable, &v.name, &v.value)));
        let here = |path: &[u8]| absolute(&self.working_folder, path);
        let outputs = self.invocation.outputs.iter().filter(|out| out.kind != OutputKind::Folder);
        let miss = Miss {
            compiler: self.compiler.name().into(),
            working_folder: self.working_folder.to_string(),
            sources: self.invocation.sources().map(|path| here(path)).collect(),
            outputs: outputs.map(|output| here(&output.path)).collect(),
            ingredients,
            ..Miss::default()
        };
        if !self.invocation.is_observed() {
            return miss;
        }
        // Which of an unknown tool's words are files shows only when it runs.
        let outputs = self.possible_paths().map(here).collect();
        Miss { sources: vec![here(&self.toolchain.program)], outputs, ..miss }
    }

    /// The command line for people, without its outputs and with no name for an absolute anchor.
    pub fn command_line(&self) -> String {
        let outputs = self.invocation.outputs.iter().map(|output| &output.path[..]);
        let targets = self.invocation.depfile_targets.iter().map(|target| &target[..]);
        let outputs = Vec::from_iter(outputs.chain(targets));
        let mut words = vec![self.compiler.name().to_owned()];
        for arg in &self.args {
            if outputs.contains(&&arg[..]) {
                words.pop_if(|flag| flag.starts_with('-'));
                continue;
            }
            let is_output_flag =
                |flag: &[u8]| matches!(flag, b"-o" | [b'-' | b'/', b'F' | b'M', _]);
            if outputs.iter().any(|path| arg.strip_suffix(*path).is_some_and(is_output_flag)) {
                continue;
            }
            let anchors = if arg.contains(&b'/') { self.roots.anchors() } else { &[] };
            let anchors = (1..).zip(anchors).filter(|(_, it)| it.starts_with(b"/"));
            let word = anchors.fold(arg.to_vec(), |word, (number, anchor)| {
                word.replace(anchor, format!("<root {number}>"))
            });
            let word = word.to_str_lossy();
            words.push(if arg.contains(&b' ') { format!("'{word}'") } else { word.into() });
        }
        words.join(" ")
    }

    /// Each flag with its values, without the paths that are not keyed.
    fn options(&self) -> Vec<Vec<u8>> {
        let outputs = self.invocation.outputs.iter().map(|output| &output.path[..]);
        let targets = self.invocation.depfile_targets.iter().map(|target| &target[..]);
        let sources = self.invocation.sources().map(|source| &source[..]);
        let paths: BTreeSet<&[u8]> = outputs.chain(targets).chain(sources).collect();
        let mut options: Vec<Vec<u8>> = Vec::new();
        for arg in self.args.iter().filter(|arg| !paths.contains(&arg[..])) {
            let word = self.without_absolute_anchors(arg);
            match options.last_mut().filter(|_| !arg.starts_with(b"-")) {
                Some(flag) => flag.extend([b" ", &word[..]].concat()),
                None => options.push(word),
            }
        }
        options
    }

    fn without_absolute_anchors(&self, arg: &[u8]) -> Vec<u8> {
        let mut spans = Vec::new();
        if arg.contains(&b'/') {
            spans.extend(self.roots.anchors_in(arg).map(|(span, _)| span));
        }
        spans.sort_unstable_by_key(|span| (span.start, Reverse(span.end)));
        let mut word = Vec::new();
        let mut done = 0;
        for span in spans {
            if span.start >= done && arg[span.start] == b'/' {
                word.extend([&arg[done..span.start], "…".as_bytes()].concat());
                done = span.end;
            }
        }
        word.extend(&arg[done..]);
        word
    }

    /// What a compile found to be other than `entry` says, in sentences.
    pub fn differences(&self, entry: &ManifestEntry, observations: &[Observation]) -> Vec<String> {
        let seen = observations.iter().map(|seen| (&seen.query, &seen.state));
        let seen: HashMap<_, _> = seen.map(|(q, state)| ((q.access, &q.path[..]), state)).collect();
        let differ = |step: &Step| {
            let path = self.roots.join(step.anchor, &step.name)?;
            let state_of = |path: &[u8]| seen.get(&(step.access, path)).map(|state| **state);
            let now =
                state_of(&path).or_else(|| state_of(&resolved(&self.working_folder, &path)))?;
            let what = match (step.kind, now.kind) {
                (before, after) if before == after && step.digest == now.digest => return None,
                (FileKind::Absent, _) => "is new, and the compiler looks for it",
                (_, FileKind::Absent) => "is gone",
                (FileKind::Folder, FileKind::Folder) => "holds other files",
                (FileKind::Link, FileKind::Link) => "points elsewhere",
                _ => "changed",
            };
            Some(format!("{path} {what}"))
        };
        let mut differences: Vec<_> = entry.steps.iter().filter_map(differ).collect();
        differences.dedup();
        differences
    }

    /// Why none of the entries under this job's manifest key held. The newest comes first.
    pub fn causes(&self, entries: &[&ManifestEntry], observations: &[Observation]) -> Vec<String> {
        let here = entries.iter().filter(|entry| self.is_at_home(entry));
        let nearest = here.map(|entry| self.differences(entry, observations)).min_by_key(Vec::len);
        match nearest {
            None if entries.is_empty() => Vec::new(),
            None => vec![ELSEWHERE.into()],
            Some(none) if none.is_empty() => {
                vec!["a link among its files changed, or the stored result was damaged".into()]
            }
            Some(mut causes) => {
                if causes.len() > MAX_CAUSES {
                    let more = causes.split_off(MAX_CAUSES).len();
                    causes.push(format!("and {more} more files"));
                }
                causes
            }
        }
    }
}

const ELSEWHERE: &str = "the stored result is tied to other paths, through debug information, \
    __FILE__, a wrapper script or files of the toolchain";

/// Whether the miss has this source or output. `file` may be the end of a path.
pub fn concerns(miss: &Miss, working_folder: &[u8], file: &[u8], exactly: bool) -> bool {
    let (whole, end) = (absolute(working_folder, file), format!("/{}", file.as_bstr()));
    let mut paths = miss.sources.iter().chain(&miss.outputs);
    paths.any(|path| *path == whole || (!exactly && path.ends_with(&end)))
}

/// The causes of a miss, given those before it in their order.
pub fn explain(miss: &Miss, earlier: &[Miss]) -> Vec<String> {
    if !miss.causes.is_empty() {
        return miss.causes.clone();
    }
    let Some(before) = predecessor(miss, earlier) else {
        return vec!["no earlier compile of this source is known".into()];
    };
    if before.manifest_key == miss.manifest_key {
        return vec![match before.not_stored.as_str() {
            "" => "its result had been evicted or cleared".into(),
            reason => format!("the compile before it was not stored: {reason}"),
        }];
    }
    let sorts = [Sort::Source, Sort::Option, Sort::Part, Sort::Variable];
    let causes: Vec<_> = sorts.into_iter().flat_map(|sort| compare(sort, before, miss)).collect();
    if causes.is_empty() {
        return vec![format!("{ELSEWHERE}; it was made in {}", before.working_folder)];
    }
    causes
}

/// A source is often compiled in many permutations, which their outputs tell apart.
fn predecessor<'a>(miss: &Miss, earlier: &'a [Miss]) -> Option<&'a Miss> {
    fn names(paths: &[String]) -> impl Iterator<Item = &[u8]> {
        paths.iter().map(|path| file_name(path.as_bytes()))
    }
    let likeness = |other: &&Miss| {
        let same_outputs = names(&other.outputs).eq(names(&miss.outputs));
        (other.manifest_key == miss.manifest_key, same_outputs, other.sources == miss.sources)
    };
    let related = earlier.iter().filter(|other| {
        other.manifest_key.is_some() && names(&other.sources).eq(names(&miss.sources))
    });
    related.max_by_key(likeness)
}

fn compare(sort: Sort, before: &Miss, now: &Miss) -> Vec<String> {
    let of_sort = |miss: &Miss| -> Vec<(String, Ingredient)> {
        let chosen = miss.ingredients.iter().filter(|ingredient| ingredient.sort == sort);
        let is_file = matches!(sort, Sort::Source | Sort::Part);
        let id = |name: &str| {
            if is_file { file_name(name.as_bytes()).as_bstr().to_string() } else { name.into() }
        };
        chosen.map(|ingredient| (id(&ingredient.name), ingredient.clone())).collect()
    };
    let (old, new) = (of_sort(before), of_sort(now));
    let (noun, came, went) = match sort {
        Sort::Source => ("the source", "was added", "was removed"),
        Sort::Option => ("the option", "was added", "was removed"),
        Sort::Part => ("the toolchain's", "is new", "is no longer loaded"),
        Sort::Variable => ("the variable", "was set", "is no longer set"),
    };
    let old_ids: HashSet<_> = old.iter().map(|(id, _)| id).collect();
    let old_contents: HashSet<_> = old.iter().map(|(id, old)| (id, old.content)).collect();
    let new_ids: HashSet<_> = new.iter().map(|(id, _)| id).collect();
    let mut causes = Vec::new();
    for (id, ingredient) in &new {
        if !old_contents.contains(&(id, ingredient.content)) {
            let what = if old_ids.contains(id) { "changed" } else { came };
            causes.push(format!("{noun} {} {what}", ingredient.name));
        }
    }
    let gone = old.iter().filter(|(id, _)| !new_ids.contains(id));
    causes.extend(gone.map(|(_, ingredient)| format!("{noun} {} {went}", ingredient.name)));
    if sort == Sort::Option && causes.is_empty() && old != new {
        causes.push("the order or number of its options changed".into());
    }
    causes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::glslc_job;

    fn miss(line: &str) -> Miss {
        let job = glslc_job(line);
        Miss { manifest_key: Some(job.manifest_key(&[])), ..job.describe(&[]) }
    }

    #[test]
    fn a_permutation_is_compared_with_itself_and_not_with_its_sibling() {
        let earlier = [miss("/a/x.frag -DN=1 -I /a/inc -o one"), miss("/a/x.frag -DN=2 -o two")];
        let causes = explain(&miss("/b/x.frag -DN=1 -I /b/inc -x glsl -o one"), &earlier);
        assert_eq!(causes, ["the option -x glsl was added"]);
    }
}
