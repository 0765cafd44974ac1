//! This process's user, and the descriptors that keep a folder or a pipe to that user.

use super::api::{check, owned, wide};
use std::ffi::c_void;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::ptr::null_mut;
use std::sync::LazyLock;
use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, GetSecurityInfo,
    SDDL_REVISION_1, SE_KERNEL_OBJECT,
};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetTokenInformation, OWNER_SECURITY_INFORMATION,
    PROTECTED_DACL_SECURITY_INFORMATION, PSID, SECURITY_ATTRIBUTES, SetKernelObjectSecurity,
    TOKEN_INFORMATION_CLASS, TOKEN_QUERY, TokenElevation, TokenUser,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

/// Such as `S-1-5-21-…-1001`. It is empty if it cannot be had, and then nothing is this user's.
pub static USER: LazyLock<String> = LazyLock::new(|| {
    // SAFETY: the answer starts with the address of an id, which lies further on in it.
    let user = from_token(TokenUser, 256, |answer| unsafe { spelled(answer[0] as PSID) });
    user.flatten().unwrap_or_default()
});

fn from_token<T>(
    class: TOKEN_INFORMATION_CLASS,
    size: u32,
    read: impl FnOnce(&[usize; 32]) -> T,
) -> io::Result<T> {
    let (mut token, mut answer, mut written) = (null_mut(), [0; 32], 0);
    // SAFETY: the token is new, and no caller asks for more bytes than the answer has.
    unsafe {
        check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
        let (token, place) = (owned(token)?, answer.as_mut_ptr().cast());
        check(GetTokenInformation(token.as_raw_handle(), class, place, size, &mut written))?;
    }
    Ok(read(&answer))
}

/// Memory that a call has allocated for us.
pub struct Allocated(*mut c_void);

// SAFETY: it is never written again, and any thread may free it.
unsafe impl Send for Allocated {}
// SAFETY: as above.
unsafe impl Sync for Allocated {}

impl Drop for Allocated {
    fn drop(&mut self) {
        // SAFETY: it is null or comes from `LocalAlloc`.
        unsafe { LocalFree(self.0) };
    }
}

/// # Safety
/// `id` is null or points to a security id.
unsafe fn spelled(id: PSID) -> io::Result<String> {
    let mut text = null_mut();
    // SAFETY: on success `text` is a new string that ends with a zero.
    unsafe {
        check(ConvertSidToStringSidW(id, &mut text))?;
        let _freed = Allocated(text.cast());
        let units = Vec::from_iter((0..).map(|at| *text.add(at)).take_while(|&unit| unit != 0));
        Ok(String::from_utf16_lossy(&units))
    }
}

/// The handle needs the right `READ_CONTROL`.
pub fn owner_of(object: &impl AsRawHandle) -> io::Result<String> {
    let (mut owner, mut descriptor) = (null_mut(), Allocated(null_mut()));
    // SAFETY: `owner` points into the descriptor, which is freed after its use.
    unsafe {
        let error = GetSecurityInfo(
            object.as_raw_handle(),
            SE_KERNEL_OBJECT,
            OWNER_SECURITY_INFORMATION,
            &mut owner,
            null_mut(),
            null_mut(),
            null_mut(),
            &mut descriptor.0,
        );
        if error == 0 { spelled(owner) } else { Err(io::Error::from_raw_os_error(error as i32)) }
    }
}

pub struct Descriptor(Allocated);

impl Descriptor {
    /// The user and the system may use the folder, and all that is made in it.
    pub fn for_folder() -> io::Result<Self> {
        Self::parse(&format!("D:P(A;OICI;FA;;;{})(A;OICI;FA;;;SY)", *USER))
    }

    /// A daemon starts programs for its clients, so an elevated one takes only elevated clients.
    pub fn for_pipe() -> io::Result<Self> {
        let is_elevated = from_token(TokenElevation, 4, |answer| answer[0] != 0)?;
        let label = if is_elevated { "S:(ML;;NW;;;HI)" } else { "" };
        Self::parse(&format!("O:{0}D:P(A;;GA;;;{0}){label}", *USER))
    }

    fn parse(text: &str) -> io::Result<Self> {
        let (text, mut made) = (wide(text), Allocated(null_mut()));
        // SAFETY: the text ends with a zero.
        check(unsafe {
            ConvertStringSecurityDescriptorToSecurityDescriptorW(
                text.as_ptr(),
                SDDL_REVISION_1,
                &mut made.0,
                null_mut(),
            )
        })?;
        Ok(Self(made))
    }

    /// They are valid for as long as this is.
    pub fn attributes(&self) -> SECURITY_ATTRIBUTES {
        let length = size_of::<SECURITY_ATTRIBUTES>() as u32;
        SECURITY_ATTRIBUTES { nLength: length, lpSecurityDescriptor: self.0.0, bInheritHandle: 0 }
    }

    /// The handle needs the right `WRITE_DAC`.
    pub fn apply_to(&self, object: &impl AsRawHandle) -> io::Result<()> {
        let parts = DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION;
        // SAFETY: the descriptor is valid, and is only read.
        check(unsafe { SetKernelObjectSecurity(object.as_raw_handle(), parts, self.0.0) })
    }
}
