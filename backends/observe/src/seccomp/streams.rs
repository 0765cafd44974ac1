//! The standard streams of a traced program, and the paths that name its descriptors.

use crate::recording::Obstacle;
use bstr::ByteSlice;
use bytes::Bytes;
use rustix::process::{Resource, getrlimit};
use shadercache_platform::held_input::HeldInput;
use shadercache_platform::inputs::NULL_DEVICE;
use shadercache_platform::process::MemoryFile;
use shadercache_platform::stamp::Stamp;
use shadercache_platform::streams::Layout;
use shadercache_platform::terminal::PseudoTerminal;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

/// Standard output and standard error. If they are merged, all text counts as standard error.
pub struct Streams {
    files: [MemoryFile; 2],
    /// A stream that has one reaches its file through it.
    terminals: [Option<PseudoTerminal>; 2],
    are_merged: bool,
}

impl Streams {
    pub fn new(layout: Layout) -> io::Result<Self> {
        let files = [MemoryFile::new()?, MemoryFile::new()?];
        let terminal = |index: usize| {
            let columns = layout.columns[index];
            columns
                .map(|columns| PseudoTerminal::new(columns, files[index].appender()?))
                .transpose()
        };
        let terminals = [terminal(0)?, terminal(1)?];
        Ok(Self { files, terminals, are_merged: layout.are_merged })
    }

    pub fn for_child(&self) -> io::Result<[File; 2]> {
        let open = |index: usize| match &self.terminals[index] {
            Some(terminal) => terminal.for_child(),
            None => self.files[index].appender(),
        };
        Ok([open(usize::from(self.are_merged))?, open(1)?])
    }

    pub fn size(&self) -> u64 {
        self.files.iter().map(MemoryFile::size).sum()
    }

    /// Fails if the text was cut short, as it would not have been in a pipe.
    pub fn printed(&mut self) -> io::Result<[Bytes; 2]> {
        self.terminals.iter_mut().filter_map(Option::take).try_for_each(PseudoTerminal::finish)?;
        let limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        if self.files.iter().any(|stream| stream.size() >= limit) {
            return Err(Obstacle::FileSize.into());
        }
        Ok([self.files[0].content()?, self.files[1].content()?])
    }

    /// The stream behind a thread's descriptor, if it is one of these. Opening `/dev/stderr` anew
    /// would empty a file in memory, where a pipe loses nothing.
    pub fn reopen(&self, thread: u32, descriptor: u32) -> Option<File> {
        let link = format!("/proc/{thread}/fd/{descriptor}");
        self.files.iter().find(|stream| is_among(link.as_bytes(), [stream.file()]))?.appender().ok()
    }

    /// Prints a thread's standard output and error in its stead. Returns false where only the
    /// program itself knows how they would look: on a terminal, or both in one file.
    pub fn print_for(&self, thread: u32, texts: [&[u8]; 2]) -> io::Result<bool> {
        let used = (1..).zip(texts).filter(|(_, text)| !text.is_empty());
        let streams: Option<Vec<_>> =
            used.map(|(number, text)| Some((self.reopen(thread, number)?, text))).collect();
        // The text was printed on two plain files. On a terminal it may have colours.
        let has_terminal = self.terminals.iter().any(Option::is_some);
        let most = if has_terminal { 0 } else { 2 - usize::from(self.are_merged) };
        let Some(streams) = streams.filter(|used| used.len() <= most) else {
            return Ok(false);
        };
        streams.into_iter().try_for_each(|(mut stream, text)| stream.write_all(text))?;
        Ok(true)
    }

    /// Whether the thread's standard input is that of this process, and can hold anything.
    pub fn has_callers_input(thread: u32) -> bool {
        Self::is_own_input(thread) && !is_among(NULL_DEVICE.as_bytes(), [io::stdin()])
    }

    /// Whether the thread's standard input is that of this process.
    pub fn is_own_input(thread: u32) -> bool {
        is_among(format!("/proc/{thread}/fd/0").as_bytes(), [io::stdin()])
    }
}

/// Whether the thread's standard input is the pipe that this process has read to its end.
pub fn has_drained_input(thread: u32) -> bool {
    let theirs = Stamp::of(format!("/proc/{thread}/fd/0").as_bytes());
    let drained = HeldInput::if_held().and_then(|held| held.drained);
    theirs.is_ok_and(|stamp| Some(stamp.identity()) == drained)
}

/// Whether the path leads to one of the open files.
pub fn is_among(path: &[u8], files: impl IntoIterator<Item = impl AsFd>) -> bool {
    let Ok(wanted) = Stamp::of(path) else { return false };
    let is_wanted = |stamp: Stamp| stamp.identity() == wanted.identity();
    files.into_iter().any(|file| Stamp::of_file(file).is_ok_and(is_wanted))
}

/// A path that means another file to each process.
pub enum ProcessPath {
    /// One of the process's own descriptors, as with `/dev/stdin`.
    Descriptor(u32),
    /// Any other, such as `/proc/self/cwd/a.h`.
    Other,
}

impl ProcessPath {
    pub fn of(path: &[u8]) -> Option<Self> {
        let number = match path {
            b"/dev/stdin" => b"0",
            b"/dev/stdout" => b"1",
            b"/dev/stderr" => b"2",
            _ => {
                let own = path.strip_prefix(b"/dev/fd/").or(path.strip_prefix(b"/proc/self/fd/"));
                let is_other = path.starts_with(b"/proc/")
                    && ["/fd/", "/cwd/", "/root/"].iter().any(|part| path.contains_str(part));
                own.or(is_other.then_some(b""))?
            }
        };
        let number = number.to_str().ok().and_then(|number| number.parse().ok());
        Some(number.map_or(Self::Other, Self::Descriptor))
    }
}
