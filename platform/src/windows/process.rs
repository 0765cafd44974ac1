//! Watching and ending a process together with its descendants, which a job object holds.

use super::api::{check, owned};
use super::files::FileExt;
use super::inputs::SYSTEM_VARIABLES;
use super::process_handle::ProcessHandle;
use super::usage::Usage;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::ptr::{null, null_mut};
use std::sync::{Mutex, MutexGuard, PoisonError};
use tempfile::NamedTempFile;
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation, QueryInformationJobObject,
    SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{CREATE_SUSPENDED, ResumeThread, THREAD_ALL_ACCESS};

pub use crate::types::{KILLED, TiedChild, WATCH_INTERVAL};

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    /// `Child` does not give out its first thread.
    fn NtGetNextThread(
        process: HANDLE,
        after: HANDLE,
        rights: u32,
        attributes: u32,
        flags: u32,
        thread: *mut HANDLE,
    ) -> i32;
}

/// The job of each [`TiedChild`], by its id.
fn jobs() -> MutexGuard<'static, BTreeMap<u32, OwnedHandle>> {
    static JOBS: Mutex<BTreeMap<u32, OwnedHandle>> = Mutex::new(BTreeMap::new());
    JOBS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl TiedChild {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        Self::spawn_prepared(command, |_, _| Ok(()))
    }

    /// `prepare` gets the process's id and its thread, before that has run.
    pub fn spawn_prepared(
        command: &mut Command,
        prepare: impl FnOnce(u32, BorrowedHandle) -> io::Result<()>,
    ) -> io::Result<Self> {
        // SAFETY: the call takes no text, and the handle is new.
        let job = unsafe { owned(CreateJobObjectW(null(), null()))? };
        set_limits(&job, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)?;
        let mut child = Self(command.creation_flags(CREATE_SUSPENDED).spawn()?);
        let (process, mut thread) = (child.as_raw_handle(), null_mut());
        // SAFETY: the handles are open, and the thread's is new.
        let started = unsafe {
            // A job that this process is in may forbid it. The compile is still to run.
            if AssignProcessToJobObject(job.as_raw_handle(), process) != 0 {
                jobs().insert(child.id(), job);
            }
            NtGetNextThread(process, null_mut(), THREAD_ALL_ACCESS, 0, 0, &mut thread);
            owned(thread).and_then(|thread| {
                prepare(child.id(), thread.as_handle())?;
                check((ResumeThread(thread.as_raw_handle()) != u32::MAX).into())
            })
        };
        started.inspect_err(|_| _ = child.kill()).map(|()| child)
    }
}

/// A daemon that a descendant starts may always leave.
fn set_limits(job: &OwnedHandle, flags: u32) -> io::Result<()> {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags = flags | JOB_OBJECT_LIMIT_BREAKAWAY_OK;
    let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
    // SAFETY: that is the class's structure.
    check(unsafe {
        SetInformationJobObject(job.as_raw_handle(), class, (&raw const limits).cast(), size)
    })
}

impl Drop for TiedChild {
    fn drop(&mut self) {
        let job = jobs().remove(&self.id());
        // A server that a compiler has left behind stays, as it would without us.
        if let (Some(job), Ok(Some(_))) = (job, self.try_wait()) {
            let _ = set_limits(&job, 0);
        }
    }
}

/// Leaves the command only the variables without which no program works.
pub fn clear_variables(command: &mut Command) -> &mut Command {
    let kept = SYSTEM_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    command.env_clear().envs(kept)
}

pub fn resident_bytes(pid: u32) -> u64 {
    Usage::of(pid).resident_bytes
}

/// No signal holds a process here. One that a debugger holds is found by its silence.
pub fn is_stopped(_pid: u32) -> bool {
    false
}

/// `pid` must be a child that has not been waited for. Only a [`TiedChild`] has a tree.
pub fn kill_tree(pid: u32) {
    match jobs().get(&pid) {
        // SAFETY: the job is open.
        Some(job) => _ = unsafe { TerminateJobObject(job.as_raw_handle(), KILLED as u32) },
        None => _ = ProcessHandle::open(pid).map(|process| process.kill()),
    }
}

/// The process and all its descendants, as far as they run.
pub fn tree(root: u32) -> Vec<u32> {
    #[repr(C)]
    struct List {
        assigned: u32,
        listed: u32,
        pids: [usize; 256],
    }
    let jobs = jobs();
    let Some(job) = jobs.get(&root) else { return vec![root] };
    let mut list = List { assigned: 0, listed: 0, pids: [0; 256] };
    let (class, size) = (JobObjectBasicProcessIdList, size_of_val(&list) as u32);
    let place = (&raw mut list).cast();
    // SAFETY: that is the class's structure, with more room. What does not fit is left out.
    unsafe { QueryInformationJobObject(job.as_raw_handle(), class, place, size, null_mut()) };
    list.pids.iter().take(list.listed as usize).map(|&pid| pid as u32).collect()
}

/// A child's status is never lost here.
pub fn keep_status(_command: &mut Command) {}

/// No status stands for a signal here.
pub fn signal_of(_status: i32) -> Option<i32> {
    None
}

/// All 32 bits of the exit status.
pub fn shell_status(status: ExitStatus) -> i32 {
    status.code().unwrap_or(KILLED)
}

/// A temporary file to hand to a child. The system keeps it in memory while it can.
pub struct MemoryFile(NamedTempFile);

impl MemoryFile {
    pub fn new() -> io::Result<Self> {
        NamedTempFile::with_prefix("shadercache").map(Self)
    }

    pub fn with_content(content: &[u8]) -> io::Result<Self> {
        let memory = Self::new()?;
        memory.appender()?.write_all(content)?;
        Ok(memory)
    }

    /// For a child's standard output, which several processes may write at once.
    pub fn appender(&self) -> io::Result<File> {
        File::options().append(true).open(self.0.path())
    }

    pub fn file(&self) -> &File {
        self.0.as_file()
    }

    pub fn size(&self) -> u64 {
        self.file().metadata().map_or(0, |metadata| metadata.len())
    }

    pub fn content(&self) -> io::Result<bytes::Bytes> {
        let mut content = vec![0; self.size() as usize];
        self.file().read_exact_at(&mut content, 0)?;
        Ok(content.into())
    }
}

/// The name of this machine.
pub fn host_name() -> String {
    std::env::var("COMPUTERNAME").unwrap_or_default()
}
