//! The result of a compile: the library's own, or one from the cache.

use super::objects::{
    Handle, Object, StoredResult, library_of, real, release, remember, with_objects,
};
use crate::buffer::Buffer;
use crate::library::Library;
use shadercache_client::hooked::Output;
use shadercache_model::{NotStored, OutputFile, Run};
use shadercache_platform::foreign::{counted, terminated};
use std::ffi::{CString, c_int};
use std::ptr::null;
use std::sync::Arc;

const SUCCESS: c_int = 0;

pub enum Compiled {
    Real(&'static Library, Handle),
    Stored(StoredResult),
}

impl Compiled {
    pub fn into_handle(self) -> Handle {
        match self {
            Self::Real(library, handle) => remember(handle, Object::Real(library)),
            Self::Stored(stored) => {
                let stored = Arc::new(stored);
                remember(Arc::as_ptr(&stored) as Handle, Object::Stored(stored))
            }
        }
    }
}

/// The run has the bytes as its first file, and the numbers of warnings and errors as its second.
impl Output for Compiled {
    fn record(&self) -> Result<Run, NotStored> {
        let &Self::Real(library, result @ 1..) = self else { return Err(NotStored::Failed) };
        let status =
            real!(library, "shaderc_result_get_compilation_status", fn(result => Handle) -> c_int);
        status.filter(|&status| status == SUCCESS).ok_or(NotStored::Failed)?;
        let number = |name| real!(library, name, fn(result => Handle) -> usize).unwrap_or(0);
        let text = |name| real!(library, name, fn(result => Handle) -> *const u8).unwrap_or(null());
        let (bytes, length) =
            (text("shaderc_result_get_bytes"), number("shaderc_result_get_length"));
        let message = text("shaderc_result_get_error_message");
        // SAFETY: they belong to the result, which the program does not have yet.
        let (bytes, message) = unsafe { (counted(bytes, length), terminated(message)) };
        let counts =
            ["shaderc_result_get_num_warnings", "shaderc_result_get_num_errors"].map(number);
        let counts = counts.map(|count| (count as u64).to_le_bytes()).concat();
        let file = |(output, content): (u32, Vec<u8>)| OutputFile {
            output,
            content: content.into(),
            ..OutputFile::default()
        };
        let files = (0..).zip([bytes.to_vec(), counts]).map(file).collect();
        Ok(Run { stderr: message.unwrap_or_default().to_vec().into(), files, ..Run::default() })
    }

    fn restore(run: Run) -> Option<Self> {
        let [bytes, counts] = &run.files[..] else { return None };
        let (&[warnings, errors], []) = counts.content.as_chunks() else { return None };
        Some(Self::Stored(StoredResult {
            bytes: Buffer::new(&bytes.content),
            message: CString::new(&run.stderr[..]).ok()?,
            warnings: u64::from_le_bytes(warnings) as usize,
            errors: u64::from_le_bytes(errors) as usize,
        }))
    }
}

macro_rules! getters {
    ($($name:ident -> $kind:ty = $of_stored:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(result: Handle) -> $kind {
            let of_stored: fn(&StoredResult) -> $kind = $of_stored;
            let stored = with_objects(|objects| match objects.get(&result) {
                Some(Object::Stored(stored)) => Some(of_stored(stored)),
                _ => None,
            });
            let real = || real!(library_of(result), stringify!($name), fn(result => Handle) -> $kind);
            stored.or_else(real).unwrap_or_default()
        }
    )*};
}

getters! {
    shaderc_result_get_bytes -> *const u8 = |stored| stored.bytes.start();
    shaderc_result_get_compilation_status -> c_int = |_| SUCCESS;
    shaderc_result_get_error_message -> *const u8 = |stored| stored.message.as_ptr().cast();
    shaderc_result_get_length -> usize = |stored| stored.bytes.length;
    shaderc_result_get_num_errors -> usize = |stored| stored.errors;
    shaderc_result_get_num_warnings -> usize = |stored| stored.warnings;
}

#[unsafe(no_mangle)]
extern "C" fn shaderc_result_release(result: Handle) {
    release(result, "shaderc_result_release");
}
