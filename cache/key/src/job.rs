//! One compile as one caller spelled it, and its manifest key.

use crate::builder::KeyBuilder;
use crate::roots::{Roots, is_path_byte};
use crate::windows::{Folded, Typed};
use bstr::{BStr, BString, ByteSlice};
use shadercache_model::Digest;
use shadercache_model::{Binding, Compiler, Invocation, OutputKind, Uncacheable, Word};
use shadercache_model::{FilePath, FileState, Toolchain};
use shadercache_model::{file_name, holds, is_on_windows};
use std::collections::BTreeSet;
use std::sync::OnceLock;

/// glslang has room for 1024 bytes in a `#line` directive.
const MAX_ANCHOR_BYTES: usize = 512;
const PATH_MACROS: [&str; 4] =
    ["__FILE__", "__BASE_FILE__", "__builtin_FILE", "__builtin_source_location"];
/// The macros that make a result depend on when it was compiled.
pub const CLOCK_MACROS: [&str; 3] = ["__DATE__", "__TIME__", "__TIMESTAMP__"];

/// One compile as one caller spelled it.
pub struct Job {
    /// The kind of compiler.
    pub compiler: &'static Compiler,
    /// The arguments after the program's name, with response files expanded.
    pub args: Vec<BString>,
    /// What the arguments mean.
    pub invocation: Invocation,
    /// Where relative paths start. It is absolute.
    pub working_folder: FilePath,
    /// The caller's installation of the compiler.
    pub toolchain: Toolchain,
    pub(crate) roots: Roots,
    /// Set on Windows.
    pub(crate) typed: Option<Typed>,
    pub(crate) installed_folders: OnceLock<Vec<Vec<u8>>>,
}

/// What a text refers to that no recorder can see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mentions {
    /// The caller's paths, as by `__FILE__`.
    pub paths: bool,
    /// The date or time.
    pub clock: bool,
}

impl std::ops::BitOrAssign for Mentions {
    fn bitor_assign(&mut self, other: Self) {
        self.paths |= other.paths;
        self.clock |= other.clock;
    }
}

impl Job {
    /// `invocation` is what `compiler` made of `args`.
    pub fn new(
        compiler: &'static Compiler,
        args: Vec<BString>,
        mut invocation: Invocation,
        working_folder: FilePath,
        toolchain: Toolchain,
    ) -> Result<Self, Uncacheable> {
        (compiler.check_variables)(&toolchain.variables)?;
        if toolchain.scripted {
            invocation.bind(Binding::WorkingFolder);
        }
        let typed = is_on_windows(&working_folder).then(|| Typed::take_from(&mut invocation));
        let typed = typed.transpose()?;
        let is_plain = |path: &[u8]| path.iter().copied().all(is_path_byte);
        let has_depfile =
            invocation.outputs.iter().any(|output| output.kind == OutputKind::Depfile);
        let is_odd = |path: &BString| !is_plain(path);
        if has_depfile
            && !compiler.prints_paths_verbatim
            && invocation.depfile_targets.iter().any(is_odd)
        {
            invocation.bind(Binding::CommandLine);
        }
        let roots = Roots::of(&invocation, |root| {
            let can_move = match compiler.prints_paths_verbatim {
                // A path is written into a string of the preprocessed source.
                true => !root.iter().any(|&byte| byte == b'"' || byte.is_ascii_control()),
                // dxc, for one, puts "./" before a relative path.
                false if typed.is_some() => is_on_windows(root) && is_plain(&root.replace(":", "")),
                false => root.starts_with(b"/") && is_plain(root),
            };
            if invocation.binding != Binding::Free || !can_move || root.len() > MAX_ANCHOR_BYTES {
                return None;
            }
            typed
                .as_ref()
                .map_or(Some(root.as_bytes()), |typed| typed.movable_root(root))
                .map(FilePath::new)
        });
        let installed_folders = OnceLock::new();
        let job = Self {
            compiler,
            args,
            invocation,
            working_folder,
            toolchain,
            roots,
            typed,
            installed_folders,
        };
        job.check_outputs()?;
        if compiler.has_clock_macros && job.mentions_in_flags().clock {
            return Err(Uncacheable::TooHard("a clock macro"));
        }
        Ok(job)
    }

    /// The same compile under [`Invocation::earlier_binding`], if it has one.
    pub fn with_earlier_binding(&self) -> Option<Self> {
        // That version did not run on Windows.
        let binding = self.invocation.earlier_binding.filter(|_| self.typed.is_none())?;
        let invocation = Invocation { binding, ..self.invocation.clone() };
        let Self { compiler, args, working_folder, toolchain, .. } = self;
        Self::new(compiler, args.clone(), invocation, working_folder.clone(), toolchain.clone())
            .ok()
    }

    fn check_outputs(&self) -> Result<(), Uncacheable> {
        let mut earlier = BTreeSet::new();
        for output in &self.invocation.outputs {
            let path = &output.path;
            if path.is_empty() || !earlier.insert(path) {
                return Err(Uncacheable::TooHard("an empty or repeated output path"));
            }
            if ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"]
                .iter()
                .any(|own| holds(own.as_bytes(), path))
            {
                return Err(Uncacheable::TooHard("output to a descriptor"));
            }
        }
        Ok(())
    }

    /// Covers all that is known before the compiler runs. The manifest entries under it cover the rest.
    pub fn manifest_key(&self, sources: &[FileState]) -> Digest {
        let mut key = KeyBuilder::new("compile");
        key.toolchain(self.compiler, &self.toolchain);
        key.field(self.place(self.invocation.binding));
        key.list(&sources.iter().map(FileState::digest_bytes).collect::<Vec<_>>());
        for word in &self.invocation.words {
            let (kind, (anchor, text)) = match word {
                Word::Text(text) => ("text", (0, text.as_slice())),
                Word::Source(path) => ("source", self.roots.split(path)),
                Word::File(path) => ("file", self.roots.split(path)),
                Word::Folder(path) => ("folder", self.roots.split(path)),
                Word::Output(path) => ("output", (0, extension(path))),
            };
            key.field(kind).number(anchor.into()).field(text);
        }
        if let Some(typed) = &self.typed {
            let rest = |path| Some(self.roots.split(path)).filter(|(anchor, _)| *anchor > 0);
            key.list(&typed.shapes(|path| rest(path).map(|(_, rest)| rest)));
        }
        key.finish()
    }

    /// Searches a source, a header or a flag.
    pub fn mentions_in(&self, text: &[u8]) -> Mentions {
        // Without its zero bytes, UTF-16 and UTF-32 text shows its ASCII words.
        let narrowed = text.contains(&0).then(|| text.replace([0], ""));
        let text = narrowed.as_deref().unwrap_or(text);
        // Each name starts with two underscores, which most words of a command line lack.
        let has_underscores = text.contains(&b'_') && text.contains_str("__");
        let has_any =
            |names: &[&str]| has_underscores && names.iter().any(|name| text.contains_str(name));
        let can_move = !self.roots.anchors().is_empty();
        Mentions {
            paths: can_move && (has_any(&PATH_MACROS) || self.spells_anchor(text)),
            clock: self.compiler.has_clock_macros && has_any(&CLOCK_MACROS),
        }
    }

    fn spells_anchor(&self, text: &[u8]) -> bool {
        if self.typed.is_none() {
            return self.roots.spelled_in(text);
        }
        let text = Folded::of(text);
        self.roots.tellings().any(|telling| text.may_name_under(telling))
    }

    pub(crate) fn mentions_in_flags(&self) -> Mentions {
        let mut mentions = Mentions::default();
        for word in &self.invocation.words {
            if let Word::Text(text) = word {
                mentions |= self.mentions_in(text);
            }
        }
        mentions
    }

    /// The file name of the first source, or of an unknown tool, for people.
    pub fn label(&self) -> &BStr {
        if self.invocation.is_observed() {
            return file_name(&self.toolchain.program).as_bstr();
        }
        self.invocation.sources().next().map_or(&[][..], |source| file_name(source)).as_bstr()
    }
}

fn extension(path: &[u8]) -> &[u8] {
    file_name(path).rsplit_once_str(".").map_or(b"", |(_, extension)| extension)
}
