//! The user's own compiler, as the launcher and a batch both see it.

use crate::answerer::Files;
use crate::fallback::NoResult;
use crate::program::Program;
use crate::session;
use bstr::BString;
use shadercache_compilers::compilers::exec;
use shadercache_engine::{RecordError, Recorder};
use shadercache_key::Job;
use shadercache_model::{
    Addressee, CompileRequest, Compiler, Invocation, Limits, NotStored, Report, Run, Uncacheable,
};
use shadercache_observe::{
    Environment, FileHasher, Identity, OutputClaims, PortableRecorder, Probe, SeccompRecorder,
    StepRunner, ToolchainError, identify, identify_untraced, record_injected, tracing_refusal,
};
use shadercache_platform::as_bytes;
use shadercache_platform::streams::Layout;
use shadercache_settings::{ProgramSettings, Settings};
use std::path::Path;
use std::sync::Arc;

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

    /// `invocation` is what `args` mean, so the daemon need not read them again.
    pub fn request(
        &self,
        args: &[BString],
        invocation: &Arc<Invocation>,
        settings: &Settings,
        files: &impl Files,
    ) -> Result<CompileRequest, NoResult> {
        let addressee = Addressee::Compiler {
            name: self.compiler.name().into(),
            toolchain: self.identity.toolchain.clone(),
            invocation: Some(invocation.clone()),
        };
        session::request(addressee, args.to_vec(), invocation, settings, files)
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
