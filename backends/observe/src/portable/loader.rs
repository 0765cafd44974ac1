//! Finds a program's libraries as the system's loader would, and notes each path that it tries.

use super::imports::{Imports, in_loader_cache};
use super::snapshot::Snapshot;
use crate::environment::Environment;
use crate::executable::interpreter;
use bstr::ByteSlice;
use object::BinaryFormat;
use shadercache_key::runtime::is_system_runtime;
use shadercache_model::NotStored::Unsure;
use shadercache_model::{
    AccessKind, FileKind, FilePath, NotStored, Observation, file_name, folder_of, joined,
};
use shadercache_platform::inputs::LOADER_CACHE;
use shadercache_platform::{as_bytes, as_path};
use std::collections::HashSet;

const PRELOAD_VARIABLES: [&str; 3] = ["DYLD_INSERT_LIBRARIES", "LD_AUDIT", "LD_PRELOAD"];
const PRELOAD_FILE: &[u8] = b"/etc/ld.so.preload";

/// Where glibc looks after its index, on one distribution or another.
#[rustfmt::skip]
const ELF_FOLDERS: [&str; 8] = [
    "/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib/aarch64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib",
];

/// macOS keeps its own libraries in no files, so its version stands for them.
const MACOS_VERSION: &[u8] = b"/System/Library/CoreServices/SystemVersion.plist";

/// How the names start of those of Windows' own libraries that can shape a compiler's result.
const WINDOWS_RUNTIME: [&str; 5] = ["d3dcompiler", "dx", "msvc", "ucrtbase", "vcruntime"];

/// A program or a library that is loaded.
#[derive(Clone)]
struct Loaded {
    /// Its `rpath` also has those of the files that led to it, and no placeholders.
    imports: Imports,
    path: FilePath,
    program_folder: FilePath,
}

pub struct Loader<'a, 's> {
    snapshot: &'a mut Snapshot<'s>,
    environment: &'a Environment,
    first_folders: &'a [FilePath],
    seen: Vec<Observation>,
}

impl<'a, 's> Loader<'a, 's> {
    /// `first_folders` come before those that the environment names for libraries.
    pub fn new(
        snapshot: &'a mut Snapshot<'s>,
        environment: &'a Environment,
        first_folders: &'a [FilePath],
    ) -> Self {
        Self { snapshot, environment, first_folders, seen: Vec::new() }
    }

    /// Each query once, in their order.
    pub fn finish(mut self) -> Vec<Observation> {
        let mut noted = HashSet::new();
        self.seen.retain(|seen| noted.insert(seen.query.clone()));
        self.seen
    }

    /// Adds the program at the first of these paths that has one, if any has.
    pub fn add_first_of(&mut self, paths: &[FilePath]) -> Result<(), NotStored> {
        let mut paths = paths.iter();
        let found = paths.find(|it| self.look(AccessKind::Executable, it) == FileKind::Executable);
        found.map_or(Ok(()), |program| self.add_program(program, &[]))
    }

    /// Adds the files under `folder` that fit the pattern.
    pub fn add_files(&mut self, folder: &[u8], pattern: &str) {
        for path in self.snapshot.matching(folder, pattern.as_bytes(), &mut self.seen) {
            self.look(AccessKind::Content, &path);
        }
    }

    pub fn add_program(&mut self, program: &[u8], late: &[&str]) -> Result<(), NotStored> {
        self.look(AccessKind::Content, program);
        let whole = self.snapshot.whole(program);
        let imports = Imports::of(&whole).ok_or(Unsure("a wrapper script"))?;
        let real = as_path(&whole).canonicalize().map_err(|_| NotStored::Changed)?;
        let preloads = self.environment.pick(&PRELOAD_VARIABLES);
        if preloads.iter().any(|variable| !variable.value.is_empty())
            || (imports.format == BinaryFormat::Elf
                && self.look(AccessKind::Kind, PRELOAD_FILE) != FileKind::Absent)
        {
            return Err(Unsure("a preloaded library"));
        }
        // A loader takes a name that it has met for the library that it found then.
        let mut names = HashSet::new();
        if let Some(loader) = interpreter(&whole) {
            self.look(AccessKind::Content, &loader);
            names.insert(file_name(&loader).to_vec());
        }
        let (path, program_folder) = (as_bytes(&real).into(), folder_of(as_bytes(&real)).into());
        let mut loaded = vec![Loaded { imports, path, program_folder }.expanded(&[])?];
        let (mut next, mut next_late) = (0, 0);
        while next_late < loaded.len() {
            if let Some(parent) = loaded.get(next).cloned() {
                next += 1;
                for name in parent.imports.libraries.iter() {
                    if names.insert(name.to_vec()) {
                        loaded.extend(self.find(name, &parent, false)?);
                    }
                }
                continue;
            }
            // It is not known which of a toolchain's files loads the late ones.
            let parent = loaded[next_late].clone();
            next_late += 1;
            for name in late.iter().filter(|_| !is_system_runtime(&parent.path)) {
                let name = library_name(name, parent.imports.format);
                for found in self.find(name.as_bytes(), &parent, true)? {
                    if loaded.iter().all(|known| !same_file(&known.path, &found.path)) {
                        loaded.push(found);
                    }
                }
            }
        }
        Ok(())
    }

    fn find(&mut self, name: &[u8], by: &Loaded, is_late: bool) -> Result<Vec<Loaded>, NotStored> {
        let mut found = Vec::new();
        let is_settled = match by.imports.format {
            BinaryFormat::Elf => self.find_elf(name, by, &mut found)?,
            BinaryFormat::MachO => self.find_mach_o(name, by, &mut found)?,
            _ => self.find_pe(name, by, &mut found)?,
        };
        if is_settled || is_late { Ok(found) } else { Err(Unsure("the way to a library")) }
    }

    fn find_elf(&mut self, name: &[u8], by: &Loaded, found: &mut Vec<Loaded>) -> Search {
        if name.contains(&b'/') {
            return self.try_path(&by.expand(name)?, by, found);
        }
        let Imports { rpath, runpath, .. } = &by.imports;
        let listed = self.listed_in("LD_LIBRARY_PATH");
        let listed = listed.iter().map(|it| by.expand(it)).collect::<Result<Vec<_>, _>>()?;
        let rpath = rpath.iter().filter(|_| runpath.is_empty()).map(FilePath::new);
        let folders = rpath.chain(listed).chain(runpath.iter().map(FilePath::new));
        for folder in folders {
            // Which of these the loader takes depends on the processor.
            self.try_pattern(&folder, &[b"glibc-hwcaps/*/", name].concat(), by, found)?;
            if self.try_pattern(&folder, name, by, found)? {
                return Ok(true);
            }
        }
        self.look(AccessKind::Content, LOADER_CACHE.as_bytes());
        let cache = std::fs::read(LOADER_CACHE).unwrap_or_default();
        let is_wanted = |known: &[u8]| match name.split_once_str("*") {
            Some((start, end)) => known.starts_with(start) && known.ends_with(end),
            None => known == name,
        };
        for path in in_loader_cache(&cache, is_wanted) {
            if self.try_path(path, by, found)? && !path.contains_str("hwcaps") && !is_pattern(name)
            {
                return Ok(true);
            }
        }
        // Listing these at each call would take longer than a hit, and the index covers them.
        let folders = ELF_FOLDERS.iter().filter(|_| !is_pattern(name));
        self.try_folders(folders.map(FilePath::new), name, by, found)
    }

    /// A library that is missing is one that is loaded only on demand, or an API set.
    fn find_pe(&mut self, name: &[u8], by: &Loaded, found: &mut Vec<Loaded>) -> Search {
        let lower_case = name.to_ascii_lowercase();
        let name = match &lower_case {
            it if it.starts_with(b"api-ms-win-crt-") => b"ucrtbase.dll",
            it if it.starts_with(b"api-ms-") || it.starts_with(b"ext-ms-") => return Ok(true),
            _ => name,
        };
        let beside = [by.program_folder.clone(), folder_of(&by.path).into()];
        if self.try_folders(beside, name, by, found)? {
            return Ok(true);
        }
        let system = self.listed_in("SystemRoot").into_iter().filter(|_| !is_pattern(name));
        for path in system.map(|root| joined(&joined(&root, b"System32"), name)) {
            let name = name.to_ascii_lowercase();
            let is_runtime = WINDOWS_RUNTIME.iter().any(|it| name.starts_with(it.as_bytes()));
            let access = if is_runtime { AccessKind::Content } else { AccessKind::Kind };
            if self.look(access, &path) == FileKind::File {
                return Ok(true);
            }
        }
        let rest = [FilePath::new(".")].into_iter().chain(self.listed_in("PATH"));
        self.try_folders(rest.filter(|_| !is_pattern(name)), name, by, found).map(|_| true)
    }

    /// A library that is missing is the system's, or a weak one.
    fn find_mach_o(&mut self, name: &[u8], by: &Loaded, found: &mut Vec<Loaded>) -> Search {
        self.look(AccessKind::Content, MACOS_VERSION);
        let listed = self.listed_in("DYLD_LIBRARY_PATH");
        let rpath = by.imports.rpath.iter().map(FilePath::new);
        let is_found = self.try_folders(listed, file_name(name), by, found)?
            || match name.strip_prefix(b"@rpath/") {
                Some(rest) => self.try_folders(rpath, rest, by, found)?,
                None if name.contains(&b'/') => self.try_path(&by.expand(name)?, by, found)?,
                None => {
                    self.try_folders(rpath.chain([folder_of(&by.path).into()]), name, by, found)?
                }
            };
        if !is_found {
            let fallbacks = self.listed_in("DYLD_FALLBACK_LIBRARY_PATH");
            let fallbacks = fallbacks.into_iter().chain(["/usr/local/lib".into()]);
            self.try_folders(fallbacks, file_name(name), by, found)?;
        }
        Ok(true)
    }

    fn listed_in(&self, variable: &str) -> Vec<FilePath> {
        let values = self.environment.pick(&[variable]);
        let lists = values.iter().filter(|set| !set.value.is_empty());
        let folders = lists.flat_map(|set| std::env::split_paths(as_path(&set.value)));
        let first = self.first_folders.iter().filter(|_| variable.ends_with("PATH"));
        first.cloned().chain(folders.map(|folder| as_bytes(&folder).into())).collect()
    }

    fn try_folders(
        &mut self,
        folders: impl IntoIterator<Item = FilePath>,
        name: &[u8],
        by: &Loaded,
        found: &mut Vec<Loaded>,
    ) -> Search {
        for folder in folders {
            if self.try_pattern(&folder, name, by, found)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A pattern ends no search, as it stands for several names.
    fn try_pattern(
        &mut self,
        folder: &[u8],
        name: &[u8],
        by: &Loaded,
        found: &mut Vec<Loaded>,
    ) -> Search {
        let mut is_found = false;
        for path in self.snapshot.matching(folder, name, &mut self.seen) {
            is_found |= self.try_path(&path, by, found)?;
        }
        Ok(is_found && !is_pattern(name))
    }

    /// A loader passes over a library for another kind of machine.
    fn try_path(&mut self, path: &[u8], by: &Loaded, found: &mut Vec<Loaded>) -> Search {
        let fits = |it: &Imports| {
            it.format == BinaryFormat::MachO || it.architecture == by.imports.architecture
        };
        let Some(imports) = Imports::of(&self.snapshot.whole(path)).filter(fits) else {
            self.look(AccessKind::Kind, path);
            return Ok(false);
        };
        self.look(AccessKind::Content, path);
        let library = Loaded { imports, path: path.into(), ..by.clone() };
        found.push(library.expanded(&by.imports.rpath)?);
        Ok(true)
    }

    fn look(&mut self, access: AccessKind, path: &[u8]) -> FileKind {
        let seen = self.snapshot.look(access, path);
        let kind = seen.state.kind;
        self.seen.push(seen);
        kind
    }
}

/// Whether a search has come to its end.
type Search = Result<bool, NotStored>;

impl Loaded {
    fn expanded(mut self, inherited: &[bstr::BString]) -> Result<Self, NotStored> {
        let expand_all = |folders: &[bstr::BString]| {
            folders
                .iter()
                .map(|it| Ok(self.expand(it)?.into()))
                .collect::<Result<Vec<bstr::BString>, NotStored>>()
        };
        let (rpath, runpath) = (expand_all(&self.imports.rpath), expand_all(&self.imports.runpath));
        self.imports.rpath = [&rpath?, inherited].concat();
        self.imports.runpath = runpath?;
        Ok(self)
    }

    fn expand(&self, path: &[u8]) -> Result<FilePath, NotStored> {
        let own = folder_of(&self.path).strip_suffix(b"/").unwrap_or(b".");
        let starts = [
            ("$ORIGIN", own),
            ("${ORIGIN}", own),
            ("@loader_path", own),
            ("@executable_path", &self.program_folder[..]),
        ];
        let mut split = starts.iter().map(|(it, to)| (*to, path.strip_prefix(it.as_bytes())));
        let (start, rest) = split.find_map(|(to, rest)| Some((to, rest?))).unwrap_or((b"", path));
        if rest.contains(&b'$') {
            return Err(Unsure("the way to a library"));
        }
        Ok([start, rest].concat().into())
    }
}

fn is_pattern(name: &[u8]) -> bool {
    name.contains(&b'*')
}

fn same_file(one: &[u8], other: &[u8]) -> bool {
    same_file::is_same_file(as_path(one), as_path(other)).unwrap_or(one == other)
}

fn library_name(stem: &str, format: BinaryFormat) -> String {
    match format {
        BinaryFormat::Elf => format!("lib{stem}.so"),
        BinaryFormat::MachO => format!("lib{stem}.dylib"),
        _ => format!("{stem}.dll"),
    }
}
