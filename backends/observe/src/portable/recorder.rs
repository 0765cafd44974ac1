//! Runs the user's own compiler as a plain child process, and reports what it must have read.

use super::inputs::{Start, Subject};
use super::outputs::Outputs;
use crate::environment::Environment;
use crate::hasher::FileHasher;
use crate::identity::Identity;
use crate::recording::{defer, refuse_pipe, refuse_terminal, spare_sleeper};
use crate::watchdog::Watchdog;
use bytes::Bytes;
use shadercache_engine::{RecordError, Recorder};
use shadercache_key::Job;
use shadercache_model::{LimitExceeded, Limits, NotStored, Report, Run};
use shadercache_platform::held_input::HeldInput;
use shadercache_platform::process::{TiedChild, keep_status, shell_status, signal_of};
use shadercache_platform::program::recording_variables;
use shadercache_platform::streams::Layout;
use shadercache_platform::{as_path, interruption};
use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::time::Instant;

/// Learns a compile's files from the compiler's depfile and its search rules.
pub struct PortableRecorder<'a> {
    /// One that [`crate::identify_untraced`] gave.
    pub identity: &'a Identity,
    pub hasher: &'a FileHasher,
    /// It cannot stand in for a terminal.
    pub layout: Layout,
}

impl Recorder for PortableRecorder<'_> {
    fn record(
        &self,
        job: &Job,
        _: Option<&[u8]>,
        limits: Limits,
    ) -> Result<(Run, Report), RecordError> {
        refuse_terminal(self.layout)?;
        let is_output = |path: &[u8]| job.invocation.outputs.iter().any(|it| it.path == path);
        job.args.iter().filter(|word| !is_output(word)).try_for_each(|word| refuse_pipe(word))?;
        let _until_tidied = defer()?;
        let subject = Subject {
            compiler: job.compiler,
            program: &job.toolchain.program,
            args: &job.args,
            invocation: &job.invocation,
            working_folder: &job.working_folder,
            environment: &Environment::Own,
            hasher: self.hasher,
            limits,
            is_installed: &|path| job.is_installed(path),
            mentions_in: &|text| job.mentions_in(text),
        };
        let mut report = Report::default();
        let mut written = Ok(Vec::new());
        let observed = subject.observe(|start| {
            if !start.is_compile {
                return self.run(job, &start, limits).map(|(run, _)| run);
            }
            let (outputs, started) = (Outputs::before(job, self.hasher), Instant::now());
            let (run, signal) = self.run(job, &start, limits)?;
            written = outputs.read(limits.result_bytes);
            report.compile_micros = started.elapsed().as_micros() as u64;
            report.signal = signal;
            Ok(run)
        });
        // The bare compiler may have to run after all.
        HeldInput::if_held().map_or(Ok(()), HeldInput::rewind)?;
        let (mut run, inputs) = observed.map_err(spare_sleeper)?;
        let unwritten = written.map(|files| run.files = files).err();
        let too_large = (run.size() as u64 > limits.result_bytes)
            .then_some(NotStored::TooLarge(LimitExceeded::Result(limits.result_bytes)));
        let changed = || (!self.identity.still_holds(self.hasher)).then_some(NotStored::Changed);
        let problem = too_large.or(inputs.problem).or(unwritten).or_else(changed);
        // A key of another recorder's does not cover all that this one takes for a part.
        if self.identity.toolchain.digest != job.toolchain.digest {
            report.observations.extend(self.identity.observations());
        }
        report.observations.extend(inputs.observations);
        report.mentions_paths = inputs.mentions.paths;
        report.run = (run.status == 0 && problem.is_none()).then(|| run.clone());
        report.not_stored = problem.filter(|_| run.status == 0);
        Ok((run, report))
    }
}

impl PortableRecorder<'_> {
    /// Also returns the signal of which the compiler died.
    fn run(
        &self,
        job: &Job,
        start: &Start,
        limits: Limits,
    ) -> Result<(Run, Option<i32>), RecordError> {
        let program = as_path(&job.toolchain.program);
        let mut command = Command::new(program);
        command.args(start.args.iter().map(|arg| as_path(arg)));
        let defaults = job.compiler.default_variables.iter().copied();
        command.envs(defaults.filter(|(name, _)| std::env::var_os(name).is_none()));
        command.envs(recording_variables(program)).envs(start.variable);
        if !start.is_compile {
            command.stdin(Stdio::null());
        }
        // Unlike a file, a pipe loses nothing on a full disk.
        let ((stdout, to_stdout), (stderr, to_stderr)) = (io::pipe()?, io::pipe()?);
        // If the streams are merged, all text counts as standard error.
        let to_stdout = Some(to_stdout).filter(|_| !self.layout.are_merged);
        command.stdout(to_stdout.map_or_else(|| to_stderr.try_clone(), Ok)?).stderr(to_stderr);
        keep_status(&mut command);
        let max_bytes = limits.compile_memory_bytes;
        let drain = |pipe: io::PipeReader| {
            std::thread::Builder::new().spawn(move || {
                let mut text = Vec::new();
                pipe.take(max_bytes).read_to_end(&mut text).map(|_| Bytes::from(text))
            })
        };
        let readers = [drain(stdout)?, drain(stderr)?];
        let mut child = TiedChild::spawn(&mut command)?;
        drop(command);
        let status = Watchdog::new(limits).wait(&mut child, || {
            if interruption::is_pending() { Err(RecordError::Interrupted) } else { Ok(()) }
        })?;
        if interruption::is_pending() {
            return Err(RecordError::Interrupted);
        }
        let [stdout, stderr] = readers.map(|reader| match reader.join() {
            Ok(Ok(text)) if text.len() as u64 == max_bytes => {
                Err(LimitExceeded::Memory(max_bytes).into())
            }
            Ok(text) => text.map_err(RecordError::System),
            Err(_) => Err(io::Error::other("a thread panicked").into()),
        });
        let signal = signal_of(shell_status(status)).filter(|_| status.code().is_none());
        let status = shell_status(status);
        Ok((Run { status, stdout: stdout?, stderr: stderr?, files: Vec::new() }, signal))
    }
}
