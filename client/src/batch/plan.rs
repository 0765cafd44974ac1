//! All jobs of a manifest. They are made one at a time, so memory does not grow with a matrix.

use super::blobs::{self, Formats};
use super::group::{Common, Group, Mistake, Parsed, Problem, as_text};
use super::job::Job;
use super::{manifest, shadermake};
use bstr::ByteSlice;
use shadercache_model::{FilePath, resolved};
use shadercache_platform::as_bytes;
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

pub struct Plan {
    groups: Vec<Box<dyn Group>>,
    pub out_dir: PathBuf,
    pub count: u64,
    /// The folders in which a new file could add a job.
    pub searched_folders: Vec<PathBuf>,
    formats: Formats,
}

impl Plan {
    /// Reads TOML, or ShaderMake's lines from a `.cfg` file, and checks every job.
    pub fn new(path: &Path, file: &[u8], common: &Common, max_jobs: u64) -> Result<Self, Mistake> {
        let text = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
        // A carriage return ends a line by itself too.
        let text = &text.replace("\r\n", "\n").replace("\r", "\n");
        let folder = path.parent().unwrap_or(Path::new(""));
        let Parsed { groups, out_dir, searched_folders } = match path.extension() {
            Some(end) if end.eq_ignore_ascii_case("cfg") => {
                shadermake::parse(text, folder, common)?
            }
            _ => manifest::parse(as_text(text, 1)?, folder, common)?,
        };
        check_size(&groups, max_jobs)?;
        let formats = common.shadermake.formats;
        let mut plan = Self { groups, out_dir, count: 0, searched_folders, formats };
        plan.count = plan.check_jobs(path)?;
        if let Some(job) = blobs::find_clash(formats, plan.jobs()) {
            let text = "a blob cannot hold a shader both with defines and without";
            return Err(Problem::Syntax(text).at(job.line));
        }
        Ok(plan)
    }

    pub fn jobs(&self) -> impl Iterator<Item = Job> + Send {
        // `new` has shown that none is a mistake.
        self.attempts().flatten()
    }

    /// The files that a finished batch leaves.
    pub fn products(&self) -> impl Iterator<Item = PathBuf> {
        blobs::products(self.formats, self.jobs())
    }

    /// Makes ShaderMake's headers and blobs from the jobs' outputs, once all have succeeded.
    /// A watch keeps the outputs that were not asked for, as it does not run their jobs again.
    pub fn pack(&self, is_watching: bool) -> anyhow::Result<()> {
        if self.formats.is_binary_only() {
            return Ok(());
        }
        blobs::pack(self.formats, self.jobs())?;
        if is_watching { Ok(()) } else { blobs::remove_unwanted(self.formats, self.jobs()) }
    }

    fn attempts(&self) -> impl Iterator<Item = Result<Job, Mistake>> + Send {
        self.groups.iter().flat_map(|group| {
            let axes = group.axes();
            (0..axes.iter().product()).filter_map(move |index| {
                let job = group.job(&picks(&axes, index)).transpose()?;
                let job = job.and_then(|job| {
                    Ok(job.steps().iter().try_for_each(Job::check).map(|()| job)?)
                });
                Some(job.map_err(|problem| Mistake { line: group.line(), problem }))
            })
        })
    }

    /// Counts the jobs. Paths are compared by hash first, which takes eight bytes a job.
    fn check_jobs(&self, manifest: &Path) -> Result<u64, Mistake> {
        let base = std::env::current_dir().unwrap_or_default();
        let real_folders = RefCell::new(HashMap::new());
        let normal = |path: &Path| {
            let mut folders = real_folders.borrow_mut();
            let folder = path.parent().unwrap_or(path);
            let real =
                folders.entry(folder.to_owned()).or_insert_with(|| real_path(&base.join(folder)));
            resolved(as_bytes(real), as_bytes(path.file_name().unwrap_or_default()))
        };
        let hash = |path: &Path| {
            let mut hasher = DefaultHasher::new();
            normal(path).hash(&mut hasher);
            hasher.finish()
        };
        let (mut outputs, mut inputs) = (Vec::new(), HashSet::from([hash(manifest)]));
        for job in self.attempts() {
            let job = job?;
            outputs.push(hash(&job.output));
            inputs.insert(hash(&job.source));
        }
        outputs.sort_unstable();
        let repeated = outputs.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| &pair[0]);
        for &suspect in repeated.chain(outputs.iter().filter(|output| inputs.contains(output))) {
            let mut seen: Vec<(FilePath, usize)> = Vec::new();
            for Job { output, line, .. } in self.jobs().filter(|job| hash(&job.output) == suspect) {
                let path = normal(&output);
                let is_it = |input: &Path| normal(input) == path;
                let problem = match seen.iter().find(|(earlier, _)| *earlier == path) {
                    Some(&(_, first)) if first == line => Problem::SharedOutput(output),
                    Some(&(_, first)) => Problem::EarlierOutput(output, first),
                    None if is_it(manifest) || self.jobs().any(|job| is_it(&job.source)) => {
                        Problem::OverwritesInput(output)
                    }
                    None => {
                        seen.push((path, line));
                        continue;
                    }
                };
                return Err(problem.at(line));
            }
        }
        Ok(outputs.len() as u64)
    }
}

/// Follows the links in as much of an absolute path as exists.
fn real_path(path: &Path) -> PathBuf {
    let real = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(real).unwrap_or_else(|| path.into())
}

fn check_size(groups: &[Box<dyn Group>], max_jobs: u64) -> Result<(), Mistake> {
    let mut total = 0_u64;
    for group in groups {
        let size =
            group.axes().into_iter().fold(1, |size: u64, axis| size.saturating_mul(axis as u64));
        total = total.saturating_add(size);
        if total > max_jobs || total == u64::MAX {
            return Err(Problem::TooManyJobs(max_jobs).at(group.line()));
        }
    }
    Ok(())
}

/// The last axis turns fastest.
fn picks(axes: &[usize], mut index: usize) -> Vec<usize> {
    let mut picks = vec![0; axes.len()];
    for (pick, size) in picks.iter_mut().zip(axes).rev() {
        (*pick, index) = (index % size, index / size);
    }
    picks
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::{Index, select};

    /// Each job as its arguments, or the mistake as `LINE: PROBLEM`.
    pub fn expand(name: &str, text: &str, common: &Common) -> Result<Vec<String>, String> {
        let plan = Plan::new(Path::new(name), text.as_bytes(), common, 1000)
            .map_err(|Mistake { line, problem }| format!("{line}: {problem}"))?;
        let spelled = |job: Job| String::from_utf8(bstr::join(" ", job.arguments())).unwrap();
        assert_eq!(plan.jobs().count() as u64, plan.count);
        Ok(plan.jobs().map(spelled).collect())
    }

    fn mistake(text: &str) -> String {
        expand("m.toml", text, &Common::default()).unwrap_err()
    }

    #[test]
    fn two_jobs_cannot_share_an_output_however_it_is_spelled() {
        let table = |output| format!("[[shader]]\nsource = 'a.comp'\noutput = '{output}'\n");
        assert_eq!(
            mistake(&(table("x") + &table("./y/../x"))),
            "4: out/./y/../x is also an output of line 1"
        );
        assert_eq!(
            mistake(&(table("x") + "matrix.A = [1, 2]")),
            "1: out/x is the output of two of these jobs"
        );
        assert_eq!(
            mistake(&table("../a.comp")),
            "1: out/../a.comp is an input, and would be overwritten"
        );
    }

    #[test]
    fn a_matrix_past_the_limit_is_refused_without_expanding_it() {
        let axes: String = (0..200).map(|axis| format!("matrix.A{axis} = [0, 1]\n")).collect();
        assert_eq!(
            mistake(&format!("\n[[shader]]\nsource = 'a.comp'\n{axes}")),
            "2: with these, the jobs pass the limit of 1000 (--max-jobs)"
        );
    }

    const SAMPLES: [(&str, &str); 2] = [
        (
            "m.toml",
            "[[shader]]\nsource = ['a.comp']\noutput = '{stem}{A}'\nmatrix.A = [1, 2]\nexclude = [{A = 1}]\n",
        ),
        ("m.cfg", "#if 1\na.hlsl -T {vs,ps} -s _{a,b} -D A={0,1} -o \"x y\" -O3\n#else\n#endif\n"),
    ];

    proptest! {
        #[test]
        fn an_edited_manifest_gives_jobs_or_a_mistake_in_one_of_its_lines(
            (name, sample) in select(&SAMPLES[..]),
            edits in vec((any::<Index>(), select(Vec::from_iter("{}[],='\"\n #-éA".chars()))), 1..3),
        ) {
            let mut text: Vec<char> = sample.chars().collect();
            for (place, character) in edits {
                *place.get_mut(&mut text) = character;
            }
            let text = String::from_iter(text);
            if let Err(mistake) = expand(name, &text, &Common::default()) {
                let line: usize = mistake.split(':').next().unwrap().parse().unwrap();
                prop_assert!((1..=text.split('\n').count()).contains(&line), "{mistake}");
            }
        }
    }
}
