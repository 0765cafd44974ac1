//! A command line that is fully understood.

use crate::path::FilePath;
use bstr::BString;
use serde::{Deserialize, Serialize};

/// The path under which standard input is a source, and a file query.
pub const STANDARD_INPUT: &str = "<stdin>";

/// One piece of a command line, by the way in which it enters the key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Word {
    /// Keyed as it stands.
    Text(BString),
    /// A main input. Its name and content are keyed, its folder is not.
    Source(FilePath),
    /// Another file that the compiler may read. The manifest entry covers its content.
    File(FilePath),
    /// A search folder.
    Folder(FilePath),
    /// Where something is written. Only the extension is keyed.
    Output(FilePath),
}

impl Word {
    /// The word as an argument.
    pub fn into_spelling(self) -> BString {
        match self {
            Self::Text(text) => text,
            Self::Source(path) | Self::File(path) | Self::Folder(path) | Self::Output(path) => {
                path.into()
            }
        }
    }
}

/// How an [`Output`] is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OutputKind {
    /// Stored as it is. If it holds one of the caller's paths, it is served only for those paths.
    File,
    /// Written anew for each caller by [`crate::Compiler::depfile`].
    Depfile,
    /// A folder, in which the compiler picks the names.
    Folder,
    /// All that a tool of `exec` is seen to write. Each name is a path as the tool spelled it, and
    /// one that ends in a slash is a folder.
    Observed,
}

/// A place that the compiler may write. What it does write there is observed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Output {
    /// As the command line spells it.
    pub path: FilePath,
    /// How it is stored.
    pub kind: OutputKind,
}

/// How much of the caller's place can show in the result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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

/// What a command line means to the cache.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invocation {
    /// All of the command line that enters the key, in its order.
    pub words: Vec<Word>,
    /// Where the compiler may write, including the places that it names by itself.
    pub outputs: Vec<Output>,
    /// How much of the caller's place is keyed.
    pub binding: Binding,
    /// The stricter binding under which version 0.1.0 stored this command line, if there is one.
    pub earlier_binding: Option<Binding>,
    /// Whether the result may hold the working folder although the key does not. Its entry is then
    /// bound to that folder.
    pub may_hold_folder: bool,
    /// The make targets of the depfile, as the compiler would take them.
    pub depfile_targets: Vec<BString>,
    /// The flags that shape what a persistent worker keeps between jobs. Jobs share a worker
    /// only when these are equal.
    pub worker_class: Vec<BString>,
}

impl Invocation {
    /// The main inputs, in their order.
    pub fn sources(&self) -> impl Iterator<Item = &FilePath> {
        self.words.iter().filter_map(|word| match word {
            Word::Source(path) => Some(path),
            _ => None,
        })
    }

    /// The positions of the outputs of this kind.
    pub fn positions_of(&self, kind: OutputKind) -> Vec<u32> {
        let outputs = (0..).zip(&self.outputs);
        outputs.filter(|(_, output)| output.kind == kind).map(|(position, _)| position).collect()
    }

    /// Whether nothing is known of the program, so that its outputs are observed too.
    pub fn is_observed(&self) -> bool {
        self.outputs.first().is_some_and(|output| output.kind == OutputKind::Observed)
    }

    /// Whether standard input is one of the sources.
    pub fn reads_input(&self) -> bool {
        self.sources().any(|source| *source == STANDARD_INPUT)
    }

    /// Whether only a new process of the client's can run it.
    pub fn needs_client(&self) -> bool {
        self.is_observed() || self.reads_input()
    }

    /// Adds an output.
    pub fn writes(&mut self, path: impl Into<FilePath>, kind: OutputKind) {
        let path = path.into();
        self.outputs.push(Output { path, kind });
    }

    /// Raises the binding to at least this one.
    pub fn bind(&mut self, binding: Binding) {
        self.binding = self.binding.max(binding);
    }
}

/// Why a command runs unchanged. The text is the reason that the statistics count.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Uncacheable {
    /// The compiler's table lacks this flag.
    #[error("unknown flag {0}")]
    UnknownFlag(BString),
    /// The command line ends before this flag's value.
    #[error("{0} lacks its value")]
    MissingValue(&'static str),
    /// It is understood, but a hit could not repeat it.
    #[error("{0} is not cached")]
    TooHard(&'static str),
    /// An input that is no source comes from standard input.
    #[error("standard input")]
    StandardInput,
    /// No word names an input.
    #[error("no source")]
    NoSource,
}
