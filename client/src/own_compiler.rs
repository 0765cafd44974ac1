//! The user's own compiler, as the launcher and a batch both see it.

use bstr::BString;
use shadercache_key::Job;
use shadercache_key::explain::absolute;
use shadercache_model::Miss;
use shadercache_model::{Compiler, Invocation, Uncacheable};
use shadercache_observe::{Environment, FileHasher, Identity, Probe, ToolchainError, identify};
use shadercache_platform::as_bytes;
use shadercache_proto::{Launch, UncacheableCall};
use shadercache_settings::Settings;
use std::path::Path;

pub const UNKNOWN: &str = "not a known compiler";

pub struct OwnCompiler {
    pub compiler: &'static Compiler,
    pub identity: Identity,
}

pub fn kind_of(program: &Path) -> Option<&'static Compiler> {
    shadercache_compilers::named(program.file_name()?.to_str()?)
}

impl OwnCompiler {
    pub fn identify(
        compiler: &'static Compiler,
        program: &Path,
        settings: &Settings,
        hasher: &FileHasher,
    ) -> Result<Self, ToolchainError> {
        let (environment, limits) = (&Environment::Own, settings.limits());
        let probe =
            Probe { compiler, program: as_bytes(program), extra_parts: &[], environment, limits };
        Ok(Self { compiler, identity: identify(&probe, &settings.places().private, hasher)? })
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
}

/// What the statistics and the journal are to say of a command that runs unchanged.
pub fn uncached<'a>(
    program: &Path,
    args: impl Iterator<Item = &'a [u8]>,
    reason: String,
) -> UncacheableCall {
    let here = std::env::current_dir().unwrap_or_default();
    let paths = args.filter(|word| !word.starts_with(b"-"));
    let call = Miss {
        compiler: program.file_name().unwrap_or_default().to_string_lossy().into(),
        working_folder: here.to_string_lossy().into(),
        sources: paths.map(|path| absolute(as_bytes(&here), path)).collect(),
        causes: vec![reason.clone()],
        ..Miss::default()
    };
    UncacheableCall { reason, call: Some(call.into()) }
}
