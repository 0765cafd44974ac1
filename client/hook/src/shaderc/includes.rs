//! Stands between the library and the program's include callbacks.

use bstr::ByteSlice;
use shadercache_client::hooked::{Answer, Includes, Resolver};
use shadercache_model::{Digest, FileKind, FileState};
use shadercache_platform::foreign::{counted, terminated};
use std::cell::RefCell;
use std::ffi::{CString, c_int, c_void};
use std::ptr::null;

pub type Resolve =
    unsafe extern "C" fn(*mut c_void, *const u8, c_int, *const u8, usize) -> *const IncludeResult;
pub type Release = unsafe extern "C" fn(*mut c_void, *const IncludeResult);

/// `shaderc_include_result`. An empty name means a failure, whose content is the message.
#[repr(C)]
pub struct IncludeResult {
    name: *const u8,
    name_length: usize,
    content: *const u8,
    content_length: usize,
    data: usize,
}

#[derive(Clone, Copy)]
pub struct Callbacks {
    pub resolve: Resolve,
    pub release: Release,
    pub data: usize,
}

/// The library releases a result when it has read it to the end. That is before it asks for the
/// next one at the same depth or above, so the same order is kept without the library.
pub struct Program {
    callbacks: Option<Callbacks>,
    /// The results that are not released yet, each with its depth.
    open: RefCell<Vec<(usize, *const IncludeResult)>>,
}

/// A copy of what the program answered.
pub struct Header {
    /// It points into the fields below.
    result: IncludeResult,
    name: Vec<u8>,
    content: Vec<u8>,
}

impl Program {
    pub fn new(callbacks: Option<Callbacks>) -> Self {
        Self { callbacks, open: RefCell::default() }
    }

    fn release_from(&self, depth: usize) {
        let Some(Callbacks { release, data, .. }) = self.callbacks else { return };
        while let Some((_, result)) = self.open.borrow_mut().pop_if(|(open, _)| *open >= depth) {
            // SAFETY: the program's callback gets each of its results back once.
            unsafe { release(data as *mut c_void, result) };
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.release_from(0);
    }
}

impl Resolver for Program {
    type Answer = Header;

    /// The context is `TYPE DEPTH REQUESTING_SOURCE`.
    fn resolve(&self, name: &[u8], context: &[u8]) -> Option<Header> {
        let Callbacks { resolve, data, .. } = self.callbacks?;
        let mut fields = context.splitn_str(3, " ");
        let mut number = || fields.next()?.to_str().ok()?.parse::<usize>().ok();
        let (kind, depth) = (number().filter(|&kind| kind <= 1)? as c_int, number()?);
        let (name, from) = (CString::new(name).ok()?, CString::new(fields.next()?).ok()?);
        self.release_from(depth);
        // SAFETY: the program's callback is called as the library would, and its result is valid
        // until it is released.
        let (name, content) = unsafe {
            let (name, from) = (name.as_ptr().cast(), from.as_ptr().cast());
            let result = resolve(data as *mut c_void, name, kind, from, depth).as_ref()?;
            self.open.borrow_mut().push((depth, result));
            let name = counted(result.name, result.name_length);
            (name.to_vec(), counted(result.content, result.content_length).to_vec())
        };
        let result = IncludeResult {
            name: name.as_ptr(),
            name_length: name.len(),
            content: content.as_ptr(),
            content_length: content.len(),
            data: 0,
        };
        Some(Header { result, name, content })
    }
}

impl Answer for Header {
    fn state(&self) -> FileState {
        let kind = if self.name.is_empty() { FileKind::Absent } else { FileKind::File };
        FileState::with_digest(
            kind,
            Digest::of(&[&Digest::of(&self.content).0[..], &self.name].concat()),
        )
    }

    fn text(&self) -> &[u8] {
        &self.content
    }

    fn name(&self) -> &[u8] {
        &self.name
    }
}

/// The callback that the library is given. `includes` leads to an `Includes<Program>`.
pub unsafe extern "C" fn resolve(
    includes: *mut c_void,
    name: *const u8,
    kind: c_int,
    from: *const u8,
    depth: usize,
) -> *const IncludeResult {
    // SAFETY: the compile that set this callback is running, and the names are strings.
    let (includes, name, from) =
        unsafe { (&*includes.cast::<Includes<Program>>(), terminated(name), terminated(from)) };
    let context = [format!("{kind} {depth} ").as_bytes(), from.unwrap_or_default()].concat();
    let header = includes.answer(name.unwrap_or_default(), &context);
    header.map_or(null(), |header| &raw const header.result)
}

/// A header lives until the compile ends.
pub extern "C" fn release(_: *mut c_void, _: *const IncludeResult) {}
