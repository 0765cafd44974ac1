//! The few calls of LLVM's C interface that inkwell does not wrap, or not as needed.
#![allow(unsafe_code)]

use anyhow::{Result, ensure};
use inkwell::builder::Builder;
use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::Module;
use inkwell::types::AsTypeRef;
use inkwell::values::{
    AsValueRef, BasicValueEnum, FunctionValue, IntValue, MetadataValue, PointerValue,
};
use llvm_sys::{LLVMTypeKind, bit_reader, core, linker, prelude::LLVMTypeRef, support};
use std::ffi::CStr;
use std::ptr;

pub fn buffer(content: &[u8], name: &str) -> MemoryBuffer<'static> {
    let name = std::ffi::CString::new(name).unwrap_or_default();
    // SAFETY: LLVM copies both, and adds the zero that its parsers need.
    unsafe {
        let start = content.as_ptr().cast();
        MemoryBuffer::new(core::LLVMCreateMemoryBufferWithMemoryRangeCopy(
            start,
            content.len(),
            name.as_ptr(),
        ))
    }
}

pub fn bytes<'a>(buffer: &'a MemoryBuffer) -> &'a [u8] {
    // SAFETY: the buffer owns this many bytes for as long as it is borrowed.
    unsafe {
        let start = core::LLVMGetBufferStart(buffer.as_mut_ptr()).cast();
        std::slice::from_raw_parts(start, core::LLVMGetBufferSize(buffer.as_mut_ptr()))
    }
}

/// Reads bitcode, but each function's body only when it is needed.
pub fn load_lazily<'c>(context: &'c Context, buffer: MemoryBuffer) -> Result<Module<'c>> {
    let mut module = ptr::null_mut();
    let buffer = std::mem::ManuallyDrop::new(buffer);
    // SAFETY: the module takes over the buffer, and is set unless the call fails.
    unsafe {
        let failed = bit_reader::LLVMGetBitcodeModuleInContext2(
            context.raw(),
            buffer.as_mut_ptr(),
            &mut module,
        );
        ensure!(failed == 0, "a library is no bitcode that LLVM 22 reads");
        Ok(Module::new(module))
    }
}

/// inkwell's own way leaves a diagnostic handler behind that would swallow later errors.
pub fn link(module: &Module, library: Module) -> Result<()> {
    let library = std::mem::ManuallyDrop::new(library);
    // SAFETY: both are of one context, and LLVM destroys the second.
    let failed = unsafe { linker::LLVMLinkModules2(module.as_mut_ptr(), library.as_mut_ptr()) };
    ensure!(failed == 0, "the built-in functions cannot be linked");
    Ok(())
}

/// Sets one of LLVM's global options.
pub fn set_option(option: &CStr) {
    let words = [c"shadercache-llvm".as_ptr(), option.as_ptr()];
    // SAFETY: these are two strings that end with a zero.
    unsafe { support::LLVMParseCommandLineOptions(2, words.as_ptr(), c"".as_ptr()) };
}

/// The node that is attached to a function under this name.
pub fn metadata<'c>(function: FunctionValue<'c>, name: &str) -> Option<MetadataValue<'c>> {
    let context = function.get_type().get_context();
    let (kind, mut count) = (context.get_kind_id(name), 0);
    // SAFETY: each index is below the count, and the entries are freed once, after their last use.
    unsafe {
        let entries = core::LLVMGlobalCopyAllMetadata(function.as_value_ref(), &mut count);
        let index =
            (0..count as u32).find(|&i| core::LLVMValueMetadataEntriesGetKind(entries, i) == kind);
        let node = index.map(|index| core::LLVMValueMetadataEntriesGetMetadata(entries, index));
        core::LLVMDisposeValueMetadataEntries(entries);
        node.map(|node| MetadataValue::new(core::LLVMMetadataAsValue(context.raw(), node)))
    }
}

/// The bytes of a constant, if it is an array of them. inkwell's way crashes on other arrays.
pub fn string<'c>(constant: BasicValueEnum<'c>) -> Option<&'c [u8]> {
    let (value, mut length) = (constant.as_value_ref(), 0);
    // SAFETY: the kind of constant is checked first, and its context owns the bytes.
    unsafe {
        if core::LLVMIsAConstantDataArray(value).is_null() || core::LLVMIsConstantString(value) == 0
        {
            return None;
        }
        let start = core::LLVMGetAsString(value, &mut length);
        Some(std::slice::from_raw_parts(start.cast(), length))
    }
}

/// Whether a value of this type contains a pointer into an address space that `counts`.
pub fn holds_pointer(kind: &impl AsTypeRef, counts: fn(u32) -> bool) -> bool {
    fn search(kind: LLVMTypeRef, counts: fn(u32) -> bool) -> bool {
        // SAFETY: each question is put only to the kind of type that has an answer.
        unsafe {
            match core::LLVMGetTypeKind(kind) {
                LLVMTypeKind::LLVMPointerTypeKind => counts(core::LLVMGetPointerAddressSpace(kind)),
                LLVMTypeKind::LLVMArrayTypeKind | LLVMTypeKind::LLVMVectorTypeKind => {
                    search(core::LLVMGetElementType(kind), counts)
                }
                LLVMTypeKind::LLVMStructTypeKind => (0..core::LLVMCountStructElementTypes(kind))
                    .any(|index| search(core::LLVMStructGetTypeAtIndex(kind, index), counts)),
                _ => false,
            }
        }
    }
    search(kind.as_type_ref(), counts)
}

/// The address `offset` bytes after `base`.
pub fn add_bytes<'c>(
    builder: &Builder<'c>,
    base: PointerValue<'c>,
    offset: IntValue<'c>,
) -> Result<PointerValue<'c>> {
    let byte = offset.get_type().get_context().i8_type();
    // SAFETY: one index into bytes is valid for any pointer.
    Ok(unsafe { builder.build_gep(byte, base, &[offset], "") }?)
}
