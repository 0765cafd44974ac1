//! RunningForkServer compilers: the user's own programs, held loaded before their `main` by `shim/park.c`.
//!
//! This suits compilers that spend their start in the dynamic loader and reach files in many ways.
//! A client has one forked, and traces the fork as it would a new process.

use crate::preload::Preloaded;
use crate::{IDLE_TIME, Tool};
use bstr::ByteSlice;
use parking_lot::Mutex;
use shadercache_model::Digest;
use shadercache_model::file_name;
use shadercache_platform::as_path;
use std::collections::HashMap;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/park.so"));

const START_TIME: Duration = Duration::from_secs(20);

pub struct RunningForkServer {
    /// The abstract name of its socket. It takes calls only from this user.
    pub address: String,
    process: Mutex<Preloaded>,
}

impl RunningForkServer {
    pub fn start(tool: &Tool) -> io::Result<Self> {
        let address = format!("shadercache-{:032x}", fastrand::u128(..));
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&address)?)?;
        let (mut news, theirs) = UnixStream::pair()?;
        let late =
            tool.compiler.fork_server.as_ref().map_or(&[][..], |parking| parking.late_libraries);
        let is_late = |path: &[u8]| late.iter().any(|name| file_name(path).starts_with_str(name));
        let parts = tool.toolchain().parts.iter().filter(|part| is_late(&part.path));
        let process = Preloaded::start(tool.toolchain(), LIBRARY, |command| {
            command.args(parts.map(|part| as_path(&part.path)));
            command.stdout(OwnedFd::from(listener)).stderr(OwnedFd::from(theirs));
        })?;
        let mut first = [b'?'];
        news.set_read_timeout(Some(START_TIME))?;
        // Anything else is a complaint, which a new process would print too.
        if news.read(&mut first)? == 0 || first != [0] {
            return Err(io::Error::other("it does not take the preloaded library"));
        }
        Ok(Self { address, process: Mutex::new(process) })
    }
}

/// One process for each toolchain, with the time of its last use.
#[derive(Default)]
pub struct Lot(Mutex<HashMap<Digest, (Arc<RunningForkServer>, Instant)>>);

impl Lot {
    fn find(&self, tool: &Tool) -> Option<Arc<RunningForkServer>> {
        let mut lot = self.0.lock();
        let (parked, used) = lot.get_mut(&tool.process_key())?;
        *used = Instant::now();
        parked.process.lock().is_alive().then(|| parked.clone())
    }

    /// It stays alive while the caller holds it.
    pub fn park(&self, tool: &Tool) -> io::Result<Arc<RunningForkServer>> {
        if let Some(parked) = self.find(tool) {
            return Ok(parked);
        }
        let parked = Arc::new(RunningForkServer::start(tool)?);
        self.0.lock().insert(tool.process_key(), (parked.clone(), Instant::now()));
        Ok(parked)
    }

    pub fn retire_idle(&self) {
        self.0.lock().retain(|_, (_, used)| used.elapsed() < IDLE_TIME);
    }

    pub fn retire_all(&self) {
        self.0.lock().clear();
    }
}
