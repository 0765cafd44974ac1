//! Gathers the jobs of one toolchain into bundles, and runs each as an action.

use super::calls::{self, Capabilities};
use super::error::ExecutorError;
use super::input_root::{RESULTS_FILE, Template};
use super::operation::Operation;
use super::service::Service;
use crate::packing::pack;
use crate::remote_api::{Blob, api};
use bytes::Bytes;
use futures_util::future::join_all;
use parking_lot::Mutex;
use prost::Message;
use shadercache_actions::{Shipment, Workers};
use shadercache_engine::blocking;
use shadercache_model::{Compiler, FilePath, Part, RequestError, Toolchain, file_name};
use shadercache_proto::{Bundle, BundleResults, BundledJob, JobResult};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

/// All jobs of a bundle wait for its slowest, and each bundle starts its compilers anew.
const MAX_JOBS: usize = 12;
/// Jobs that take longer than this together are worth an action of their own.
const WORK_PER_BUNDLE: Duration = Duration::from_secs(3);
/// An action's start costs the service as much as ten small compiles.
const GATHERING_TIME: Duration = Duration::from_millis(100);
const MAX_RESULTS_BYTES: u64 = 1 << 30;
const MAX_COMPLAINT_BYTES: u64 = 1 << 20;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

type Reply = oneshot::Sender<Result<JobResult, ExecutorError>>;

struct Queued {
    job: BundledJob,
    /// By ticket.
    contents: HashMap<Bytes, Bytes>,
    reply: Reply,
}

/// The way to the service for one toolchain's jobs.
pub struct Bundler {
    queue: mpsc::UnboundedSender<Queued>,
    sender: Arc<Sender>,
}

struct Sender {
    service: Arc<Service>,
    workers: Arc<Workers>,
    compiler: &'static Compiler,
    toolchain: Toolchain,
    installed: tokio::sync::Mutex<Option<Arc<Installed>>>,
    back_off: Mutex<Option<BackOff>>,
    /// Of the last bundle's quickest job. The others may have waited for a compiler to start.
    job_time: Mutex<Duration>,
}

/// The service has the toolchain and our daemon.
struct Installed {
    capabilities: Capabilities,
    template: Template,
    runs_warm: bool,
}

struct BackOff {
    why: ExecutorError,
    since: Instant,
    pause: Duration,
}

impl Bundler {
    pub fn new(
        service: Arc<Service>,
        workers: Arc<Workers>,
        compiler: &'static Compiler,
        toolchain: Toolchain,
    ) -> Self {
        let (installed, back_off, job_time) = Default::default();
        let sender = Arc::new(Sender {
            service,
            workers,
            compiler,
            toolchain,
            installed,
            back_off,
            job_time,
        });
        let (queue, queued) = mpsc::unbounded_channel();
        tokio::spawn(sender.clone().gather(queued));
        Self { queue, sender }
    }

    /// Fails for a while after a bundle has.
    pub fn check(&self) -> Result<(), ExecutorError> {
        self.sender.check()
    }

    /// Dropping the future withdraws the job, and the action once all its jobs are withdrawn.
    pub async fn run(
        &self,
        job: BundledJob,
        contents: HashMap<Bytes, Bytes>,
    ) -> Result<JobResult, ExecutorError> {
        let (reply, result) = oneshot::channel();
        drop(self.queue.send(Queued { job, contents, reply }));
        result.await.unwrap_or(Err(ExecutorError::Malformed))
    }
}

impl Sender {
    async fn gather(self: Arc<Self>, mut queued: mpsc::UnboundedReceiver<Queued>) {
        while let Some(first) = queued.recv().await {
            let deadline = Instant::now() + GATHERING_TIME;
            let job_time = *self.job_time.lock();
            let mut jobs = vec![first];
            while jobs.len() < MAX_JOBS
                && job_time.saturating_mul(jobs.len() as u32) < WORK_PER_BUNDLE
                && let Ok(Some(next)) = timeout_at(deadline, queued.recv()).await
            {
                jobs.push(next);
            }
            tokio::spawn(self.clone().send(jobs));
        }
    }

    async fn send(self: Arc<Self>, mut jobs: Vec<Queued>) {
        let mut outcome = self.attempt(&mut jobs).await;
        if let Err(ExecutorError::Lost(_)) = outcome {
            outcome = self.attempt(&mut jobs).await;
        }
        match outcome {
            Ok(results) => {
                for (job, result) in jobs.into_iter().zip(results) {
                    drop(job.reply.send(Ok(result)));
                }
            }
            Err(why) => {
                self.fail(&why);
                jobs.into_iter().for_each(|job| drop(job.reply.send(Err(why.clone()))));
            }
        }
    }

    /// Gives no results if all jobs are withdrawn.
    async fn attempt(
        self: &Arc<Self>,
        jobs: &mut Vec<Queued>,
    ) -> Result<Vec<JobResult>, ExecutorError> {
        jobs.retain(|job| !job.reply.is_closed());
        if jobs.is_empty() {
            return Ok(Vec::new());
        }
        // This goes on whatever becomes of the jobs, or a slow line would never finish it.
        let installed = self.install().await?;
        jobs.retain(|job| !job.reply.is_closed());
        if jobs.is_empty() {
            return Ok(Vec::new());
        }
        let results = self.execute(&installed, jobs).await;
        if results.is_err() {
            // The service may have evicted the toolchain, or have come back as another one.
            self.installed.lock().await.take_if(|known| Arc::ptr_eq(known, &installed));
        }
        results
    }

    async fn install(self: &Arc<Self>) -> Result<Arc<Installed>, ExecutorError> {
        let mut known = self.installed.lock().await;
        if let Some(installed) = &*known {
            return Ok(installed.clone());
        }
        self.check()?;
        let install = async {
            let capabilities = self.service.capabilities().await?;
            let sender = self.clone();
            let (runs_warm, (template, blobs)) = blocking(move || sender.read_programs()).await??;
            let missing = calls::missing(self.service.connection()?, blobs).await?;
            self.upload(capabilities, &missing).await?;
            Ok(Installed { capabilities, template, runs_warm })
        };
        // The bundles that wait for the lock are not to try again.
        let installed = install.await.inspect_err(|why| self.fail(why))?;
        Ok(known.insert(installed.into()).clone())
    }

    /// Also tells whether the compiler runs warm.
    fn read_programs(&self) -> Result<(bool, (Template, Vec<Blob>)), ExecutorError> {
        let runner = &self.workers.runner;
        let read = || {
            Ok((
                Shipment::of_compiler(runner, self.compiler, &self.toolchain)?,
                Shipment::of_daemon(runner)?,
            ))
        };
        let (toolchain, daemon) = read().map_err(|why: shadercache_actions::ShipmentError| {
            ExecutorError::Toolchain(why.to_string())
        })?;
        Ok((toolchain.runs_warm, Template::new(daemon, toolchain, self.service.platform.clone())))
    }

    async fn execute(
        &self,
        installed: &Installed,
        jobs: &mut [Queued],
    ) -> Result<Vec<JobResult>, ExecutorError> {
        let connection = self.service.connection()?;
        let bundle = self.bundle(installed, jobs);
        let packed = blocking(move || pack(&bundle.encode_to_vec()).map(Blob::new)).await?;
        let packed = packed.map_err(|error| RequestError::Aborted(error.to_string()))?;
        let blobs = installed.template.action(packed);
        self.upload(installed.capabilities, &blobs).await?;
        self.service.count(|status| status.actions += 1);
        let (began, count) = (Instant::now(), jobs.len());
        let mut operation = Operation::new(connection, blobs[0].digest.clone(), RESULTS_FILE);
        let withdrawn = join_all(Vec::from_iter(jobs.iter_mut().map(|job| job.reply.closed())));
        let result = tokio::select! {
            result = operation.finish() => result?,
            _ = withdrawn => {
                operation.cancel().await;
                return Ok(Vec::new());
            }
        };
        let results = self.results_of(result).await?;
        if results.len() != count {
            return Err(ExecutorError::Malformed);
        }
        let entries = results.iter().filter_map(|result| result.parcel.as_ref()?.entry.as_ref());
        let quickest = entries.map(|entry| entry.compile_micros).min().unwrap_or(0);
        let quickest = Duration::from_micros(quickest);
        tracing::debug!(jobs = count, took = ?began.elapsed(), ?quickest, "the service has run a bundle");
        *self.job_time.lock() = quickest;
        *self.back_off.lock() = None;
        self.service.note_trouble(None);
        Ok(results)
    }

    fn bundle(&self, installed: &Installed, jobs: &[Queued]) -> Bundle {
        let name = |path: &FilePath| FilePath::new(file_name(path));
        let parts = Shipment::parts(&self.toolchain);
        let toolchain = Toolchain {
            digest: self.toolchain.digest,
            program: name(&self.toolchain.program),
            parts: parts.map(|part| Part { path: name(&part.path), digest: part.digest }).collect(),
            ..Toolchain::default()
        };
        let contents = BTreeMap::from_iter(jobs.iter().flat_map(|job| &job.contents));
        Bundle {
            compiler: self.compiler.name().into(),
            toolchain: Some(toolchain.into()),
            runs_warm: installed.runs_warm,
            jobs: jobs.iter().map(|job| job.job.clone()).collect(),
            contents: contents.into_values().cloned().collect(),
        }
    }

    async fn results_of(&self, result: api::ActionResult) -> Result<Vec<JobResult>, ExecutorError> {
        let connection = self.service.connection()?;
        if result.exit_code != 0 {
            let (digest, inline) = (result.stderr_digest, result.stderr_raw);
            let said = calls::download(connection, digest, inline, MAX_COMPLAINT_BYTES).await;
            let said = String::from_utf8_lossy(&said.unwrap_or_default()).into_owned();
            return Err(ExecutorError::Worker(result.exit_code, said));
        }
        let file = result.output_files.into_iter().find(|file| file.path == RESULTS_FILE);
        let file = file.ok_or(ExecutorError::Malformed)?;
        let content = calls::download(connection, file.digest, file.contents, MAX_RESULTS_BYTES);
        Ok(BundleResults::decode(content.await?).map_err(|_| ExecutorError::Malformed)?.results)
    }

    async fn upload(
        &self,
        capabilities: Capabilities,
        blobs: &[Blob],
    ) -> Result<(), ExecutorError> {
        calls::upload(self.service.connection()?, capabilities, blobs).await?;
        let bytes: usize = blobs.iter().map(|blob| blob.content.len()).sum();
        self.service.count(|status| status.uploaded_bytes += bytes as u64);
        Ok(())
    }

    fn check(&self) -> Result<(), ExecutorError> {
        self.service.connection()?;
        match &*self.back_off.lock() {
            Some(BackOff { why, since, pause }) if since.elapsed() < *pause => Err(why.clone()),
            _ => Ok(()),
        }
    }

    /// Bundles that fail together count once.
    fn fail(&self, why: &ExecutorError) {
        if self.check().is_err() {
            return;
        }
        let mut back_off = self.back_off.lock();
        let pause = back_off.as_ref().map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(last.pause * 2));
        *back_off = Some(BackOff { why: why.clone(), since: Instant::now(), pause });
        if !matches!(why, ExecutorError::Toolchain(_)) {
            self.service.note_trouble(Some(why));
        }
    }
}
