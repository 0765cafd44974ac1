//! The calls for test harnesses.

use crate::client::{Client, opened};
use crate::input::copy;
use crate::reply::{Refusal, Reply, invalid, without_panic};
use shadercache_client::harness::{KeyedValue, Shader, SpirvModule, Verdict, Work};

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

fn call(client: Option<&Client>, work: impl FnOnce() -> Result<Work, Refusal>) -> *mut Reply {
    Reply::boxed(without_panic(|| Ok(opened(client)?.call(work()?)?)).unwrap_or_else(Into::into))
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
