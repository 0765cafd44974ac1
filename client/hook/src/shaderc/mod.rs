//! libshaderc's C API.
//!
//! Compilers and options are the library's own objects, and every setter reaches it. We only note
//! what was set, so a function that we do not know still works.

mod bypass;
mod compile;
mod includes;
mod objects;
mod options;
mod result;
mod unknown;

pub use bypass::note_bypass;
pub use objects::{Handle, KIND, new_compiler, new_options};
pub use unknown::look_up;
