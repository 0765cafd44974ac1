//! `shadercache_recorder.dll`. The client loads it into a program before that program's `main`.
//!
//! Its `hooks` stand in front of the system's calls that name a file. Each tells the client through
//! `report`, and waits until the client has looked at the file. It changes no call's outcome.
#![cfg(all(windows, target_arch = "x86_64"))]
#![allow(unsafe_code)]

#[path = "../../observe/src/injected/channel.rs"]
#[allow(dead_code, reason = "the client uses the rest")]
mod channel;
mod hooks;
mod names;
mod report;
mod sample;

use channel::{Event, Role};
use std::ffi::c_void;
use windows_sys::Win32::System::Threading::{GetCurrentThread, QueueUserAPC};

const PROCESS_ATTACH: u32 = 1;

/// A process that never reports [`Event::Ready`] counts as one that could not be recorded.
#[unsafe(no_mangle)]
extern "system" fn DllMain(_module: *mut c_void, reason: u32, _: *mut c_void) -> i32 {
    if reason == PROCESS_ATTACH
        && let Some(role) = report::connect()
        && hooks::install()
    {
        for module in names::of_modules() {
            report::send(Event::Read, 0, &module);
        }
        report::send(Event::Ready, 0, &[]);
        if role != Role::Program {
            // SAFETY: this library stays loaded. The call runs once the loader has let go.
            unsafe { QueueUserAPC(Some(sample::run), GetCurrentThread(), role as usize) };
        }
    }
    true.into()
}
