//! Reads the library's `IDxcResult`, and makes one that answers as it did.

use super::blob::{self, BLOB, BLOB_ENCODING, Shape};
use super::com::{
    Bool, Class, Guid, INVALID_ARGUMENT, Interface, Method, OK, Object, Out, Status, This, call,
    guid, methods,
};
use serde::{Deserialize, Serialize};
use shadercache_client::hooked::Output;
use shadercache_model::{NotStored, OutputFile, Run};

pub const OPERATION_RESULT: Guid = guid(0xcedb484a_d4e9_445a_b991_ca21ca157dc2);
pub const RESULT: Guid = guid(0x58346cda_dde7_4497_9461_6f87af5e0659);

/// `DXC_OUT_ERRORS`
const ERRORS: u32 = 2;
/// Well above the last `DXC_OUT_KIND`.
const KINDS: u32 = 64;

/// What a `Compile` method returned, and the result that it put out.
pub struct Compiled(pub Status, pub Option<Interface>);

/// It is the first file of a run. The bytes of each output and of its name follow in this order.
#[derive(Serialize, Deserialize)]
struct Contents {
    primary: u32,
    count: u32,
    /// What `GetOutputByIndex` gives, which need not be the list below.
    by_index: Vec<u32>,
    /// The kind of each output, and the shapes of it and of its name.
    outputs: Vec<(u32, Shape, Option<Shape>)>,
}

impl Output for Compiled {
    fn record(&self) -> Result<Run, NotStored> {
        let Self(OK, Some(result)) = self else { return Err(NotStored::Failed) };
        let mut status = OK;
        if call!(result, 3, fn(&mut status => &mut Status) -> Status) != OK || status != OK {
            return Err(NotStored::Failed);
        }
        let unknown = || NotStored::Reported("the result has an output that is no blob".into());
        read(result).ok_or_else(unknown)
    }

    fn restore(run: Run) -> Option<Self> {
        let mut files = run.files.iter().map(|file| &file.content[..]);
        let contents: Contents = postcard::from_bytes(files.next()?).ok()?;
        let mut next = |shape| blob::restore(shape, files.next()?);
        let mut outputs = Vec::new();
        for &(kind, shape, name) in &contents.outputs {
            let blob = next(shape)?;
            let name = match name {
                Some(name) => Some(next(name)?),
                None => None,
            };
            outputs.push(StoredOutput { kind, blob, name });
        }
        Some(Self(OK, Some(Object::create(StoredResult { contents, outputs }))))
    }
}

fn read(result: &Interface) -> Option<Run> {
    let result = result.query(&RESULT)?;
    let mut blobs = Vec::new();
    let mut outputs = Vec::new();
    for kind in (1..KINDS).filter(|&kind| call!(result, 6, fn(kind => u32) -> Bool) != 0) {
        let mut blob = None;
        let (_, name) = Interface::made_by(|name| {
            let status;
            (status, blob) = Interface::made_by(
                |out| call!(result, 7, fn(kind => u32, &BLOB => &Guid, out => &mut usize, name => &mut usize) -> Status),
            );
            status
        });
        let name_shape = match &name {
            Some(name) => Some(blob::shape(name)?),
            None => None,
        };
        outputs.push((kind, blob::shape(blob.as_ref()?)?, name_shape));
        blobs.extend(blob.into_iter().chain(name));
    }
    let contents = Contents {
        primary: call!(result, 10, fn() -> u32),
        count: call!(result, 8, fn() -> u32),
        by_index: (0..KINDS).map(|index| call!(result, 9, fn(index => u32) -> u32)).collect(),
        outputs,
    };
    let all = blobs.iter().map(|blob| blob::bytes(blob).to_vec());
    let all = [postcard::to_stdvec(&contents).ok()?].into_iter().chain(all);
    let file = |(output, content): (u32, Vec<u8>)| OutputFile {
        output,
        content: content.into(),
        ..OutputFile::default()
    };
    Some(Run { files: (0..).zip(all).map(file).collect(), ..Run::default() })
}

struct StoredResult {
    contents: Contents,
    outputs: Vec<StoredOutput>,
}

struct StoredOutput {
    kind: u32,
    blob: Interface,
    name: Option<Interface>,
}

impl StoredResult {
    fn output(&self, kind: u32) -> Option<&StoredOutput> {
        self.outputs.iter().find(|output| output.kind == kind)
    }

    /// Puts out null if there is no such output.
    fn put_out(&self, kind: u32, id: &Guid, out: Out) -> Status {
        let Some(out) = out else { return INVALID_ARGUMENT };
        *out = 0;
        self.output(kind).map_or(OK, |output| output.blob.query_into(id, Some(out)))
    }
}

impl Class for StoredResult {
    const METHODS: &'static [Method] =
        methods!(0: status, result, errors, has_output, output, count, by_index, primary);

    fn query(this: &Object<Self>, id: &Guid) -> Option<Interface> {
        [RESULT, OPERATION_RESULT].contains(id).then(|| this.interface(0))
    }
}

extern "system" fn status(_: This<StoredResult>, out: Option<&mut Status>) -> Status {
    let Some(out) = out else { return INVALID_ARGUMENT };
    *out = OK;
    OK
}

extern "system" fn result(this: This<StoredResult>, out: Out) -> Status {
    this.value.put_out(this.value.contents.primary, &BLOB, out)
}

extern "system" fn errors(this: This<StoredResult>, out: Out) -> Status {
    this.value.put_out(ERRORS, &BLOB_ENCODING, out)
}

extern "system" fn has_output(this: This<StoredResult>, kind: u32) -> Bool {
    this.value.output(kind).is_some().into()
}

extern "system" fn output(
    this: This<StoredResult>,
    kind: u32,
    id: &Guid,
    out: Out,
    name: Out,
) -> Status {
    let Some((output, out)) = this.value.output(kind).zip(out) else { return INVALID_ARGUMENT };
    let status = output.blob.query_into(id, Some(out));
    if let Some(name) = name {
        *name = output.name.clone().filter(|_| status == OK).map_or(0, Interface::into_address);
    }
    status
}

extern "system" fn count(this: This<StoredResult>) -> u32 {
    this.value.contents.count
}

extern "system" fn by_index(this: This<StoredResult>, index: u32) -> u32 {
    this.value.contents.by_index.get(index as usize).copied().unwrap_or(0)
}

extern "system" fn primary(this: This<StoredResult>) -> u32 {
    this.value.contents.primary
}
