//! The steps of a compile that involve other machines.
//!
//! A workstation asks its tier for entries ([`shared`]) and may then have the farm compile
//! ([`remote`], or [`toolless`] if it has no compiler). It looks at the client's files only through
//! a [`gate`]. At the farm, [`hosting`] plays the client of an ordinary compile, which ends in
//! [`sandboxed`].

mod gate;
pub mod hosting;
mod public;
pub mod remote;
pub mod sandboxed;
pub mod shared;
pub mod toolless;
