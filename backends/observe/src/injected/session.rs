//! Runs a program with the DLL in it and in all its children, and passes on what they report.

use super::channel::{Event, Role};
use super::process::{Injection, Message, Recorded};
use crate::watchdog::Watchdog;
use shadercache_engine::RecordError;
use shadercache_model::Limits;
use shadercache_platform::interruption;
use shadercache_platform::process::{TiedChild, WATCH_INTERVAL, shell_status};
use std::os::windows::io::AsRawHandle;
use std::process::Command;

pub struct Ended {
    pub status: i32,
    /// Whether every process took the DLL.
    pub is_complete: bool,
    pub has_survivors: bool,
}

/// A process waits while `handle` has its message. `check` is called now and then. After an error
/// all processes are ended, and after `RecordError::System` none has run.
pub fn run(
    command: &mut Command,
    injection: &Injection,
    role: Role,
    limits: Limits,
    mut handle: impl FnMut(&Message),
    check: impl Fn() -> Result<(), RecordError>,
) -> Result<Ended, RecordError> {
    let mut processes = Vec::new();
    let mut child = TiedChild::spawn_prepared(command, |pid, thread| {
        processes.push(Recorded::inject(injection, pid, thread.as_raw_handle(), role)?);
        Ok(())
    })?;
    let role_of_children = if role == Role::Sample { Role::ChildOfSample } else { Role::Program };
    let (mut started, mut ready) = (1, 0);
    let mut watchdog = Watchdog::new(limits);
    loop {
        injection.asked.wait(&*child, WATCH_INTERVAL);
        let mut children = Vec::new();
        for process in &processes {
            let Some(message) = process.message() else { continue };
            match message.event {
                Event::Ready => ready += 1,
                Event::Child => {
                    started += 1;
                    children.extend(Recorded::inject_child(
                        injection,
                        message.number,
                        role_of_children,
                    ));
                }
                _ => handle(&message),
            }
            process.answer();
        }
        processes.append(&mut children);
        if interruption::is_pending() {
            return Err(RecordError::Interrupted);
        }
        if let Some(status) = child.try_wait()? {
            let has_survivors = processes.iter().any(Recorded::is_running);
            return Ok(Ended {
                status: shell_status(status),
                is_complete: started == ready,
                has_survivors,
            });
        }
        if watchdog.is_due() {
            processes.retain(Recorded::is_running);
            check()?;
            watchdog.check(child.id())?;
        }
    }
}
