//! The request of a compile as C gives it, with its tables and its callback.

use crate::input::{copy, path, sized, text, texts};
use crate::reply::{Refusal, invalid};
use crate::result::File;
use bytes::Bytes;
use shadercache_client::library::{FileTable, Files, Priority, Request};
use shadercache_platform::as_path;
use std::ffi::{CString, c_char, c_void};
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

/// `shadercache_table`.
pub struct Table(Arc<FileTable>);

/// `shadercache_answer`.
pub struct Answer(Option<Bytes>);

/// A callback's `user`. The header says on which threads it is passed back.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct User(*mut c_void);

// SAFETY: the library never looks behind the pointer.
unsafe impl Send for User {}
// SAFETY: the same.
unsafe impl Sync for User {}

/// `shadercache_request`.
#[repr(C)]
pub struct CRequest {
    struct_size: usize,
    command: *const *const c_char,
    files: *const File,
    file_count: usize,
    table: *const Table,
    include: Option<unsafe extern "C" fn(User, *const c_char, &mut Answer)>,
    include_user: User,
    folders: *const *const c_char,
    working_folder: *const c_char,
    priority: i32,
    timeout_millis: u32,
}

/// Once it holds true, no include callback that was read with it is called any more.
pub type Ended = Arc<RwLock<bool>>;

pub unsafe fn read(request: *const CRequest, ended: Option<Ended>) -> Result<Request, Refusal> {
    // SAFETY: the caller's promise, here and for each pointer in the request.
    let (given, command, working_folder) = unsafe {
        let given = sized(request, "the request")?;
        (given, texts(given.command), path(given.working_folder))
    };
    let priority = match given.priority {
        0 => Priority::Normal,
        1 => Priority::Background,
        2 => Priority::Interactive,
        other => return Err(invalid(&format!("{other} is not a known priority"))),
    };
    let timeout = Some(given.timeout_millis).filter(|&millis| millis > 0);
    let deadline = timeout.map(|millis| Instant::now() + Duration::from_millis(millis.into()));
    // SAFETY: the caller's promise.
    let files = unsafe { given.files(ended) }?;
    Ok(Request { working_folder, priority, deadline, ..Request::new(command, files) })
}

impl CRequest {
    unsafe fn files(&self, ended: Option<Ended>) -> Result<Files, Refusal> {
        let mut files = Files::default();
        // SAFETY: the caller's promise.
        if let Some(table) = unsafe { self.table.as_ref() } {
            files = files.with_table(table.0.clone());
        }
        if self.file_count > 0 {
            if self.files.is_null() {
                return Err(invalid("the files are NULL, but their count is not 0"));
            }
            let mut table = FileTable::default();
            for at in 0..self.file_count {
                // SAFETY: the caller's promise.
                unsafe { add(&mut table, &*self.files.add(at)) }?;
            }
            files = files.with_table(table);
        }
        // SAFETY: the caller's promise.
        for folder in unsafe { texts(self.folders) } {
            files = files.with_folder(as_path(folder));
        }
        let Some(include) = self.include else { return Ok(files) };
        let user = self.include_user;
        Ok(files.with_callback(move |path| {
            let has_ended = ended.as_ref().and_then(|ended| ended.read().ok());
            let mut answer = Answer(None);
            if has_ended.as_deref() != Some(&true) {
                // SAFETY: the caller's promise.
                unsafe { include(user, CString::new(path).ok()?.as_ptr(), &mut answer) };
            }
            answer.0
        }))
    }
}

unsafe fn add(table: &mut FileTable, file: &File) -> Result<(), Refusal> {
    // SAFETY: the caller's promise.
    let (path, content) = unsafe { (text(file.path), copy(file.data, file.size)?) };
    table.insert(path.ok_or_else(|| invalid("a file's path is NULL"))?, content);
    Ok(())
}

#[unsafe(no_mangle)]
pub extern "C" fn shadercache_table_new() -> Box<Table> {
    Box::new(Table(Arc::default()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn shadercache_table_add(
    table: Option<&mut Table>,
    path: *const c_char,
    data: *const u8,
    size: usize,
) -> bool {
    let file = File { path, data, size };
    // SAFETY: the caller's promise.
    table.is_some_and(|table| unsafe { add(Arc::make_mut(&mut table.0), &file) }.is_ok())
}

#[unsafe(no_mangle)]
pub extern "C" fn shadercache_table_free(table: Option<Box<Table>>) {
    drop(table);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn shadercache_answer_set(
    answer: Option<&mut Answer>,
    data: *const u8,
    size: usize,
) {
    if let Some(answer) = answer {
        // SAFETY: the caller's promise.
        answer.0 = unsafe { copy(data, size) }.ok();
    }
}
