//! How a compiler's command line spells a job of `shadercache batch`.

/// The flags for what a manifest can say of a job. One that ends in `=` is joined to its value.
#[derive(Clone, Copy)]
pub struct BatchSyntax {
    /// The flag that names the entry point.
    pub entry: Option<&'static str>,
    /// The flag that names the stage.
    pub stage: Option<&'static str>,
    /// How the source and the output are named.
    pub files: FileSyntax,
    /// Whether it takes `-D` and `-I`.
    pub has_preprocessor: bool,
    /// Translates the job's `target`.
    pub target: fn(&TargetRequest) -> Result<TargetSyntax, BatchError>,
    /// Set if it can compile the lines of a ShaderMake config.
    pub shadermake: Option<ShaderMakeSyntax>,
}

/// Where a command line has its source and its output.
#[derive(Clone, Copy)]
pub enum FileSyntax {
    /// At the end: the source, this flag, and the output.
    Last(&'static str),
    /// Each behind a flag. The entry point, macros and folders follow after `--`.
    BeforeOptions {
        /// The flag of the source.
        source: &'static str,
        /// The flag of the output.
        output: &'static str,
    },
}

/// What a job's flags for its target may depend on.
pub struct TargetRequest<'a> {
    /// The job's `target`.
    pub name: Option<&'a str>,
    /// The job's `source`.
    pub source: &'a [u8],
    /// The job's `args`.
    pub args: &'a [String],
}

/// A target in a compiler's own words.
pub struct TargetSyntax {
    /// The arguments that select it.
    pub flags: Vec<String>,
    /// The usual extension of its results.
    pub extension: String,
}

impl TargetSyntax {
    /// Copies the words.
    pub fn new(flags: impl IntoIterator<Item = impl Into<String>>, extension: &str) -> Self {
        Self { flags: flags.into_iter().map(Into::into).collect(), extension: extension.into() }
    }
}

impl TargetRequest<'_> {
    /// For a tool that makes one kind of result.
    pub fn only(&self, extension: &str) -> Result<TargetSyntax, BatchError> {
        match self.name {
            None => Ok(TargetSyntax { flags: Vec::new(), extension: extension.into() }),
            Some(_) => Err(BatchError::NoFlag("`target`")),
        }
    }
}

/// How a compiler takes the lines of a ShaderMake config.
#[derive(Clone, Copy)]
pub struct ShaderMakeSyntax {
    /// The target, unless the command line names one.
    pub default_target: Option<&'static str>,
    /// Translates one line.
    pub translate: fn(&ShaderMakeJob) -> Result<ShaderMakeFlags, BatchError>,
}

/// One line of a ShaderMake config, together with ShaderMake's options.
pub struct ShaderMakeJob<'a> {
    /// Such as `ps` or `lib`.
    pub profile: &'a str,
    /// The shader model's major and minor number.
    pub model: (u16, u16),
    /// The optimisation level, from 0 to 3.
    pub level: u8,
    /// Whether the target is SPIR-V. The next four fields apply only then.
    pub is_spirv: bool,
    /// Each class of register, with the binding at which it starts. It may be empty.
    pub shifts: &'a [(char, u32)],
    /// Such as `1.3`.
    pub vulkan_version: &'a str,
    /// `dx`, `gl` or `scalar`.
    pub memory_layout: Option<&'a str>,
    /// The extensions that the module may use.
    pub extensions: Vec<&'a str>,
    /// ShaderMake's switches that are on, such as `--WX`.
    pub switches: Vec<&'static str>,
    /// The folder for `--PDB`, with its closing slash.
    pub pdb_folder: String,
}

/// A [`ShaderMakeJob`] in a compiler's own words.
pub struct ShaderMakeFlags {
    /// The value for [`BatchSyntax::stage`].
    pub stage: Option<String>,
    /// Whether the entry point is named.
    pub names_entry: bool,
    /// All other arguments.
    pub flags: Vec<String>,
}

/// Why a compiler cannot take a job.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    /// Its command line cannot say this.
    #[error("this compiler has no flag for {0}; use `args`")]
    NoFlag(&'static str),
    /// The first text lists the targets that it has, and the second is the one asked for.
    #[error("{0}, not {1}")]
    UnknownTarget(&'static str, String),
    /// It cannot compile this of a ShaderMake config.
    #[error("{0} needs `--compiler dxc` or `--compiler slangc`")]
    NotForShaderMake(&'static str),
    /// No flag of it names the file that it writes.
    #[error("this tool cannot be told where to write its result")]
    NoOutput,
}

impl BatchSyntax {
    /// For whatever takes `-D`, `-I`, `--target=` and `-o`, as C compilers do.
    pub const COMPILER: Self = Self {
        entry: None,
        stage: None,
        files: FileSyntax::Last("-o"),
        has_preprocessor: true,
        target: |target| {
            let extension = if target.name == Some("spirv") { "spv" } else { "o" };
            Ok(TargetSyntax::new(target.name.map(|name| format!("--target={name}")), extension))
        },
        shadermake: None,
    };

    /// For a tool that takes one file, and writes SPIR-V to `-o`.
    pub const SPIRV_TOOL: Self =
        Self { has_preprocessor: false, target: |target| target.only("spv"), ..Self::COMPILER };
}
