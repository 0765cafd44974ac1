//! Runs the calls of a pipeline. A call that sees none of the user's files is an action of its own.

use crate::optimiser::Cutoffs;
use crate::tools::{Installed, InstalledTools, Unusable};
use crate::workers::request_error;
use bstr::{BStr, BString};
use bytes::Bytes;
use parking_lot::Mutex;
use shadercache_engine::{Action, Context, Engine, Executed, Executor, Record, Reuse, async_trait};
use shadercache_key::KeyBuilder;
use shadercache_model::{
    AccessKind, Digest, EntryKind, FileKind, FileQuery, FileState, ManifestEntry, NotStored,
    OutputFile, RequestError, Run, SuppliedFile, holds,
};
use shadercache_pipeline::{Call, Fault, Input, SCRATCH, StageRunner, Tool};
use shadercache_proto::Stored;
use shadercache_run::{RunError, Runner, Sources, Task};
use std::sync::Arc;
use std::time::Instant;
use tokio::runtime::Handle;

/// What clang looks for in the working folder before it turns to its own headers. Were the
/// caller's folder asked, no result could move to another checkout.
pub(crate) const SHADOWS: [&[u8]; 2] = [b"./opencl-c-base.h", b"./opencl-c.h"];

/// Why a pipeline did not run to its end. It says nothing of the user's source.
pub(crate) enum Stopped {
    /// The tools may well run in another way.
    Unusable(Unusable),
    Request(RequestError),
}

/// For use on a blocking thread that has a core.
pub(crate) struct Stages<'a> {
    engine: &'a Engine,
    runner: &'a Runner,
    context: Context,
    cutoffs: Option<&'a Cutoffs<'a>>,
    tools: &'a InstalledTools,
    user_files: Mutex<&'a mut (dyn Sources + Send)>,
    /// Whether the pipeline can also run without the sandbox.
    has_other_way: bool,
    /// Whether each front end ran warm.
    warm: Mutex<Vec<bool>>,
    /// The first thing that kept a tool from running to its end.
    error: Mutex<Option<Stopped>>,
}

impl<'a> Stages<'a> {
    pub fn new(
        engine: &'a Engine,
        runner: &'a Runner,
        context: &Context,
        cutoffs: Option<&'a Cutoffs<'a>>,
        tools: &'a InstalledTools,
        user_files: &'a mut (dyn Sources + Send),
        has_other_way: bool,
    ) -> Self {
        // Only the whole build is shared and rechecked.
        let context = Context { shared: Vec::new(), recheck: 0.0, ..context.clone() };
        let (warm, error) = Default::default();
        Self {
            engine,
            runner,
            context,
            cutoffs,
            tools,
            user_files: Mutex::new(user_files),
            has_other_way,
            warm,
            error,
        }
    }

    /// Returns whether the front ends ran warm.
    pub fn finish(self) -> Result<bool, Stopped> {
        let warm = self.warm.into_inner();
        self.error.into_inner().map_or(Ok(!warm.is_empty() && !warm.contains(&false)), Err)
    }

    fn fault(&self, error: RequestError) -> Fault {
        let fault = Fault::NotRun(error.clone());
        self.error.lock().get_or_insert(Stopped::Request(error));
        fault
    }

    fn not_run(&self, tool: Tool, error: RunError) -> RequestError {
        if !matches!(error, RunError::System(_) | RunError::ToolChanged) {
            return request_error(tool.name(), error);
        }
        let why = Unusable::NotRun(tool, error);
        let error = RequestError::Aborted(why.to_string());
        self.error.lock().get_or_insert(Stopped::Unusable(why));
        error
    }

    fn found(&self, tool: Tool) -> Result<&Installed, RequestError> {
        self.tools.get(&tool).ok_or_else(|| unannounced(tool))
    }

    fn key(&self, call: &Call) -> Result<Digest, RequestError> {
        let mut key = KeyBuilder::new("stage");
        key.field(self.found(call.tool)?.digest()).list(&call.args).list(&call.outputs);
        for (name, input) in &call.inputs {
            match input {
                Input::Bytes(content) => key.field(name).field(Digest::of(content)),
                Input::Installed(tool) => key.field(name).field(self.found(*tool)?.digest()),
            };
        }
        Ok(key.finish())
    }

    fn run(&self, call: &Call, is_front_end: bool) -> Result<Run, RequestError> {
        let Installed::Program(tool) = self.found(call.tool)? else {
            return Err(unannounced(call.tool));
        };
        let inputs = call.inputs.iter().map(|(name, input)| match input {
            Input::Bytes(content) => Ok((call.path(name).into(), content.clone())),
            Input::Installed(tool) => match self.found(*tool)? {
                Installed::File { content, .. } => Ok((call.path(name).into(), content.clone())),
                Installed::Program(_) => Err(unannounced(*tool)),
            },
        });
        let inputs = inputs.collect::<Result<_, _>>()?;
        let mut view = View { inputs, is_front_end, user_files: &mut **self.user_files.lock() };
        let parsed =
            tool.compiler.persistent.as_ref().and_then(|_| (tool.compiler.parse)(&call.args).ok());
        let task = Task {
            tool,
            args: &call.args,
            invocation: &parsed.unwrap_or_default(),
            tenant: self.context.caller.namespace.as_bytes(),
            working_folder: None,
            limits: self.context.limits,
            optimiser: None,
        };
        let ran = match self.context.reuse {
            _ if view.is_withdrawn() => Err(RunError::Withdrawn),
            Reuse::All => match self.cutoffs {
                Some(cutoffs) => cutoffs.run(task, |task| self.runner.run(task, &mut view)),
                None => self.runner.run(task, &mut view),
            },
            Reuse::Results | Reuse::Nothing => self.runner.run_sandboxed(task, &mut view),
        };
        let ran = ran.map_err(|error| self.not_run(call.tool, error))?;
        // A script may need more than the sandbox has, such as a program that no probe has met.
        let has_failed = ran.status != 0 || (ran.files.is_empty() && !call.outputs.is_empty());
        if has_failed && tool.toolchain().scripted && self.has_other_way {
            let error = std::io::Error::other("it is a script, and fails there");
            return Err(self.not_run(call.tool, error.into()));
        }
        self.warm.lock().extend(is_front_end.then_some(ran.warm));
        let files = ran.files.into_iter().filter_map(|(path, content)| {
            let output = call.outputs.iter().position(|name| call.path(name) == path)?;
            Some(OutputFile { output: output as u32, content, ..OutputFile::default() })
        });
        Ok(Run {
            status: ran.status,
            stdout: ran.stdout,
            stderr: ran.stderr,
            files: files.collect(),
        })
    }
}

impl StageRunner for Stages<'_> {
    fn front_end(&self, call: &Call) -> Result<Run, Fault> {
        self.run(call, true).map_err(|error| self.fault(error))
    }

    fn stage(&self, call: &Call) -> Result<Run, Fault> {
        let key = self.key(call).map_err(|error| self.fault(error))?;
        let (stage, executors) = (Arc::new(Stage { key, call: call.clone() }), [self as _]);
        let answer = self.engine.get_or_compute(&self.context, &stage, &executors);
        let answer = Handle::current().block_on(answer).map_err(|error| self.fault(error))?;
        Ok(answer.output.0)
    }

    fn read(&self, path: &BStr) -> Result<Bytes, Fault> {
        let file = self.user_files.lock().supply(&FileQuery::new(AccessKind::Content, path));
        let file = file.map_err(|error| self.fault(request_error(&path.to_string(), error)))?;
        let is_file = file.state.kind == FileKind::File;
        is_file.then_some(file.content).ok_or_else(|| Fault::Unreadable(path.into()))
    }
}

fn unannounced(tool: Tool) -> RequestError {
    RequestError::Aborted(format!("the pipeline did not announce this use of {}", tool.name()))
}

/// A call whose inputs are all in its key.
struct Stage {
    key: Digest,
    call: Call,
}

impl Action for Stage {
    /// The run, and the microseconds that it took.
    type Output = (Run, u64);
    const KIND: EntryKind = EntryKind::Stage;

    fn key(&self) -> Digest {
        self.key
    }

    fn label(&self) -> String {
        self.call.tool.name().into()
    }

    fn render(&self, _: &ManifestEntry, result: Bytes) -> Option<Self::Output> {
        Some((Run::decode(result)?, 0))
    }

    fn size((run, _): &Self::Output) -> usize {
        run.size()
    }

    fn record(&self, (run, micros): &Self::Output) -> Result<Record, NotStored> {
        if run.status != 0 {
            return Err(NotStored::Failed);
        }
        Ok(Record::Entry {
            manifest: Bytes::new(),
            result: run.clone().encode(),
            compile_micros: *micros,
        })
    }
}

#[async_trait]
impl Executor<Stage> for Stages<'_> {
    /// It blocks, on the pipeline's own thread.
    async fn execute(
        &self,
        _: &Context,
        stage: &Arc<Stage>,
        _: Reuse,
    ) -> Result<Executed<(Run, u64)>, RequestError> {
        let started = Instant::now();
        let run = self.run(&stage.call, false)?;
        Ok(Executed::Ran { output: (run, started.elapsed().as_micros() as u64), warm: false })
    }
}

/// The files of one call.
struct View<'a> {
    inputs: Vec<(BString, Bytes)>,
    is_front_end: bool,
    user_files: &'a mut (dyn Sources + Send),
}

impl View<'_> {
    fn is_users(&self, path: &[u8]) -> bool {
        let is_ours = holds(SCRATCH.as_bytes(), path) || path == b"." || SHADOWS.contains(&path);
        self.is_front_end && !is_ours && self.inputs.iter().all(|(name, _)| name != path)
    }
}

impl Sources for View<'_> {
    fn supply(&mut self, query: &FileQuery) -> Result<SuppliedFile, RunError> {
        let path = &query.path[..];
        if self.is_users(path) {
            return self.user_files.supply(query);
        }
        let input = (1..).zip(&self.inputs).find(|(_, (name, _))| name == path);
        let holds_input = || self.inputs.iter().any(|(name, _)| holds(path, name));
        let (state, content) = match input {
            Some((identity, (_, content))) => {
                (FileState { identity, ..FileState::of(FileKind::File) }, content.clone())
            }
            None if path == b"." || path == SCRATCH.as_bytes() || holds_input() => {
                (FileState::of(FileKind::Folder), Bytes::new())
            }
            None => (FileState::of(FileKind::Absent), Bytes::new()),
        };
        Ok(SuppliedFile { query: query.clone(), state, content })
    }

    fn received(&self, taken: &mut usize) -> Vec<&SuppliedFile> {
        let mut files = self.user_files.received(taken);
        files.retain(|file| self.is_users(&file.query.path));
        files
    }

    fn is_withdrawn(&self) -> bool {
        self.user_files.is_withdrawn()
    }
}
