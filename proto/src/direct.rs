//! The `Compile` session without HTTP/2, for a process that makes one request on the local socket.
//! Setting up an HTTP/2 connection would cost both ends more than the rest of a hit.
//!
//! ```text
//! client = GREETING frame*
//! daemon = frame*
//! frame  = code:u32le length:u32le body[length]
//! ```
//! With code 0 the body is a `ClientTurn` or a `DaemonTurn`, as over gRPC. An empty one says only
//! that the daemon is alive. Any other code is a gRPC status code, with its message as the body.

use bytes::Bytes;
use prost::Message;
use std::time::Duration;
use tonic::{Code, Status};

/// Its first byte tells it from the preface of HTTP/2. Its last is the version of this framing.
pub const GREETING: &[u8; 4] = b"\0SC1";
pub const HEAD_BYTES: usize = 8;
/// The longest that the daemon stays silent.
pub const HEARTBEAT: Duration = Duration::from_millis(500);

/// As for gRPC. A larger message travels in fragments.
const MAX_BODY_BYTES: usize = 4 << 20;

pub fn append_frame(frames: &mut Vec<u8>, message: Result<&impl Message, &Status>) {
    let (code, body) = match message {
        Ok(turn) => (Code::Ok, turn.encode_to_vec()),
        Err(status) => (status.code(), status.message().into()),
    };
    frames.extend([code as u32, body.len() as u32].map(u32::to_le_bytes).as_flattened());
    frames.extend(body);
}

pub struct Head {
    code: Code,
    pub body_bytes: usize,
}

impl Head {
    pub fn read(bytes: [u8; HEAD_BYTES]) -> Result<Self, Status> {
        let both = u64::from_le_bytes(bytes);
        let head = Self { code: Code::from_i32(both as i32), body_bytes: (both >> 32) as usize };
        match head.body_bytes <= MAX_BODY_BYTES {
            true => Ok(head),
            false => Err(Status::out_of_range("a message is larger than the limit of 4 MiB")),
        }
    }

    pub fn decode<T: Message + Default>(self, body: Vec<u8>) -> Result<T, Status> {
        match self.code {
            Code::Ok => T::decode(Bytes::from(body))
                .map_err(|error| Status::invalid_argument(error.to_string())),
            code => Err(Status::new(code, String::from_utf8_lossy(&body))),
        }
    }
}
