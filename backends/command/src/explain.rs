//! Why a compile missed. Each miss is noted in a journal, and compared with earlier ones on demand.
//!
//! ```text
//! journal = (MARK length Miss)*     a reader skips what it cannot decode
//! ```

use crate::roots::{file_name, resolved};
use crate::{Job, OutputKind};
use bstr::ByteSlice;
use prost::Message;
use shadercache_key::Digest;
use shadercache_proto::ingredient::Sort;
use shadercache_proto::{Ingredient, Kind, Miss, Observation, State, Step, Trace};
use std::collections::HashMap;

const MARK: &[u8] = b"\0miss1\0";
const MAX_CAUSES: usize = 12;

/// The journal's files, the older one first.
pub const JOURNALS: [&str; 2] = ["misses.old", "misses"];

pub fn encode(miss: &Miss) -> Vec<u8> {
    [MARK, &miss.encode_length_delimited_to_vec()].concat()
}

pub fn decode(journal: &[u8]) -> impl Iterator<Item = Miss> {
    let starts = journal.find_iter(MARK);
    starts.filter_map(|start| Miss::decode_length_delimited(&journal[start + MARK.len()..]).ok())
}

/// The form in which a [`Miss`] holds a path.
pub fn absolute(working_folder: &[u8], path: &[u8]) -> String {
    resolved(working_folder, path).to_string()
}

impl Job {
    /// All of a [`Miss`] that is known before the compile.
    pub fn describe(&self, sources: &[State]) -> Miss {
        let ingredient = |sort: Sort, name: &[u8], content: &[u8]| Ingredient {
            sort: sort.into(),
            name: name.as_bstr().to_string(),
            content: Digest::of(content)
                .0
                .first_chunk()
                .map_or(0, |&start| u64::from_le_bytes(start)),
        };
        let named = self.invocation.sources().zip(sources);
        let mut ingredients: Vec<_> =
            named.map(|(path, state)| ingredient(Sort::Source, path, &state.digest)).collect();
        ingredients.extend(self.options().iter().map(|text| ingredient(Sort::Option, text, b"")));
        let (parts, variables) = (&self.toolchain.parts, &self.toolchain.variables);
        ingredients
            .extend(parts.iter().map(|part| ingredient(Sort::Part, &part.path, &part.digest)));
        ingredients.extend(variables.iter().map(|v| ingredient(Sort::Variable, &v.name, &v.value)));
        let here = |path: &[u8]| absolute(&self.working_folder, path);
        let outputs = self.invocation.outputs.iter().filter(|out| out.kind != OutputKind::Folder);
        Miss {
            compiler: self.compiler.name().into(),
            working_folder: self.working_folder.to_string(),
            sources: self.invocation.sources().map(|path| here(path)).collect(),
            outputs: outputs.map(|output| here(&output.path)).collect(),
            ingredients,
            ..Miss::default()
        }
    }

    /// Each flag with its values, without the paths that are not keyed.
    fn options(&self) -> Vec<Vec<u8>> {
        let is_output = |arg: &[u8]| {
            let outputs = self.invocation.outputs.iter().map(|output| &output.path);
            outputs.chain(&self.invocation.depfile_targets).any(|path| path == arg)
        };
        let mut options: Vec<Vec<u8>> = Vec::new();
        for arg in &self.args {
            if is_output(arg) || self.invocation.sources().any(|source| source == arg) {
                continue;
            }
            let anchors = self.roots.anchors().iter().filter(|anchor| anchor.starts_with(b"/"));
            let word = anchors.fold(arg.to_vec(), |word, anchor| word.replace(anchor, "…"));
            match options.last_mut().filter(|_| !arg.starts_with(b"-")) {
                Some(flag) => flag.extend([b" ", &word[..]].concat()),
                None => options.push(word),
            }
        }
        options
    }

    /// What a compile found to be other than `trace` says, in sentences.
    pub fn differences(&self, trace: &Trace, observations: &[Observation]) -> Vec<String> {
        let seen = observations.iter().filter_map(|o| o.question.as_ref().zip(o.state.as_ref()));
        let seen: HashMap<_, _> = seen.map(|(q, state)| ((q.look, &q.path[..]), state)).collect();
        let differ = |step: &Step| {
            let path = self.roots.join(step.anchor, &step.name)?;
            let resolved = resolved(&self.working_folder, &path);
            let now = seen.get(&(step.look, &path[..])).or(seen.get(&(step.look, &resolved[..])))?;
            let what = match (step.kind(), now.kind()) {
                (before, after) if before == after && step.digest == now.digest => return None,
                (Kind::Absent, _) => "is new, and the compiler looks for it",
                (_, Kind::Absent) => "is gone",
                (Kind::Folder, Kind::Folder) => "holds other files",
                (Kind::Link, Kind::Link) => "points elsewhere",
                _ => "changed",
            };
            Some(format!("{} {what}", path.as_bstr()))
        };
        let mut differences: Vec<_> = trace.steps.iter().filter_map(differ).collect();
        differences.dedup();
        differences
    }

    /// Why none of the traces under this job's first digest held. The newest comes first.
    pub fn causes(&self, traces: &[&Trace], observations: &[Observation]) -> Vec<String> {
        let here = traces.iter().filter(|trace| self.is_at_home(trace));
        let nearest = here.map(|trace| self.differences(trace, observations)).min_by_key(Vec::len);
        match nearest {
            None if traces.is_empty() => Vec::new(),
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
    if before.first_digest == miss.first_digest {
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
        (other.first_digest == miss.first_digest, same_outputs, other.sources == miss.sources)
    };
    let related = earlier.iter().filter(|other| {
        !other.first_digest.is_empty() && names(&other.sources).eq(names(&miss.sources))
    });
    related.max_by_key(likeness)
}

fn compare(sort: Sort, before: &Miss, now: &Miss) -> Vec<String> {
    let of_sort = |miss: &Miss| -> Vec<(String, Ingredient)> {
        let chosen = miss.ingredients.iter().filter(|ingredient| ingredient.sort() == sort);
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
    let mut causes = Vec::new();
    for (id, ingredient) in &new {
        let mut namesakes = old.iter().filter(|(other, _)| other == id).peekable();
        let what = if namesakes.peek().is_some() { "changed" } else { came };
        if namesakes.all(|(_, other)| other.content != ingredient.content) {
            causes.push(format!("{noun} {} {what}", ingredient.name));
        }
    }
    let gone = old.iter().filter(|(id, _)| new.iter().all(|(other, _)| other != id));
    causes.extend(gone.map(|(_, ingredient)| format!("{noun} {} {went}", ingredient.name)));
    if sort == Sort::Option && causes.is_empty() && old != new {
        causes.push("the order or number of its options changed".into());
    }
    causes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::tests::glslc_job;

    fn miss(line: &str) -> Miss {
        let job = glslc_job(line);
        Miss { first_digest: job.first_digest(&[]).0.to_vec().into(), ..job.describe(&[]) }
    }

    #[test]
    fn a_permutation_is_compared_with_itself_and_not_with_its_sibling() {
        let earlier = [miss("/a/x.frag -DN=1 -I /a/inc -o one"), miss("/a/x.frag -DN=2 -o two")];
        let causes = explain(&miss("/b/x.frag -DN=1 -I /b/inc -x glsl -o one"), &earlier);
        assert_eq!(causes, ["the option -x glsl was added"]);
    }

    #[test]
    fn a_torn_record_hides_no_later_one() {
        let (first, second) = (miss("a.frag"), miss("b.frag"));
        let journal = [&encode(&first)[..MARK.len() + 3], &encode(&second)].concat();
        assert_eq!(decode(&journal).last(), Some(second));
    }
}
