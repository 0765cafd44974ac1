//! The functions of `include/shadercache.h`, over the client library's blocking harness client.
//!
//! # Safety
//!
//! For every function, each pointer is NULL or valid as the header describes it.

#![allow(unsafe_code, clippy::missing_safety_doc)]

mod reply;

use bytes::Bytes;
use reply::{Refusal, Reply, without_panic};
use shadercache_client::harness::{
    Address, Blocking, KeyedValue, Shader, SpirvModule, Verdict, Work,
};
use std::ffi::{CStr, c_char};

/// No setting allows a larger input, so a larger size is a mistake and must not be read.
const MAX_INPUT_BYTES: usize = 1 << 30;

/// `shadercache_client`. A failure to open it is the reply to each call.
pub struct Client(Result<Blocking, Refusal>);

/// `shadercache_shader`.
#[repr(C)]
pub struct CShader {
    source: *const u8,
    source_size: usize,
    language: i32,
    stage: i32,
    spirv: i32,
    vulkan: i32,
    flags: u32,
    recipe: i32,
    strip: u8,
    validate: u8,
}

impl CShader {
    unsafe fn work(&self) -> Result<Work, Refusal> {
        let &Self { language, stage, spirv, vulkan, flags, recipe, .. } = self;
        // SAFETY: the caller's promise.
        let source = unsafe { copy(self.source, self.source_size) }?;
        let (strip, validate) = (self.strip != 0, self.validate != 0);
        Ok(Work::Build(Shader {
            source,
            language,
            stage,
            spirv,
            vulkan,
            flags,
            recipe,
            strip,
            validate,
        }))
    }
}

fn invalid(problem: &str) -> Refusal {
    Refusal(Verdict::Invalid, problem.into())
}

unsafe fn copy(data: *const u8, size: usize) -> Result<Bytes, Refusal> {
    match size {
        0 => Ok(Bytes::new()),
        _ if data.is_null() => Err(invalid("a pointer is NULL, but its size is not 0")),
        MAX_INPUT_BYTES.. => Err(invalid("a size is 1 GiB or more")),
        // SAFETY: the caller's promise.
        _ => Ok(Bytes::copy_from_slice(unsafe { std::slice::from_raw_parts(data, size) })),
    }
}

fn open(address: impl FnOnce() -> Result<Address, Refusal>) -> Box<Client> {
    Box::new(Client(without_panic(|| Ok(Blocking::new(address()?)))))
}

fn opened(client: Option<&Client>) -> Result<&Blocking, Refusal> {
    client.ok_or_else(|| invalid("the client is NULL"))?.0.as_ref().map_err(Refusal::clone)
}

fn call(client: Option<&Client>, work: impl FnOnce() -> Result<Work, Refusal>) -> *mut Reply {
    Reply::boxed(without_panic(|| Ok(opened(client)?.call(work()?)?)).unwrap_or_else(Into::into))
}

#[unsafe(no_mangle)]
pub extern "C" fn shadercache_open(start: bool) -> Box<Client> {
    open(|| Ok(Address::Local { start }))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn shadercache_open_url(
    url: *const c_char,
    token: *const c_char,
) -> Box<Client> {
    let text = |text: *const c_char| {
        // SAFETY: the caller's promise.
        (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
    };
    open(|| {
        Ok(Address::Url {
            url: text(url).ok_or_else(|| invalid("the URL is NULL"))?,
            token: text(token),
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn shadercache_close(client: Option<Box<Client>>) {
    // Nobody is left to tell of a failure.
    let _ = without_panic(|| {
        drop(client);
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn shadercache_build(
    client: Option<&Client>,
    shader: Option<&CShader>,
) -> *mut Reply {
    // SAFETY: the caller's promise.
    call(client, || unsafe { shader.ok_or_else(|| invalid("the shader is NULL"))?.work() })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn shadercache_validate(
    client: Option<&Client>,
    binary: *const u8,
    size: usize,
    vulkan: i32,
    flags: u32,
) -> *mut Reply {
    call(client, || {
        // SAFETY: the caller's promise.
        let binary = unsafe { copy(binary, size) }?;
        Ok(Work::Validate(SpirvModule { binary, vulkan, flags }))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn shadercache_disassemble(
    client: Option<&Client>,
    binary: *const u8,
    size: usize,
) -> *mut Reply {
    call(client, || {
        // SAFETY: the caller's promise.
        let binary = unsafe { copy(binary, size) }?;
        Ok(Work::Disassemble(SpirvModule { binary, ..SpirvModule::default() }))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn shadercache_get(
    client: Option<&Client>,
    key: *const u8,
    key_size: usize,
) -> *mut Reply {
    // SAFETY: the caller's promise.
    call(client, || unsafe { copy(key, key_size) }.map(Work::Get))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn shadercache_put(
    client: Option<&Client>,
    key: *const u8,
    key_size: usize,
    value: *const u8,
    value_size: usize,
) -> *mut Reply {
    call(client, || {
        // SAFETY: the caller's promise.
        let (key, value) = unsafe { (copy(key, key_size)?, copy(value, value_size)?) };
        Ok(Work::Put(KeyedValue { key, value }))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn shadercache_ping(client: Option<&Client>) -> *mut Reply {
    Reply::boxed(without_panic(|| Ok(opened(client)?.ping()?)).unwrap_or_else(Into::into))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn shadercache_build_many(
    client: Option<&Client>,
    shaders: *const CShader,
    count: usize,
    replies: *mut *mut Reply,
) {
    if replies.is_null() {
        return;
    }
    // SAFETY: the caller's promise; the slots have a value before they are borrowed.
    let replies = unsafe {
        replies.write_bytes(0, count);
        std::slice::from_raw_parts_mut(replies, count)
    };
    let streamed = without_panic(|| {
        if shaders.is_null() {
            return Err(invalid("the shaders are NULL"));
        }
        let slots = std::cell::Cell::from_mut(&mut *replies).as_slice_of_cells();
        let answer = |at: usize, reply| slots[at].set(Reply::boxed(reply));
        let calls = (0..count).filter_map(|at| {
            // SAFETY: the caller's promise.
            let work = unsafe { (*shaders.add(at)).work() };
            work.map_err(|refusal| answer(at, refusal.into())).ok().map(|work| (at as u64, work))
        });
        Ok(opened(client)?.stream(calls, |reply| answer(reply.id as usize, reply))?)
    });
    let refusal =
        streamed.err().unwrap_or_else(|| Refusal(Verdict::Failed, "no reply came".into()));
    for slot in replies.iter_mut().filter(|slot| slot.is_null()) {
        *slot = Reply::boxed(refusal.clone().into());
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn shadercache_free(reply: Option<Box<Reply>>) {
    drop(reply);
}
