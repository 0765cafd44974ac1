//! The setting `base_dir`: paths under it reach the compiler relative to the working folder.
//!
//! Debug information then has the same bytes in every checkout. A depfile gets the caller's own
//! spellings back, since a build tool matches its names as text, and may read it in another folder.

use crate::deliver::write_file;
use bstr::{BString, ByteSlice};
use shadercache_compilers::occ::Request;
use shadercache_model::{
    Binding, Compiler, Invocation, OutputKind, Run, Word, Writing, folder_of, holds, joined,
    normalized, relative, resolved,
};
use shadercache_platform::{as_bytes, as_path};
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

/// A command line with relative paths.
pub struct Rewritten {
    pub args: Vec<BString>,
    pub invocation: Arc<Invocation>,
    /// Each file and folder as the compiler spells it, and as the caller did.
    spellings: Vec<(BString, BString)>,
}

struct Base {
    named: BString,
    /// Without links, as the working folder is.
    real: BString,
    working_folder: BString,
}

/// `None` if the command line is to stay as it is.
pub fn rewrite(
    base_dir: &Path,
    compiler: &Compiler,
    args: &[BString],
    invocation: &Invocation,
) -> Option<Rewritten> {
    Base::new(base_dir)?.rewrite(compiler, args, invocation)
}

/// The same for occ's command line, which has no depfile.
pub fn rewrite_request(base_dir: &Path, request: &mut Request) {
    if let Some(base) = Base::new(base_dir) {
        request.respell_paths(|path| base.relative(path));
    }
}

impl Base {
    fn new(base_dir: &Path) -> Option<Self> {
        let working_folder = BString::from(as_bytes(&std::env::current_dir().ok()?));
        let named = resolved(&working_folder, as_bytes(base_dir)).into();
        let real = as_bytes(&base_dir.canonicalize().ok()?).into();
        Some(Self { named, real, working_folder })
    }

    fn rewrite(
        &self,
        compiler: &Compiler,
        args: &[BString],
        original: &Invocation,
    ) -> Option<Rewritten> {
        if original.binding == Binding::WorkingFolder && !compiler.without_working_folder.is_empty()
        {
            let added = compiler.without_working_folder.iter().copied().map(BString::from);
            let args = Vec::from_iter(added.chain(args.iter().cloned()));
            let is_freed = |longer: &Invocation| longer.binding < Binding::WorkingFolder;
            if let Some(longer) = (compiler.parse)(&args).ok().filter(is_freed) {
                let relative = self.rewrite(compiler, &args, &longer);
                return relative.or(Some(Rewritten {
                    args,
                    invocation: longer.into(),
                    spellings: Vec::new(),
                }));
            }
        }
        let moved = paths_of(original).filter_map(|path| Some((path, self.relative(path)?)));
        let moved = Vec::from_iter(moved);
        let rewrite_word = |arg: &BString| {
            let ending = moved.iter().filter(|(path, _)| arg.ends_with(path));
            let (path, relative) = ending.max_by_key(|(path, _)| path.len())?;
            // A macro may have the same path for its value.
            let is_text = |text: &BString| text.len() >= path.len() && arg.ends_with(text);
            let flag = &arg[..arg.len() - path.len()];
            (!texts_of(original).any(is_text)).then(|| [flag, relative].concat().into())
        };
        let new = Vec::from_iter(args.iter().map(|arg| rewrite_word(arg).unwrap_or(arg.clone())));
        let invocation = (compiler.parse)(&new).ok().filter(|_| new != args)?;
        let means_the_same = texts_of(&invocation).eq(texts_of(original))
            && invocation.outputs.len() == original.outputs.len()
            && paths_of(&invocation).count() == paths_of(original).count();
        let pairs = Vec::from_iter(paths_of(&invocation).zip(paths_of(original)));
        // Each compiler escapes these in its own way, so they could not be put back.
        let is_escaped = |path: &[u8]| path.iter().any(|byte| b" \t\n#$:\\\"".contains(byte));
        let has_depfile = original.outputs.iter().any(|it| it.kind == OutputKind::Depfile);
        let is_stuck = has_depfile
            && pairs.iter().any(|(new, old)| new != old && (is_escaped(old) || is_escaped(new)));
        if !means_the_same || is_stuck {
            return None;
        }
        let spellings = spellings(&invocation, original, &pairs);
        Some(Rewritten { args: new, invocation: invocation.into(), spellings })
    }

    /// Only the working folder is climbed, and it has no links. So both paths lead to one file.
    fn relative(&self, path: &[u8]) -> Option<Vec<u8>> {
        let base = [&self.real, &self.named].into_iter().find(|base| holds(base, path))?;
        let real = normalized(b"/", &[&self.real[..], b"/", &path[base.len()..]].concat());
        let mut relative = relative(&self.working_folder, &real);
        match relative[..] {
            [] => relative.push(b'.'),
            // It would pass for a flag, a response file or a path in the sysroot.
            [b'-' | b'@' | b'=' | b'$', ..] => relative = [b"./", &relative[..]].concat(),
            _ => {}
        }
        // dxc tells a folder from a file by it.
        if path.ends_with(b"/") {
            relative.push(b'/');
        }
        Some(relative)
    }
}

/// What a depfile can name: the paths themselves, and what lies beside the inputs.
fn spellings(
    new: &Invocation,
    old: &Invocation,
    pairs: &[(&[u8], &[u8])],
) -> Vec<(BString, BString)> {
    let beside = new.words.iter().zip(&old.words).filter_map(|words| match words {
        (Word::Source(new), Word::Source(old)) | (Word::File(new), Word::File(old)) => {
            Some((folder_of(new), folder_of(old)))
        }
        _ => None,
    });
    let all = pairs.iter().copied().chain(beside).filter(|(new, _)| !new.starts_with(b"/"));
    let trimmed = |path: &[u8]| BString::from(path.trim_end_with(|it| it == '/'));
    all.map(|(new, old)| (trimmed(without_dot(new)), trimmed(old))).collect()
}

impl Rewritten {
    /// `is_written` says that the compiler has written its outputs itself.
    pub fn restore_depfiles(&self, run: &mut Run, is_written: bool) -> io::Result<()> {
        for (number, output) in (0..).zip(&self.invocation.outputs) {
            if output.kind != OutputKind::Depfile {
                continue;
            }
            for file in run.files.iter_mut().filter(|file| file.output == number) {
                file.content = self.restored(&file.content).into();
            }
            let path = as_path(&output.path);
            if is_written && path.is_file() {
                write_file(path, &self.restored(&fs::read(path)?), Writing::Rewrite)?;
            }
        }
        Ok(())
    }

    fn restored(&self, depfile: &[u8]) -> Vec<u8> {
        let mut text = Vec::new();
        let mut is_continued = false;
        for piece in depfile.split_inclusive(u8::is_ascii_whitespace) {
            let name = piece.trim_ascii_end();
            let name = name.strip_suffix(b":").unwrap_or(name);
            match self.as_the_caller_spells(name).filter(|_| !is_continued) {
                Some(path) => text.extend([&path, &piece[name.len()..]].concat()),
                None => text.extend(piece),
            }
            is_continued = piece.ends_with(b"\\ ");
        }
        text
    }

    /// The nearest folder of the command line decides.
    fn as_the_caller_spells(&self, name: &[u8]) -> Option<Vec<u8>> {
        if matches!(name, b"" | b"\\") {
            return None;
        }
        let name = without_dot(name);
        let holding = self.spellings.iter().filter(|(new, _)| holds(new, name));
        let (new, old) = holding.max_by_key(|(new, _)| new.len())?;
        if !old.starts_with(b"/") {
            return None;
        }
        Some(match name[new.len()..].trim_start_with(|it| it == '/') {
            b"" => old.to_vec(),
            rest => joined(old, rest).to_vec(),
        })
    }
}

/// dxc puts `./` before a relative path, and clang takes it off.
fn without_dot(mut path: &[u8]) -> &[u8] {
    while let Some(rest) = path.strip_prefix(b"./") {
        path = rest;
    }
    if path == b"." { b"" } else { path }
}

fn paths_of(invocation: &Invocation) -> impl Iterator<Item = &[u8]> {
    let words = invocation.words.iter().filter_map(|word| match word {
        Word::Text(_) => None,
        Word::Source(it) | Word::File(it) | Word::Folder(it) | Word::Output(it) => Some(&it[..]),
    });
    let outputs = invocation.outputs.iter().map(|output| &output.path[..]);
    words.chain(outputs).chain(invocation.depfile_targets.iter().map(|target| &target[..]))
}

fn texts_of(invocation: &Invocation) -> impl Iterator<Item = &BString> {
    invocation.words.iter().filter_map(|word| match word {
        Word::Text(text) => Some(text),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn base(working_folder: &str) -> Base {
        Base { named: "/link".into(), real: "/co".into(), working_folder: working_folder.into() }
    }

    fn rewritten(line: &str) -> Option<Rewritten> {
        let glslc = shadercache_compilers::named("glslc").unwrap();
        let args = Vec::from_iter(line.split(',').map(BString::from));
        base("/co/build").rewrite(glslc, &args, &(glslc.parse)(&args).unwrap())
    }

    #[test]
    fn only_paths_under_the_base_change() {
        let line = "-I/co/inc,-DP=/co/inc,-I,/link/build,-I/cob,/co/a.frag,-o,/co/build/-a.spv";
        assert_eq!(
            bstr::join(" ", rewritten(line).unwrap().args).as_bstr(),
            "-I../inc -DP=/co/inc -I . -I/cob ../a.frag -o ./-a.spv"
        );
        assert!(rewritten("/sdk/a.frag").is_none());
        assert!(rewritten("/co/a b.frag").is_some());
        assert!(rewritten("-MD,/co/a b.frag").is_none());
    }

    #[test]
    fn a_depfile_gets_the_callers_spellings() {
        let line = rewritten("-MD,-Igen,-I/co/build,/co/src/a.frag,-o,/link/build/a.spv").unwrap();
        let depfile = b"a.spv: ./../src/a.frag \\\n ../src/x\\ y.h gen/b.h ./c.h /sdk/d.h\n";
        assert_eq!(
            line.restored(depfile).as_bstr(),
            "/link/build/a.spv: /co/src/a.frag \\\n /co/src/x\\ y.h gen/b.h /co/build/c.h /sdk/d.h\n"
        );
    }

    proptest! {
        #[test]
        fn the_relative_path_leads_to_the_same_place(
            here in "(/(co|a|b)){1,3}",
            path in r"/co(/(a|b|-|\.|\.\.|)){0,4}",
        ) {
            let relative = base(&here).relative(path.as_bytes()).unwrap();
            prop_assert_eq!(resolved(here.as_bytes(), &relative), resolved(b"/", path.as_bytes()));
        }
    }
}
