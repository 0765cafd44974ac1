//! A command line that is fully understood.

use bstr::{BStr, BString, ByteSlice};

/// One piece of a command line, by the way in which it enters the key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Word {
    /// Keyed as it stands.
    Text(BString),
    /// A main input. Its name and content are keyed, its folder is not.
    Source(BString),
    /// Another file that the compiler may read. The trace covers its content.
    File(BString),
    /// A search folder.
    Folder(BString),
    /// Where something is written. Only the extension is keyed.
    Output(BString),
}

impl Word {
    pub fn into_spelling(self) -> BString {
        let (Self::Text(text)
        | Self::Source(text)
        | Self::File(text)
        | Self::Folder(text)
        | Self::Output(text)) = self;
        text
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputKind {
    /// Stored as it is. If it holds one of the caller's paths, it is served only for those paths.
    File,
    /// Written anew for each caller by [`crate::Compiler::depfile`].
    Depfile,
    /// A folder, in which the compiler picks the names.
    Folder,
}

/// A place that the compiler may write. What it does write there is observed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    pub path: BString,
    pub kind: OutputKind,
}

/// How much of the caller's place can show in the result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    /// Nothing, unless a source asks for it, as with `__FILE__`.
    Free,
    /// The paths of the inputs as spelled.
    Inputs,
    /// The whole command line as spelled, outputs included.
    CommandLine,
    /// The whole command line and the working folder.
    #[default]
    WorkingFolder,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Invocation {
    pub words: Vec<Word>,
    /// Those that the compiler names by itself too.
    pub outputs: Vec<Output>,
    pub binding: Binding,
    /// The make targets of the depfile, as the compiler would take them.
    pub depfile_targets: Vec<BString>,
    /// The flags that shape what a resident compiler keeps between jobs. Jobs share a resident
    /// process only when these are equal.
    pub worker_class: Vec<BString>,
}

impl Invocation {
    pub fn sources(&self) -> impl Iterator<Item = &BStr> {
        self.words.iter().filter_map(|word| match word {
            Word::Source(path) => Some(path.as_bstr()),
            _ => None,
        })
    }

    pub fn writes(&mut self, path: impl Into<BString>, kind: OutputKind) {
        let path = path.into();
        self.outputs.push(Output { path, kind });
    }

    pub fn bind(&mut self, binding: Binding) {
        self.binding = self.binding.max(binding);
    }
}

/// Why a command runs unchanged. The text is the reason that the statistics count.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Uncacheable {
    #[error("unknown flag {0}")]
    UnknownFlag(BString),
    #[error("{0} lacks its value")]
    MissingValue(&'static str),
    #[error("{0} is not cached")]
    TooHard(&'static str),
    #[error("standard input")]
    StandardInput,
    #[error("no source")]
    NoSource,
}
