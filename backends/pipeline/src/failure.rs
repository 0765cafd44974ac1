//! Why a build ends without a result.

use crate::call::Fault;
use crate::tool::Tool;
use bstr::BString;
use shadercache_fubar::FormatError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this is no SPIR-V module, or it is cut short")]
pub struct Malformed;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{} failed with status {status}", tool.name())]
    Tool { tool: Tool, status: i32, printed: BString },
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    NotSpirv(#[from] Malformed),
    #[error("what metal wrote is no Metal library")]
    NotMetalLibrary,
    #[error(transparent)]
    FunctionList(#[from] FormatError),
    #[error("clspv does not take {0}")]
    NotForClspv(&'static str),
    #[error("the source uses double precision, against --no-double")]
    Double,
    #[error(
        "atomics on 64-bit values need atom_ functions, and --64-bit-atomics or --ext-64-bit-atomics"
    )]
    NarrowedAtomic,
}
