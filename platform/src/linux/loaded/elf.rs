//! Reads the tables of the programs and libraries that the loader has mapped.

use crate::foreign::{counted, terminated};
use bstr::ByteSlice;
use libc::{Elf64_Sym, dl_phdr_info};
use std::ffi::{c_char, c_int, c_void};

const DT_NEEDED: i64 = 1;
const DT_HASH: i64 = 4;
const DT_STRTAB: i64 = 5;
const DT_SYMTAB: i64 = 6;
const DT_STRSZ: i64 = 10;
const DT_SONAME: i64 = 14;
const DT_GNU_HASH: i64 = 0x6fff_fef5;
const DT_VERDEF: i64 = 0x6fff_fffc;

#[repr(C)]
#[derive(Default, PartialEq)]
pub struct Tag {
    kind: i64,
    value: usize,
}

/// One loaded file.
pub struct Object<'a> {
    /// As it was given to the loader. The program's own is empty.
    pub name: &'a [u8],
    base: usize,
    tags: &'a [Tag],
}

impl<'a> Object<'a> {
    /// # Safety
    /// The arguments are the loader's for one object, which stays loaded during `'a`.
    pub unsafe fn new(name: *const c_char, base: usize, dynamic: *const Tag) -> Self {
        // SAFETY: both lists end with zeroes.
        let (name, tags) = unsafe { (terminated(name.cast()), terminated(dynamic)) };
        Self { name: name.unwrap_or_default(), base, tags: tags.unwrap_or_default() }
    }

    /// An address in its file's mapping, which tells it from all others.
    pub fn place(&self) -> usize {
        self.tags.as_ptr() as usize
    }

    pub fn soname(&self) -> Option<&'a [u8]> {
        self.values(DT_SONAME).next().map(|offset| self.string(offset))
    }

    pub fn needed(&self) -> impl Iterator<Item = &'a [u8]> {
        self.values(DT_NEEDED).map(|offset| self.string(offset))
    }

    pub fn defines_versions(&self) -> bool {
        self.values(DT_VERDEF).next().is_some()
    }

    /// The names of all that it defines or imports, each with a zero after it.
    pub fn strings(&self) -> &'a [u8] {
        // SAFETY: the loader has mapped the table.
        unsafe { counted(self.table(DT_STRTAB), self.values(DT_STRSZ).next().unwrap_or(0)) }
    }

    /// The names and addresses of the symbols that it defines, and whose names contain `word`.
    pub fn definitions(&self, word: &str) -> Vec<(&'a [u8], usize)> {
        let strings = self.strings();
        if !strings.contains_str(word) {
            return Vec::new();
        }
        // SAFETY: the hash table gives the length of the symbol table.
        let symbols: &[Elf64_Sym] = unsafe { counted(self.table(DT_SYMTAB), self.symbol_count()) };
        let defined = symbols.iter().filter(|symbol| symbol.st_shndx != 0);
        let named = defined
            .map(|it| (string_at(strings, it.st_name as usize), self.base + it.st_value as usize));
        named.filter(|(name, _)| name.contains_str(word)).collect()
    }

    fn symbol_count(&self) -> usize {
        let (classic, gnu) = (self.table::<u32>(DT_HASH), self.table::<u32>(DT_GNU_HASH));
        // SAFETY: the loader has mapped the tables, and reads the same words.
        unsafe {
            let &[bucket_count, first, filter_words] = counted(gnu, 3) else {
                return counted(classic, 2).last().map_or(0, |&count| count as usize);
            };
            let buckets = gnu.add(4 + 2 * filter_words as usize);
            let chains = buckets.add(bucket_count as usize);
            let mut last =
                counted(buckets, bucket_count as usize).iter().copied().max().unwrap_or(0);
            while last >= first && *chains.add((last - first) as usize) & 1 == 0 {
                last += 1;
            }
            last as usize + 1
        }
    }

    fn values(&self, kind: i64) -> impl Iterator<Item = usize> {
        self.tags.iter().filter(move |tag| tag.kind == kind).map(|tag| tag.value)
    }

    /// The loader makes these addresses absolute only where it can write them.
    fn table<T>(&self, kind: i64) -> *const T {
        let absolute = |value| if value < self.base { self.base + value } else { value };
        self.values(kind).next().map_or(0, absolute) as *const T
    }

    fn string(&self, offset: usize) -> &'a [u8] {
        string_at(self.strings(), offset)
    }
}

fn string_at(strings: &[u8], offset: usize) -> &[u8] {
    let rest = strings.get(offset..).unwrap_or_default();
    &rest[..rest.find_byte(0).unwrap_or(0)]
}

/// No object is unloaded meanwhile. Call it within `without_fork`, as a child keeps the loader's lock.
pub fn for_each_object(mut visit: impl FnMut(&Object)) {
    type Visit<'a> = &'a mut dyn FnMut(&Object);
    unsafe extern "C" fn next(info: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader describes one of its objects, and passes on the pointer from below.
        unsafe {
            let (info, base) = (&*info, (*info).dlpi_addr as usize);
            let headers = counted(info.dlpi_phdr, info.dlpi_phnum.into());
            if let Some(dynamic) = headers.iter().find(|it| it.p_type == libc::PT_DYNAMIC) {
                let tags = (base + dynamic.p_vaddr as usize) as *const Tag;
                (*visit.cast::<Visit>())(&Object::new(info.dlpi_name, base, tags));
            }
        }
        0
    }
    let mut visit: Visit = &mut visit;
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(next), (&raw mut visit).cast()) };
}
