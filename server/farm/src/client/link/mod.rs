//! A workstation's link to one farm under one token.

mod calls;
mod claiming;
pub mod connect;
mod error;
mod health;
mod purging;
mod state;
mod untold;
mod watching;

pub use error::LinkError;
pub use state::Link;
