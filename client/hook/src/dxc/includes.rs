//! Stands between the library and the program's `IDxcIncludeHandler`.

use super::blob;
use super::com::{
    Class, FAILED, Guid, INVALID_ARGUMENT, Interface, Method, Object, Out, Status, This, Wide,
    call, guid, methods, narrow, widen,
};
use shadercache_client::hooked::{Answer, Includes, Resolver};
use shadercache_model::{Digest, FileKind, FileState};
use shadercache_platform::foreign::terminated;

const INCLUDE_HANDLER: Guid = guid(0x7f61fc7d_950d_467f_b3e3_3c02fb49187c);

/// The program's handler, if it has given one.
pub struct Program<'a>(pub Option<&'a Interface>);

/// What `LoadSource` answered. The library too holds on to the blob until the compile ends.
pub struct Loaded {
    status: Status,
    blob: Option<Interface>,
}

impl Resolver for Program<'_> {
    type Answer = Loaded;

    fn resolve(&self, name: &[u8], _: &[u8]) -> Option<Loaded> {
        let (handler, name) = (self.0?, widen(str::from_utf8(name).ok()?));
        let (status, blob) = Interface::made_by(
            |out| call!(handler, 3, fn(name.as_ptr() => *const Wide, out => &mut usize) -> Status),
        );
        Some(Loaded { status, blob })
    }
}

impl Answer for Loaded {
    fn state(&self) -> FileState {
        let shape = self.blob.as_ref().map(blob::shape);
        match (postcard::to_stdvec(&(self.status, shape, Digest::of(self.text()))), shape) {
            (Ok(all), Some(Some(_))) => FileState::with_digest(FileKind::File, Digest::of(&all)),
            (Ok(all), None) => FileState::with_digest(FileKind::Absent, Digest::of(&all)),
            _ => FileState::of(FileKind::Other),
        }
    }

    fn text(&self) -> &[u8] {
        self.blob.as_ref().map_or(&[], blob::bytes)
    }
}

/// The handler that the library is given for one compile.
pub struct Handler<'a>(pub &'a Includes<Program<'a>>);

impl Class for Handler<'_> {
    const METHODS: &'static [Method] = methods!(0: load_source);

    fn query(this: &Object<Self>, id: &Guid) -> Option<Interface> {
        (*id == INCLUDE_HANDLER).then(|| this.interface(0))
    }
}

extern "system" fn load_source(this: This<Handler>, name: *const Wide, out: Out) -> Status {
    // SAFETY: the library gives a string, which it has converted from UTF-8.
    let name = unsafe { terminated(name) }.and_then(narrow);
    let Some((name, out)) = name.zip(out) else { return INVALID_ARGUMENT };
    let Some(loaded) = this.value.0.answer(name.as_bytes(), b"") else { return FAILED };
    *out = loaded.blob.clone().map_or(0, Interface::into_address);
    loaded.status
}
