//! Runs the calls of a pipeline: each confined or resident, and the closed ones cached.

use crate::caller::Caller;
use crate::daemon::Daemon;
use crate::toolbox::{Found, Kit};
use bstr::{BStr, BString};
use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;
use shadercache_command::holds;
use shadercache_key::{Digest, KeyBuilder};
use shadercache_pipeline::{Call, Fault, Input, SCRATCH, Tool, Workshop, scratch};
use shadercache_proto::{Kind, Limits, Look, Question, Run, State, SuppliedFile, Written};
use shadercache_run::{RunError, Sources, Task};
use shadercache_store::{NewEntry, Shelf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;
use tokio::runtime::Handle;

/// What clang looks for in the working folder before it turns to its own headers. Were the
/// caller's folder asked, no result could move to another checkout.
const SHADOWS: [&[u8]; 2] = [b"./opencl-c-base.h", b"./opencl-c.h"];

/// What a build may take over from earlier ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    Nothing,
    Stages,
    StagesAndProcesses,
}

/// For use on a blocking thread.
pub struct Workbench<'a> {
    pub daemon: &'a Daemon,
    pub caller: &'a Caller,
    pub kit: &'a Kit,
    pub limits: Limits,
    pub reuse: Reuse,
    pub user_files: Mutex<&'a mut (dyn Sources + Send)>,
    /// Set when a front end has run resident.
    pub was_resident: AtomicBool,
}

impl Workshop for Workbench<'_> {
    fn front_end(&self, call: &Call) -> Result<Run, Fault> {
        self.run(call, true)
    }

    fn stage(&self, call: &Call) -> Result<Run, Fault> {
        let key = self.key(call)?;
        // The targets of an archive often come to one stage at the same time.
        let recall = || (self.reuse != Reuse::Nothing).then(|| self.recall(&key)).flatten();
        let _flight =
            match Handle::current().block_on(self.daemon.flights.recall_or_lead(key, recall)) {
                Ok(run) => {
                    self.daemon.statistics.stage(true);
                    return Ok(run);
                }
                Err(flight) => flight,
            };
        self.daemon.statistics.stage(false);
        let started = Instant::now();
        let run = self.run(call, false)?;
        if run.status == 0 {
            self.daemon.cache.put(NewEntry {
                key,
                shelf: Shelf::Stage,
                trace: &[],
                result: &run.encode_to_vec(),
                producer: &self.caller.name,
                label: call.tool.name(),
                compile_micros: started.elapsed().as_micros() as u64,
            });
        }
        Ok(run)
    }

    fn read(&self, path: &BStr) -> Result<Bytes, Fault> {
        let file = self.user_files.lock().supply(&Question::new(Look::Content, path));
        let file = file.map_err(|error| Fault(error.to_string()))?;
        let is_file = file.state.is_some_and(|state| state.kind() == Kind::File);
        is_file.then_some(file.content).ok_or_else(|| Fault(format!("cannot read {path}")))
    }
}

impl Workbench<'_> {
    fn found(&self, tool: Tool) -> Result<&Found, Fault> {
        self.kit.get(tool).ok_or_else(|| unannounced(tool))
    }

    fn key(&self, call: &Call) -> Result<Digest, Fault> {
        let mut key = KeyBuilder::new("stage");
        key.field(self.found(call.tool)?.digest()).list(&call.args).list(&call.outputs);
        for (name, input) in &call.inputs {
            match input {
                Input::Bytes(content) => key.field(name).field(Digest::of(content)),
                Input::Installed(tool) => key.field(name).field(self.found(*tool)?.digest()),
            };
        }
        Ok(self.caller.scoped(key.finish()))
    }

    fn recall(&self, key: &Digest) -> Option<Run> {
        let cache = &self.daemon.cache;
        let entry =
            cache.store.entries(key).into_iter().find(|entry| entry.shelf == Shelf::Stage)?;
        Run::decode(cache.result(&entry, self.limits.result_bytes)?).ok()
    }

    fn run(&self, call: &Call, sees_user_files: bool) -> Result<Run, Fault> {
        let Found::Program(tool) = self.found(call.tool)? else {
            return Err(unannounced(call.tool));
        };
        let inputs = call.inputs.iter().map(|(name, input)| match input {
            Input::Bytes(content) => Ok((scratch(name).into(), content.clone())),
            Input::Installed(tool) => match self.found(*tool)? {
                Found::File { content, .. } => Ok((scratch(name).into(), content.clone())),
                Found::Program(_) => Err(unannounced(*tool)),
            },
        });
        let inputs = inputs.collect::<Result<_, _>>()?;
        let mut view = View { inputs, sees_user_files, user_files: &mut **self.user_files.lock() };
        let parsed =
            tool.compiler.resident.as_ref().and_then(|_| (tool.compiler.parse)(&call.args).ok());
        let class = parsed.map(|parsed| parsed.resident_class).unwrap_or_default();
        let class = self.caller.resident_class(&class);
        let task = Task { tool, args: &call.args, class: &class, limits: self.limits };
        let runner = &self.daemon.runner;
        let ran = if self.reuse != Reuse::StagesAndProcesses {
            runner.run_confined(task, &mut view)
        } else {
            let spare = call.tool.loads_llvm().then(|| self.daemon.spares.run(task, &mut view));
            spare.flatten().unwrap_or_else(|| runner.run(task, &mut view))
        };
        let ran = ran.map_err(|error| Fault(format!("{}: {error}", call.tool.name())))?;
        self.was_resident.fetch_or(sees_user_files && ran.resident, Ordering::Relaxed);
        let files = ran.files.into_iter().filter_map(|(path, content)| {
            let output = call.outputs.iter().position(|name| scratch(name) == path)?;
            Some(Written { output: output as u32, content, ..Written::default() })
        });
        Ok(Run {
            status: ran.status,
            stdout: ran.stdout,
            stderr: ran.stderr,
            files: files.collect(),
        })
    }
}

fn unannounced(tool: Tool) -> Fault {
    Fault(format!("the pipeline did not announce this use of {}", tool.name()))
}

/// The files of one call.
struct View<'a> {
    inputs: Vec<(BString, Bytes)>,
    sees_user_files: bool,
    user_files: &'a mut dyn Sources,
}

impl Sources for View<'_> {
    fn supply(&mut self, question: &Question) -> Result<SuppliedFile, RunError> {
        let path = &question.path[..];
        let is_ours = holds(SCRATCH.as_bytes(), path) || path == b"." || SHADOWS.contains(&path);
        if self.sees_user_files && !is_ours {
            return self.user_files.supply(question);
        }
        let input = (1..).zip(&self.inputs).find(|(_, (name, _))| name == path);
        let is_folder = || {
            path == b"."
                || path == SCRATCH.as_bytes()
                || self.inputs.iter().any(|(name, _)| holds(path, name))
        };
        let (state, content) = match input {
            Some((identity, (_, content))) => {
                (State { identity, ..State::of(Kind::File) }, content.clone())
            }
            None if is_folder() => (State::of(Kind::Folder), Bytes::new()),
            None => (State::of(Kind::Absent), Bytes::new()),
        };
        Ok(SuppliedFile { question: Some(question.clone()), state: Some(state), content })
    }

    fn is_withdrawn(&self) -> bool {
        self.user_files.is_withdrawn()
    }
}
