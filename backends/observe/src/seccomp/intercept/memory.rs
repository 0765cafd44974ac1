//! Reads the arguments of a stopped call, and fills in its buffers.
#![allow(unsafe_code)]

use std::io;

/// The memory of a thread that is stopped in a call.
#[derive(Clone, Copy)]
pub struct Memory(pub(super) u32);

impl Memory {
    pub(super) fn string(self, mut address: u64) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < libc::PATH_MAX as usize {
            // A read must not run into the next page, which may be unmapped.
            let mut piece = [0u8; 256];
            let piece = &mut piece[..256.min(4096 - (address % 4096) as usize)];
            let local = libc::iovec { iov_base: piece.as_mut_ptr().cast(), iov_len: piece.len() };
            let remote = libc::iovec { iov_base: address as *mut _, iov_len: piece.len() };
            // SAFETY: only `piece` is written, within its length.
            if unsafe { libc::process_vm_readv(self.0 as i32, &local, 1, &remote, 1, 0) } < 0 {
                return None;
            }
            let end = piece.iter().position(|&byte| byte == 0);
            text.extend_from_slice(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                return Some(text);
            }
            address += piece.len() as u64;
        }
        None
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
