//! The description of a compiler. Each one that is known has a file in `backends/compilers`.

use crate::batch::BatchSyntax;
use crate::cutoff::CutoffPlan;
use crate::invocation::{Invocation, Output, Uncacheable};
use crate::path::FilePath;
use crate::run::NotStored;
use crate::search::PortableRules;
use crate::toolchain::Variable;
use bstr::BString;
use std::borrow::Cow;

/// Writes the depfile that the compiler would, given the files that it read in the order of their
/// first opening. A result moves to other paths only if this matched the real depfile.
pub type DepfileWriter = fn(&Invocation, &[FilePath]) -> Vec<u8>;

/// Splits the content of an `@file` argument into arguments.
pub type ResponseFileReader = fn(&[u8]) -> Result<Vec<BString>, Uncacheable>;

/// Plans the warm-up for a job's [`Invocation::worker_class`] and first source.
pub type WarmUpPlan = fn(&[BString], &[u8]) -> WarmUp;

/// Says how the compiler writes one of its outputs, with this content, over an earlier file.
pub type WritingRule = fn(&Invocation, &Output, &[u8]) -> Writing;

/// What becomes of a file that is in an output's place. `strace` shows what a compiler does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writing {
    /// It is opened and written anew. Its links, owner, permissions and attributes stay.
    Rewrite,
    /// The same, but a device or a pipe is an error.
    RewriteFile {
        /// Whether a file that holds that content already is left alone.
        unless_equal: bool,
    },
    /// A new file is renamed over it. Its other names, and the target of a link, keep their content.
    Replace,
    /// The same, and only its owner may read the new file, as if `mktemp` had made it.
    ReplacePrivately,
    /// A plain file is rewritten. For a link or a device, the compiler has to run.
    Unknown,
}

/// What the cache has to know of one compiler. Where it can be traced, its files are observed.
pub struct Compiler {
    /// Its program names. A version suffix, as in `clang-22`, is recognised by itself.
    pub names: &'static [&'static str],
    /// Where to get it, to follow the words "it comes with".
    pub origin: &'static str,
    /// Reads the arguments after the program's name.
    pub parse: fn(&[BString]) -> Result<Invocation, Uncacheable>,
    /// The environment variables that it reads.
    pub variables: &'static [&'static str],
    /// Values for those of them that are not set, under which its results are reproducible.
    pub default_variables: &'static [(&'static str, &'static str)],
    /// Refuses values of those variables that a command line would be refused for.
    pub check_variables: fn(&[Variable]) -> Result<(), Uncacheable>,
    /// Arguments for a quick run in an empty folder that loads the program and its libraries.
    pub probe: &'static [&'static str],
    /// Arguments under which it lists its flags. With none, its table is not compared with that list.
    pub help: &'static [&'static str],
    /// How a batch spells its jobs.
    pub batch: BatchSyntax,
    /// The extensions of the files that a source can import without spelling their names.
    pub module_extensions: &'static [&'static str],
    /// With none, a result with a depfile is served only for the same paths.
    pub depfile: Option<DepfileWriter>,
    /// How it writes over an earlier output.
    pub writing: WritingRule,
    /// Whether its depfile has absolute paths without `..`, however they were given.
    pub resolves_dependencies: bool,
    /// With none, `@file` is an ordinary argument.
    pub response_file: Option<ResponseFileReader>,
    /// The flags that name a response file, for a compiler that has those in place of `@`.
    pub response_file_flags: &'static [&'static str],
    /// Whether it prints any path unchanged. If not, paths with unusual characters are keyed.
    pub prints_paths_verbatim: bool,
    /// Whether what it prints differs on a terminal.
    pub adapts_to_terminal: bool,
    /// Whether it knows `__DATE__`, `__TIME__` or `__TIMESTAMP__`.
    pub has_clock_macros: bool,
    /// Whether `#pragma once` takes two equal files for one if their times are equal, as in gcc.
    pub compares_file_times: bool,
    /// The programs of its run that ask for the local time, although no result shows it.
    pub idle_clock_readers: &'static [&'static str],
    /// Blanks what differs between any two runs, so that a recheck compares the rest.
    pub without_noise: fn(&[u8]) -> Cow<'_, [u8]>,
    /// Whether real compiles go past the default limits of time and memory, which then do not hold.
    pub is_heavy: bool,
    /// Whether status 0 means success only with a first output that is not empty, and no error.
    pub hides_failure: bool,
    /// The arguments with which `base_dir` keeps the working folder out of its debug information.
    pub without_working_folder: &'static [&'static str],
    /// The names of files that it looks for in the folders above its own.
    pub own_files: &'static [&'static str],
    /// Files that it writes in the working folder and that are no part of a result.
    pub logs: &'static [&'static str],
    /// Set for a driver, some of whose programs are cached as compiles of their own.
    pub steps: Option<Steps>,
    /// For a step: how its driver's temporary files start. They are made of files that the driver's
    /// recorder has searched and held to the limits, and are far larger.
    pub temporary_inputs: Option<&'static str>,
    /// Whether it starts no program and loads no late library, although it has no warm mode.
    pub is_self_contained: bool,
    /// Set if its misses can run in a persistent worker.
    pub persistent: Option<PersistentWorker>,
    /// Set if its misses can run in a fork server.
    pub fork_server: Option<ForkServer>,
    /// Set if a miss can reuse the later part of an earlier compile.
    pub cutoff: Option<CutoffPlan>,
    /// Set if it can be cached where it cannot be traced.
    pub portable: Option<PortableRules>,
}

/// The programs that a driver has a shell run on its temporary files.
pub struct Steps {
    /// Takes a program's file name and its arguments. `None` if the step is not worth caching.
    pub recognise: fn(&[u8], &[BString]) -> Option<StepKind>,
    /// How the names of the temporary files start. The run's own id follows, up to a `_`.
    pub temporary_prefix: &'static str,
    /// Whether these arguments have several steps run at once.
    pub run_in_parallel: fn(&[BString]) -> bool,
}

/// What the cache has to know of one step of a driver.
#[derive(Clone, Copy)]
pub struct StepKind {
    /// It reads the step's command line.
    pub compiler: &'static Compiler,
    /// Whether its binary holds a temporary file's name, so that all of it but the run's id is keyed.
    pub shows_names: bool,
    /// Whether it may make up an id that has to differ between the driver's outputs.
    pub makes_id: bool,
}

/// How a compiler that opens its files as C streams is kept alive between jobs, in the daemon.
pub struct PersistentWorker {
    /// Arguments under which it sets up its libraries and then opens [`READY_FILE`], where it
    /// waits for jobs. With none it waits before `main`.
    pub start_args: &'static [&'static str],
    /// For a compiler that builds its tables once, in the parent of its workers.
    /// Jobs share a process only if their warm-ups are equal.
    pub warm_up: Option<WarmUpPlan>,
    /// Whether `main` can run again in the same process. If not, each job gets a fork.
    pub reentrant: bool,
    /// Whether it can compute with memory that it never wrote. A job that does so runs cold.
    pub reads_uninitialised_memory: bool,
    /// Text on standard output that shows that later jobs would differ from new processes.
    pub spoiled_by: Option<&'static str>,
    /// For the self-check.
    pub samples: Samples,
}

/// How any other compiler is held loaded before its `main`, for clients to fork and record.
pub struct ForkServer {
    /// The starts of the names of those of its libraries that it would load only in `main`.
    pub late_libraries: &'static [&'static str],
    /// Arguments under which it sets up what the fork server's library knows how to share, such as
    /// slangc's global session. With none it waits before `main`.
    pub start_args: &'static [&'static str],
    /// For the self-check.
    pub samples: Samples,
}

/// What a toolchain has to compile warm as it does in new processes, before it is used warm.
pub struct Samples {
    /// The files that `lines` name, with their content.
    pub files: &'static [(&'static str, &'static [u8])],
    /// The arguments of each compile.
    pub lines: &'static [&'static [&'static str]],
}

/// A compile that opens [`READY_FILE`] when its tables are built. Unless the compiler is reentrant,
/// it opens [`OPTIONS_FILE`] right after it has read its command line, and what it did to its
/// globals until then is undone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WarmUp {
    /// The arguments between the program's name and [`PersistentWorker::start_args`].
    pub args: Vec<BString>,
    /// The content of [`WARM_UP_FILE`].
    pub source: String,
}

impl PersistentWorker {
    /// For a tool with nothing to set up: a fork for each job saves loading it.
    pub const fn forked(
        files: &'static [(&'static str, &'static [u8])],
        lines: &'static [&'static [&'static str]],
    ) -> Option<Self> {
        Some(Self {
            start_args: &[],
            warm_up: None,
            reentrant: false,
            reads_uninitialised_memory: false,
            spoiled_by: None,
            samples: Samples { files, lines },
        })
    }
}

/// The source of a [`WarmUp`].
pub const WARM_UP_FILE: &str = "shadercache-warm-up.vert";
/// Opening it tells a persistent worker that the compiler has read its command line.
pub const OPTIONS_FILE: &str = "shadercache-options.conf";
/// Opening it tells a persistent worker that the compiler is ready for jobs.
pub const READY_FILE: &str = "shadercache-ready.vert";

impl Compiler {
    /// The cautious choice for every field but `names`, `origin` and `parse`.
    pub const CAUTIOUS: Self = Self {
        names: &[],
        origin: "",
        parse: |_| Err(Uncacheable::NoSource),
        variables: &[],
        default_variables: &[],
        check_variables: |_| Ok(()),
        probe: &["--version"],
        help: &[],
        batch: BatchSyntax::COMPILER,
        module_extensions: &[],
        depfile: None,
        writing: |_, _, _| Writing::Rewrite,
        response_file: None,
        response_file_flags: &[],
        prints_paths_verbatim: false,
        adapts_to_terminal: true,
        has_clock_macros: true,
        compares_file_times: false,
        idle_clock_readers: &[],
        without_noise: |bytes| Cow::Borrowed(bytes),
        is_heavy: false,
        hides_failure: false,
        resolves_dependencies: false,
        without_working_folder: &[],
        own_files: &[],
        logs: &[],
        steps: None,
        temporary_inputs: None,
        is_self_contained: false,
        persistent: None,
        fork_server: None,
        cutoff: None,
        portable: None,
    };

    /// For tools that have no preprocessor and do not look at their surroundings.
    pub const PLAIN: Self = Self {
        prints_paths_verbatim: true,
        adapts_to_terminal: false,
        has_clock_macros: false,
        ..Self::CAUTIOUS
    };

    /// Whether it is known to give its usual results on files that are on no disk.
    pub fn runs_on_memory(&self) -> bool {
        self.is_self_contained || self.persistent.is_some() || self.fork_server.is_some()
    }

    /// The name under which it is keyed and listed.
    pub fn name(&self) -> &'static str {
        self.names[0]
    }

    /// The error says that there are none.
    pub fn portable_rules(&self) -> Result<&PortableRules, NotStored> {
        self.portable.as_ref().ok_or(NotStored::Unsure("this program"))
    }
}
