//! Finds the tools of pipelines, and knows each by its content.
//!
//! It all happens with the rights of the process that asks, and in its view of the file system. A
//! client describes its tools to the daemon, which keys the request by that description. On a miss
//! the daemon identifies the same files, and runs them only if it arrives at the same digests.

mod cuda_toolkit;
mod identify;
mod locate;

pub use cuda_toolkit::cuda_headers;
pub use identify::{Identified, ToolIdentifier, variables};
pub use locate::{MissingTool, survey};

/// Checking the tools takes far longer than a hit, so a harness's stream does it only this often. A
/// compile always checks them, so no result is stored under the wrong tools.
pub const TOOL_CHECK_INTERVAL: std::time::Duration = std::time::Duration::from_millis(100);
