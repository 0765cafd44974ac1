//! The recorder for Windows.
//!
//! A `session` loads `shadercache_recorder.dll` into a program and its children, each of which has a
//! `channel` and waits at every access to a file. `paths` spells those, and `accesses` keeps what
//! was there. The `proof` shows that this works on the user's machine before it is used.

mod accesses;
#[allow(dead_code, reason = "the DLL uses the rest")]
mod channel;
mod paths;
mod process;
mod proof;
mod recorder;
mod session;

pub use proof::injection_proof;
pub use recorder::record_injected;
