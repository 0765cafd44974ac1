//! The recorder for Linux.
//!
//! [`intercept`] stops a program at its system calls. `tracer` sorts them, and passes those on
//! paths to `files`. What the program reads is kept in `reads`, and what it writes in `capture`.
//! `observed` adds the rules for a tool of which nothing is known.

mod absences;
mod answer;
mod capture;
mod files;
pub mod intercept;
mod observed;
mod reads;
mod recorder;
mod refusal;
mod steps;
mod streams;
mod tracer;

pub(crate) use recorder::record_command;
pub use recorder::{SeccompRecorder, inputs_of};
pub use refusal::tracing_refusal;
