//! Where the headers of a CUDA toolkit are.

use crate::locate::locate;
use shadercache_model::{FilePath, ToolSearch};
use shadercache_pipeline::Tool;
use shadercache_platform::{as_bytes, as_path};
use std::path::PathBuf;

/// NVIDIA's installer and Debian use the first, and conda the others.
const FOLDERS: [&str; 3] =
    ["include", "targets/x86_64-linux/include", "targets/sbsa-linux/include"];

/// The folder of `cuda_fp16.h` in the toolkit that the user has chosen, or else in the usual one.
pub fn cuda_headers(search: &ToolSearch) -> Option<FilePath> {
    let of_ptxas = || {
        let ptxas = as_path(locate(Tool::Ptxas, search).ok()?.first()?).canonicalize().ok()?;
        Some(PathBuf::from(ptxas.parent()?.parent()?))
    };
    let variable = |name| std::path::absolute(std::env::var_os(name)?).ok();
    let toolkit = if search.tools.contains_key(Tool::Ptxas.name()) {
        of_ptxas()?
    } else {
        let chosen = variable("CUDA_HOME").or_else(|| variable("CUDA_PATH")).or_else(of_ptxas);
        chosen.unwrap_or_else(|| "/usr/local/cuda".into())
    };
    let mut folders = FOLDERS.iter().map(|folder| toolkit.join(folder));
    folders.find(|folder| folder.join("cuda_fp16.h").is_file()).map(|it| as_bytes(&it).into())
}
