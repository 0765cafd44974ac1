//! Runs the first part of a compile for the daemon, which looks up the remainder by what it gave.

use crate::intermediate::{Text, intermediate};
use bytes::Bytes;
use shadercache_engine::RecordError;
use shadercache_key::{Job, KeyBuilder};
use shadercache_model::{
    AccessKind, Digest, FileKind, FirstPart, NotStored, Observation, OutputKind, Report, Run,
    file_name, is_library,
};
use shadercache_platform::as_path;
use shadercache_platform::inputs::{LOADER_CACHE, NULL_DEVICE};

/// The report's run has one output more than `job`, which holds the digest to key the remainder on.
/// It has no run if there is to be no cutoff.
pub async fn run(
    job: &Job,
    record: impl AsyncFnOnce(Job) -> Result<(Run, Report), RecordError>,
) -> Result<Report, RecordError> {
    let cutoff = job.compiler.cutoff.and_then(|plan| plan(&job.args, &job.toolchain));
    let Some((first_part, first)) = cutoff
        .and_then(|cutoff| Some((cutoff.first_part.clone(), job_of(job, &cutoff.first_part)?)))
    else {
        return Ok(Report { not_stored: Some(NotStored::Untraceable), ..Report::default() });
    };
    let (_, mut report) = record(first).await?;
    report.run = report.run.and_then(|mut run| {
        let extra = job.invocation.outputs.len() as u32;
        let file = run.files.iter_mut().find(|file| file.output == extra)?;
        let digest = digest(job, &first_part, &file.content, &report.observations)?;
        file.content = Bytes::copy_from_slice(digest.as_ref());
        Some(run)
    });
    Ok(report)
}

/// The recorder keeps what is written to the null device, so no file is made.
fn job_of(job: &Job, first_part: &FirstPart) -> Option<Job> {
    let args = first_part.command()?.iter().cloned().chain([NULL_DEVICE.into()]).collect();
    let mut invocation = job.invocation.clone();
    invocation.writes(NULL_DEVICE.as_bytes(), OutputKind::File);
    Job::new(job.compiler, args, invocation, job.working_folder.clone(), job.toolchain.clone()).ok()
}

/// Also covers the files with which the compiler set itself up, such as dxc's signing library. They
/// leave no trace in the output.
fn digest(
    job: &Job,
    first_part: &FirstPart,
    output: &[u8],
    seen: &[Observation],
) -> Option<Digest> {
    let sources: Vec<_> = job.invocation.sources().map(|source| file_name(source)).collect();
    let read = seen.iter().filter(|Observation { query, state }| {
        query.access == AccessKind::Content
            && state.kind == FileKind::File
            && query.path != LOADER_CACHE
    });
    let mut key = KeyBuilder::new("first part");
    let mut texts: Vec<Text> = Vec::new();
    for Observation { query, state } in read {
        let is_source = sources.contains(&file_name(&query.path));
        let is_setup = is_library(&query.path) || (texts.is_empty() && !is_source);
        if is_setup || (!is_source && job.is_installed(&query.path)) {
            key.field(file_name(&query.path)).field(state.digest?);
        }
        if !is_setup {
            let text = std::fs::read(as_path(&query.path)).ok();
            let text = text.filter(|text| state.digest == Some(Digest::of(text)))?;
            texts.push((query.path.clone(), text));
        }
    }
    Some(key.field(intermediate(first_part, output, &texts)?).finish())
}
