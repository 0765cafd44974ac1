//! The sockets to one daemon. A call borrows one and drives its session on its own thread.

use super::request::Error;
use super::stop::Stop;
use crate::answerer::Files;
use crate::direct::{self, Socket};
use crate::fallback::NoResult;
use crate::foresight::Foresight;
use crate::session::{self, Reply};
use crate::start::{self, StartLock};
use parking_lot::Mutex;
use shadercache_model::{Begin, Outcome, RequestError};
use shadercache_platform::local_socket::Stream;
use shadercache_settings::Settings;
use std::sync::Arc;

pub struct Sockets {
    pub settings: Settings,
    /// Whether to start the daemon if none runs.
    pub may_start: bool,
    idle: Mutex<Vec<Arc<Stream>>>,
    foresight: Arc<Foresight>,
}

impl Sockets {
    pub fn new(settings: Settings, may_start: bool) -> Self {
        Self { settings, may_start, idle: Mutex::default(), foresight: Arc::default() }
    }

    /// If the daemon has gone or makes way, the request is repeated once, with the next one.
    pub fn request(
        &self,
        begin: impl Fn(&Settings) -> Result<Begin, NoResult>,
        files: &impl Files,
        stop: &Stop,
    ) -> Result<Result<Outcome, NoResult>, Error> {
        use RequestError::{Timeout, Unavailable, Unsupported};
        let mut idle = self.idle.lock().pop();
        let mut reserved = None;
        let mut is_first_try = true;
        loop {
            let is_new = idle.is_none();
            let stream = match idle.take().map_or_else(|| self.connect(reserved.take()), Ok) {
                Ok(stream) => stream,
                Err(why) => return Ok(Err(why)),
            };
            stop.wait_on(Some(stream.clone()))?;
            let mut socket = Socket::over(&self.settings, stream.clone(), is_new, stop.deadline);
            socket.foresight = Some(self.foresight.clone());
            let ending = socket.ending.clone();
            let compares_conditions = is_new && is_first_try && self.may_start;
            let reply = begin(&self.settings).and_then(|begin| {
                let begin = Begin { keep_open: true, compares_conditions, ..begin };
                direct::block_on(session::run(socket, begin, files))
            });
            stop.wait_on(None)?;
            return Ok(match reply {
                Ok(Reply::Outcome(outcome)) => {
                    self.idle.lock().push(stream);
                    Ok(outcome)
                }
                Ok(Reply::Lease(_)) => {
                    Err(Unsupported("the daemon is older than this library".into()).into())
                }
                Err(_) if ending.is_silent.get() => {
                    Err(NoResult::unreachable("the daemon does not answer"))
                }
                Err(NoResult::Request(Unavailable(_) | Timeout(_))) if is_first_try => {
                    is_first_try = false;
                    reserved = ending.start_lock.take();
                    continue;
                }
                Err(why) => Err(why),
            });
        }
    }

    fn connect(&self, reserved: Option<StartLock>) -> Result<Arc<Stream>, NoResult> {
        let stream = if self.may_start {
            start::connect(&self.settings, reserved).map(Some)
        } else {
            start::connect_to_running(&self.settings.places())
        };
        let none_runs =
            || NoResult::Unreachable(format!("no daemon runs for {}", self.settings.dir.display()));
        stream.map_err(NoResult::unreachable)?.map(Arc::new).ok_or_else(none_runs)
    }
}
