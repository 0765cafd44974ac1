//! `shadercache hook`, with the same program unhooked as the oracle.

mod clients;
mod dxc;
mod process;
pub mod programs;
mod shaderc;
