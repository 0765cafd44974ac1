//! Learns what a traced compiler writes. Reading its outputs afterwards would not do: by then
//! another process may have written them.

use crate::intercept::Reply;
use bstr::{BString, ByteSlice};
use bytes::Bytes;
use rustix::fs::{Mode, OFlags};
use shadercache_model::OutputFile;
use shadercache_model::{NotStored, Output, OutputKind};
use shadercache_platform::as_path;
use shadercache_platform::process::MemoryFile;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};

pub struct Capture<'a> {
    outputs: &'a [Output],
    working_folder: &'a [u8],
    files: Vec<Captured>,
    /// Every path that the compiler made or wrote, temporary files included.
    touched: HashSet<BString>,
    /// Those that are no outputs and have not been removed again.
    strays: HashSet<BString>,
    /// Those that it surely made itself. They are removed if it is ended before it can do so.
    temporaries: Vec<BString>,
    logs: HashSet<BString>,
    /// Files of others that it removed, and outputs that it could not open. A hit would not
    /// repeat either, unless the compiler writes that path after all.
    unrepeatable: HashSet<BString>,
}

struct Captured {
    output: u32,
    name: Bytes,
    memory: MemoryFile,
    /// The real output, while it still lacks the content.
    pending: Option<File>,
}

impl<'a> Capture<'a> {
    pub fn new(outputs: &'a [Output], working_folder: &'a [u8]) -> Self {
        let (files, touched, strays, temporaries, logs, unrepeatable) = Default::default();
        Self { outputs, working_folder, files, touched, strays, temporaries, logs, unrepeatable }
    }

    /// Which output the path is, and its name if the output is a folder.
    pub fn output_at(&self, path: &[u8]) -> Option<(u32, Bytes)> {
        let name = as_path(path).file_name();
        let may_be = |output: &Output| {
            output.kind == OutputKind::Folder || as_path(&output.path).file_name() == name
        };
        if !self.outputs.iter().any(may_be) {
            return None;
        }
        let absolute = |path| as_path(self.working_folder).join(as_path(path));
        let path = absolute(path);
        (0..).zip(self.outputs).find_map(|(index, output)| match output.kind {
            OutputKind::Folder if path.parent() == Some(&absolute(&output.path)) => Some((
                index,
                Bytes::copy_from_slice(shadercache_platform::as_bytes(path.file_name()?)),
            )),
            OutputKind::Folder => None,
            _ => (path == absolute(&output.path)).then(|| (index, Bytes::new())),
        })
    }

    pub fn leads_to_output(&self, folder: &[u8]) -> bool {
        self.outputs.iter().any(|output| as_path(&output.path).starts_with(as_path(folder)))
    }

    pub fn has_touched(&self, path: &[u8]) -> bool {
        self.touched.contains(path.as_bstr())
    }

    pub fn size(&self) -> u64 {
        self.files.iter().map(|file| file.memory.size()).sum()
    }

    /// The real output is opened as the compiler asked, but the compiler writes to memory.
    /// `None` if the result would depend on what the file held before.
    pub fn open(&mut self, path: &[u8], flags: OFlags, mode: Mode) -> io::Result<Option<Reply>> {
        let is_new = flags.intersects(OFlags::TRUNC | OFlags::EXCL);
        let Some((output, name)) = self.output_at(path) else {
            if flags.contains(OFlags::EXCL) && rustix::fs::lstat(path).is_err() {
                self.temporaries.push(path.into());
            }
            self.create(path);
            return Ok(Some(Reply::Continue));
        };
        if !is_new
            && !self.has_touched(path)
            && std::fs::metadata(as_path(path)).is_ok_and(|old| old.len() > 0)
        {
            return Ok(None);
        }
        let real_flags = flags & (OFlags::CREATE | OFlags::EXCL | OFlags::NOFOLLOW);
        let real = match rustix::fs::open(
            path,
            real_flags | OFlags::WRONLY | OFlags::TRUNC | OFlags::CLOEXEC,
            mode,
        ) {
            Ok(real) => File::from(real),
            Err(error) => {
                // glslang, for one, says so and exits with 0.
                self.unrepeatable.insert(path.into());
                return Ok(Some(Reply::Fail(error)));
            }
        };
        let earlier = self.forget(path).filter(|_| !is_new);
        let memory = earlier.map_or_else(MemoryFile::new, |earlier| Ok(earlier.memory))?;
        let given = memory.reopen(flags)?;
        self.touched.insert(path.into());
        self.files.push(Captured { output, name, memory, pending: Some(real) });
        Ok(Some(Reply::File(given)))
    }

    pub fn create(&mut self, path: &[u8]) {
        self.touched.insert(path.into());
        self.strays.insert(path.into());
    }

    /// A temporary file is complete when it is given its name.
    pub fn rename(&mut self, from: &[u8], to: &[u8]) -> io::Result<()> {
        self.flush()?;
        self.remove(from);
        self.remove(to);
        match self.output_at(to) {
            Some((output, name)) => {
                let memory = MemoryFile::with_content(&std::fs::read(as_path(from))?)?;
                self.touched.insert(to.into());
                self.files.push(Captured { output, name, memory, pending: None });
            }
            None => self.create(to),
        }
        Ok(())
    }

    pub fn log(&mut self, path: &[u8]) {
        self.logs.insert(path.into());
    }

    pub fn is_log(&self, path: &[u8]) -> bool {
        self.logs.contains(path.as_bstr())
    }

    pub fn unlink(&mut self, path: &[u8]) {
        if !self.has_touched(path) && !self.is_log(path) {
            self.unrepeatable.insert(path.into());
        }
        self.remove(path);
    }

    fn remove(&mut self, path: &[u8]) {
        self.forget(path);
        self.strays.remove(path.as_bstr());
    }

    fn forget(&mut self, path: &[u8]) -> Option<Captured> {
        let (output, name) = self.output_at(path)?;
        let index =
            self.files.iter().position(|file| file.output == output && file.name == name)?;
        Some(self.files.remove(index))
    }

    /// The output as written so far, for a compiler that reads it back.
    pub fn read_back(&self, path: &[u8]) -> Option<&MemoryFile> {
        let (output, name) = self.output_at(path)?;
        let file = self.files.iter().find(|file| file.output == output && file.name == name)?;
        Some(&file.memory)
    }

    fn flush(&mut self) -> io::Result<()> {
        for file in &mut self.files {
            if let Some(mut real) = file.pending.take() {
                real.write_all(&file.memory.content()?)?;
            }
        }
        Ok(())
    }

    /// Brings the real outputs up to date, and returns what they hold.
    pub fn finish(&mut self) -> io::Result<(Vec<OutputFile>, Option<NotStored>)> {
        self.temporaries.clear();
        self.flush()?;
        let is_left = |path: &BString| std::fs::symlink_metadata(as_path(path)).is_ok();
        let problem = self.strays.iter().any(is_left).then_some(NotStored::UnknownOutput);
        let is_unwritten =
            |path: &BString| self.read_back(path).is_none() && !self.has_touched(path);
        let problem =
            problem.or(self.unrepeatable.iter().any(is_unwritten).then_some(NotStored::NoOutput));
        let written = |file: Captured| {
            Ok(OutputFile { output: file.output, name: file.name, content: file.memory.content()? })
        };
        Ok((self.files.drain(..).map(written).collect::<io::Result<_>>()?, problem))
    }
}

impl Drop for Capture<'_> {
    fn drop(&mut self) {
        for path in self.temporaries.iter().filter(|path| self.strays.contains(*path)) {
            let _ = std::fs::remove_file(as_path(path));
        }
    }
}
