//! Where a tool is.

use shadercache_model::{FilePath, ToolSearch};
use shadercache_pipeline::{TOOLS_SETTING, Tool};
use shadercache_platform::program::{ProgramKind, file_of, kind_of_link, own_path};
use shadercache_platform::{as_bytes, as_path, may_execute, may_read};
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum MissingTool {
    #[error("{TOOLS_SETTING}: `{0}` is none of {names}", names = all_names())]
    UnknownName(String),
    #[error("{} is not at {}", .0.name(), .1.display())]
    NotAt(Tool, PathBuf),
    #[error(
        "{} was not found. It is needed for {} and comes with {}; {TOOLS_SETTING}={}=PATH names another",
        .0.candidates()[0], .0.purpose(), .0.remedy(), .0.name()
    )]
    NotFound(Tool),
}

fn all_names() -> String {
    Vec::from_iter(Tool::ALL.iter().map(|tool| tool.name())).join(", ")
}

/// Where each tool is, for `doctor`.
pub fn survey(search: &ToolSearch) -> Result<Vec<(Tool, Option<PathBuf>)>, MissingTool> {
    check_names(search)?;
    Ok(Tool::ALL.iter().map(|&tool| (tool, locate_file(tool, search).ok())).collect())
}

/// Fails if the settings name a tool that no pipeline has.
pub fn check_names(search: &ToolSearch) -> Result<(), MissingTool> {
    let is_unknown = |name: &&String| Tool::ALL.iter().all(|tool| tool.name() != *name);
    match search.tools.keys().find(is_unknown) {
        Some(name) => Err(MissingTool::UnknownName(name.clone())),
        None => Ok(()),
    }
}

/// The tool's file, and then that of any helper that it starts.
pub fn locate(tool: Tool, search: &ToolSearch) -> Result<Vec<FilePath>, MissingTool> {
    let mut files = vec![locate_file(tool, search)?];
    if tool == Tool::Cuobjdump {
        let beside = files[0].with_file_name(Tool::Nvdisasm.name());
        if is_usable(Tool::Nvdisasm, &beside) {
            files.push(beside);
        } else {
            files.push(locate_file(Tool::Nvdisasm, search)?);
        }
    }
    Ok(files.iter().map(|file| FilePath::new(as_bytes(file))).collect())
}

fn locate_file(tool: Tool, search: &ToolSearch) -> Result<PathBuf, MissingTool> {
    if let Some(named) = search.tools.get(tool.name()).map(|path| file_of(as_path(path))) {
        if !is_usable(tool, &named) {
            return Err(MissingTool::NotAt(tool, named));
        }
        return Ok(named);
    }
    let own_program = (tool == Tool::Worker).then(own_path);
    let own_folder = own_program.flatten().map(|program| program.with_file_name(""));
    let on_path = std::env::split_paths(as_path(&search.search_path));
    let folders = Vec::from_iter(own_folder.into_iter().chain(on_path));
    let in_each_folder = |file| folders.iter().map(move |folder| file_of(&folder.join(file)));
    let mut paths = tool.candidates().iter().flat_map(in_each_folder);
    paths
        .find(|path| is_usable(tool, path) && !is_walled_off(path))
        .ok_or(MissingTool::NotFound(tool))
}

/// A link to a launcher, named after a compiler, is passed over.
fn is_usable(tool: Tool, path: &Path) -> bool {
    let runs = || may_execute(path) && kind_of_link(path) == ProgramKind::Plain;
    path.is_absolute() && path.is_file() && (!tool.is_program() || runs())
}

/// A sandbox such as Landlock lets a process see a program that it can neither read nor run. A
/// shell's `exec` then goes on to the next folder.
fn is_walled_off(path: &Path) -> bool {
    let is_denied =
        File::open(path).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
    is_denied && may_read(path)
}
