//! What is to be run, and what came of it.

use bstr::BString;
use bytes::Bytes;
use shadercache_key::KeyBuilder;
use shadercache_model::{Compiler, Digest, Invocation, Limits, Toolchain};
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

    /// Equal for two tools if a process of one can serve the other.
    pub(crate) fn process_key(&self) -> Digest {
        fixed_at_start(self.toolchain()).list(&self.identity.stamps()).finish()
    }
}

/// The loader reads its variables once, and they steer every library that a fork opens later.
fn fixed_at_start(toolchain: &Toolchain) -> KeyBuilder {
    let mut key = KeyBuilder::new("worker");
    for variable in toolchain.variables.iter().chain(&toolchain.loader_variables) {
        key.field(&variable.name).field(&variable.value);
    }
    key.field(toolchain.digest).field(&toolchain.program);
    key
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
    pub(crate) fn contents(&self) -> impl Iterator<Item = &Bytes> {
        self.files.iter().map(|(_, content)| content).chain([&self.stdout, &self.stderr])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use shadercache_model::Variable;

    #[test]
    fn callers_with_different_library_paths_share_no_process() {
        let key = |path: &'static str| {
            let variable = Variable { name: "LD_LIBRARY_PATH".into(), value: path.into() };
            fixed_at_start(&Toolchain { loader_variables: vec![variable], ..Toolchain::default() })
                .finish()
        };
        assert_eq!(key("/a"), key("/a"));
        assert_ne!(key("/a"), key("/b"));
    }
}
