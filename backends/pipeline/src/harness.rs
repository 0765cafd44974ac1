//! A harness's build as a pipeline: a chain of tools, each on one file in memory. The plan is all
//! that is keyed, so whatever changes a run changes the key, and nothing else does.

use crate::call::{Call, Fault, StageRunner};
use crate::tool::Tool;
use bstr::ByteSlice;
use bytes::Bytes;
use shadercache_key::{KeyBuilder, KeyPrefix};
use shadercache_model::{Digest, HarnessResult, PhaseTimes, Run};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Instant;

const OUTPUT: &str = "output";
const REMEMBERED_STARTS: usize = 16;

/// Older releases of glslc cannot set these.
pub const MESH_LIMITS: &str =
    "-flimit=MaxMeshOutputVerticesEXT 2048 MaxMeshOutputPrimitivesEXT 2048";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Compile,
    Assemble,
    Disassemble,
    Strip,
    Optimize,
    Validate,
}

impl Phase {
    fn time(self, times: &mut PhaseTimes) -> &mut u64 {
        match self {
            Self::Compile | Self::Assemble | Self::Disassemble => &mut times.translate_micros,
            Self::Strip => &mut times.strip_micros,
            Self::Optimize => &mut times.optimize_micros,
            Self::Validate => &mut times.validate_micros,
        }
    }

    pub fn tool(self) -> Tool {
        match self {
            Self::Compile => Tool::Glslc,
            Self::Assemble => Tool::SpirvAs,
            Self::Disassemble => Tool::SpirvDis,
            Self::Strip | Self::Optimize => Tool::SpirvOpt,
            Self::Validate => Tool::SpirvVal,
        }
    }
}

/// Reads the last result as the file `input`. Unless it validates, it writes the next as `output`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub phase: Phase,
    pub input: &'static str,
    pub options: Vec<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub input: Bytes,
    pub steps: Vec<Step>,
}

/// A key that lacks only its input.
struct KeyStart {
    tools: Vec<u8>,
    steps: Vec<Step>,
    key: KeyPrefix,
}

impl Plan {
    pub fn tools(&self) -> Vec<Tool> {
        self.steps.iter().map(|step| step.phase.tool()).collect()
    }

    /// `tools` is the digest of [`Self::tools`].
    pub fn key(&self, tools: &[u8]) -> Digest {
        thread_local! {
            // The options are longer than most shaders, and a harness uses few sets of them.
            static STARTS: RefCell<VecDeque<KeyStart>> = RefCell::default();
        }
        STARTS.with_borrow_mut(|starts| {
            let known = starts.iter().position(|it| it.tools == tools && it.steps == self.steps);
            let position = known.unwrap_or_else(|| {
                let (steps, key) = (self.steps.clone(), self.start_of_key(tools));
                starts.truncate(REMEMBERED_STARTS - 1);
                starts.push_front(KeyStart { tools: tools.into(), steps, key });
                0
            });
            starts[position].key.finish_with(&self.input)
        })
    }

    fn start_of_key(&self, tools: &[u8]) -> KeyPrefix {
        // One field, which hashes faster than many small ones. No word holds a NUL.
        let mut steps = Vec::with_capacity(1024);
        for step in &self.steps {
            steps.extend([step.phase as u8, step.options.len() as u8]);
            for word in step.options.iter().chain([&step.input]) {
                steps.extend_from_slice(word.as_bytes());
                steps.push(0);
            }
        }
        KeyBuilder::new("harness").field(tools).field(steps).prefix()
    }

    /// glslc only warns of HLSL without its entry point, and writes a shader that does nothing.
    pub fn lacks_entry_point(&self, log: &str) -> bool {
        let source = self.steps.first().map_or("", |step| step.input);
        let mut messages = log.lines().filter_map(|line| line.strip_prefix(source));
        messages.any(|it| it.starts_with(": warning: ") && it.contains("Entry point not found"))
    }

    /// A result is the tools' verdict on the shader. Whatever else goes wrong is a fault.
    pub fn run(&self, runner: &dyn StageRunner) -> Result<HarnessResult, Fault> {
        let mut result = HarnessResult::default();
        let mut latest = None;
        for step in &self.steps {
            let tool = step.phase.tool();
            let started = Instant::now();
            let run = step.run(runner, latest.as_ref().unwrap_or(&self.input))?;
            *step.phase.time(&mut result.times) += started.elapsed().as_micros() as u64;
            result.log.extend([run.stdout.to_str_lossy(), run.stderr.to_str_lossy()]);
            match (run.status, run.files.into_iter().next()) {
                (0, _) if self.lacks_entry_point(&result.log) => return Ok(result),
                (0, _) if step.phase == Phase::Validate => {}
                (0, Some(output)) => latest = Some(output.content),
                (0, None) => return Err(Fault::NoOutput(tool)),
                (1, _) => return Ok(result),
                (status, _) => {
                    return Err(Fault::Crashed { tool, status, log: result.log });
                }
            }
        }
        Ok(HarnessResult { data: Some(latest.unwrap_or_default()), ..result })
    }
}

impl Step {
    fn run(&self, runner: &dyn StageRunner, input: &Bytes) -> Result<Run, Fault> {
        let tool = self.phase.tool();
        // A harness's log names the file as the CTS would, without a folder.
        let mut call = Call { in_working_folder: true, ..Call::new(tool) };
        call = call.args(&self.options).input(self.input, input.clone());
        if self.phase != Phase::Validate {
            call = call.output("-o", OUTPUT);
        }
        let run = runner.front_end(&call)?;
        if !refuses_options(&run) {
            return Ok(run);
        }
        let mut plainer = self.clone();
        plainer.options.retain(|&option| option != MESH_LIMITS);
        if plainer != *self {
            return plainer.run(runner, input);
        }
        Err(Fault::TooOld { tool, options: plainer.options, log: run.stderr.to_str_lossy().into() })
    }
}

/// An old tool ends with the same status for an option that it lacks as for a bad shader.
fn refuses_options(run: &Run) -> bool {
    let complaints = ["glslc: error:", "error: Unrecognized target env"];
    let shows_usage = run.stdout.lines().any(|line| line.starts_with(b"USAGE: "));
    run.status == 1
        && (shows_usage || complaints.iter().any(|start| run.stderr.starts_with_str(start)))
}
