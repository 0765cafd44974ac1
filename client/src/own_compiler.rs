//! The user's own compiler, as the launcher and a batch both see it.

use crate::fallback::{Count, NoResult};
use crate::program::Program;
use bstr::BString;
use shadercache_compilers::compilers::exec;
use shadercache_engine::{RecordError, Recorder};
use shadercache_key::Job;
use shadercache_key::explain::absolute;
use shadercache_model::{Compiler, Invocation, Limits, Miss, NotStored, Report, Run, Uncacheable};
use shadercache_observe::{
    Environment, FileHasher, Identity, OutputClaims, PortableRecorder, Probe, SeccompRecorder,
    StepRunner, ToolchainError, identify, identify_untraced, record_injected, tracing_refusal,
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
            Some(_) if settings.never_traces => Err(NotStored::Unsure("this program").into()),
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
        let probe = own_probe(compiler, as_bytes(program), settings.limits());
        let identify = if settings.never_traces { identify_untraced } else { identify };
        let mut identity = identify(&probe, &settings.places().private, hasher)?;
        identity.toolchain.digest_without_runtime =
            settings.ignores_runtime.then(|| identity.digest_without_runtime());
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

    /// Runs the compiler in this process's surroundings, under the recorder that fits them.
    #[inline(never)]
    pub fn record(
        &self,
        job: &Job,
        fork_server: Option<&[u8]>,
        layout: Layout,
        limits: Limits,
        hasher: &FileHasher,
        steps: Option<StepRunner>,
    ) -> Result<(Run, Report), RecordError> {
        let limits = self.limits(limits);
        if let Some(recorded) = record_injected(&self.identity, hasher, layout, job, limits) {
            return recorded;
        }
        let portably = |identity: &Identity| {
            PortableRecorder { identity, hasher, layout }.record(job, None, limits)
        };
        if !self.identity.is_traced {
            return portably(&self.identity);
        }
        let tracer = SeccompRecorder { steps, ..self.tracer(layout, hasher) };
        match tracer.record(job, fork_server, limits) {
            // The toolchain's note is from a time or a process that was allowed to trace.
            Err(RecordError::System(error)) if tracing_refusal().is_some() => {
                let probe = own_probe(self.compiler, &job.toolchain.program, limits);
                let untraced = identify_untraced(&probe, hasher.notes(), hasher);
                portably(&untraced.map_err(|_| error)?)
            }
            recorded => recorded,
        }
    }

    /// What holds for a compile with this compiler.
    pub fn limits(&self, set: Limits) -> Limits {
        if self.compiler.is_heavy { set.for_heavy_compile() } else { set }
    }

    pub fn tracer<'a>(&'a self, layout: Layout, hasher: &'a FileHasher) -> SeccompRecorder<'a> {
        let environment = &Environment::Own;
        SeccompRecorder { identity: &self.identity, hasher, layout, environment, steps: None }
    }

    /// Hold these while writing a hit. The portable recorder reads outputs from their places, and
    /// must not take this one for its compiler's.
    pub fn claim_outputs(
        &self,
        invocation: &Invocation,
        hasher: &FileHasher,
    ) -> Option<OutputClaims> {
        (!self.identity.is_traced).then(|| OutputClaims::take(invocation, hasher))
    }
}

fn own_probe<'a>(compiler: &'static Compiler, program: &'a [u8], limits: Limits) -> Probe<'a> {
    Probe { compiler, program, extra_parts: &[], environment: &Environment::Own, limits }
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
