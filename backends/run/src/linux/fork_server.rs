//! Fork servers: the user's own programs, held with their libraries loaded by `shim/fork_server.c`.
//!
//! This suits compilers that spend their start in the dynamic loader and reach files in many ways.
//! Whoever asks for a fork answers its system calls, as it would those of a new process.

use crate::error::NotWarm;
use crate::linux::idle::{Idle, IdleList, IdleTimeouts};
use crate::linux::preload::Preloaded;
use crate::linux::starts::Starts;
use crate::task::Tool;
use bstr::{BString, ByteSlice};
use parking_lot::Mutex;
use shadercache_model::{Digest, file_name};
use shadercache_observe::intercept::Fork;
use shadercache_observe::{Environment, FileHasher};
use shadercache_platform::as_path;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;

pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/fork_server.so"));

/// One serves all the jobs of its toolchain, so the number does not grow with the cores.
const MAX_FORK_SERVERS: usize = 12;

/// It is killed when this is dropped.
pub struct RunningForkServer {
    /// The abstract name of its socket. It serves only this user.
    pub address: String,
    process: Mutex<Preloaded>,
}

impl RunningForkServer {
    fn start(tool: &Tool) -> Result<Self, NotWarm> {
        let mode = tool.compiler.fork_server.as_ref().ok_or(NotWarm::NoWarmMode)?;
        let address = format!("shadercache-{:032x}", fastrand::u128(..));
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&address)?)?;
        let (mut stderr, theirs) = UnixStream::pair()?;
        let is_late = |path: &[u8]| {
            mode.late_libraries.iter().any(|name| file_name(path).starts_with_str(name))
        };
        let late_parts = tool.toolchain().parts.iter().filter(|part| is_late(&part.path));
        let process = Preloaded::start(tool.toolchain(), LIBRARY, |command| {
            command.args(late_parts.map(|part| as_path(&part.path))).args(mode.start_args);
            command.stdout(OwnedFd::from(listener)).stderr(OwnedFd::from(theirs));
        })?;
        process.wait_until_ready(&stderr, tool.toolchain())?;
        let mut first = [b'?'];
        // Anything else is a complaint, which a new process would print too.
        if stderr.read(&mut first)? == 0 || first != [0] {
            return Err(NotWarm::NotReady);
        }
        Ok(Self { address, process: Mutex::new(process) })
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.lock().pid()
    }

    /// A job that the daemon itself runs.
    pub(crate) fn fork<'a>(
        &'a self,
        tool: &'a Tool,
        args: &'a [BString],
        working_folder: &'a [u8],
    ) -> Fork<'a> {
        Fork {
            address: self.address.as_bytes(),
            program: &tool.toolchain().program,
            args,
            variables: Environment::of(tool.toolchain()).assignments(),
            working_folder,
            sandbox: None,
        }
    }
}

/// One fork server for each toolchain that is in use.
pub struct ForkServers {
    starts: Starts<Digest, RunningForkServer>,
    pub idle: IdleList<Arc<RunningForkServer>>,
    timeouts: IdleTimeouts,
}

impl ForkServers {
    pub fn new(timeouts: IdleTimeouts) -> Self {
        Self { starts: Starts::default(), idle: IdleList::new(MAX_FORK_SERVERS), timeouts }
    }

    pub fn get_or_start(
        &self,
        tool: &Tool,
        hasher: &FileHasher,
    ) -> Result<Arc<RunningForkServer>, NotWarm> {
        let key = tool.process_key();
        let start = || self.start(tool, hasher);
        let server =
            self.idle.share(key).map_or_else(|| self.starts.get_or_start(key, start), Ok)?;
        if server.process.lock().is_alive() {
            return Ok(server);
        }
        self.starts.forget(key, &server);
        self.starts.get_or_start(key, start)
    }

    fn start(&self, tool: &Tool, hasher: &FileHasher) -> Result<Arc<RunningForkServer>, NotWarm> {
        let server = Arc::new(RunningForkServer::start(tool)?);
        // It loaded its libraries untraced, and may have got newer ones than the tool's.
        if !tool.identity.still_holds(hasher) {
            return Err(NotWarm::OtherProgram);
        }
        self.idle.retire(tool);
        self.idle.put(Idle {
            process: server.clone(),
            tool: tool.process_key(),
            class: Digest::default(),
            timeout: self.timeouts.of(tool),
        });
        Ok(server)
    }
}
