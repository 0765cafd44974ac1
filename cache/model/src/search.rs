//! What the portable recorder has to be told of a compiler, since it cannot watch one.

use crate::invocation::{Invocation, OutputKind, Word};
use crate::path::{FilePath, joined};
use crate::run::NotStored;
use crate::toolchain::Variable;
use bstr::BString;

/// Gives the arguments of a run whose standard error is needed to plan the search, if one is.
pub type SearchQuery = fn(&[BString]) -> Result<Option<Vec<BString>>, NotStored>;

/// How a compiler is identified and recorded without tracing.
pub struct PortableRules {
    /// Text in the program's own file, which a compiled wrapper around it would lack.
    pub signature: &'static str,
    /// The libraries that it may load while it runs, without `lib` and the ending. `*` stands for
    /// any text.
    pub late_libraries: &'static [&'static str],
    /// Patterns for the other files that it consists of, from the folder of the real program.
    pub own_files: &'static [&'static str],
    /// Whether it fails if it cannot write an output. Only then is a missing one part of a result.
    pub reports_write_errors: bool,
    /// What to ask it before a compile.
    pub query: SearchQuery,
    /// Says where a compile looks for files.
    pub plan: fn(&SearchRequest) -> Result<Search, NotStored>,
}

impl PortableRules {
    /// For a tool that reads only the files that its command line names.
    pub const fn without_includes(signature: &'static str) -> Self {
        Self {
            signature,
            late_libraries: &[],
            own_files: &[],
            reports_write_errors: false,
            query: |_| Ok(None),
            plan: |request| {
                let mut search = Search::of(request, |_| Directives::default());
                search.files.splice(..0, search.sources.drain(..));
                Ok(Search { depfiles: Vec::new(), ..search })
            },
        }
    }
}

/// One compile, for [`PortableRules::plan`].
pub struct SearchRequest<'a> {
    /// The arguments after the program's name.
    pub args: &'a [BString],
    /// What they mean.
    pub invocation: &'a Invocation,
    /// Those of the compiler's variables that are set.
    pub variables: &'a [Variable],
    /// The folder of the real program, behind any links.
    pub program_folder: &'a [u8],
    /// A private file, in which the compiler may be asked to list what it read.
    pub depfile: &'a [u8],
    /// What the run of [`PortableRules::query`] printed on standard error.
    pub answer: &'a [u8],
}

/// Where one compile looks for files, and how to learn which it has read.
///
/// A folder is given as the text that the compiler puts before a name, such as `include/`.
pub struct Search {
    /// The main inputs that can include others.
    pub sources: Vec<FilePath>,
    /// Other files that it reads if they are there.
    pub files: Vec<FilePath>,
    /// Paths at which anything would change the compile in a way that is not followed.
    pub forbidden: Vec<FilePath>,
    /// For each program that it starts, the paths at which it looks, in their order.
    pub programs: Vec<Vec<FilePath>>,
    /// Where those programs look for libraries first.
    pub library_folders: Vec<FilePath>,
    /// Directives that stand for the command line's macros and forced includes.
    pub preamble: BString,
    /// Finds the directives of a file.
    pub scan: fn(&[u8]) -> Directives,
    /// The folder of a file whose path has none.
    pub here: &'static str,
    /// Whether `"name"` is also looked for beside every file that is being included.
    pub searches_includers: bool,
    /// Searched for `"name"` before [`Self::folders`].
    pub quoted_folders: Vec<FilePath>,
    /// Searched in this order.
    pub folders: Vec<FilePath>,
    /// Folders whose place in that order is not known.
    pub unordered_folders: Vec<FilePath>,
    /// The arguments to compile with.
    pub args: Vec<BString>,
    /// A variable to set to [`SearchRequest::depfile`] for the compile.
    pub depfile_variable: Option<&'static str>,
    /// For a compiler that cannot list its files while it compiles: a second run that does.
    pub listing_args: Option<Vec<BString>>,
    /// Where the files that it read are listed afterwards.
    pub depfiles: Vec<FilePath>,
    /// Splits a depfile into those files. A name with a space may come in pieces.
    pub read_depfile: fn(&[u8]) -> Vec<BString>,
    /// If not, every file that a directive leads to counts as read.
    pub lists_every_file: bool,
}

impl Search {
    /// The usual rules: `"name"` is looked for beside its includer, and then any name in the
    /// command line's folders. The depfiles are those that the command line asks for.
    pub fn of(request: &SearchRequest, scan: fn(&[u8]) -> Directives) -> Self {
        let outputs = request.invocation.outputs.iter();
        let depfiles = outputs.filter(|output| output.kind == OutputKind::Depfile);
        let mut search = Self {
            sources: Vec::new(),
            files: Vec::new(),
            forbidden: Vec::new(),
            programs: Vec::new(),
            library_folders: Vec::new(),
            preamble: BString::default(),
            scan,
            here: "",
            searches_includers: false,
            quoted_folders: Vec::new(),
            folders: Vec::new(),
            unordered_folders: Vec::new(),
            args: request.args.to_vec(),
            depfile_variable: None,
            listing_args: None,
            depfiles: depfiles.map(|output| output.path.clone()).collect(),
            read_depfile: |_| Vec::new(),
            lists_every_file: true,
        };
        for word in &request.invocation.words {
            match word {
                Word::Source(path) => search.sources.push(path.clone()),
                Word::File(path) => search.files.push(path.clone()),
                Word::Folder(path) => search.folders.push(joined(path, b"")),
                Word::Text(_) | Word::Output(_) => {}
            }
        }
        search
    }

    /// Has the compile list its files under these flags, unless it writes a depfile already.
    pub fn ask_for_depfile(&mut self, flags: &[&str], request: &SearchRequest) {
        if self.depfiles.is_empty() {
            let flags = flags.iter().map(|&flag| flag.into());
            self.args.splice(..0, flags.chain([request.depfile.into()]));
            self.depfiles.push(request.depfile.into());
        }
    }
}

/// What a text can make a compiler look for, whichever way its conditions come out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Directives {
    /// In their order.
    pub includes: Vec<Include>,
    /// Something in it that cannot be followed, such as "a computed include".
    pub doubt: Option<&'static str>,
    /// The macros that it defines, for a language whose imports expand macros.
    pub macros: Vec<BString>,
    /// The words of its imports, none of which may be a macro.
    pub imported_words: Vec<BString>,
}

/// One name that a compiler may look for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Include {
    /// As the directive spells it.
    pub name: BString,
    /// How it is looked for.
    pub form: IncludeForm,
    /// Whether it stands under another condition than the file's include guard.
    pub is_conditional: bool,
}

/// How a name is looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IncludeForm {
    /// `"name"`
    Quoted,
    /// `<name>`
    Angled,
    /// In every folder, as by `#include_next`.
    Anywhere,
    /// In every folder, and not read: `__has_include`.
    Tested,
    /// As `"name"`, but a depfile may leave the file out.
    Unlisted,
    /// As `"name"`, but what the file leads to cannot be seen.
    Precompiled,
}
