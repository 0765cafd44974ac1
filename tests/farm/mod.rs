//! Farms of real daemons, balancers and object stores, all on loopback.

mod access;
mod admission;
mod bad_server;
mod cutoff;
mod distance;
mod executor;
mod harness;
mod hook;
mod levels;
mod library;
mod monitoring;
mod outages;
mod overflow;
mod purging;
mod remote;
mod replicas;
pub mod rig;
mod runtime;
mod sandbox;
mod shares;
mod sharing;
mod status;
mod storage;
mod storage_round_trips;
mod storage_services;
