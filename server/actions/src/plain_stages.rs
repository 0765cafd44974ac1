//! Runs the calls of a pipeline as plain subprocesses, where they cannot run in a sandbox.
//!
//! A private temporary folder takes the place of [`SCRATCH`]. Its name is kept out of the results,
//! so that they have the same bytes as elsewhere.

use crate::tools::ToolSet;
use crate::workers::request_error;
use bstr::{BStr, BString, ByteSlice};
use bytes::Bytes;
use parking_lot::Mutex;
use shadercache_engine::CancellationToken;
use shadercache_model::{Limits, OutputFile, RequestError, Run};
use shadercache_pipeline::{Call, Fault, Input, SCRATCH, StageRunner, Tool};
use shadercache_platform::{as_bytes, as_native, as_path};
use shadercache_run::{RunError, Subprocess};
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
    temporary: TempDir,
    /// It has one name for all calls, as a precompiled header remembers where it was made.
    scratch: PathBuf,
    /// The first thing that kept a tool from running to its end.
    error: Mutex<Option<RequestError>>,
}

impl<'a> PlainStages<'a> {
    /// The temporary folder is made in `private_folder`, as the daemon has no `TMPDIR`.
    pub fn new(
        private_folder: &Path,
        tools: &'a ToolSet,
        working_folder: Option<&'a Path>,
        limits: Limits,
        withdrawn: &'a CancellationToken,
    ) -> io::Result<Self> {
        let temporary = tempfile::Builder::new().prefix("build-").tempdir_in(private_folder)?;
        let scratch = temporary.path().canonicalize()?.join("scratch");
        let error = Mutex::default();
        Ok(Self { tools, working_folder, limits, withdrawn, temporary, scratch, error })
    }

    /// An error says nothing of the user's source.
    pub fn finish(self) -> Result<(), RequestError> {
        self.error.into_inner().map_or(Ok(()), Err)
    }

    fn run(&self, call: &Call, working_folder: &Path) -> Result<Run, Fault> {
        self.try_run(call, working_folder).map_err(|error| {
            let error = request_error(call.tool.name(), error);
            self.error.lock().get_or_insert(error.clone());
            Fault::NotRun(error)
        })
    }

    fn try_run(&self, call: &Call, working_folder: &Path) -> Result<Run, RunError> {
        self.write_inputs(call)?;
        let subprocess = Subprocess {
            program: self.path_of(call.tool)?,
            args: &self.args(call),
            variables: self.tools.variables(call.tool),
            working_folder,
            temporary_folder: self.temporary.path(),
            limits: self.limits,
        };
        let run = subprocess.run(|| self.withdrawn.is_cancelled())?;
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
        self.run(call, self.working_folder.unwrap_or(&self.scratch))
    }

    fn stage(&self, call: &Call) -> Result<Run, Fault> {
        self.run(call, &self.scratch)
    }

    fn read(&self, path: &BStr) -> Result<Bytes, Fault> {
        let content = self.working_folder.map(|folder| fs::read(folder.join(as_path(path))));
        content.and_then(Result::ok).map(Bytes::from).ok_or_else(|| Fault::Unreadable(path.into()))
    }
}
