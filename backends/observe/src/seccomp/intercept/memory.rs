//! Reads the arguments of a stopped call, and fills in its buffers.
#![allow(unsafe_code)]

use bstr::BString;
use std::io;

/// The kernel starts no program with a longer argument or variable.
const MAX_ARGUMENT_BYTES: usize = 128 << 10;

/// The memory of a thread that is stopped in a call.
#[derive(Clone, Copy)]
pub struct Memory(pub(super) u32);

impl Memory {
    pub(super) fn string(self, address: u64) -> Option<Vec<u8>> {
        self.string_within(address, libc::PATH_MAX as usize)
    }

    /// The strings of an array that ends with a null pointer.
    pub(super) fn strings(self, array: u64) -> Option<Vec<BString>> {
        let mut strings = Vec::new();
        loop {
            let mut pointer = [0; size_of::<u64>()];
            self.read(array + (strings.len() * pointer.len()) as u64, &mut pointer)?;
            match u64::from_ne_bytes(pointer) {
                0 => return Some(strings),
                address => strings.push(self.string_within(address, MAX_ARGUMENT_BYTES)?.into()),
            }
        }
    }

    fn string_within(self, mut address: u64, max_bytes: usize) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < max_bytes {
            // A read must not run into the next page, which may be unmapped.
            let mut piece = [0u8; 256];
            let piece = &mut piece[..256.min(4096 - (address % 4096) as usize)];
            self.read(address, piece)?;
            let end = piece.iter().position(|&byte| byte == 0);
            text.extend_from_slice(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                return Some(text);
            }
            address += piece.len() as u64;
        }
        None
    }

    fn read(self, address: u64, piece: &mut [u8]) -> Option<()> {
        let local = libc::iovec { iov_base: piece.as_mut_ptr().cast(), iov_len: piece.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: piece.len() };
        // SAFETY: only `piece` is written, within its length.
        let read = unsafe { libc::process_vm_readv(self.0 as i32, &local, 1, &remote, 1, 0) };
        (read >= 0).then_some(())
    }

    /// Fills in a buffer that the stopped call has passed. `T` is plain data.
    pub fn write<T: Copy>(self, address: u64, values: &[T]) -> io::Result<()> {
        let iov_len = size_of_val(values);
        let local = libc::iovec { iov_base: values.as_ptr().cast_mut().cast(), iov_len };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len };
        // SAFETY: in this process only `values` is read, within its length.
        let written = unsafe { libc::process_vm_writev(self.0 as i32, &local, 1, &remote, 1, 0) };
        if written < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}
