//! What an entry was compiled for. Field names are the keys of the targets file.

mod field;
mod file;
mod kinds;
mod layout;
mod sets;

pub use field::Pair;
pub use file::parse_targets;
pub use kinds::*;
pub use layout::Word;
pub use sets::TargetSet;
