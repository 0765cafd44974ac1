//! The gRPC services and the stored records, generated from `shadercache/v1/*.proto`, and their
//! conversions from and to the model.

pub mod convert;
pub mod direct;
mod fragments;
pub mod journal;
mod preferences;
mod request;
mod session;
mod state;
mod statistics;
mod status;
mod stored;
mod tools;

#[allow(clippy::all)]
mod generated {
    tonic::include_proto!("shadercache.v1");
}

pub use fragments::{Reassembly, Turn};
pub use generated::*;
pub use shadercache_model::{MAX_MESSAGE_BYTES, RELEASE};
pub use status::{from_status, to_status};
pub use stored::{Stored, encode_toolchain, micros};

/// For server reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// A harness's messages come whole, and each may hold a result of the default limit.
pub const MAX_HARNESS_MESSAGE_BYTES: usize =
    shadercache_model::Limits::DEFAULT.result_bytes as usize + (2 << 20);

/// HTTP/2's window for a local connection. It is that of many streams, so that one stream which
/// waits for its reader or for a compiler holds up neither the others nor the pings.
pub const LOCAL_WINDOW_BYTES: u32 = 128 << 20;
