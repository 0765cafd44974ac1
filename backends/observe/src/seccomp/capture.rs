//! Learns what a traced compiler writes. Reading its outputs afterwards would not do: by then
//! another process may have written them.
//!
//! So the compiler writes to memory. The real output is written in place, as the compiler asked,
//! before any later call could notice the difference, and at the end. A compile that is killed
//! before then leaves the old output as it was.

use super::intercept::Reply;
use bstr::{BString, ByteSlice};
use bytes::Bytes;
use rustix::fs::{Access, Mode, OFlags};
use shadercache_model::{NotStored, Output, OutputFile, OutputKind};
use shadercache_platform::inputs::NULL_DEVICE;
use shadercache_platform::process::MemoryFile;
use shadercache_platform::stamp::{FileType, Stamp};
use shadercache_platform::{as_bytes, as_path};
use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

/// Which of the command line's outputs a path is, and its name if that output is a folder.
type Place = (u32, Bytes);

#[derive(Default)]
pub struct Capture<'a> {
    outputs: &'a [Output],
    working_folder: &'a [u8],
    /// The paths that have proved to be outputs of an unknown tool.
    adopted: Vec<Bytes>,
    /// The outputs as they stand, in the order of their making.
    files: Vec<(Place, Content)>,
    /// All that were ever opened. The compiler may write on after it has renamed one.
    opened: Vec<Opened>,
    /// The old outputs that the compiler read only to compare them.
    compared: HashMap<Place, Bytes>,
    /// Every path that the compiler made or wrote, temporary files included.
    touched: HashSet<BString>,
    /// Those that are no outputs and have not been removed again.
    strays: HashSet<BString>,
    /// Those that it surely made itself. They are removed if it is ended before it can do so.
    temporaries: Vec<BString>,
    logs: HashSet<BString>,
    /// Files of others that it removed, and outputs that it found or could not open. A hit would
    /// not repeat what followed from that, unless the compiler writes the path after all.
    unrepeatable: HashSet<BString>,
}

enum Content {
    /// An index into [`Capture::opened`].
    Opened(usize),
    Complete(Bytes),
    /// It has this size, and was not read.
    TooLarge(u64),
}

struct Opened {
    memory: MemoryFile,
    path: BString,
    mode: Mode,
    /// `None` until a new output is made.
    real: Option<File>,
    /// What the real output was last given.
    written: Option<Bytes>,
}

impl Opened {
    fn write_real(&mut self) -> io::Result<()> {
        let content = self.memory.content()?;
        if self.written.as_ref() == Some(&content) {
            return Ok(());
        }
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC;
        let real = match self.real.take() {
            Some(real) => real,
            None => rustix::fs::open(&self.path[..], flags, self.mode)?.into(),
        };
        real.write_all_at(&content, 0)?;
        if real.metadata()?.is_file() {
            real.set_len(content.len() as u64)?;
        }
        (self.real, self.written) = (Some(real), Some(content));
        Ok(())
    }

    fn has_grown(&self) -> bool {
        self.memory.size() > self.written.as_ref().map_or(0, |written| written.len() as u64)
    }
}

impl<'a> Capture<'a> {
    pub fn new(outputs: &'a [Output], working_folder: &'a [u8]) -> Self {
        let mut capture = Self::default();
        (capture.outputs, capture.working_folder) = (outputs, working_folder);
        capture
    }

    pub fn is_output(&self, path: &[u8]) -> bool {
        self.place_of(path).is_some()
    }

    /// Whether it is an output's path with the links above it resolved, and no link itself.
    pub fn is_real_name_of_output(&self, path: &[u8]) -> bool {
        let path = as_path(path);
        let has_it = |output: &Output| {
            let output = as_path(&output.path);
            output.file_name() == path.file_name()
                && output.with_file_name(".").canonicalize().ok().as_deref() == path.parent()
        };
        self.outputs.iter().any(has_it) && !path.is_symlink()
    }

    pub fn output_at(&self, path: &[u8]) -> Option<&'a Output> {
        self.outputs.get(self.place_of(path)?.0 as usize)
    }

    fn place_of(&self, path: &[u8]) -> Option<Place> {
        let name = as_path(path).file_name();
        let absolute = |path| as_path(self.working_folder).join(as_path(path));
        let mut adopted = self.adopted.iter().filter(|other| as_path(other).file_name() == name);
        if let Some(found) = adopted.find(|other| absolute(other) == absolute(path)) {
            return Some((0, found.clone()));
        }
        let may_be = |output: &Output| {
            output.kind == OutputKind::Folder || as_path(&output.path).file_name() == name
        };
        if !self.outputs.iter().any(may_be) {
            return None;
        }
        let path = absolute(path);
        (0..).zip(self.outputs).find_map(|(index, output)| match output.kind {
            OutputKind::Folder if path.parent() == Some(&absolute(&output.path)) => {
                Some((index, Bytes::copy_from_slice(as_bytes(path.file_name()?))))
            }
            OutputKind::Folder | OutputKind::Observed => None,
            _ => (path == absolute(&output.path)).then(|| (index, Bytes::new())),
        })
    }

    /// Makes the path an output of an unknown tool.
    pub fn adopt(&mut self, path: &[u8]) {
        if !self.is_output(path) {
            self.adopted.push(Bytes::copy_from_slice(path));
        }
    }

    /// The tool has made this folder, and a hit will make it too.
    pub fn keep_folder(&mut self, path: &[u8]) {
        self.remove(path);
    }

    fn content_at(&self, path: &[u8]) -> Option<&Content> {
        let place = self.place_of(path)?;
        self.files.iter().find(|(other, _)| *other == place).map(|(_, content)| content)
    }

    pub fn leads_to_output(&self, folder: &[u8]) -> bool {
        self.outputs.iter().any(|output| as_path(&output.path).starts_with(as_path(folder)))
    }

    pub fn has_touched(&self, path: &[u8]) -> bool {
        self.touched.contains(path.as_bstr()) || self.content_at(path).is_some()
    }

    /// The files in memory that the compiler was given.
    pub fn memory_files(&self) -> impl Iterator<Item = &MemoryFile> {
        self.opened.iter().map(|opened| &opened.memory)
    }

    pub fn size(&self) -> u64 {
        let size = |(_, content): &(Place, Content)| match content {
            Content::Opened(index) => self.opened[*index].memory.size(),
            Content::Complete(bytes) => bytes.len() as u64,
            Content::TooLarge(size) => *size,
        };
        self.files.iter().map(size).sum()
    }

    /// Opens an output for writing. `None` if the compiler has to do that by itself: the call
    /// fails, or its effect depends on what is there already.
    pub fn open(&mut self, path: &[u8], flags: OFlags, mode: Mode) -> io::Result<Option<Reply>> {
        let Some(place) = self.place_of(path) else { return Ok(None) };
        let is_there = Stamp::of_link(path).is_ok();
        if is_there && flags.contains(OFlags::EXCL) {
            return Ok(None);
        }
        if let Some(memory) = self.read_back(path) {
            return Ok(Some(Reply::File(memory.reopen(flags)?)));
        }
        let real = match Stamp::of(path) {
            _ if !flags.contains(OFlags::TRUNC) && flags.contains(OFlags::APPEND) => {
                return Ok(None);
            }
            Ok(old) if is_replaced_whole(&old, flags) => {
                let flags = flags & (OFlags::ACCMODE | OFlags::NOFOLLOW) | OFlags::CLOEXEC;
                let Ok(real) = rustix::fs::open(path, flags, mode) else { return Ok(None) };
                Some(File::from(real))
            }
            Err(_) if flags.contains(OFlags::CREATE) && can_create(path) => None,
            _ => return Ok(None),
        };
        let memory = MemoryFile::new()?;
        let given = memory.reopen(flags)?;
        self.opened.push(Opened { memory, path: path.into(), mode, real, written: None });
        self.put(path, place, Content::Opened(self.opened.len() - 1));
        Ok(Some(Reply::File(given)))
    }

    fn put(&mut self, path: &[u8], place: Place, content: Content) {
        self.remove(path);
        self.touched.insert(path.into());
        self.files.push((place, content));
    }

    /// The compiler is about to make or write a path that is not captured.
    pub fn create(&mut self, path: &[u8]) {
        if Stamp::of_link(path).is_err() {
            self.temporaries.push(path.into());
        }
        self.touched.insert(path.into());
        self.strays.insert(path.into());
    }

    /// A step of the compiler has written the real file.
    pub fn written_elsewhere(&mut self, path: &[u8], content: &Bytes) {
        if let Some(place) = self.place_of(path) {
            self.put(path, place, Content::Complete(content.clone()));
        } else {
            self.temporaries.push(path.into());
            self.create(path);
        }
    }

    /// A temporary file is complete when it is given its name. One past `max_bytes` is not read.
    pub fn rename(&mut self, from: &[u8], to: &[u8], max_bytes: u64) -> io::Result<()> {
        let size = Stamp::of_link(from)?.size;
        self.remove(from);
        match self.place_of(to) {
            Some(place) if size > max_bytes => self.put(to, place, Content::TooLarge(size)),
            Some(place) => self.put(to, place, Content::Complete(fs::read(as_path(from))?.into())),
            None => self.create(to),
        }
        Ok(())
    }

    /// Gives the compiler an old output that it reads only to compare it with the new one. If it
    /// then writes nothing, these bytes are its result. `None` if that would not be certain.
    pub fn open_to_compare(&mut self, path: &[u8], max_bytes: u64) -> io::Result<Option<Reply>> {
        let is_fit = |old: Stamp| old.kind == FileType::File && old.size <= max_bytes;
        let Some(place) = self.place_of(path).filter(|_| Stamp::of(path).is_ok_and(is_fit)) else {
            return Ok(None);
        };
        let Ok(content) = fs::read(as_path(path)) else { return Ok(None) };
        // The compiler compares text, which is equal in spite of another encoding.
        let is_plain = content.is_utf8()
            && !content.contains(&0)
            && !content.starts_with("\u{feff}".as_bytes());
        if !is_plain || self.compared.contains_key(&place) {
            return Ok(None);
        }
        let given = MemoryFile::with_content(&content)?.reopen(OFlags::RDONLY)?;
        self.compared.insert(place, content.into());
        Ok(Some(Reply::File(given)))
    }

    pub fn log(&mut self, path: &[u8]) {
        self.logs.insert(path.into());
    }

    pub fn is_log(&self, path: &[u8]) -> bool {
        self.logs.contains(path.as_bstr())
    }

    /// What the compiler has found at this path must not decide whether it writes there.
    pub fn expect_written(&mut self, path: &[u8]) {
        self.unrepeatable.insert(path.into());
    }

    pub fn unlink(&mut self, path: &[u8]) {
        if !self.has_touched(path) && !self.is_log(path) {
            self.expect_written(path);
        }
        self.remove(path);
    }

    fn remove(&mut self, path: &[u8]) {
        let place = self.place_of(path);
        self.files.retain(|(other, _)| Some(other) != place.as_ref());
        self.strays.remove(path.as_bstr());
    }

    /// The output as written so far, for a compiler that opens it again.
    pub fn read_back(&self, path: &[u8]) -> Option<&MemoryFile> {
        match self.content_at(path)? {
            Content::Opened(index) => Some(&self.opened[*index].memory),
            _ => None,
        }
    }

    /// Brings the real outputs up to date for a call on this path. An output that is still empty
    /// is left alone unless the call names it.
    pub fn write_real_for(&mut self, path: &[u8]) -> io::Result<()> {
        if let Some(&Content::Opened(index)) = self.content_at(path) {
            self.opened[index].write_real()?;
        }
        self.opened.iter_mut().filter(|opened| opened.has_grown()).try_for_each(Opened::write_real)
    }

    pub fn write_all_real(&mut self) -> io::Result<()> {
        self.opened.iter_mut().try_for_each(Opened::write_real)
    }

    /// Returns what the outputs hold. The real ones are written, but not emptied for a compiler
    /// that `was_killed`: a build system would take an empty file for a fresh result.
    pub fn finish(&mut self, was_killed: bool) -> io::Result<(Vec<OutputFile>, Option<NotStored>)> {
        self.temporaries.clear();
        if was_killed { self.write_real_for(b"") } else { self.write_all_real() }?;
        for (place, content) in std::mem::take(&mut self.compared) {
            if self.files.iter().all(|(other, _)| *other != place) {
                self.files.push((place, Content::Complete(content)));
            }
        }
        let problem = if self.strays.iter().any(|path| is_left_behind(path)) {
            Some(NotStored::UnknownOutput)
        } else if self.unrepeatable.iter().any(|path| !self.has_touched(path)) {
            Some(NotStored::NoOutput)
        } else {
            None
        };
        let written = |((output, name), content): &(Place, Content)| {
            let content = match content {
                Content::Opened(index) => self.opened[*index].written.clone()?,
                Content::Complete(bytes) => bytes.clone(),
                Content::TooLarge(_) => return None,
            };
            Some(OutputFile { output: *output, name: name.clone(), content })
        };
        Ok((self.files.iter().filter_map(written).collect(), problem))
    }
}

impl Drop for Capture<'_> {
    fn drop(&mut self) {
        for path in self.temporaries.iter().rev().filter(|path| self.strays.contains(*path)) {
            let _ = fs::remove_file(as_path(path)).or_else(|_| fs::remove_dir(as_path(path)));
        }
    }
}

/// clang 15 forgets to remove its empty temporary folders, such as `/tmp/a-205a98`.
fn is_left_behind(path: &[u8]) -> bool {
    let is_random = |end: &[u8]| end.len() == 6 && end.iter().all(u8::is_ascii_hexdigit);
    let is_forgotten = path.rsplit_once_str("-").is_some_and(|(_, end)| is_random(end))
        && as_path(path).parent() == Some(&std::env::temp_dir())
        && fs::read_dir(as_path(path)).is_ok_and(|mut entries| entries.next().is_none());
    !is_forgotten && Stamp::of_link(path).is_ok()
}

fn is_replaced_whole(old: &Stamp, flags: OFlags) -> bool {
    match old.kind {
        FileType::File => flags.contains(OFlags::TRUNC) || old.size == 0,
        _ => Stamp::of(NULL_DEVICE.as_bytes()).is_ok_and(|null| null.identity() == old.identity()),
    }
}

/// If it proves wrong, writing the real output fails, and the bare compiler runs.
fn can_create(path: &[u8]) -> bool {
    let folder = as_path(path).with_file_name(".");
    rustix::fs::access(folder, Access::WRITE_OK | Access::EXEC_OK).is_ok()
}
