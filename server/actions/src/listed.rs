//! The programs that the operator lets network peers run. A peer picks among them by digest, and
//! never by path.

use crate::shipment;
use crate::workers::Workers;
use bytes::Bytes;
use shadercache_engine::blocking;
use shadercache_key::runtime::digest_without_runtime;
use shadercache_model::{Compiler, RequestError, ToolSearch, Toolchain, Variable, file_name};
use shadercache_observe::{ToolchainError, tracing_refusal};
use shadercache_pipeline::Tool as Stage;
use shadercache_platform::as_bytes;
use shadercache_platform::program::{ProgramKind, candidates, kind_of};
use shadercache_run::{NoSandbox, Runner, Tool};
use shadercache_settings::DEFAULT_SEARCH_PATH;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;

const FOLLOWING_INTERVAL: Duration = Duration::from_millis(500);

/// Which programs may run for a caller.
#[derive(Clone)]
pub enum Programs {
    /// The daemon's own user names them.
    Callers,
    Listed(Arc<ListedToolchains>),
}

impl Programs {
    /// Where a pipeline's tools are found, if the caller asks for `given`.
    pub fn search(&self, given: ToolSearch) -> Result<ToolSearch, RequestError> {
        let Self::Listed(listed) = self else { return Ok(given) };
        listed.ready()?;
        Ok(ToolSearch {
            tools: listed.tools.clone(),
            library_path: library_path(),
            ..ToolSearch::default()
        })
    }

    /// The compiler for a caller who gives only its name. It blocks.
    pub fn find(
        &self,
        program: &str,
        runner: &Runner,
        ignores_runtime: bool,
    ) -> Result<(&'static Compiler, Toolchain), RequestError> {
        let name = Path::new(program).file_name().unwrap_or_default();
        let unknown = || RequestError::Invalid(format!("{program} is not a known compiler"));
        let compiler = name.to_str().and_then(shadercache_compilers::named).ok_or_else(unknown)?;
        let missing = || RequestError::MissingTool(format!("the daemon has no {program}"));
        if let Self::Listed(listed) = self {
            listed.ready()?;
            let compilers = listed.compilers.borrow();
            let mut toolchains = compilers.iter().map(Tool::toolchain);
            let found = toolchains.find(|it| file_name(&it.program) == name.as_encoded_bytes());
            return Ok((compiler, found.ok_or_else(missing)?.clone()));
        }
        let mut paths: Vec<_> = candidates(name, &own_search_path()).collect();
        if name != program {
            paths = vec![program.into()];
        }
        let is_usable = |path: &PathBuf| {
            path.is_absolute() && path.is_file() && kind_of(path) == ProgramKind::Plain
        };
        let path = paths.into_iter().find(is_usable).ok_or_else(missing)?;
        let tool = identify(compiler, &path, runner);
        let tool = tool.map_err(|error| RequestError::Unsupported(error.to_string()))?;
        let digest_without_runtime =
            ignores_runtime.then(|| tool.identity.digest_without_runtime());
        Ok((compiler, Toolchain { digest_without_runtime, ..tool.identity.toolchain }))
    }
}

/// Other variables could make a compiler load or run something.
const HARMLESS_VARIABLES: [&str; 7] = [
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "C_INCLUDE_PATH",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "SOURCE_DATE_EPOCH",
];

/// A `--toolchain` option that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use --toolchain {word}: {problem}")]
pub struct UnusableToolchain {
    word: String,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("there is no such file; give its whole path")]
    NoFile,
    #[error("it is no compiler or tool that is known")]
    Unknown,
    #[error(transparent)]
    Unidentified(#[from] ToolchainError),
}

pub struct ListedToolchains {
    /// Those that the launcher knows, as the operator named them.
    programs: Vec<(&'static Compiler, PathBuf)>,
    /// What is installed there now.
    compilers: watch::Sender<Vec<Tool>>,
    /// Those that pipelines use, by their names there.
    tools: BTreeMap<String, Bytes>,
    sandbox: Result<(), NoSandbox>,
}

impl ListedToolchains {
    /// Each of `listed` is a path, or `NAME=PATH` for a pipeline's tool under an unusual name.
    pub fn identify(listed: &[String], runner: &Runner) -> Result<Self, UnusableToolchain> {
        let sandbox = shadercache_run::check_sandbox();
        let mut all = Self {
            programs: Vec::new(),
            compilers: watch::Sender::default(),
            tools: BTreeMap::new(),
            sandbox,
        };
        for word in listed {
            all.add(word, runner)
                .map_err(|problem| UnusableToolchain { word: word.clone(), problem })?;
        }
        Ok(all)
    }

    /// For the worker of a Remote Execution API service, which is that service's to isolate.
    pub fn only(tool: Tool) -> Self {
        let compilers = watch::Sender::new(vec![tool]);
        Self { programs: Vec::new(), compilers, tools: BTreeMap::new(), sandbox: Ok(()) }
    }

    fn add(&mut self, word: &str, runner: &Runner) -> Result<(), Problem> {
        let named = word.split_once('=').filter(|(name, _)| !name.contains('/'));
        let program = std::path::absolute(named.map_or(word, |(_, path)| path));
        let program = program.ok().filter(|program| program.is_file()).ok_or(Problem::NoFile)?;
        let file_name = program.file_name().unwrap_or_default();
        let is_it = |tool: &&Stage| match named {
            Some((name, _)) => tool.name() == name,
            None => tool.candidates().iter().any(|it| Path::new(it).ends_with(file_name)),
        };
        let tool = Stage::ALL.iter().find(is_it);
        let compiler = file_name.to_str().and_then(shadercache_compilers::named);
        if tool.is_none() && compiler.is_none() {
            return Err(Problem::Unknown);
        }
        if let Some(tool) = tool {
            let path = Bytes::copy_from_slice(as_bytes(&program));
            self.tools.entry(tool.name().into()).or_insert(path);
        }
        if let Some(compiler) = compiler.filter(|_| self.sandbox.is_ok()) {
            let tool = identify(compiler, &program, runner)?;
            self.compilers.send_modify(|all| all.push(tool));
            self.programs.push((compiler, program));
        }
        Ok(())
    }

    /// Keeps up with `ldconfig` and with updates of the listed compilers. It never returns, unless
    /// there are none.
    pub async fn follow(self: Arc<Self>, workers: Arc<Workers>) {
        while !self.programs.is_empty() {
            tokio::time::sleep(FOLLOWING_INTERVAL).await;
            let (listed, workers) = (self.clone(), workers.clone());
            drop(blocking(move || listed.identify_again(&workers.runner)).await);
        }
    }

    /// A program that is being replaced is left out until it is whole again.
    fn identify_again(&self, runner: &Runner) {
        let identified = self.programs.iter().map(|(it, program)| identify(it, program, runner));
        let now: Vec<_> = identified.flatten().collect();
        self.compilers.send_if_modified(|known| {
            let has_changed =
                !known.iter().map(Tool::toolchain).eq(now.iter().map(Tool::toolchain));
            if has_changed {
                tracing::info!(usable = now.len(), "a listed compiler has changed");
            }
            *known = now;
            has_changed
        });
    }

    /// Hears when [`Self::describe`] would say something new.
    pub fn changes(&self) -> watch::Receiver<Vec<Tool>> {
        self.compilers.subscribe()
    }

    /// The error says why this replica compiles nothing for its peers.
    pub fn ready(&self) -> Result<(), RequestError> {
        if self.tools.is_empty()
            && self.compilers.borrow().is_empty()
            && self.programs.is_empty()
            && self.sandbox.is_ok()
        {
            return Err(RequestError::Unsupported(
                "the farm was started without --toolchain".into(),
            ));
        }
        self.sandbox
            .as_ref()
            .copied()
            .map_err(|why| RequestError::Unsupported(format!("the farm has no sandbox: {why}")))
    }

    /// The name and the toolchain of each compiler.
    pub fn describe(&self) -> Vec<(&'static str, Toolchain)> {
        let compilers = self.compilers.borrow();
        compilers.iter().map(|tool| (tool.compiler.name(), tool.toolchain().clone())).collect()
    }

    /// The listed toolchain that equals a peer's, with the peer's variables.
    pub fn matching(&self, compiler: &Compiler, theirs: &Toolchain) -> Result<Tool, RequestError> {
        self.ready()?;
        let is_equal = |tool: &&Tool| {
            let ours = tool.toolchain();
            let is_same_build = ours.digest == theirs.digest
                || theirs.digest_without_runtime == Some(digest_without_runtime(ours));
            tool.compiler.name() == compiler.name() && is_same_build
        };
        let tool = self.compilers.borrow().iter().find(is_equal).cloned();
        let mut tool = tool.ok_or_else(|| {
            RequestError::Unsupported(format!(
                "the farm does not have this build of {}",
                compiler.name()
            ))
        })?;
        let is_harmless = |variable: &Variable| {
            let is_among = |names: &[&str]| names.iter().any(|&name| variable.name == name);
            is_among(&HARMLESS_VARIABLES) && is_among(compiler.variables)
        };
        if let Some(variable) = theirs.variables.iter().find(|variable| !is_harmless(variable)) {
            let name = String::from_utf8_lossy(&variable.name);
            return Err(RequestError::Unsupported(format!(
                "the farm does not compile with the variable {name} set"
            )));
        }
        let ours = &mut tool.identity.toolchain;
        ours.variables.clone_from(&theirs.variables);
        // A peer chooses the kind of digest, and never its value.
        ours.digest_without_runtime =
            theirs.digest_without_runtime.map(|_| digest_without_runtime(ours));
        Ok(tool)
    }
}

fn identify(
    compiler: &'static Compiler,
    program: &Path,
    runner: &Runner,
) -> Result<Tool, ToolchainError> {
    // A peer's compile runs in the sandbox or not at all.
    if let Some(refusal) = tracing_refusal() {
        return Err(std::io::Error::other(refusal).into());
    }
    shipment::identify(runner, compiler, program, &library_path())
}

/// For a local caller that names no tools. A daemon that a client started has no `PATH`.
pub fn own_search_path() -> OsString {
    std::env::var_os("PATH").unwrap_or_else(|| DEFAULT_SEARCH_PATH.into())
}

/// All that tools get of the daemon's environment, which also holds the object store's keys.
fn library_path() -> Bytes {
    std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default().into_encoded_bytes().into()
}
