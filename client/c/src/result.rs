//! The result of a compile as C sees it.

use crate::reply::{Refusal, aligned};
use shadercache_client::harness::Verdict;
use shadercache_client::library::Compiled;
use std::ffi::c_char;

/// `shadercache_file`.
#[repr(C)]
pub struct File {
    pub path: *const c_char,
    pub data: *const u8,
    pub size: usize,
}

/// `shadercache_result`, followed by the owners of what it points to.
#[repr(C)]
pub struct CResult {
    struct_size: usize,
    verdict: i32,
    status: i32,
    hit: bool,
    message: *const c_char,
    standard_output: File,
    standard_error: File,
    outputs: *const File,
    output_count: usize,
    inputs: *const *const c_char,
    input_count: usize,
    program: *const c_char,
    toolchain_digest: *const c_char,
    owners: (Vec<File>, Vec<*const c_char>, Buffers),
}

#[derive(Default)]
struct Buffers(Vec<Vec<u32>>);

impl Buffers {
    fn add<T>(&mut self, bytes: impl AsRef<[u8]>) -> *const T {
        self.0.push_mut(aligned(bytes.as_ref())).as_ptr().cast()
    }

    fn file(&mut self, path: &[u8], content: &[u8]) -> File {
        File { path: self.add(path), data: self.add(content), size: content.len() }
    }
}

impl CResult {
    pub fn boxed(result: Result<Compiled, Refusal>) -> Box<Self> {
        let (verdict, compiled) = match result {
            Ok(compiled) if compiled.status == 0 => (Verdict::Ok, compiled),
            Ok(compiled) => (Verdict::Rejected, compiled),
            Err(Refusal(verdict, cause)) => {
                let mut nothing = Compiled::default();
                nothing.status = -1;
                nothing.notice = cause;
                (verdict, nothing)
            }
        };
        let mut buffers = Buffers::default();
        let outputs = compiled.outputs.iter().map(|(path, content)| buffers.file(path, content));
        let outputs: Vec<_> = outputs.collect();
        let inputs: Vec<_> = compiled.inputs.iter().map(|path| buffers.add(path)).collect();
        let digest = compiled.toolchain_digest.map(|digest| digest.to_string());
        Box::new(Self {
            struct_size: std::mem::offset_of!(Self, owners),
            verdict: verdict.into(),
            status: compiled.status,
            hit: compiled.hit,
            message: buffers.add(&compiled.notice),
            standard_output: buffers.file(b"", &compiled.stdout),
            standard_error: buffers.file(b"", &compiled.stderr),
            outputs: outputs.as_ptr(),
            output_count: outputs.len(),
            inputs: inputs.as_ptr(),
            input_count: inputs.len(),
            program: buffers.add(&compiled.program),
            toolchain_digest: buffers.add(digest.unwrap_or_default()),
            owners: (outputs, inputs, buffers),
        })
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn shadercache_result_free(result: Option<Box<CResult>>) {
    drop(result);
}
