//! Runs the bare compiler on copies of the caller's files, when no daemon can run it.
//!
//! A temporary folder stands for `/`. It gets all files of the tables. A callback and a folder cannot
//! be listed, so of their files it gets those that the sources include and the diagnostics name.

use super::call_files::CallFiles;
use super::request::{Compiled, Error};
use crate::deliver;
use crate::stop::Stop;
use bstr::{BString, ByteSlice};
use bytes::Bytes;
use shadercache_key::reach::includes_of;
use shadercache_model::{
    FilePath, InputBudget, Invocation, LimitExceeded, Limits, OutputKind, Word, folder_of, holds,
    joined, resolved,
};
use shadercache_observe::Watchdog;
use shadercache_platform::inputs::NULL_DEVICE;
use shadercache_platform::process::{keep_status, kill_tree, shell_status};
use shadercache_platform::program::chain_variable;
use shadercache_platform::{as_bytes, as_path};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(1);

pub struct BareRun<'a> {
    pub program: &'a Path,
    pub args: &'a [BString],
    /// Absent if the command line is not understood.
    pub invocation: Option<&'a Invocation>,
    pub files: &'a CallFiles<'a>,
    pub limits: Limits,
    pub stop: &'a Stop,
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Failed(format!("the compiler cannot run in a temporary folder: {error}"))
    }
}

impl From<LimitExceeded> for Error {
    fn from(limit: LimitExceeded) -> Self {
        Self::Invalid(limit.to_string())
    }
}

impl BareRun<'_> {
    pub fn run(&self) -> Result<Compiled, Error> {
        let temporary = tempfile::tempdir()?;
        let folder = temporary.path().canonicalize()?;
        let paths = self.paths();
        let mut scratch = Scratch {
            call: self,
            root: as_bytes(&folder.join("root")).into(),
            folders: paths.iter().flat_map(|path| [path.clone(), folder_of(path).into()]).collect(),
            budget: InputBudget::new(self.limits),
            copies: HashMap::new(),
            tried: HashSet::new(),
            inputs: Vec::new(),
        };
        scratch.fill(&paths)?;
        let args: Vec<_> = self.args.iter().map(|arg| scratch.respell(arg, &paths)).collect();
        loop {
            let mut compiled = self.start(&args, &scratch.real(b"."), &folder)?;
            if compiled.status != 0 && scratch.copy_named_in(&compiled)? {
                continue;
            }
            compiled.stdout = scratch.without_root(compiled.stdout);
            compiled.stderr = scratch.without_root(compiled.stderr);
            scratch.collect(as_path(&scratch.root), &paths, &mut compiled.outputs)?;
            compiled.outputs.sort();
            return Ok(Compiled { inputs: self.files.names(scratch.inputs.iter()), ..compiled });
        }
    }

    /// The paths of the command line. If it is not understood, they are all that could be one.
    fn paths(&self) -> Vec<FilePath> {
        let mut paths: Vec<FilePath> = match self.invocation {
            Some(Invocation { words, outputs, .. }) => {
                let inputs = words.iter().filter_map(|word| match word {
                    Word::Source(path) | Word::File(path) | Word::Folder(path) => Some(path),
                    Word::Text(_) | Word::Output(_) => None,
                });
                inputs.chain(outputs.iter().map(|output| &output.path)).cloned().collect()
            }
            None => self.args.iter().filter_map(|arg| self.path_in(arg)).map(Into::into).collect(),
        };
        paths.retain(|path| !path.is_empty() && *path != NULL_DEVICE);
        paths
    }

    fn path_in<'w>(&self, arg: &'w [u8]) -> Option<&'w [u8]> {
        let path = match arg {
            [b'-', b'D', ..] => return None,
            [b'-', b'I' | b'o', rest @ ..] | [b'@', rest @ ..] => rest,
            [b'-', ..] => &arg[arg.find_byte(b'=').map(|at| at + 1).or(arg.find_byte(b'/'))?..],
            _ => arg,
        };
        // Some compilers take flags such as `/Zi`.
        let is_flag = folder_of(path) == b"/" && self.files.view.find(path).is_none();
        (!is_flag && !self.files.is_installed(path)).then_some(path)
    }

    fn start(&self, args: &[BString], here: &Path, logs: &Path) -> Result<Compiled, Error> {
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| logs.join(name));
        let mut command = Command::new(self.program);
        command.args(args.iter().map(|arg| as_path(arg))).envs([chain_variable(self.program)]);
        command.current_dir(here).env("PWD", here).stdin(Stdio::null());
        command.stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
        keep_status(&mut command);
        let mut child = command.spawn()?;
        let mut watchdog = Watchdog::new(self.limits);
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break shell_status(status);
            }
            let within_limits = if watchdog.is_due() { watchdog.check(child.id()) } else { Ok(()) };
            if let Err(error) =
                self.stop.check().map_err(Error::from).and(within_limits.map_err(Error::from))
            {
                kill_tree(child.id());
                let _ = child.wait();
                return Err(error);
            }
            std::thread::sleep(POLL_INTERVAL);
        };
        let [stdout, stderr] = [self.result(&stdout)?, self.result(&stderr)?];
        Ok(Compiled { status, stdout, stderr, ..Compiled::default() })
    }

    fn result(&self, path: &Path) -> Result<Bytes, Error> {
        if fs::metadata(path)?.len() > self.limits.result_bytes {
            return Err(LimitExceeded::Result(self.limits.result_bytes).into());
        }
        Ok(fs::read(path)?.into())
    }
}

struct Scratch<'a> {
    call: &'a BareRun<'a>,
    root: FilePath,
    /// Where an include may be looked for.
    folders: BTreeSet<FilePath>,
    budget: InputBudget,
    /// These two are by the places.
    copies: HashMap<FilePath, Bytes>,
    tried: HashSet<FilePath>,
    inputs: Vec<FilePath>,
}

impl Scratch<'_> {
    fn real(&self, path: &[u8]) -> PathBuf {
        as_path(&[&self.root[..], &self.call.files.view.place(path)].concat()).into()
    }

    fn fill(&mut self, paths: &[FilePath]) -> Result<(), Error> {
        let here = self.real(b".");
        fs::create_dir_all(&here)?;
        for (path, content) in self.call.files.given.tables.iter().flat_map(|table| table.iter()) {
            self.write(path, content)?;
        }
        let outputs = self.call.invocation.iter().flat_map(|invocation| &invocation.outputs);
        for output in outputs.clone().filter(|output| output.kind == OutputKind::Folder) {
            fs::create_dir_all(self.real(&output.path))?;
        }
        for path in paths {
            let start = if path.starts_with(b"/") { &self.root[..] } else { as_bytes(&here) };
            if !holds(&self.root, &resolved(b"/", &[start, b"/", path].concat())) {
                return Err(Error::Invalid(format!("{path} climbs above the root folder")));
            }
            // A word that only looks like a path may collide with a file.
            let _ = fs::create_dir_all(self.real(folder_of(path)));
        }
        let is_input = |path: &&FilePath| !outputs.clone().any(|output| output.path == **path);
        self.copy(paths.iter().filter(is_input).cloned().collect()).map(drop)
    }

    fn write(&mut self, path: &[u8], content: &Bytes) -> io::Result<()> {
        // The spelling may pass through a folder that holds nothing else.
        let passed = path.split_once_str("/../").map(|(folder, _)| folder);
        for folder in passed.into_iter().chain([folder_of(path)]) {
            fs::create_dir_all(self.real(folder))?;
        }
        self.copies.insert(self.call.files.view.place(path), content.clone());
        fs::write(self.real(path), content)
    }

    /// Copies the files at these paths and all that they include. Returns whether any was new.
    fn copy(&mut self, mut paths: Vec<FilePath>) -> Result<bool, Error> {
        let files = self.call.files;
        let copied = self.copies.len();
        paths.reverse();
        while let Some(path) = paths.pop() {
            self.call.stop.check()?;
            if !self.tried.insert(files.view.place(&path)) {
                continue;
            }
            let Some(content) = files.read(&path, self.call.limits)? else { continue };
            self.budget.admit(&path, content.len() as u64)?;
            self.write(&path, &content)?;
            self.folders.insert(folder_of(&path).into());
            let folders = Vec::from_iter(&self.folders);
            let included: Vec<_> = includes_of(&path, &content, &folders).flatten().collect();
            paths.extend(included.into_iter().rev());
            self.inputs.push(path);
        }
        Ok(self.copies.len() > copied)
    }

    /// A compiler that misses a file names it in quotes, also if a macro or an import led there.
    fn copy_named_in(&mut self, failed: &Compiled) -> Result<bool, Error> {
        let lines = failed.stdout.lines().chain(failed.stderr.lines());
        let quoted = lines.flat_map(|line| line.split(|byte| b"'\"`".contains(byte)).skip(1));
        let names = quoted.filter(|name| name.contains(&b'.') && !name.contains(&b' '));
        let paths = names.flat_map(|name| self.folders.iter().map(|folder| joined(folder, name)));
        self.copy(paths.collect())
    }

    fn respell(&self, arg: &BString, paths: &[FilePath]) -> BString {
        let absolute = paths.iter().filter(|path| path.starts_with(b"/") && arg.ends_with(path));
        let Some(path) = absolute.max_by_key(|path| path.len()) else { return arg.clone() };
        let flag = &arg[..arg.len() - path.len()];
        let is_part_of_other_word =
            flag.starts_with(b"-D") || flag.first().is_some_and(|it| !b"-/@".contains(it));
        if is_part_of_other_word { arg.clone() } else { [flag, &self.root, path].concat().into() }
    }

    /// A binary is left alone, since its lengths must not change.
    fn without_root(&self, content: Bytes) -> Bytes {
        if content.contains(&0) { content } else { content.replace(&self.root, "").into() }
    }

    /// Adds the files under `folder` that the compiler wrote.
    fn collect(
        &self,
        folder: &Path,
        paths: &[FilePath],
        outputs: &mut Vec<(FilePath, Bytes)>,
    ) -> Result<(), Error> {
        let view = &self.call.files.view;
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let (real, kind) = (entry.path(), entry.file_type()?);
            if kind.is_dir() {
                self.collect(&real, paths, outputs)?;
            } else if kind.is_file() {
                let place = FilePath::new(&as_bytes(&real)[self.root.len()..]);
                if self.copies.get(&place).is_some_and(|copy| deliver::holds(&real, copy)) {
                    continue;
                }
                let spelled = paths.iter().rfind(|path| view.place(path) == place).cloned();
                let name = spelled.unwrap_or_else(|| view.name(&place, &place));
                outputs.push((name, self.without_root(self.call.result(&real)?)));
            }
        }
        Ok(())
    }
}
