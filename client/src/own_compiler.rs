//! The user's own compiler, as the launcher and a batch both see it.

use crate::fallback::{Count, NoResult};
use crate::program::Program;
use bstr::BString;
use shadercache_compilers::compilers::exec;
use shadercache_engine::{RecordError, Recorder};
use shadercache_key::Job;
use shadercache_key::explain::absolute;
use shadercache_key::runtime::digest_without_runtime;
use shadercache_model::{Compiler, Invocation, Limits, Miss, Report, Run, Uncacheable};
use shadercache_observe::{
    Environment, FileHasher, Identity, Probe, SeccompRecorder, ToolchainError, identify,
};
use shadercache_platform::as_bytes;
use shadercache_platform::streams::Layout;
use shadercache_proto::{Launch, UncacheableCall};
use shadercache_settings::{ProgramSettings, Settings};
use std::path::Path;

pub struct OwnCompiler {
    pub compiler: &'static Compiler,
    pub identity: Identity,
}

pub fn kind_of(program: &Program, settings: &Settings) -> Result<&'static Compiler, NoResult> {
    if program.is_launcher {
        return Err(Uncacheable::TooHard("a link to another launcher").into());
    }
    let name = match settings.programs.get(program.file_name()) {
        Some(ProgramSettings { like: None, .. }) => return Ok(&exec::COMPILER),
        Some(ProgramSettings { like: Some(like), .. }) => like,
        None => program.file_name(),
    };
    shadercache_compilers::named(name)
        .ok_or_else(|| NoResult::Uncacheable(format!("{name} is not a known compiler")))
}

impl OwnCompiler {
    /// `compiler` is what [`kind_of`] gave.
    pub fn of(
        compiler: &'static Compiler,
        program: &Program,
        settings: &Settings,
        hasher: &FileHasher,
    ) -> Result<Self, ToolchainError> {
        match Self::unknown_tool(program, settings) {
            Some(tool) => Ok(tool),
            None => Ok(Self::identify(compiler, &program.path, settings, hasher)?
                .with_variables_of(program, settings)),
        }
    }

    /// `None` unless the program is cached as by `exec`.
    pub fn unknown_tool(program: &Program, settings: &Settings) -> Option<Self> {
        settings.programs.get(program.file_name()).filter(|set| set.like.is_none())?;
        let (compiler, first_word) = (&exec::COMPILER, as_bytes(&program.first_word));
        // A relative path is the same in another checkout.
        let path = if first_word.contains(&b'/') { first_word } else { as_bytes(&program.path) };
        let identity = Identity::unprobed(path, first_word, compiler.variables);
        Some(Self { compiler, identity }.with_variables_of(program, settings))
    }

    fn with_variables_of(mut self, program: &Program, settings: &Settings) -> Self {
        if let Some(set) = settings.programs.get(program.file_name()) {
            self.identity.add_variables(&set.variables);
        }
        self
    }

    pub fn identify(
        compiler: &'static Compiler,
        program: &Path,
        settings: &Settings,
        hasher: &FileHasher,
    ) -> Result<Self, ToolchainError> {
        let (environment, limits) = (&Environment::Own, settings.limits());
        let probe =
            Probe { compiler, program: as_bytes(program), extra_parts: &[], environment, limits };
        let mut identity = identify(&probe, &settings.places().private, hasher)?;
        let toolchain = &mut identity.toolchain;
        toolchain.digest_without_runtime =
            settings.ignores_runtime.then(|| digest_without_runtime(toolchain));
        Ok(Self { compiler, identity })
    }

    pub fn launch(&self) -> Launch {
        let toolchain = Some(self.identity.toolchain.clone().into());
        Launch { compiler: self.compiler.name().into(), toolchain }
    }

    pub fn job(
        &self,
        args: Vec<BString>,
        invocation: Invocation,
        working_folder: &[u8],
    ) -> Result<Job, Uncacheable> {
        let toolchain = self.identity.toolchain.clone();
        Job::new(self.compiler, args, invocation, working_folder.into(), toolchain)
    }

    /// Runs the compiler in this process's surroundings.
    pub fn record(
        &self,
        job: &Job,
        fork_server: Option<&[u8]>,
        layout: Layout,
        limits: Limits,
        hasher: &FileHasher,
    ) -> Result<(Run, Report), RecordError> {
        self.recorder(layout, hasher).record(job, fork_server, limits)
    }

    pub fn recorder<'a>(&'a self, layout: Layout, hasher: &'a FileHasher) -> SeccompRecorder<'a> {
        let environment = &Environment::Own;
        SeccompRecorder { identity: &self.identity, hasher, layout, environment, steps: None }
    }
}

/// What the statistics and the journal are to say of a command that runs unchanged.
pub fn uncached<'a>(
    program: &Path,
    args: impl Iterator<Item = &'a [u8]>,
    count: Count,
) -> UncacheableCall {
    let Count::Uncacheable { reason } = count else {
        return UncacheableCall { is_repeat: true, ..UncacheableCall::default() };
    };
    let here = std::env::current_dir().unwrap_or_default();
    let paths = args.filter(|word| !word.starts_with(b"-"));
    let call = Miss {
        compiler: program.file_name().unwrap_or_default().to_string_lossy().into(),
        working_folder: here.to_string_lossy().into(),
        sources: paths.map(|path| absolute(as_bytes(&here), path)).collect(),
        causes: vec![reason.clone()],
        ..Miss::default()
    };
    UncacheableCall { reason, call: Some(call.into()), is_repeat: false }
}
