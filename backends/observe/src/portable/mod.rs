//! The recorder for systems on which a compiler cannot be traced.
//!
//! Before a compile, a `survey` follows every directive of the sources by the compiler's search
//! rules, and a `snapshot` keeps what it found. Afterwards `inputs` requires the snapshot to hold
//! still, and the compiler's depfile to name no file that the survey lacks. `outputs` reads what
//! was written. `toolchain` identifies a program by its `imports`, which the `loader` resolves.

mod imports;
mod inputs;
mod loader;
mod outputs;
mod recorder;
mod snapshot;
mod survey;
mod toolchain;

pub use inputs::{Inputs, Start, Subject};
pub use outputs::OutputClaims;
pub use recorder::PortableRecorder;
pub(crate) use toolchain::guards_of;
#[allow(unused_imports, reason = "only the recorder of Windows uses them")]
pub(crate) use {loader::Loader, outputs::Outputs, snapshot::Snapshot};
