//! End-to-end tests: the real programs and the real compilers. `scripts/test` installs those.
#![allow(clippy::unwrap_used, clippy::print_stderr)]

mod batch;
mod conditions;
mod cts;
mod daemon;
mod delivery;
mod doctor;
mod farm;
mod fuzz;
mod glslc;
mod harness;
mod harness_clients;
mod large_inputs;
mod launcher;
mod limits;
mod occ;
mod patterns;
mod release;
mod shadermake;
mod store;
mod support;
mod survival;
mod unusable_cache;
mod vulkan;
mod worker_settings;
mod workers;
