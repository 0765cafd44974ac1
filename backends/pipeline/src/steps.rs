//! Runs the calls of one build, and gathers what they print.

use crate::call::{Call, Fault, SCRATCH, StageRunner};
use crate::failure::Failure;
use crate::tool::{TOOLS_SETTING, Tool};
use bstr::{BStr, ByteSlice};
use bytes::Bytes;
use shadercache_compilers::occ::Product;
use shadercache_model::Run;

pub(crate) type Products = Vec<(Product, Bytes)>;

/// How each tool starts to say that it does not know an argument.
const UNKNOWN_ARGUMENT: [&str; 8] = [
    "' in '--target-",
    "glslc: error: unknown argument",
    "Unrecognized target env",
    "Invalid value for --target-env",
    "Invalid value passed to --target-env",
    "Unknown flag '",
    "Unknown command line argument",
    "option: Cannot find option named",
];

pub(crate) struct Steps<'a> {
    runner: &'a dyn StageRunner,
    log: Vec<u8>,
}

impl<'a> Steps<'a> {
    pub fn new(runner: &'a dyn StageRunner) -> Self {
        Self { runner, log: Vec::new() }
    }

    pub fn read(&self, path: &BStr) -> Result<Bytes, Failure> {
        Ok(self.runner.read(path)?)
    }

    /// Returns the call's only output.
    pub fn front_end(&mut self, call: &Call) -> Result<Bytes, Failure> {
        let run = self.runner.front_end(call)?;
        self.accept(call, &run).map(|[output]| output)
    }

    /// As [`Self::front_end`], for a second run on one source: what it prints is not passed on.
    pub fn quiet_front_end<const N: usize>(&self, call: &Call) -> Result<[Bytes; N], Failure> {
        Self::new(self.runner).accept(call, &self.runner.front_end(call)?)
    }

    /// What a stage prints. It is not passed on. Errors are diagnostics too, but a crash is not.
    pub fn diagnostics(&self, call: &Call) -> Result<Bytes, Failure> {
        let run = self.runner.stage(call)?;
        match run.status {
            0 | 1 => Ok(run.stderr),
            status => {
                Err(Failure::Tool { tool: call.tool, status, printed: run.stderr[..].into() })
            }
        }
    }

    /// Returns the call's first `N` outputs.
    pub fn stage<const N: usize>(&mut self, call: &Call) -> Result<[Bytes; N], Failure> {
        let run = self.runner.stage(call)?;
        self.accept(call, &run)
    }

    /// Returns what the tool prints.
    pub fn stage_text(&mut self, call: &Call) -> Result<Bytes, Failure> {
        let mut run = self.runner.stage(call)?;
        let text = if run.status == 0 { std::mem::take(&mut run.stdout) } else { Bytes::new() };
        self.accept(call, &run).map(|[]| text)
    }

    fn accept<const N: usize>(&mut self, call: &Call, run: &Run) -> Result<[Bytes; N], Failure> {
        let printed = [&run.stdout[..], &run.stderr].concat().replace(format!("{SCRATCH}/"), "");
        if run.status != 0 {
            return Err(Failure::Tool {
                tool: call.tool,
                status: run.status,
                printed: printed.into(),
            });
        }
        self.log.extend(printed);
        let mut outputs = [const { Bytes::new() }; N];
        for (number, output) in (0..).zip(&mut outputs) {
            let file = run.files.iter().find(|file| file.output == number);
            *output = file.ok_or(Fault::NoOutput(call.tool))?.content.clone();
        }
        Ok(outputs)
    }

    pub fn say(&mut self, message: &str) {
        self.log.extend(format!("shadercache: {message}\n").bytes());
    }

    pub fn report(&mut self, failure: Failure) {
        let Failure::Tool { tool, status, ref printed } = failure else {
            return self.say(&failure.to_string());
        };
        // LLVM's plea for a bug report and its stack trace would bury the cause.
        let cause = printed.split_str("PLEASE submit a bug report").next().unwrap_or_default();
        let name = tool.name();
        let unknown = |line: &&[u8]| UNKNOWN_ARGUMENT.iter().any(|words| line.contains_str(words));
        if let Some(line) = cause.lines().next().filter(unknown) {
            return self.say(&format!(
                "the installed {name} does not know this ({}): if it is spelled rightly, put a \
                 newer one on PATH, or name one in {}",
                line.as_bstr(),
                TOOLS_SETTING
            ));
        }
        self.log.extend(cause);
        if status > 128 {
            self.say(&format!("{name} crashed with signal {}", status - 128));
        } else if tool == Tool::SpirvVal {
            self.say("the SPIR-V is not valid, so it was not written");
        } else if cause.trim_ascii().is_empty() {
            self.say(&failure.to_string());
        }
    }

    pub fn into_log(self) -> Bytes {
        self.log.into()
    }
}
