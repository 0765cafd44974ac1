//! All jobs of a manifest. They are made one at a time, so memory does not grow with a matrix.

use super::job::Job;
use super::{manifest, shadermake};
use bstr::ByteSlice;
use shadercache_model::{FilePath, resolved};
use shadercache_platform::as_bytes;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

/// Something wrong in a manifest.
#[derive(Debug, PartialEq, Eq)]
pub struct Mistake {
    pub line: usize,
    pub problem: String,
}

/// What the command line adds to every job.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Common {
    /// The folder of the outputs [default: the manifest's `out_dir`, or `out` beside the manifest]
    #[arg(short, long, value_name = "DIR")]
    pub out_dir: Option<PathBuf>,
    /// The compiler of the jobs that name none, such as glslc or dxc [default: as for --src]
    #[arg(long, value_name = "PROGRAM")]
    pub compiler: Option<String>,
    /// The target of the jobs that name none
    #[arg(long)]
    pub target: Option<String>,
    /// A macro for every job
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    pub defines: Vec<String>,
    /// An include folder for every job
    #[arg(short = 'I', value_name = "DIR")]
    pub include: Vec<PathBuf>,
    /// More arguments for every job
    #[arg(last = true)]
    pub args: Vec<String>,
}

/// The jobs that one table or line stands for: one for each way to pick a value on every axis.
pub trait Group: Send + Sync {
    fn line(&self) -> usize;
    fn axes(&self) -> Vec<usize>;
    /// `None` if this combination is excluded.
    fn job(&self, picks: &[usize]) -> Result<Option<Job>, String>;
}

/// What all groups of a manifest share.
pub struct Setting {
    pub folder: PathBuf,
    pub out_dir: PathBuf,
    pub common: Common,
}

pub struct Parsed {
    pub groups: Vec<Box<dyn Group>>,
    pub out_dir: PathBuf,
}

pub struct Plan {
    groups: Vec<Box<dyn Group>>,
    pub out_dir: PathBuf,
    pub count: u64,
}

impl Plan {
    /// Reads TOML, or ShaderMake's lines from a `.cfg` file, and checks every job.
    pub fn new(path: &Path, file: &[u8], common: &Common, max_jobs: u64) -> Result<Self, Mistake> {
        let text = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
        // A carriage return ends a line by itself too.
        let text = &text.replace("\r\n", "\n").replace("\r", "\n");
        let folder = path.parent().unwrap_or(Path::new(""));
        let Parsed { groups, out_dir } = match path.extension() {
            Some(end) if end.eq_ignore_ascii_case("cfg") => {
                shadermake::parse(text, folder, common)?
            }
            _ => manifest::parse(as_text(text, 1)?, folder, common)?,
        };
        check_size(&groups, max_jobs)?;
        let mut plan = Self { groups, out_dir, count: 0 };
        plan.count = plan.check_jobs(path)?;
        Ok(plan)
    }

    pub fn jobs(&self) -> impl Iterator<Item = Job> + Send {
        // `new` has shown that none is a mistake.
        self.attempts().flatten()
    }

    fn attempts(&self) -> impl Iterator<Item = Result<Job, Mistake>> + Send {
        self.groups.iter().flat_map(|group| {
            let axes = group.axes();
            (0..axes.iter().product()).filter_map(move |index| {
                let job = group.job(&picks(&axes, index)).transpose()?;
                let job = job.and_then(|job| job.check().map(|()| job));
                Some(job.map_err(|problem| Mistake { line: group.line(), problem }))
            })
        })
    }

    /// Counts the jobs. Paths are compared by hash first, which takes eight bytes a job.
    fn check_jobs(&self, manifest: &Path) -> Result<u64, Mistake> {
        let base = std::env::current_dir().unwrap_or_default();
        let normal = |path: &Path| resolved(as_bytes(&base), as_bytes(path));
        let hash = |path: &Path| {
            let mut hasher = DefaultHasher::new();
            normal(path).hash(&mut hasher);
            hasher.finish()
        };
        let (mut outputs, mut inputs) =
            (Vec::new(), std::collections::HashSet::from([hash(manifest)]));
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
                    Some(&(_, first)) if first == line => {
                        "is the output of two of these jobs".into()
                    }
                    Some((_, first)) => format!("is also an output of line {first}"),
                    None if is_it(manifest) || self.jobs().any(|job| is_it(&job.source)) => {
                        "is an input, and would be overwritten".into()
                    }
                    None => {
                        seen.push((path, line));
                        continue;
                    }
                };
                return Err(Mistake { line, problem: format!("{} {problem}", output.display()) });
            }
        }
        Ok(outputs.len() as u64)
    }
}

fn check_size(groups: &[Box<dyn Group>], max_jobs: u64) -> Result<(), Mistake> {
    let mut total = 0_u64;
    for group in groups {
        let size =
            group.axes().into_iter().fold(1, |size: u64, axis| size.saturating_mul(axis as u64));
        total = total.saturating_add(size);
        if total > max_jobs || total == u64::MAX {
            let problem = format!("with these, the jobs pass the limit of {max_jobs} (--max-jobs)");
            return Err(Mistake { line: group.line(), problem });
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

/// `bytes` start in this line of the file.
pub fn as_text(bytes: &[u8], line: usize) -> Result<&str, Mistake> {
    str::from_utf8(bytes).map_err(|error| Mistake {
        line: line - 1 + line_at(bytes, error.valid_up_to()),
        problem: "this is not UTF-8 text".into(),
    })
}

pub fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Each job as `OUTPUT: ARGUMENTS`, or the mistake as `LINE: PROBLEM`.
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

    #[test]
    fn no_edit_of_a_manifest_panics() {
        let mut random = fastrand::Rng::with_seed(7);
        let samples = [
            (
                "m.toml",
                "[[shader]]\nsource = ['a.comp']\noutput = '{stem}{A}'\nmatrix.A = [1, 2]\nexclude = [{A = 1}]\n",
            ),
            (
                "m.cfg",
                "#if 1\na.hlsl -T {vs,ps} -s _{a,b} -D A={0,1} -o \"x y\" -O3\n#else\n#endif\n",
            ),
        ];
        let mut mistakes = 0;
        for (name, sample) in samples.into_iter().cycle().take(2000) {
            let mut text: Vec<char> = sample.chars().collect();
            for _ in 0..2 {
                let at = random.usize(..text.len());
                text[at] = random.choice("{}[],='\"\n #-éA".chars().collect::<Vec<_>>()).unwrap();
            }
            mistakes +=
                usize::from(expand(name, &String::from_iter(text), &Common::default()).is_err());
        }
        assert!((1000..2000).contains(&mistakes));
    }
}
