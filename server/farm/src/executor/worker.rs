//! What `shadercached --bundle` does on a service's worker, in the input root of an action.

use super::input_root::{BUNDLE_FILE, RESULTS_FILE, TOOLCHAIN_FOLDER};
use crate::offer::OfferedPaths;
use crate::packing::{load_packed, ticket, unpack};
use anyhow::{Context as _, Result};
use bytes::Bytes;
use futures_util::future::join_all;
use parking_lot::Mutex;
use prost::Message;
use shadercache_actions::{CallerFiles, Compilers, ListedToolchains, Programs, install};
use shadercache_engine::{Action, Caller, Context, Reuse, async_trait};
use shadercache_model::{
    FilePath, FileQuery, FileState, Limits, RequestError, SuppliedFile, holds,
};
use shadercache_platform::as_bytes;
use shadercache_proto::{Bundle, BundleResults, BundledJob, JobResult, Parcel, convert};
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// `scratch` is an absolute folder of this process's own.
pub async fn run_bundle(compilers: &Compilers, scratch: &Path) -> Result<()> {
    let packed = fs::read(BUNDLE_FILE).context("cannot read the bundle")?;
    let bundle = Bundle::decode(unpack(&packed, u64::MAX)?)?;
    let folder = Path::new(TOOLCHAIN_FOLDER).canonicalize()?;
    let (runner, toolchain) = (&compilers.workers.runner, bundle.toolchain.unwrap_or_default());
    let tool = install(runner, &bundle.compiler, &toolchain.into(), &folder, scratch)?;
    if bundle.runs_warm {
        runner.vouch_for(&tool);
    }
    let with_ticket = |content: Bytes| (Bytes::from_owner(ticket(&content)), content);
    let shared = Arc::new(Shared {
        programs: Programs::Listed(ListedToolchains::only(tool).into()),
        contents: bundle.contents.into_iter().map(with_ticket).collect(),
        moved_folders: [folder, scratch.into()],
        reuse: if bundle.runs_warm { Reuse::All } else { Reuse::Results },
    });
    let mut jobs = Vec::new();
    for job in bundle.jobs {
        jobs.push(run_job(compilers, shared.clone(), job));
    }
    let results = BundleResults { results: join_all(jobs).await };
    fs::write(RESULTS_FILE, results.encode_to_vec()).context("cannot write the results")
}

struct Shared {
    programs: Programs,
    /// By ticket.
    contents: HashMap<Bytes, Bytes>,
    /// They stand for other folders on the workstation.
    moved_folders: [PathBuf; 2],
    reuse: Reuse,
}

async fn run_job(compilers: &Compilers, shared: Arc<Shared>, job: BundledJob) -> JobResult {
    let limits = job.limits.map_or(Limits::DEFAULT, Limits::from);
    let context = Context { limits, reuse: shared.reuse, ..Context::new(Caller::local()) };
    let job = job.job.unwrap_or_default();
    let begin = job.begin.unwrap_or_default();
    let mut paths = OfferedPaths::new(begin.working_folder.clone());
    paths.add(job.offer.unwrap_or_default());
    let files = Arc::new(SentFiles { shared: shared.clone(), paths, unforeseen: Mutex::default() });
    let parcel = async {
        let compile =
            compilers.prepare(&context, &shared.programs, begin.try_into()?, files.clone()).await?;
        if job.key != compile.key().as_ref() {
            return Err(RequestError::Unsupported("the worker arrives at another key".into()));
        }
        let outcome = compilers.answer(&context, &compile, &[], None).await?;
        let failed = || {
            RequestError::Aborted("the compile failed on the service, or cannot be stored".into())
        };
        let id = outcome.entry_id.ok_or_else(failed)?;
        let loaded = load_packed(compilers.engine.local(), compile.key(), id).await;
        let (entry, packed) = loaded.ok_or_else(failed)?;
        Ok(Parcel { entry: Some((&entry).into()), packed })
    };
    let parcel = parcel.await;
    JobResult {
        problem: parcel.as_ref().err().map(ToString::to_string).unwrap_or_default(),
        parcel: parcel.ok(),
        unforeseen: convert::all(std::mem::take(&mut *files.unforeseen.lock())),
    }
}

/// Nobody can be asked from here. A path that was not offered seems absent, and the manifest entry
/// says so, which the workstation then checks.
struct SentFiles {
    shared: Arc<Shared>,
    paths: OfferedPaths,
    unforeseen: Mutex<Vec<FileQuery>>,
}

impl SentFiles {
    fn supply(&self, query: FileQuery) -> Result<SuppliedFile, RequestError> {
        // On the workstation the compiler would look elsewhere, and might find a plug-in there.
        if self.shared.moved_folders.iter().any(|folder| holds(as_bytes(folder), &query.path)) {
            let why = "the compiler looks for files beside itself, which are not sent";
            return Err(RequestError::Unsupported(why.into()));
        }
        let (state, ticket) = self.paths.find(&query).unwrap_or_else(|| {
            self.unforeseen.lock().push(query.clone());
            Default::default()
        });
        let content = self.shared.contents.get(&ticket).cloned().unwrap_or_default();
        Ok(SuppliedFile { query, state, content })
    }
}

#[async_trait]
impl CallerFiles for SentFiles {
    async fn ask(&self, queries: Vec<FileQuery>) -> Result<Vec<FileState>, RequestError> {
        Ok(self.wish(queries).await?.into_iter().map(|file| file.state).collect())
    }

    async fn need(
        &self,
        queries: Vec<FileQuery>,
        _: Vec<FilePath>,
    ) -> Result<Vec<SuppliedFile>, RequestError> {
        self.wish(queries).await
    }

    async fn wish(&self, queries: Vec<FileQuery>) -> Result<Vec<SuppliedFile>, RequestError> {
        queries.into_iter().map(|query| self.supply(query)).collect()
    }
}
