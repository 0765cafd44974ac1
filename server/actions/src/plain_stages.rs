//! Runs the calls of a pipeline as plain subprocesses, where they cannot run in a sandbox.
//!
//! A private temporary folder takes the place of [`SCRATCH`]. Its name is kept out of the results,
//! so that they have the same bytes as elsewhere. The portable recorder finds what a front end reads.

use crate::stage_runner::SHADOWS;
use crate::tools::ToolSet;
use crate::workers::request_error;
use bstr::{BStr, BString, ByteSlice};
use bytes::Bytes;
use parking_lot::Mutex;
use shadercache_engine::CancellationToken;
use shadercache_model::{
    AccessKind, FileKind, FileQuery, FileState, Limits, NotStored, Observation, OutputFile,
    RequestError, Run, Variable, holds, resolved,
};
use shadercache_observe::{Environment, FileHasher, Inputs, Start, Subject};
use shadercache_pipeline::{Call, Fault, Input, SCRATCH, StageRunner, Tool};
use shadercache_platform::{as_bytes, as_native, as_path};
use shadercache_run::{RunError, Sources, Subprocess};
use std::path::{Path, PathBuf};
use std::{fs, io};
use tempfile::TempDir;

/// For one build, whose calls run one after another.
pub(crate) struct PlainStages<'a> {
    tools: &'a ToolSet,
    /// The caller's, if the front end is to see its files.
    working_folder: Option<&'a Path>,
    limits: Limits,
    withdrawn: &'a CancellationToken,
    user_files: Mutex<&'a mut (dyn Sources + Send)>,
    hasher: FileHasher,
    temporary: TempDir,
    /// It has one name for all calls, as a precompiled header remembers where it was made.
    scratch: PathBuf,
    /// The first thing that kept a tool from running to its end.
    error: Mutex<Option<RequestError>>,
    /// The first reason not to store the result.
    problem: Mutex<Option<NotStored>>,
}

impl<'a> PlainStages<'a> {
    /// The temporary folder is made in `private_folder`, as the daemon has no `TMPDIR`.
    pub fn new(
        private_folder: &Path,
        tools: &'a ToolSet,
        working_folder: Option<&'a Path>,
        limits: Limits,
        withdrawn: &'a CancellationToken,
        user_files: &'a mut (dyn Sources + Send),
    ) -> io::Result<Self> {
        let temporary = tempfile::Builder::new().prefix("build-").tempdir_in(private_folder)?;
        let scratch = temporary.path().canonicalize()?.join("scratch");
        let (user_files, hasher) = (Mutex::new(user_files), FileHasher::new(private_folder));
        let (error, problem) = Default::default();
        Ok(Self {
            tools,
            working_folder,
            limits,
            withdrawn,
            user_files,
            hasher,
            temporary,
            scratch,
            error,
            problem,
        })
    }

    /// An error says nothing of the user's source.
    pub fn finish(self) -> Result<Option<NotStored>, RequestError> {
        self.error.into_inner().map_or(Ok(self.problem.into_inner()), Err)
    }

    fn run(&self, call: &Call, is_front_end: bool) -> Result<Run, Fault> {
        self.try_run(call, is_front_end).map_err(|error| self.fault(call.tool.name(), error))
    }

    fn fault(&self, what: &str, error: RunError) -> Fault {
        let error = request_error(what, error);
        self.error.lock().get_or_insert(error.clone());
        Fault::NotRun(error)
    }

    fn try_run(&self, call: &Call, is_front_end: bool) -> Result<Run, RunError> {
        self.write_inputs(call)?;
        let working_folder = self.working_folder.filter(|_| is_front_end).unwrap_or(&self.scratch);
        let (program, args) = (self.path_of(call.tool)?, &self.args(call));
        let start = |Start { args, variable, .. }: Start| {
            let mut variables = self.tools.variables(call.tool);
            variables.extend(variable.map(|(name, path)| Variable {
                name: name.into(),
                value: Bytes::copy_from_slice(as_bytes(path)),
            }));
            let (temporary_folder, limits) = (self.temporary.path(), self.limits);
            Subprocess { program, args, variables, working_folder, temporary_folder, limits }
                .run(|| self.withdrawn.is_cancelled())
        };
        // Metal's later stages include headers of its own.
        let run = if is_front_end || call.tool == Tool::Metal {
            let compiler = call.tool.compiler();
            let subject = Subject {
                compiler,
                program: as_bytes(program),
                args,
                invocation: &(compiler.parse)(args).unwrap_or_default(),
                working_folder: as_bytes(working_folder),
                environment: &Environment::Only(self.tools.variables(call.tool)),
                hasher: &self.hasher,
                limits: self.limits,
                is_installed: &|_| false,
                mentions_in: &|_| Default::default(),
            };
            let (run, inputs) = subject.observe(start)?;
            self.note(inputs, as_bytes(working_folder))?;
            run
        } else {
            start(Start { args, variable: None, is_compile: true })?
        };
        let files = (0..).zip(&call.outputs).filter_map(|(output, name)| {
            let content = Bytes::from(fs::read(self.scratch.join(name)).ok()?);
            // Offsets in a binary would not survive a name of another length.
            let content = if content.contains(&0) { content } else { self.respelled(&content) };
            Some(OutputFile { output, content, ..OutputFile::default() })
        });
        Ok(Run {
            status: run.status,
            stdout: self.respelled(&run.stdout),
            stderr: self.respelled(&run.stderr),
            files: files.collect(),
        })
    }

    /// Puts the same queries to the caller, whose answers make the manifest entry. A harness has
    /// no files, so there any that was found is a difference.
    fn note(&self, inputs: Inputs, working_folder: &[u8]) -> Result<(), RunError> {
        let mut problem = inputs.problem;
        for Observation { query, state } in inputs.observations {
            if holds(as_bytes(&self.scratch), &resolved(working_folder, &query.path)) {
                continue;
            }
            let mut supplied = FileState::default();
            if !SHADOWS.contains(&&query.path[..]) {
                supplied = self.user_files.lock().supply(&query)?.state;
            }
            if (supplied.kind, supplied.digest) != (state.kind, state.digest) {
                problem.get_or_insert(match supplied.kind {
                    FileKind::Absent => NotStored::Unsure("a file that a sandbox would hide"),
                    _ => NotStored::Changed,
                });
            }
        }
        let mut first = self.problem.lock();
        *first = first.take().or(problem);
        Ok(())
    }

    /// Nothing of an earlier call is left beside them.
    fn write_inputs(&self, call: &Call) -> io::Result<()> {
        if self.scratch.exists() {
            fs::remove_dir_all(&self.scratch)?;
        }
        fs::create_dir(&self.scratch)?;
        for (name, input) in &call.inputs {
            let path = self.scratch.join(name);
            fs::create_dir_all(path.parent().unwrap_or(&self.scratch))?;
            match input {
                Input::Bytes(content) => fs::write(path, content)?,
                Input::Installed(tool) => fs::write(path, fs::read(self.path_of(*tool)?)?)?,
            }
        }
        Ok(())
    }

    fn args(&self, call: &Call) -> Vec<BString> {
        let scratch = as_native(as_bytes(&self.scratch));
        let moved = |arg: &BString| match arg.strip_prefix(SCRATCH.as_bytes()) {
            Some(name @ [b'/', ..]) => [scratch, name].concat().into(),
            _ => arg.clone(),
        };
        let mut args = Vec::from_iter(call.args.iter().map(moved));
        if matches!(call.tool, Tool::Clang | Tool::SpirClang) {
            let mapping =
                |flag: &str| bstr::join("=", [flag.as_bytes(), scratch, SCRATCH.as_bytes()]);
            args.extend(
                ["-fdebug-prefix-map", "-fmacro-prefix-map"].map(mapping).map(BString::from),
            );
        }
        args
    }

    fn respelled(&self, text: &[u8]) -> Bytes {
        text.replace(as_native(as_bytes(&self.scratch)), SCRATCH).into()
    }

    fn path_of(&self, tool: Tool) -> io::Result<&Path> {
        let file = self.tools.files(tool).first();
        file.map(|file| as_path(file)).ok_or(io::ErrorKind::NotFound.into())
    }
}

impl StageRunner for PlainStages<'_> {
    fn front_end(&self, call: &Call) -> Result<Run, Fault> {
        self.run(call, true)
    }

    fn stage(&self, call: &Call) -> Result<Run, Fault> {
        self.run(call, false)
    }

    fn read(&self, path: &BStr) -> Result<Bytes, Fault> {
        let file = self.user_files.lock().supply(&FileQuery::new(AccessKind::Content, path));
        let file = file.map_err(|error| self.fault(&path.to_string(), error))?;
        let is_file = file.state.kind == FileKind::File;
        is_file.then_some(file.content).ok_or_else(|| Fault::Unreadable(path.into()))
    }
}
