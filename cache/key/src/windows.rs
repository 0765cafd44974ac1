//! What differs for a job on Windows, where one path has many spellings.
//!
//! The job's invocation gets the one spelling of [`FilePath`]. The compiler still gets its paths as
//! they were typed, and may show them in any letter case and with either separator.

use bstr::ByteSlice;
use shadercache_model::{FilePath, Invocation, Uncacheable, Word, file_name, holds, is_on_windows};

/// The inputs of a command line, each with the way in which it was typed.
#[derive(Clone, Debug, Default)]
pub struct Typed(Vec<(FilePath, FilePath)>);

impl Typed {
    /// Respells the paths of the invocation.
    pub fn take_from(invocation: &mut Invocation) -> Result<Self, Uncacheable> {
        let respell = |path: &mut FilePath| {
            let respelled = FilePath::from_windows(path).filter(|path| !is_device(path));
            let unclear = Uncacheable::TooHard("a device, or a drive's own working folder");
            Ok(std::mem::replace(path, respelled.ok_or(unclear)?))
        };
        let mut inputs = Vec::new();
        for word in &mut invocation.words {
            if let Word::Source(path) | Word::File(path) | Word::Folder(path) = word {
                let typed = respell(path)?;
                inputs.push((path.clone(), typed));
            }
        }
        for output in &mut invocation.outputs {
            respell(&mut output.path)?;
        }
        Ok(Self(inputs))
    }

    /// How a root was typed, if another checkout may stand in for it. That takes one spelling with
    /// one separator, which every code page has the same bytes for.
    pub fn movable_root(&self, root: &[u8]) -> Option<&[u8]> {
        let inside = self.0.iter().filter(|(path, _)| holds(root, path));
        let mut spellings = inside.map(|(path, typed)| start_of(typed, path.len() - root.len()));
        let first = spellings.next()?;
        let is_mixed = first.contains(&b'/') && first.contains(&b'\\');
        let is_usual = first.is_ascii() && !is_mixed && !first.contains(&b'?');
        (is_usual && spellings.all(|other| other == first)).then_some(first)
    }

    /// What the key has to hold of each input's spelling: all that follows its anchor, and what
    /// kind of anchor that is. `rest` gives the former in the one spelling.
    pub fn shapes<'a>(&'a self, rest: impl Fn(&'a [u8]) -> Option<&'a [u8]>) -> Vec<Vec<u8>> {
        let shape = |(path, typed): &'a (FilePath, FilePath)| {
            let anchor = rest(path).map_or(&[][..], |rest| start_of(typed, rest.len()));
            let kind = [
                anchor.contains(&b'/'),
                anchor.contains(&b'\\'),
                is_on_windows(path),
                matches!(anchor, [b'a'..=b'z', b':', ..]),
            ];
            [&kind.map(u8::from), &typed[anchor.len()..]].concat()
        };
        self.0.iter().map(shape).collect()
    }
}

fn start_of(typed: &[u8], rest: usize) -> &[u8] {
    &typed[..typed.len().saturating_sub(rest)]
}

/// These names mean a device in any folder and with any extension.
fn is_device(path: &[u8]) -> bool {
    let name = file_name(path).split_str(".").next().unwrap_or_default().to_ascii_lowercase();
    matches!(
        &name[..],
        b"nul"
            | b"con"
            | b"conin$"
            | b"conout$"
            | b"prn"
            | b"aux"
            | [b'c', b'o', b'm', b'1'..=b'9']
            | [b'l', b'p', b't', b'1'..=b'9']
    )
}

/// A text in which all spellings of a path look the same, escaped ones and UTF-16 too.
pub struct Folded(Vec<u8>);

impl Folded {
    pub fn of(text: &[u8]) -> Self {
        let fold = |&byte: &u8| if byte == b'\\' { b'/' } else { byte.to_ascii_lowercase() };
        let mut folded = Vec::from_iter(text.iter().filter(|&&byte| byte != 0).map(fold));
        folded.dedup_by(|one, other| (*one, *other) == (b'/', b'/'));
        Self(folded)
    }

    /// Only the path's start counts, as far as it is ASCII. The rest depends on the code page.
    pub fn may_name(&self, path: &[u8]) -> bool {
        let native = FilePath::new(path).to_windows();
        let ascii = &native[..native.find_non_ascii_byte().unwrap_or(native.len())];
        self.0.contains_str(Self::of(ascii).0)
    }

    /// Whether it names something under the folder.
    pub fn may_name_under(&self, folder: &[u8]) -> bool {
        self.may_name(&[folder, b"/"].concat())
    }

    /// A compiler may also spell a folder by its short name, or by where a junction leads.
    pub fn has_absolute_path(&self) -> bool {
        self.0.find_iter(":/").any(|colon| {
            let (before, after) = (&self.0[..colon], &self.0[colon + 2..]);
            let letters = before.iter().rev().take_while(|byte| byte.is_ascii_alphabetic());
            let name = after.iter().take(3).filter(|byte| byte.is_ascii_graphic());
            letters.count() == 1 && name.count() == 3
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::Job;
    use bstr::BString;
    use shadercache_model::*;

    static COMPILER: Compiler = Compiler { names: &["test"], ..Compiler::PLAIN };

    fn job(folder: &str, source: &str) -> Result<Job, Uncacheable> {
        let words = vec![Word::Source(source.into())];
        let mut invocation = Invocation { words, binding: Binding::Free, ..Invocation::default() };
        invocation.writes("out.spv", OutputKind::File);
        let args = vec![BString::from(source)];
        Job::new(&COMPILER, args, invocation, folder.into(), Toolchain::default())
    }

    /// What the second job is given of the first one's compile, if anything.
    fn served(first: &Job, second: &Job, stdout: &[u8], output: &[u8]) -> Option<BString> {
        let state = FileState::with_digest(FileKind::File, Digest::of(b"source"));
        let query = FileQuery::new(AccessKind::Content, first.invocation.sources().next().unwrap());
        let report =
            Report { observations: vec![Observation { query, state }], ..Report::default() };
        let files = vec![OutputFile { content: output.to_vec().into(), ..OutputFile::default() }];
        let run = Run { stdout: stdout.to_vec().into(), files, ..Run::default() };
        let (entry, result) = first.record(&[state], &run, &report).unwrap();
        let is_found = first.manifest_key(&[state]) == second.manifest_key(&[state]);
        let run = second.render(&entry, &result).filter(|_| is_found && second.is_at_home(&entry));
        run.map(|run| run.stdout.to_vec().into())
    }

    #[test]
    fn another_checkout_gets_its_own_paths_as_it_typed_them() {
        let first = job("/C:/one", r"C:\one\src\a.frag").unwrap();
        let printed = br"C:\one\src\a.frag(3): warning";
        let second = job("/D:/two", r"D:\Two 2\a.frag").unwrap();
        assert_eq!(served(&first, &second, printed, b"").unwrap(), r"D:\Two 2\a.frag(3): warning");
        for other in ["D:/two/a.frag", r"d:\two\a.frag", r"D:\two/a.frag", r"D:\zwölf\a.frag"] {
            assert_eq!(served(&first, &job("/D:/two", other).unwrap(), printed, b""), None);
        }
    }

    #[test]
    fn a_result_that_names_its_folder_in_any_spelling_stays_there() {
        let first = job("/C:/one", r"C:\one\src\a.frag").unwrap();
        let second = job("/C:/two", r"C:\two\src\a.frag").unwrap();
        let wide = Vec::from_iter(r"C:\one\src".encode_utf16().flat_map(u16::to_le_bytes));
        for shown in [&b"c:/ONE/src/a"[..], br"C:\\one\\src\\a", br"C:\ONE~1\a", &wide] {
            assert_eq!(served(&first, &second, b"", shown), None);
            assert_eq!(served(&first, &second, shown, b""), None);
            assert_eq!(served(&first, &first, shown, b"").unwrap(), shown);
        }
        let [first, second] = [r"one\a.frag", r"two\a.frag"].map(|it| job("/C:/w", it).unwrap());
        assert_eq!(served(&first, &second, b"ONE/a.frag", b""), None);
        assert!(served(&first, &second, b"see https://example.org", b"").is_some());
    }

    #[test]
    fn a_device_and_a_path_without_a_root_are_not_cached() {
        for source in ["C:a.frag", r"\\.\pipe\a", r"src\Con.txt"] {
            assert!(job("/C:/w", source).is_err(), "{source}");
        }
    }
}
