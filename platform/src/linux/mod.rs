//! What only Linux has.

pub mod conditions;
pub mod process_handle;
pub mod stamp;
pub mod terminal;
pub mod usage;
