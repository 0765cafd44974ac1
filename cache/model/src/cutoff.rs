//! Early cutoff: a miss runs the compiler's cheap first part, and reuses the rest if that part
//! gives what it has given before.

use crate::toolchain::Toolchain;
use bstr::BString;

/// Plans the cutoff for the arguments after the program's name. `None` if it would be unsound for
/// them, or if they leave nothing to skip.
pub type CutoffPlan = fn(&[BString], &Toolchain) -> Option<Cutoff>;

/// How one command line divides into a first part and a remainder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cutoff {
    /// How the remainder's input is obtained.
    pub first_part: FirstPart,
    /// All of the command line that may reach the remainder. It is keyed with that input.
    pub options: Vec<BString>,
}

/// The part of a compile that runs on every miss.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FirstPart {
    /// The persistent worker stops where the compiler calls SPIRV-Tools' optimiser in a shared
    /// library. Only that call is skipped, so the compiler still prints and writes everything.
    UntilOptimiser,
    /// A run with these arguments differs from the whole compile only in that the file of
    /// [`crate::OutputKind::File`] holds the module that the optimiser would be given.
    WithoutOptimiser(Vec<BString>),
    /// The client runs a command that writes the preprocessed text, with `#line` markers.
    Preprocessor(Vec<BString>),
    /// The client runs a command that writes the unoptimised module. It also gives the compile's
    /// diagnostics and its depfile.
    FrontEnd(Vec<BString>),
}

impl FirstPart {
    /// The arguments of a command that the client runs. The path of its output is to follow them.
    pub fn command(&self) -> Option<&[BString]> {
        match self {
            Self::Preprocessor(args) | Self::FrontEnd(args) => Some(args),
            _ => None,
        }
    }
}
