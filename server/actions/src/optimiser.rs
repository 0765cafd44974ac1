//! Early cutoff for the compilers that run in the daemon, whose remainder is SPIRV-Tools' optimiser.

use crate::cutoff::{Finished, Remainder};
use bstr::BString;
use bytes::Bytes;
use parking_lot::Mutex;
use shadercache_engine::{
    CancellationToken, Context, Engine, Executed, Executor, Reuse, async_trait,
};
use shadercache_model::{
    Entry, FirstPart, Invocation, NotStored, OutputFile, OutputKind, RequestError, Run, file_name,
};
use shadercache_run::{OptimiserCache, Ran, RunError, Runner, Task};
use std::sync::Arc;
use std::time::Instant;
use tokio::runtime::Handle;

/// Runs the optimiser, and gives its module unless a cutoff could not stand in for that run.
type Optimise<'a> = &'a mut (dyn FnMut() -> Option<Bytes> + Send);

/// The cutoffs of one request. For use on a blocking thread that has a core.
pub(crate) struct Cutoffs<'a> {
    engine: &'a Engine,
    runner: &'a Runner,
    context: &'a Context,
    withdrawn: &'a CancellationToken,
    reused: Mutex<Vec<Entry>>,
}

impl<'a> Cutoffs<'a> {
    pub fn new(
        engine: &'a Engine,
        runner: &'a Runner,
        context: &'a Context,
        withdrawn: &'a CancellationToken,
    ) -> Self {
        Self { engine, runner, context, withdrawn, reused: Mutex::default() }
    }

    /// The entries that have stood in for the optimiser.
    pub fn take_reused(&self) -> Vec<Entry> {
        std::mem::take(&mut self.reused.lock())
    }

    /// Gives what `run` gives for the task, without the optimiser's work if that is known.
    pub fn run(
        &self,
        task: Task,
        mut run: impl FnMut(Task) -> Result<Ran, RunError> + Send,
    ) -> Result<Ran, RunError> {
        let plan = task.tool.compiler.cutoff.filter(|_| self.context.reuse == Reuse::All);
        let Some(cutoff) = plan.and_then(|plan| plan(task.args, task.tool.toolchain())) else {
            return run(task);
        };
        let cache = TaskCache { cutoffs: self, task, options: &cutoff.options };
        match &cutoff.first_part {
            FirstPart::UntilOptimiser => run(Task { optimiser: Some(&cache), ..task }),
            FirstPart::WithoutOptimiser(args) => cache.in_two_runs(args, run),
            // Only a client runs these.
            FirstPart::Preprocessor(_) | FirstPart::FrontEnd(_) => run(task),
        }
    }
}

/// What is known of the optimiser under one task's toolchain and options.
struct TaskCache<'a> {
    cutoffs: &'a Cutoffs<'a>,
    task: Task<'a>,
    options: &'a [BString],
}

impl TaskCache<'_> {
    /// The first run gives the diagnostics and the depfile, and the optimiser's input.
    fn in_two_runs(
        &self,
        first_args: &[BString],
        mut run: impl FnMut(Task) -> Result<Ran, RunError> + Send,
    ) -> Result<Ran, RunError> {
        let first = match run(Task { args: first_args, ..self.task }) {
            // The module may be past a limit that the optimised one is within.
            Err(RunError::Limit(limit)) if limit.is_size() => return run(self.task),
            first => first?,
        };
        let outputs = &self.task.invocation.outputs;
        let is_module = |(path, _): &(BString, Bytes)| {
            outputs.iter().any(|output| output.kind == OutputKind::File && output.path == path[..])
        };
        // Only a warm run shows that no uninitialised memory makes the next one differ.
        let is_usable = first.status == 0 && first.warm;
        let Some(index) = first.files.iter().position(is_module).filter(|_| is_usable) else {
            return run(self.task);
        };
        let with_module = |module: Bytes| {
            let mut ran = first.clone();
            ran.files[index].1 = module;
            ran
        };
        let mut whole = None;
        let known = self.get_or_optimise(&first.files[index].1, &mut || {
            let ran = whole.insert(run(self.task)).as_ref().ok()?;
            let module = &ran.files.get(index)?.1;
            // Whatever else the optimiser changed or printed, a cutoff would lose.
            (with_module(module.clone()) == *ran).then(|| module.clone())
        });
        match (whole, known) {
            (Some(whole), _) => whole,
            (None, Some(module)) => Ok(with_module(module)),
            (None, None) => run(self.task),
        }
    }
}

impl OptimiserCache for TaskCache<'_> {
    fn get_or_optimise(&self, input: &[u8], optimise: Optimise) -> Option<Bytes> {
        let Cutoffs { engine, runner, context, withdrawn, reused } = self.cutoffs;
        let Task { tool, invocation, .. } = self.task;
        let label = invocation.sources().next().map(|source| BString::from(file_name(source)));
        let label = label.unwrap_or_default().to_string();
        let remainder = Remainder::new(tool.compiler, tool.toolchain(), self.options, input, label);
        let mut optimise = || optimise().filter(|_| runner.is_trusted(tool));
        let executor = Optimiser { optimise: Mutex::new(&mut optimise), invocation };
        let executors = [&executor as &dyn Executor<_>];
        let answer = engine.get_or_compute(context, &remainder, &executors);
        let answer = Handle::current().block_on(withdrawn.run_until_cancelled(answer))?.ok()?;
        reused.lock().extend(remainder.reused());
        answer.output.run.files.into_iter().next().map(|file| file.content)
    }

    fn is_withdrawn(&self) -> bool {
        self.cutoffs.withdrawn.is_cancelled()
    }
}

struct Optimiser<'a> {
    optimise: Mutex<Optimise<'a>>,
    invocation: &'a Invocation,
}

#[async_trait]
impl Executor<Remainder> for Optimiser<'_> {
    /// It blocks, on the compile's own thread, and may ask the caller for files from there.
    async fn execute(
        &self,
        _: &Context,
        _: &Arc<Remainder>,
        _: Reuse,
    ) -> Result<Executed<Finished>, RequestError> {
        let started = Instant::now();
        let module = tokio::task::block_in_place(|| self.optimise.lock()());
        let not_stored = module.is_none().then_some(NotStored::Failed);
        let output = self.invocation.positions_of(OutputKind::File).pop().unwrap_or_default();
        let files = module.map(|content| OutputFile { output, content, ..OutputFile::default() });
        let run = Run { files: Vec::from_iter(files), ..Run::default() };
        let micros = started.elapsed().as_micros() as u64;
        let depfiles = self.invocation.positions_of(OutputKind::Depfile);
        let output = Finished { run, depfiles, micros, not_stored };
        Ok(Executed::Ran { output, warm: true })
    }
}
