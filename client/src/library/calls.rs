//! One call, from its command line to its result.
//!
//! It goes to the daemon of the cache folder, as the launcher's request would. If that daemon cannot
//! be reached, an ephemeral one compiles. What no daemon can run, the bare compiler does.

use super::call_files::CallFiles;
use super::programs::{KnownProgram, KnownPrograms};
use super::request::{Compiled, Error, Request};
use super::scratch::BareRun;
use crate::Connection;
use crate::daemons::ephemeral_settings;
use crate::direct::{self, Direct, IdleSockets};
use crate::ephemeral_folder::EphemeralFolder;
use crate::fallback::{Count, NoResult, not_cached};
use crate::own_compiler::OwnCompiler;
use crate::session::{self, Daemon, Reply, broken_off};
use crate::stop::Stop;
use crate::{response_files, uncached};
use bstr::{BString, ByteSlice};
use parking_lot::Mutex;
use shadercache_model::{
    AccessKind, Begin, CompileRequest, Invocation, Outcome, RequestError, file_name, split_command,
};
use shadercache_platform::as_bytes;
use shadercache_settings::Settings;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// After the daemon could not be reached, calls go past it for this long.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub struct Calls {
    programs: KnownPrograms,
    cache: Endpoint,
    outage: Mutex<Option<(Instant, NoResult)>>,
    ephemeral: OnceLock<Option<Endpoint>>,
    ephemeral_folder: EphemeralFolder,
}

/// One daemon, and the open sockets to it.
struct Endpoint {
    settings: Settings,
    /// Whether to start the daemon if none runs.
    may_start: bool,
    idle: IdleSockets,
}

impl Endpoint {
    fn new(settings: Settings, may_start: bool) -> Self {
        Self { settings, may_start, idle: IdleSockets::default() }
    }

    fn request(
        &self,
        begin: impl Fn(&Settings) -> Result<Begin, NoResult>,
        files: &CallFiles,
        stop: &Stop,
    ) -> Result<Result<Outcome, NoResult>, Error> {
        let daemon = Direct::unopened(&self.settings, self.may_start).sharing(&self.idle, stop);
        let reply = direct::block_on(daemon.request(|| begin(&self.settings), files));
        stop.check()?;
        Ok(reply.and_then(|reply| match reply {
            Reply::Outcome(outcome) => Ok(outcome),
            Reply::Lease(_) => Err(broken_off().into()),
        }))
    }
}

/// A command line that is understood.
struct Parsed<'a> {
    own: &'a OwnCompiler,
    args: Vec<BString>,
    invocation: Arc<Invocation>,
}

impl Calls {
    pub fn new(settings: Settings, may_start: bool) -> Self {
        if may_start && !settings.disable {
            // The first call identifies its compiler before it connects, and leaves a note there.
            let _ = settings.places().prepare();
        }
        Self {
            programs: KnownPrograms::default(),
            cache: Endpoint::new(settings, may_start),
            outage: Mutex::default(),
            ephemeral: OnceLock::new(),
            ephemeral_folder: EphemeralFolder::default(),
        }
    }

    pub fn compile(&self, request: &Request, stop: &Stop) -> Result<Compiled, Error> {
        stop.check()?;
        let (name, args) = split_command(&request.command)?;
        let program = &*self.programs.get(name, &self.cache.settings)?;
        let mut files = CallFiles::new(request, program)?;
        let parsed = self.parse(program, args, &files);
        if let Ok(Parsed { invocation, .. }) = &parsed {
            files.view.learn(invocation)?;
        }
        let limits = self.cache.settings.limits();
        let bare = BareRun {
            program: &program.found.path,
            args: parsed.as_ref().map_or(args, |parsed| &parsed.args),
            invocation: parsed.as_ref().ok().map(|parsed| &*parsed.invocation),
            files: &files,
            limits,
            stop,
        };
        let through_daemon = match &parsed {
            Ok(parsed) => self.through_daemon(request, parsed, &files, stop)?,
            Err(why) => Err(why.clone()),
        };
        let compiled = match through_daemon {
            Ok(compiled) if is_unexplained_failure(&compiled) => {
                bare.run().ok().filter(|bare| bare.status == 0).unwrap_or(compiled)
            }
            Ok(compiled) => compiled,
            Err(NoResult::UnreadableSource(path)) => {
                files.read(&path, limits)?;
                return Err(Error::Invalid(format!("{path} is not among the files")));
            }
            Err(NoResult::Request(
                RequestError::TooLarge(limit) | RequestError::Runaway(limit),
            )) => {
                return Err(Error::Invalid(limit));
            }
            Err(why) => {
                self.count(&why, program, args);
                Compiled { notice: not_cached(&why), ..bare.run()? }
            }
        };
        Ok(Compiled {
            program: as_bytes(&program.found.path).into(),
            toolchain_digest: program.own.as_ref().ok().map(|own| own.identity.toolchain.digest),
            ..compiled
        })
    }

    fn parse<'a>(
        &self,
        program: &'a KnownProgram,
        args: &[BString],
        files: &CallFiles,
    ) -> Result<Parsed<'a>, NoResult> {
        let own = program.own.as_ref().map_err(NoResult::clone)?;
        let read = |path: &[u8]| Some(files.read(path, self.cache.settings.limits()).ok()??.into());
        let args = response_files::expand(own.compiler, args.iter().map(|arg| &arg[..]), read)?;
        Ok(Parsed { own, invocation: (own.compiler.parse)(&args)?.into(), args })
    }

    fn through_daemon(
        &self,
        request: &Request,
        parsed: &Parsed,
        files: &CallFiles,
        stop: &Stop,
    ) -> Result<Result<Compiled, NoResult>, Error> {
        let begin = |settings: &Settings| {
            let Parsed { own, args, invocation } = parsed;
            let compile = own.request(args, invocation, settings, files)?;
            let compile = CompileRequest { lists_inputs: true, is_in_memory: true, ..compile };
            Ok(Begin { priority: request.priority, ..session::begin(compile, settings) })
        };
        let outage = self.outage.lock().clone().filter(|(at, _)| at.elapsed() < RETRY_INTERVAL);
        let why = match outage {
            Some((_, why)) => why,
            None => match self.cache.request(begin, files, stop)? {
                Err(why) if why.is_worth_repeating() => why,
                Err(why @ (NoResult::Unreachable(_) | NoResult::Silent)) => {
                    self.outage.lock().insert((Instant::now(), why)).1.clone()
                }
                outcome => return Ok(outcome.and_then(|it| result(it, &parsed.invocation, files))),
            },
        };
        let Some(ephemeral) = self.ephemeral() else { return Ok(Err(why)) };
        Ok(match ephemeral.request(begin, files, stop)? {
            Ok(outcome) => {
                let outcome = Outcome { hit: false, notice: not_cached(&why), ..outcome };
                result(outcome, &parsed.invocation, files)
            }
            Err(other) if other.is_mistake() || other.is_limit() => Err(other),
            Err(_) => Err(why),
        })
    }

    fn ephemeral(&self) -> Option<&Endpoint> {
        let open = || {
            let own = &self.cache.settings;
            let folder = self.cache.may_start.then(|| self.ephemeral_folder.get().ok())??;
            let mut settings = ephemeral_settings(own, folder.path());
            settings.preferences.limits = own.preferences.limits;
            Some(Endpoint::new(settings, true))
        };
        self.ephemeral.get_or_init(open).as_ref()
    }

    /// What the daemon has tried to compile is counted as a miss already.
    fn count(&self, why: &NoResult, program: &KnownProgram, args: &[BString]) {
        let NoResult::Uncacheable(reason) = why else { return };
        let count = Count::Uncacheable { reason: reason.clone() };
        let send = async {
            if let Ok(Some(connection)) =
                Connection::to_running(&self.cache.settings.places()).await
            {
                uncached::count(&connection, count, &program.found.path, args).await;
            }
        };
        // The caller's thread may belong to a runtime of its own.
        std::thread::scope(|scope| {
            drop(
                std::thread::Builder::new().spawn_scoped(scope, || crate::runtime::block_on(send)),
            );
        });
    }
}

/// A compiler names the file that it rejects. Otherwise the sandbox may be at fault, in which it
/// can start no other program.
fn is_unexplained_failure(compiled: &Compiled) -> bool {
    let is_named =
        |name: &[u8]| compiled.stderr.contains_str(name) || compiled.stdout.contains_str(name);
    compiled.status != 0 && !compiled.inputs.iter().any(|path| is_named(file_name(path)))
}

fn result(
    outcome: Outcome,
    invocation: &Invocation,
    files: &CallFiles,
) -> Result<Compiled, NoResult> {
    let run = outcome.run.ok_or_else(broken_off)?;
    let mut outputs = invocation.with_paths(run.files).ok_or(NoResult::Undeliverable)?;
    outputs.sort();
    let read = outcome.inputs.iter().filter(|query| query.access == AccessKind::Content);
    Ok(Compiled {
        status: run.status,
        hit: outcome.hit,
        stdout: run.stdout,
        stderr: run.stderr,
        outputs,
        inputs: files.names(read.map(|query| &query.path)),
        notice: outcome.notice,
        ..Compiled::default()
    })
}
