//! Reads any blob, and makes one that answers as it did.

use super::com::{
    Bool, Class, Guid, INVALID_ARGUMENT, Interface, Method, OK, Object, Status, This, Wide, call,
    guid, methods,
};
use crate::buffer::Buffer;
use serde::{Deserialize, Serialize};
use shadercache_platform::foreign::counted;

pub const BLOB: Guid = guid(0x8ba5fb08_5195_40e2_ac58_0d989c3a0102);
pub const BLOB_ENCODING: Guid = guid(0x7241d424_2646_4191_97c0_98e96e42fc68);
const BLOB_UTF8: Guid = guid(0x3da636c9_ba71_4024_a301_30cbf125305b);
const BLOB_WIDE: Guid = guid(0xa3f84eab_0faa_497e_a39c_ee6ed60b2d84);

/// All of a blob but its bytes.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Shape {
    is_null: bool,
    /// Whether the code page is known, and the code page, for an `IDxcBlobEncoding`.
    encoding: Option<(bool, u32)>,
    /// The string's length, for an `IDxcBlobUtf8`.
    utf8: Option<usize>,
    /// The string's length, for an `IDxcBlobWide`.
    wide: Option<usize>,
}

impl Shape {
    /// What it means for a source, as it stands in an option.
    pub fn spelled(self) -> String {
        let page = self.encoding.filter(|&(is_known, _)| is_known).map(|(_, page)| page);
        format!("{page:?} {} {}", self.utf8.is_some(), self.wide.is_some())
    }
}

/// The bytes of an `IDxcBlob`.
pub fn bytes(blob: &Interface) -> &[u8] {
    let (start, size) = (call!(blob, 3, fn() -> *const u8), call!(blob, 4, fn() -> usize));
    // SAFETY: a blob keeps its bytes for as long as it lives.
    unsafe { counted(start, size) }
}

/// `None` if the blob's string is not its bytes, less a zero.
pub fn shape(blob: &Interface) -> Option<Shape> {
    let content = bytes(blob);
    let encoding = blob.query(&BLOB_ENCODING).map(|blob| {
        let (mut is_known, mut page) = (0, 0);
        call!(blob, 5, fn(&mut is_known => &mut Bool, &mut page => &mut u32) -> Status);
        (is_known != 0, page)
    });
    let length_as = |id: &Guid, width: usize| {
        let Some(text) = blob.query(id) else { return Some(None) };
        let (start, length) = (call!(text, 6, fn() -> *const u8), call!(text, 7, fn() -> usize));
        let is_whole = length == (content.len() / width).saturating_sub(1);
        (is_whole && (length == 0 || start == content.as_ptr())).then_some(Some(length))
    };
    Some(Shape {
        is_null: call!(blob, 3, fn() -> *const u8).is_null(),
        encoding,
        utf8: length_as(&BLOB_UTF8, 1)?,
        wide: length_as(&BLOB_WIDE, size_of::<Wide>())?,
    })
}

/// `None` if the shape does not fit the bytes.
pub fn restore(shape: Shape, content: &[u8]) -> Option<Interface> {
    let fits = shape.utf8.unwrap_or(0) <= content.len()
        && shape.wide.unwrap_or(0) <= content.len() / size_of::<Wide>()
        && (shape.utf8.is_none() || shape.wide.is_none())
        && (!shape.is_null || content.is_empty());
    fits.then(|| Object::create(Blob { shape, content: Buffer::new(content) }))
}

struct Blob {
    shape: Shape,
    content: Buffer,
}

impl Class for Blob {
    const METHODS: &'static [Method] = methods!(0: start, size, encoding, string, string_length);

    fn query(this: &Object<Self>, id: &Guid) -> Option<Interface> {
        let shape = this.value.shape;
        let has_it = match *id {
            BLOB => true,
            BLOB_ENCODING => shape.encoding.is_some(),
            BLOB_UTF8 => shape.utf8.is_some(),
            BLOB_WIDE => shape.wide.is_some(),
            _ => false,
        };
        has_it.then(|| this.interface(0))
    }
}

extern "system" fn start(this: This<Blob>) -> *mut u8 {
    if this.value.shape.is_null { std::ptr::null_mut() } else { this.value.content.start() }
}

extern "system" fn size(this: This<Blob>) -> usize {
    this.value.content.length
}

extern "system" fn encoding(
    this: This<Blob>,
    is_known: Option<&mut Bool>,
    page: Option<&mut u32>,
) -> Status {
    let (Some(own), Some(is_known), Some(page)) = (this.value.shape.encoding, is_known, page)
    else {
        return INVALID_ARGUMENT;
    };
    (*is_known, *page) = (own.0.into(), own.1);
    OK
}

extern "system" fn string(this: This<Blob>) -> *mut u8 {
    this.value.content.start()
}

extern "system" fn string_length(this: This<Blob>) -> usize {
    this.value.shape.utf8.or(this.value.shape.wide).unwrap_or(0)
}
