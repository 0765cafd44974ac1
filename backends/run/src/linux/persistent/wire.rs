//! The frames between the daemon and the shim: a 32-bit tag, a 32-bit length, and that many bytes.

use crate::error::{NotWarm, RunError};
use bytes::Bytes;
use shadercache_model::LimitExceeded;
use shadercache_platform::process::WATCH_INTERVAL;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

/// From the shim: a parent waits for sockets, or the worker with this 32-bit id waits for jobs.
pub const READY: u32 = 0;
/// To the shim: the working folder, the size from which it sends no `MODULE`, and the arguments,
/// each ended by a zero.
pub const JOB: u32 = 1;
/// From the shim: a path, answered by `CONTENT` or `ABSENT`.
pub const OPEN: u32 = 2;
pub const CONTENT: u32 = 3;
pub const ABSENT: u32 = 4;
/// From the shim: a path, a zero, and what was written there.
pub const WRITTEN: u32 = 5;
pub const STDOUT: u32 = 6;
pub const STDERR: u32 = 7;
/// From the shim: a byte each for the exit status, whether the process is ending, and whether the
/// job may have computed with uninitialised memory.
pub const DONE: u32 = 8;
/// From the shim: a path that the job has opened, and whose content it had. It is not answered.
pub const REOPEN: u32 = 9;
/// From the shim: the optimiser's input. `CONTENT` answers with its result, and `ABSENT` has it run.
pub const MODULE: u32 = 10;
/// From the shim: what the optimiser gave, or nothing if that is not to be reused.
pub const OPTIMISED: u32 = 11;
/// To the shim, before the answer to an `OPEN`: files that the job may open later. Each is a 32-bit
/// size, which is [`NO_FILE`] if it is absent, a path, a zero, and the content.
pub const FORESEEN: u32 = 12;
pub const NO_FILE: u32 = u32::MAX;

pub struct Wire(BufReader<UnixStream>);

impl Wire {
    pub fn new(socket: UnixStream) -> io::Result<Self> {
        socket.set_read_timeout(Some(WATCH_INTERVAL))?;
        socket.set_write_timeout(Some(WATCH_INTERVAL * 200))?;
        Ok(Self(BufReader::with_capacity(64 << 10, socket)))
    }

    pub fn send(&mut self, tag: u32, body: &[u8]) -> Result<(), RunError> {
        let length = u32::try_from(body.len()).map_err(|_| NotWarm::WorkerLost)?;
        let frame = [&tag.to_ne_bytes(), &length.to_ne_bytes(), body].concat();
        self.0.get_mut().write_all(&frame).map_err(|_| NotWarm::WorkerLost.into())
    }

    /// Calls `watch` now and then while it waits.
    pub fn receive(
        &mut self,
        max_bytes: u64,
        mut watch: impl FnMut() -> Result<(), RunError>,
    ) -> Result<(u32, Bytes), RunError> {
        let mut head = [[0; 4]; 2];
        self.fill(head.as_flattened_mut(), &mut watch)?;
        let [tag, length] = head.map(u32::from_ne_bytes);
        if u64::from(length) > max_bytes {
            return Err(LimitExceeded::Result(max_bytes).into());
        }
        let mut body = vec![0; length as usize];
        self.fill(&mut body, &mut watch)?;
        Ok((tag, body.into()))
    }

    fn fill(
        &mut self,
        mut buffer: &mut [u8],
        watch: &mut impl FnMut() -> Result<(), RunError>,
    ) -> Result<(), RunError> {
        while !buffer.is_empty() {
            watch()?;
            match self.0.read(buffer) {
                Ok(read @ 1..) => buffer = &mut buffer[read..],
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                _ => return Err(NotWarm::WorkerLost.into()),
            }
        }
        Ok(())
    }
}
