//! Progress, diagnostics and the summary.

use super::compile::Finished;
use super::job::Job;
use anyhow::Result;
use bstr::ByteSlice;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use shadercache_model::Digest;
use shadercache_platform::as_bytes;
use shadercache_platform::process::signal_of;
use shadercache_platform::streams::Stream;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Instant;

/// The summary lists this many. Standard error has them all.
const LISTED_FAILURES: usize = 1000;

pub struct Report {
    manifest: PathBuf,
    bar: ProgressBar,
    started: Instant,
    /// Permutations tend to share their diagnostics, and each text is printed once.
    printed: HashSet<Digest>,
    summary: Summary,
}

/// Each job is one of `hits`, `compiled`, `failed` and `skipped`.
#[derive(Default, Serialize)]
pub struct Summary {
    jobs: u64,
    hits: u64,
    compiled: u64,
    pub failed: u64,
    /// In a watch, the jobs that no change affected.
    skipped: u64,
    written: u64,
    unchanged: u64,
    seconds: f64,
    failures: Vec<Failure>,
}

#[derive(Serialize)]
struct Failure {
    line: usize,
    source: String,
    output: String,
    log: String,
}

impl Report {
    /// The bar shows only on a terminal.
    pub fn new(manifest: &Path, jobs: u64) -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} {msg}");
        let bar = ProgressBar::new(jobs)
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        let summary = Summary { jobs, ..Summary::default() };
        Self {
            manifest: manifest.into(),
            bar,
            started: Instant::now(),
            printed: HashSet::new(),
            summary,
        }
    }

    pub fn skip(&mut self, has_failed: bool) {
        *if has_failed { &mut self.summary.failed } else { &mut self.summary.skipped } += 1;
        self.bar.inc(1);
    }

    /// Returns whether the job failed.
    pub fn add(&mut self, job: &Job, finished: Result<Finished>) -> bool {
        let log = finished
            .as_ref()
            .map_or_else(|error| format!("{error:#}\n"), |finished| log_of(job, finished));
        let succeeded = finished.ok().filter(|finished| finished.compiled.run.status == 0);
        if !log.is_empty() && self.printed.insert(Digest::of(log.as_bytes())) {
            self.print(&log);
        }
        let summary = &mut self.summary;
        match &succeeded {
            Some(finished) => {
                *if finished.compiled.hit { &mut summary.hits } else { &mut summary.compiled } += 1;
                *if finished.written { &mut summary.written } else { &mut summary.unchanged } += 1;
            }
            None => self.fail(job, log),
        }
        self.bar.inc(1);
        succeeded.is_none()
    }

    fn fail(&mut self, job: &Job, log: String) {
        let (source, output) = (job.source.display().to_string(), job.output.display().to_string());
        let what = [std::slice::from_ref(&source), &job.defines].concat().join(" -D");
        self.print(&format!(
            "{}:{}: failed to make {output} from {what}\n",
            self.manifest.display(),
            job.line
        ));
        self.summary.failed += 1;
        self.bar.set_message(format!("{} failed", self.summary.failed));
        if self.summary.failures.len() < LISTED_FAILURES {
            self.summary.failures.push(Failure { line: job.line, source, output, log });
        }
    }

    fn print(&self, text: &str) {
        // A build does not fail for want of a place for its warnings.
        let _ = self.bar.suspend(|| Stream::Error.write_all(text.as_bytes()));
    }

    pub fn finish(mut self) -> Summary {
        self.bar.finish_and_clear();
        self.summary.failures.sort_by(|a, b| (a.line, &a.output).cmp(&(b.line, &b.output)));
        Summary { seconds: self.started.elapsed().as_secs_f64(), ..self.summary }
    }
}

fn log_of(job: &Job, Finished { compiled, .. }: &Finished) -> String {
    let run = &compiled.run;
    // glslang prints the name of each source, even with nothing to say of it.
    let stdout =
        if run.stdout.trim_ascii() == as_bytes(&job.source) { &[][..] } else { &run.stdout };
    let mut log = [stdout, &compiled.diagnostics()].concat().to_str_lossy().into_owned();
    if signal_of(run.status).is_some() {
        log += "the compiler crashed\n";
    }
    log
}

impl Summary {
    /// One line, in either form.
    pub fn print(&self, json: bool) -> Result<()> {
        let Self { jobs, hits, compiled, failed, skipped, written, unchanged, seconds, .. } = self;
        let skipped =
            if *skipped > 0 { format!(", {skipped} not affected") } else { String::new() };
        let line = match json {
            true => serde_json::to_string(self)?,
            false => format!(
                "{jobs} jobs in {seconds:.2} s: {hits} hits, {compiled} compiled, {failed} failed{skipped}; \
                 {written} outputs written, {unchanged} unchanged"
            ),
        };
        Ok(Stream::Output.write_all(format!("{line}\n").as_bytes())?)
    }
}
