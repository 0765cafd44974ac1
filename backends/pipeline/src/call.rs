//! What a pipeline needs of the daemon.

use crate::tool::Tool;
use bstr::{BStr, BString};
use bytes::Bytes;
use shadercache_model::{RequestError, Run};

/// The folder in which a tool finds a call's inputs and leaves its outputs. It is on no disk.
pub const SCRATCH: &str = "/.shadercache";

pub fn scratch(name: &str) -> String {
    format!("{SCRATCH}/{name}")
}

#[derive(Clone, Debug)]
pub enum Input {
    Bytes(Bytes),
    /// A tool that is a plain file.
    Installed(Tool),
}

/// One run of a tool.
#[derive(Clone, Debug)]
pub struct Call {
    pub tool: Tool,
    pub args: Vec<BString>,
    /// By their names in [`SCRATCH`].
    pub inputs: Vec<(&'static str, Input)>,
    /// Names in [`SCRATCH`]. The files of the run are numbered by this list.
    pub outputs: Vec<&'static str>,
    /// Whether the inputs and outputs lie in the tool's working folder instead.
    pub in_working_folder: bool,
}

/// Why the tools gave no verdict on a source.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    /// Such as a limit, or a caller that left.
    #[error(transparent)]
    NotRun(RequestError),
    #[error("cannot read {0}")]
    Unreadable(BString),
    #[error("{} wrote no result", .0.name())]
    NoOutput(Tool),
    #[error("{log}{} ended with status {status}", tool.name())]
    Crashed { tool: Tool, status: i32, log: String },
    #[error("{log}this release of {} does not take all of: {}", tool.name(), options.join(" "))]
    TooOld { tool: Tool, options: Vec<&'static str>, log: String },
}

pub trait StageRunner: Sync {
    /// Runs a tool that also sees the user's files. What it looks at enters the manifest entry.
    fn front_end(&self, call: &Call) -> Result<Run, Fault>;

    /// Runs a tool that sees only the call's inputs, or reuses a successful run of the same call.
    fn stage(&self, call: &Call) -> Result<Run, Fault>;

    /// The content of one of the user's files, which enters the manifest entry.
    fn read(&self, path: &BStr) -> Result<Bytes, Fault>;
}

impl Call {
    pub fn new(tool: Tool) -> Self {
        Self {
            tool,
            args: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            in_working_folder: false,
        }
    }

    /// How the tool spells one of its inputs or outputs.
    pub fn path(&self, name: &str) -> String {
        if self.in_working_folder { name.into() } else { scratch(name) }
    }

    pub fn arg(self, arg: impl AsRef<[u8]>) -> Self {
        self.args([arg])
    }

    pub fn args<T: AsRef<[u8]>>(mut self, args: impl IntoIterator<Item = T>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Adds an input that no argument names.
    pub fn with(mut self, name: &'static str, content: impl Into<Bytes>) -> Self {
        self.inputs.push((name, Input::Bytes(content.into())));
        self
    }

    /// Adds an input, and its path as an argument.
    pub fn input(self, name: &'static str, content: impl Into<Bytes>) -> Self {
        let path = self.path(name);
        self.with(name, content).arg(path)
    }

    /// Adds an output, and the arguments that name it.
    pub fn output(mut self, flag: &str, name: &'static str) -> Self {
        self.outputs.push(name);
        let path = self.path(name);
        self.arg(flag).arg(path)
    }
}
