//! What a program or a library says that it needs, in any of the three systems' formats.

use bstr::{BString, ByteSlice};
use object::read::macho::{FatArch, LoadCommandVariant, MachOFatFile32};
use object::{Architecture, BinaryFormat, File, Object, ReadCache, ReadRef, elf};
use shadercache_platform::inputs::open_to_read;

#[derive(Clone)]
pub struct Imports {
    pub format: BinaryFormat,
    pub architecture: Architecture,
    pub libraries: Vec<BString>,
    /// Searched first, for its own libraries and for theirs.
    pub rpath: Vec<BString>,
    /// ELF's other list. It is searched after the caller's, and only for its own libraries.
    pub runpath: Vec<BString>,
}

impl Imports {
    /// `None` for anything else, such as a script.
    pub fn of(path: &[u8]) -> Option<Self> {
        let data = &ReadCache::new(open_to_read(path).ok()?);
        let Ok(universal) = MachOFatFile32::parse(data) else { return Self::read(data) };
        // Which of a universal file's programs runs depends on the caller.
        let mut slices = universal.arches().iter().map(|slice| {
            let (offset, size) = slice.file_range();
            Self::read(data.range(offset, size))
        });
        let first = slices.next()??;
        slices.try_fold(first, |mut all, slice| {
            let slice = slice?;
            all.libraries.extend(slice.libraries);
            all.rpath.extend(slice.rpath);
            Some(all)
        })
    }

    fn read<'a>(data: impl ReadRef<'a>) -> Option<Self> {
        let file = File::parse(data).ok()?;
        let libraries = file.import_libraries().ok()?.map(|it| Some(it.ok()?.name().into()));
        let mut imports = Self {
            format: file.format(),
            architecture: file.architecture(),
            libraries: libraries.collect::<Option<_>>()?,
            rpath: Vec::new(),
            runpath: Vec::new(),
        };
        match &file {
            File::Elf64(file) => {
                // Without its table of sections, a file would seem to need nothing.
                if file.elf_section_table().is_empty() {
                    return None;
                }
                let table = file.elf_dynamic_table().ok()?;
                let list = |tag| {
                    let lists = table.iter().filter(move |entry| entry.tag == tag);
                    let lists = lists.filter_map(|entry| table.string(entry).ok());
                    lists.flat_map(|list| list.split_str(":")).map(BString::from).collect()
                };
                imports.runpath = list(elf::DT_RUNPATH);
                if imports.runpath.is_empty() {
                    imports.rpath = list(elf::DT_RPATH);
                }
            }
            File::MachO64(file) => {
                for command in file.macho_load_commands().ok()? {
                    let command = command.ok()?;
                    if let Ok(LoadCommandVariant::Rpath(rpath)) = command.variant() {
                        imports.rpath.push(command.string(file.endian(), rpath.path).ok()?.into());
                    }
                }
            }
            File::Pe32(_) | File::Pe64(_) => {}
            _ => return None,
        }
        Some(imports)
    }
}

/// The paths that glibc's index has for the libraries whose names pass, the preferred one first.
pub fn in_loader_cache(cache: &[u8], is_wanted: impl Fn(&[u8]) -> bool) -> Vec<&[u8]> {
    const COUNT_AT: usize = 20;
    const HEADER_BYTES: usize = 48;
    const ENTRY_BYTES: usize = 24;
    // Before glibc 2.32, an index in an older format comes first.
    let cache = &cache[cache.find("glibc-ld.so.cache1.1").unwrap_or(cache.len())..];
    let number = |at: usize| Some(u32::from_ne_bytes(*cache.get(at..)?.first_chunk()?) as usize);
    let string = |at: usize| cache.get(number(at)?..)?.split_str("\0").next();
    let entries = (0..number(COUNT_AT).unwrap_or(0)).map(|it| HEADER_BYTES + it * ENTRY_BYTES);
    let entries = entries.map_while(|at| Some((string(at + 4)?, string(at + 8)?)));
    entries.filter(|(name, _)| is_wanted(name)).map(|(_, path)| path).collect()
}
