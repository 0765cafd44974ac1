//! LLVM's tools, started ahead of their next job.
//!
//! Loading LLVM takes clang longer than compiling most kernels, and it cannot be kept resident, as
//! it does not use C's streams. So each run starts the process for the next one, confined as usual,
//! with a response file as its only argument. It waits where it asks for that file.

use bstr::{BString, ByteSlice};
use bytes::Bytes;
use parking_lot::Mutex;
use shadercache_pipeline::scratch;
use shadercache_proto::{Kind, LimitExceeded, Limits, Question, State, SuppliedFile, Toolchain};
use shadercache_run::{Ran, RunError, Runner, Sources, Task, Tool};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, TryRecvError, channel};
use std::time::{Duration, Instant};

/// How long a process waits for a job.
const PATIENCE: Duration = Duration::from_secs(10);
const WATCH_INTERVAL: Duration = Duration::from_millis(50);
const ARGUMENTS: &str = "arguments";

pub struct Spares {
    runner: Arc<Runner>,
    waiting: Mutex<Vec<Spare>>,
}

enum Message {
    Asks(Question),
    Ended(Result<Ran, RunError>),
}

struct Spare {
    toolchain: Toolchain,
    limits: Limits,
    started: Instant,
    messages: Receiver<Message>,
    answers: Sender<SuppliedFile>,
}

impl Spares {
    pub fn new(notes: &Path) -> Self {
        Self { runner: Arc::new(Runner::new(notes, 1)), waiting: Mutex::default() }
    }

    /// For a tool that reads LLVM's response files. `None` if no process was waiting.
    pub fn run(&self, task: Task, sources: &mut dyn Sources) -> Option<Result<Ran, RunError>> {
        // Not every release reads an empty word back.
        if task.tool.toolchain().scripted || task.args.iter().any(|arg| arg.is_empty()) {
            return None;
        }
        let spare = {
            let mut waiting = self.waiting.lock();
            waiting.retain(|spare| spare.started.elapsed() < PATIENCE);
            let fits = |spare: &Spare| {
                spare.toolchain == *task.tool.toolchain() && spare.limits == task.limits
            };
            let spare = waiting.iter().position(fits).map(|index| waiting.remove(index));
            waiting.extend(self.start(task.tool.clone(), task.limits));
            spare
        };
        match spare?.serve(task, sources) {
            // It gave up waiting just now.
            Err(RunError::Withdrawn) if !sources.is_withdrawn() => None,
            ran => Some(ran),
        }
    }

    fn start(&self, tool: Tool, limits: Limits) -> Option<Spare> {
        let ((tell, messages), (answers, hear)) = (channel(), channel());
        let spare = Spare {
            toolchain: tool.toolchain().clone(),
            limits,
            started: Instant::now(),
            messages,
            answers,
        };
        let runner = self.runner.clone();
        let run = move || {
            // The job's own time is watched by `serve`.
            let compile_millis =
                limits.compile_millis.saturating_add(2 * PATIENCE.as_millis() as u64);
            let args = [format!("@{}", scratch(ARGUMENTS)).into()];
            let task = Task {
                tool: &tool,
                args: &args,
                class: &[],
                limits: Limits { compile_millis, ..limits },
            };
            let ran = runner.run_confined(task, &mut Relay { tell: &tell, hear, has_job: false });
            // Perhaps no job came.
            let _ = tell.send(Message::Ended(ran));
        };
        std::thread::Builder::new().name("spare".into()).spawn(run).ok().map(|_| spare)
    }
}

impl Spare {
    fn serve(self, task: Task, sources: &mut dyn Sources) -> Result<Ran, RunError> {
        let (started, allowed) = (Instant::now(), task.limits.compile_time());
        while !sources.is_withdrawn() {
            let answer = match self.messages.recv_timeout(WATCH_INTERVAL) {
                Ok(Message::Ended(ran)) => return ran,
                _ if started.elapsed() > allowed => return Err(LimitExceeded::Time(allowed).into()),
                Ok(Message::Asks(question)) if question.path == scratch(ARGUMENTS) => {
                    let state = Some(State { identity: u64::MAX, ..State::of(Kind::File) });
                    SuppliedFile {
                        question: Some(question),
                        state,
                        content: response_file(task.args),
                    }
                }
                Ok(Message::Asks(question)) => sources.supply(&question)?,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => break,
            };
            self.answers.send(answer).map_err(|_| RunError::Withdrawn)?;
        }
        Err(RunError::Withdrawn)
    }
}

fn response_file(args: &[BString]) -> Bytes {
    let quoted = |arg: &BString| {
        [b"\"", &arg.replace("\\", "\\\\").replace("\"", "\\\"")[..], b"\"\n"].concat()
    };
    args.iter().flat_map(quoted).collect()
}

/// Passes a waiting process's questions on to whoever gives it a job.
struct Relay<'a> {
    tell: &'a Sender<Message>,
    hear: Receiver<SuppliedFile>,
    has_job: bool,
}

impl Sources for Relay<'_> {
    fn supply(&mut self, question: &Question) -> Result<SuppliedFile, RunError> {
        if !self.has_job && question.path != scratch(ARGUMENTS) {
            // The loader is still searching.
            return Ok(SuppliedFile {
                state: Some(State::of(Kind::Absent)),
                ..SuppliedFile::default()
            });
        }
        self.tell.send(Message::Asks(question.clone())).map_err(|_| RunError::Withdrawn)?;
        let wait =
            if std::mem::replace(&mut self.has_job, true) { Duration::MAX } else { PATIENCE };
        self.hear.recv_timeout(wait).map_err(|_| RunError::Withdrawn)
    }

    /// Answers come only when asked for, so none is lost here.
    fn is_withdrawn(&self) -> bool {
        matches!(self.hear.try_recv(), Err(TryRecvError::Disconnected))
    }
}
