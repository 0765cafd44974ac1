//! A workstation's side. It holds an [`uplink`] for each pair of farm and token.

pub mod handshake;
pub mod link;
pub mod remote;
pub mod service;
pub mod uplink;
