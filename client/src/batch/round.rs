//! One pass over the jobs of a plan.

use super::compile::JobRunner;
use super::depfile;
use super::files::{FileId, JobFiles, Memory};
use super::job::Job;
use super::options::Options;
use super::output::make_folder_of;
use super::plan::Plan;
use super::report::Report;
use crate::daemons::Daemons;
use crate::deliver::overwrites;
use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, stream};
use shadercache_key::KeyBuilder;
use shadercache_model::{Digest, FilePath};
use shadercache_platform::{as_bytes, as_path, interruption};
use shadercache_settings::Settings;
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

/// Enough jobs in flight that neither end waits for the other.
const JOBS_PER_CORE: usize = 16;

pub struct Batch<'a> {
    options: &'a Options,
    daemons: Daemons<'a>,
    pub files: Memory,
    /// For `--watch`: the jobs whose inputs have not changed since they ran.
    settled: HashMap<Digest, Settled>,
    /// For `--watch`: the listings of the folders that the manifest's patterns search.
    listings: Vec<FileId>,
}

struct Settled {
    inputs: Vec<FileId>,
    /// Whether the compiler ran unobserved, so that an input may be missing.
    is_guessed: bool,
    failed: bool,
    /// The output, if it was there when the job ended.
    output: Option<PathBuf>,
}

/// What a round has learnt so far.
struct Progress {
    report: Report,
    inputs: HashSet<FileId>,
    is_any_guessed: bool,
    settled: HashMap<Digest, Settled>,
}

impl<'a> Batch<'a> {
    pub fn new(options: &'a Options, settings: &'a Settings, files: Memory) -> Self {
        Self {
            options,
            daemons: Daemons::new(settings),
            files,
            settled: HashMap::new(),
            listings: Vec::new(),
        }
    }

    /// Returns whether every job has succeeded.
    pub async fn round(&mut self, plan: &Plan) -> Result<bool> {
        if self.options.watch {
            let folders = plan.searched_folders.iter();
            self.listings = folders.map(|folder| self.files.listing(as_bytes(folder))).collect();
        }
        let earlier = std::mem::take(&mut self.settled);
        let Progress { report, inputs, is_any_guessed, settled } =
            self.run_jobs(plan, earlier).await;
        self.settled = settled;
        self.daemons.close();
        let summary = report.finish();
        let recorded = self.conclude(plan, &inputs, !is_any_guessed, summary.failed == 0);
        summary.print(self.options.json)?;
        recorded.map(|()| summary.failed == 0)
    }

    async fn run_jobs(&self, plan: &Plan, mut earlier: HashMap<Digest, Settled>) -> Progress {
        let cores = self.daemons.settings.jobs();
        let runner = &JobRunner::new(&self.daemons, &self.files, cores);
        let report = Report::new(self.options.manifest(), plan.count);
        let progress = RefCell::new(Progress {
            report,
            inputs: HashSet::new(),
            is_any_guessed: false,
            settled: HashMap::new(),
        });
        let due = plan.jobs().filter_map(|job| {
            let name = self.options.watch.then(|| name_of(&job));
            let Some(settled) = name.and_then(|name| earlier.remove(&name)) else {
                return Some((job, name));
            };
            let mut progress = progress.borrow_mut();
            progress.report.skip(settled.failed);
            progress.settle(name, settled);
            None
        });
        let run = async |(job, name): (Job, Option<Digest>)| {
            let files = JobFiles::new(&self.files);
            let finished = runner.compile(&job, &files).await;
            if interruption::is_pending() {
                // The process ends when the running jobs have tidied up.
                std::future::pending::<()>().await;
            }
            let mut progress = progress.borrow_mut();
            let failed = progress.report.add(&job, finished);
            let is_guessed = files.is_guessed();
            let inputs = files.into_inputs(as_bytes(&job.source));
            let output = Some(job.output).filter(|output| name.is_some() && output.exists());
            progress.settle(name, Settled { inputs, is_guessed, failed, output });
        };
        stream::iter(due).for_each_concurrent(cores * JOBS_PER_CORE, &run).await;
        progress.into_inner()
    }

    /// The paths at which a change may call for a round.
    pub fn watched_paths(&self) -> impl Iterator<Item = PathBuf> {
        let outputs = self.settled.values().filter_map(|job| job.output.clone());
        self.files.paths().into_iter().chain(outputs)
    }

    /// Unsettles the jobs that depend on a changed file, or whose output has been deleted. Returns
    /// whether a round is due.
    pub fn notice_changes(&mut self) -> bool {
        let changed = self.files.changed();
        let before = self.settled.len();
        self.settled.retain(|_, job| {
            let is_affected = !changed.is_empty()
                && (job.is_guessed || job.inputs.iter().any(|input| changed.contains(input)));
            !is_affected && job.output.as_deref().is_none_or(Path::exists)
        });
        self.settled.len() < before
            || self.listings.iter().any(|listing| changed.contains(listing))
            || changed.contains(&self.files.content_state(as_bytes(self.options.manifest())).0)
    }

    /// Writes what follows from all jobs together.
    fn conclude(
        &self,
        plan: &Plan,
        inputs: &HashSet<FileId>,
        is_complete: bool,
        succeeded: bool,
    ) -> Result<()> {
        if succeeded {
            plan.pack(self.options.watch)?;
        }
        self.write_depfile(plan, inputs, is_complete)?;
        self.options.stamp.as_deref().filter(|_| succeeded).map_or(Ok(()), touch)
    }

    fn write_depfile(
        &self,
        plan: &Plan,
        inputs: &HashSet<FileId>,
        is_complete: bool,
    ) -> Result<()> {
        let Options { depfile, stamp, .. } = self.options;
        let manifest = self.options.manifest();
        let own_place = || {
            plan.out_dir.join(manifest.file_name().unwrap_or_default()).with_added_extension("d")
        };
        let path = depfile.clone().unwrap_or_else(own_place);
        let mut read =
            BTreeSet::from_iter(inputs.iter().filter_map(|&id| self.files.path_read(id)));
        // The compilers got relative paths, but the build tool may read this in another folder.
        if self.daemons.settings.base_dir.is_some() && manifest.is_absolute() {
            let real = |path: FilePath| match as_path(&path).canonicalize() {
                Ok(real) if !path.starts_with(b"/") => as_bytes(&real).into(),
                _ => path,
            };
            read = read.into_iter().map(real).collect();
        }
        let read = std::iter::once(as_bytes(manifest)).chain(read.iter().map(|path| &path[..]));
        let is_input = overwrites(depfile.as_ref().map(as_bytes), read.clone());
        ensure!(!is_input, "{} is an input, and would be overwritten", path.display());
        let read = read.chain(plan.searched_folders.iter().map(as_bytes));
        let written = match stamp {
            Some(stamp) => depfile::write(&path, [stamp.clone()].into_iter(), read, is_complete),
            None => depfile::write(&path, plan.products(), read, is_complete),
        };
        written.with_context(|| format!("cannot write {}", path.display()))
    }
}

impl Progress {
    fn settle(&mut self, name: Option<Digest>, job: Settled) {
        self.inputs.extend(&job.inputs);
        self.is_any_guessed |= job.is_guessed;
        self.settled.extend(name.map(|name| (name, job)));
    }
}

/// The same for a job wherever in the manifest it stands.
fn name_of(job: &Job) -> Digest {
    let mut name = KeyBuilder::new("job");
    for step in job.steps() {
        name.list(step.compiler.as_slice()).list(&step.arguments());
    }
    name.finish()
}

fn touch(stamp: &Path) -> Result<()> {
    make_folder_of(stamp)?;
    let file = std::fs::File::options().append(true).create(true).open(stamp);
    let touched = file.and_then(|file| file.set_modified(std::time::SystemTime::now()));
    touched.with_context(|| format!("cannot write {}", stamp.display()))
}
