//! FUBAR, libfloor's multi-target archive. Bytes in, bytes out: nothing here opens a file.
//!
//! A [`TargetSet`] or [`parse_targets`] gives [`Target`]s. Each is compiled elsewhere and becomes
//! an [`Entry`] of an [`Archive`], which is read, written and displayed in every [`Version`].

mod archive;
mod bcm;
mod cursor;
mod describe;
mod error;
mod function;
mod function_list;
mod json;
mod options;
mod spvc;
mod target;
mod version;

pub use archive::{Archive, Entry};
pub use error::{FormatError, JsonError, TargetError};
pub use function::{Access, AddressSpace, Argument, Function, FunctionKind, ImageType};
pub use options::{CudaOptions, DebugOptions, Options, VulkanOptions};
pub use spvc::{Module, read_spvc, write_spvc};
pub use target::*;
pub use version::Version;
