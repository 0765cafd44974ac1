//! What is to be run, and what came of it.

use bstr::BString;
use bytes::Bytes;
use shadercache_model::{Compiler, Invocation, Limits, Toolchain};
use shadercache_observe::Identity;

/// A program on this machine, known by its content.
#[derive(Clone)]
pub struct Tool {
    pub compiler: &'static Compiler,
    pub identity: Identity,
}

impl Tool {
    pub fn toolchain(&self) -> &Toolchain {
        &self.identity.toolchain
    }
}

/// One run of a tool.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub tool: &'a Tool,
    pub args: &'a [BString],
    /// What the compiler's parser made of `args`, or the default if it does not understand them.
    pub invocation: &'a Invocation,
    /// Only tasks of one tenant share a persistent worker, since a job could take it over.
    pub tenant: &'a [u8],
    /// Set if the result must be the one that a caller would get in this folder. The task then
    /// fails where the virtual file system could make a difference.
    pub working_folder: Option<&'a [u8]>,
    pub limits: Limits,
    /// A persistent worker asks it before it runs SPIRV-Tools' optimiser.
    pub optimiser: Option<&'a dyn OptimiserCache>,
}

/// Remembers what SPIRV-Tools' optimiser made of its inputs.
pub trait OptimiserCache: Sync {
    /// The module for `input`, if it is known. `optimise` is called at most once, and gives `None`
    /// for a run that is not to be reused.
    fn get_or_optimise(
        &self,
        input: &[u8],
        optimise: &mut (dyn FnMut() -> Option<Bytes> + Send),
    ) -> Option<Bytes>;

    /// Checked now and then while the optimiser runs.
    fn is_withdrawn(&self) -> bool;
}

/// What a tool did, whether or not it succeeded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ran {
    /// The exit status, or 128 plus the signal.
    pub status: i32,
    pub stdout: Bytes,
    pub stderr: Bytes,
    /// By the path as the tool spelled it.
    pub files: Vec<(BString, Bytes)>,
    /// Whether it ran in a persistent worker or a fork.
    pub warm: bool,
}

impl Ran {
    /// All that it wrote and printed.
    pub fn contents(&self) -> impl Iterator<Item = &Bytes> {
        self.files.iter().map(|(_, content)| content).chain([&self.stdout, &self.stderr])
    }
}
