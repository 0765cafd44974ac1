//! Runs the steps of a plan, each on one file in memory.

use super::Refusal;
use super::miss::Request;
use super::plan::{Action, MESH_LIMITS, OUTPUT, Step};
use crate::daemon::Daemon;
use crate::toolbox::Found;
use bstr::{BString, ByteSlice};
use bytes::Bytes;
use shadercache_proto::{HarnessReply, PhaseTimes, Question, SuppliedFile, Verdict};
use shadercache_run::{MemorySources, Ran, RunError, Sources, Task};
use std::time::Instant;

pub struct Execution<'a> {
    daemon: &'a Daemon,
    request: &'a Request,
    is_withdrawn: &'a dyn Fn() -> bool,
    log: String,
    times: PhaseTimes,
    all_resident: bool,
}

impl<'a> Execution<'a> {
    pub fn new(
        daemon: &'a Daemon,
        request: &'a Request,
        is_withdrawn: &'a dyn Fn() -> bool,
    ) -> Self {
        Self {
            daemon,
            request,
            is_withdrawn,
            log: String::new(),
            times: PhaseTimes::default(),
            all_resident: true,
        }
    }

    /// A reply is the tools' verdict on the shader. Whatever else goes wrong is a refusal.
    pub fn run(mut self) -> Result<HarnessReply, Refusal> {
        let result = self.run_steps();
        self.daemon.statistics.compiled(self.all_resident);
        let (verdict, data) =
            result?.map_or((Verdict::Rejected, Bytes::new()), |data| (Verdict::Ok, data));
        let (log, times) = (self.log, Some(self.times));
        Ok(HarnessReply { verdict: verdict.into(), data, log, times, ..HarnessReply::default() })
    }

    /// `None` if a tool rejected the shader.
    fn run_steps(&mut self) -> Result<Option<Bytes>, Refusal> {
        let plan = &self.request.plan;
        let mut result = None;
        for step in &plan.steps {
            let (name, started) = (step.action.tool().name(), Instant::now());
            let ran = self.run_step(step, result.as_ref().unwrap_or(&plan.input))?;
            *self.time_of(step.action) += started.elapsed().as_micros() as u64;
            self.all_resident &= ran.resident;
            self.log.extend([ran.stdout.to_str_lossy(), ran.stderr.to_str_lossy()]);
            match ran.status {
                0 if step.action == Action::Validate => {}
                0 => {
                    let output = ran.files.into_iter().find(|(path, _)| path == OUTPUT);
                    result = Some(
                        output.ok_or_else(|| Refusal::failed(format!("{name} wrote nothing")))?.1,
                    );
                }
                1 => return Ok(None),
                status => {
                    return Err(Refusal::failed(format!(
                        "{}{name} ended with status {status}",
                        self.log
                    )));
                }
            }
        }
        Ok(Some(result.unwrap_or_default()))
    }

    fn time_of(&mut self, action: Action) -> &mut u64 {
        match action {
            Action::Compile | Action::Assemble | Action::Disassemble => {
                &mut self.times.translate_micros
            }
            Action::Strip => &mut self.times.strip_micros,
            Action::Optimize => &mut self.times.optimize_micros,
            Action::Validate => &mut self.times.validate_micros,
        }
    }

    fn run_step(&self, step: &Step, input: &Bytes) -> Result<Ran, Refusal> {
        let name = step.action.tool().name();
        let ran = self
            .run_tool(step, input)
            .map_err(|error| Refusal::failed(format!("{name}: {error}")))?;
        if !refuses_options(&ran) {
            return Ok(ran);
        }
        let mut plainer = step.clone();
        plainer.options.retain(|&option| option != MESH_LIMITS);
        if plainer != *step {
            return self.run_step(&plainer, input);
        }
        let (options, said) = (step.options.join(" "), ran.stderr.to_str_lossy());
        Err(Refusal::failed(format!(
            "{said}this release of {name} does not take all of: {options}"
        )))
    }

    fn run_tool(&self, step: &Step, input: &Bytes) -> Result<Ran, RunError> {
        let Request { caller, kit, limits, preferences, .. } = self.request;
        let Some(Found::Program(tool)) = kit.get(step.action.tool()) else {
            return Err(std::io::Error::other("it was not looked for").into());
        };
        if (self.is_withdrawn)() {
            return Err(RunError::Withdrawn);
        }
        let output: &[&str] = if step.action == Action::Validate { &[] } else { &["-o", OUTPUT] };
        let words = step.options.iter().chain([&step.input]).chain(output);
        let args = Vec::from_iter(words.map(|&word| BString::from(word)));
        let class =
            (tool.compiler.parse)(&args).map(|parsed| parsed.resident_class).unwrap_or_default();
        let class = caller.resident_class(&class);
        let task = Task { tool, args: &args, class: &class, limits: *limits };
        let files = MemorySources(vec![(step.input.into(), input.clone())]);
        let sources = &mut Withdrawable { files, is_withdrawn: self.is_withdrawn };
        match preferences.cold {
            true => self.daemon.runner.run_confined(task, sources),
            false => self.daemon.runner.run(task, sources),
        }
    }
}

/// An old tool ends with the same status for an option that it lacks as for a bad shader.
fn refuses_options(ran: &Ran) -> bool {
    let complaints = ["glslc: error:", "error: Unrecognized target env"];
    let shows_usage = ran.stdout.lines().any(|line| line.starts_with(b"USAGE: "));
    ran.status == 1
        && (shows_usage || complaints.iter().any(|start| ran.stderr.starts_with_str(start)))
}

struct Withdrawable<'a> {
    files: MemorySources,
    is_withdrawn: &'a dyn Fn() -> bool,
}

impl Sources for Withdrawable<'_> {
    fn supply(&mut self, question: &Question) -> Result<SuppliedFile, RunError> {
        self.files.supply(question)
    }

    fn is_withdrawn(&self) -> bool {
        (self.is_withdrawn)()
    }
}
