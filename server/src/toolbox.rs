//! Finds the tools of pipelines, and knows each by its content.

use bytes::Bytes;
use parking_lot::Mutex;
use rustix::fs::Access;
use shadercache_key::{Digest, KeyBuilder};
use shadercache_observe::{Environment, Looker, Probe, as_bytes, as_path};
use shadercache_pipeline::{NVDISASM_FOLDER, TOOLS_SETTING, Tool, recipe_digest};
use shadercache_proto::{Build, Kind, Limits, Look, ToolState, Toolchain, Variable};
use shadercache_run::Runner;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub enum Found {
    Program(Box<shadercache_run::Tool>),
    File { content: Bytes, digest: Digest },
}

/// The tools of one request.
#[derive(Default)]
pub struct Kit(BTreeMap<Tool, Arc<Found>>);

/// A tool, its files and its library path.
type Installation = (Tool, Vec<PathBuf>, Bytes);

/// Locked while a tool is identified, so that equal requests do not all hash it.
type Slot = Arc<Mutex<Option<Arc<Found>>>>;

pub struct Toolbox {
    looker: Looker,
    known: Mutex<HashMap<Installation, Slot>>,
}

impl Found {
    pub fn digest(&self) -> &[u8] {
        match self {
            Self::Program(tool) => &tool.toolchain().digest,
            Self::File { digest, .. } => digest.as_ref(),
        }
    }
}

impl Kit {
    pub fn get(&self, tool: Tool) -> Option<&Found> {
        self.0.get(&tool).map(Arc::as_ref)
    }

    /// All of them as one, together with our own recipes.
    pub fn toolchain(&self) -> Toolchain {
        let mut digest = KeyBuilder::new("pipeline");
        digest.field(recipe_digest());
        let mut scripted = false;
        for (tool, found) in &self.0 {
            digest.field(tool.name()).field(found.digest());
            scripted |= matches!(&**found, Found::Program(program) if program.toolchain().scripted);
        }
        Toolchain { digest: Bytes::from_owner(digest.finish()), scripted, ..Toolchain::default() }
    }
}

impl Toolbox {
    pub fn new(notes: &Path) -> Self {
        Self { looker: Looker::new(notes), known: Mutex::default() }
    }

    /// Blocks. The error names the first tool that is missing, and says how to get it.
    pub fn kit(&self, runner: &Runner, tools: &[Tool], search: &Build) -> Result<Kit, String> {
        check_names(search)?;
        let found = tools.iter().map(|&tool| Ok((tool, self.find(runner, tool, search)?)));
        found.collect::<Result<_, _>>().map(Kit)
    }

    pub fn has_changed(&self, kit: &Kit) -> bool {
        let changed = |found: &Found| matches!(found, Found::Program(tool) if !tool.identity.still_holds(&self.looker));
        kit.0.values().any(|found| changed(found))
    }

    fn find(&self, runner: &Runner, tool: Tool, search: &Build) -> Result<Arc<Found>, String> {
        let mut files = vec![locate(tool, search)?];
        if tool == Tool::Cuobjdump {
            let beside = files[0].with_file_name(Tool::Nvdisasm.name());
            files.push(if is_usable(Tool::Nvdisasm, &beside) {
                beside
            } else {
                locate(Tool::Nvdisasm, search)?
            });
        }
        let key = (tool, files.clone(), search.library_path.clone());
        let slot = self.known.lock().entry(key).or_default().clone();
        let mut slot = slot.lock();
        if let Some(found) = slot.as_ref().filter(|found| self.still_holds(found, &files[0])) {
            return Ok(found.clone());
        }
        let found = identify(runner, tool, &files, search);
        let found = found.map_err(|error| format!("cannot use {}: {error}", files[0].display()))?;
        Ok(slot.insert(Arc::new(found)).clone())
    }

    fn still_holds(&self, found: &Found, path: &Path) -> bool {
        match found {
            Found::Program(tool) => tool.identity.still_holds(&self.looker),
            Found::File { digest, .. } => {
                let state = self.looker.look(Look::Content, as_bytes(path), u64::MAX);
                state.kind() == Kind::File && state.digest == digest.as_ref()
            }
        }
    }
}

/// For `doctor`.
pub fn survey(search: &Build) -> Result<Vec<ToolState>, String> {
    check_names(search)?;
    let state = |&tool: &Tool| ToolState {
        name: tool.name().into(),
        path: locate(tool, search).map(|path| path.display().to_string()).unwrap_or_default(),
        purpose: tool.purpose().into(),
        remedy: tool.remedy().into(),
    };
    Ok(Tool::ALL.iter().map(state).collect())
}

fn check_names(search: &Build) -> Result<(), String> {
    let names: Vec<_> = Tool::ALL.iter().map(|tool| tool.name()).collect();
    match search.tools.keys().find(|name| !names.contains(&name.as_str())) {
        Some(name) => Err(format!("{TOOLS_SETTING}: `{name}` is none of {}", names.join(", "))),
        None => Ok(()),
    }
}

fn identify(
    runner: &Runner,
    tool: Tool,
    files: &[PathBuf],
    search: &Build,
) -> anyhow::Result<Found> {
    if !tool.is_program() {
        let content = Bytes::from(std::fs::read(&files[0])?);
        return Ok(Found::File { digest: Digest::of(&content), content });
    }
    let helper_folder = files.get(1).and_then(|helper| helper.parent()).map(as_bytes);
    let variables = [
        ("LD_LIBRARY_PATH", &search.library_path[..]),
        (NVDISASM_FOLDER, helper_folder.unwrap_or_default()),
    ];
    let set = variables.into_iter().filter(|(_, value)| !value.is_empty());
    let set = set
        .map(|(name, value)| Variable { name: name.into(), value: Bytes::copy_from_slice(value) });
    let probe = Probe {
        compiler: tool.compiler(),
        program: as_bytes(&files[0]),
        extra_parts: &files[1..],
        environment: &Environment::Only(set.collect()),
        limits: Limits::DEFAULT,
    };
    Ok(Found::Program(Box::new(runner.tool(&probe)?)))
}

fn locate(tool: Tool, search: &Build) -> Result<PathBuf, String> {
    let name = tool.name();
    if let Some(named) = search.tools.get(name).map(|path| as_path(path)) {
        let usable = is_usable(tool, named).then(|| named.into());
        return usable.ok_or_else(|| format!("{name} is not at {}", named.display()));
    }
    let own_folder = (tool == Tool::Worker).then(|| std::env::current_exe().ok()).flatten();
    let own_folder = own_folder.map(|program| program.with_file_name(""));
    let folders: Vec<_> =
        own_folder.into_iter().chain(std::env::split_paths(as_path(&search.search_path))).collect();
    let mut paths = tool
        .candidates()
        .iter()
        .flat_map(|file| folders.iter().map(move |folder| folder.join(file)));
    paths.find(|path| is_usable(tool, path)).ok_or_else(|| {
        format!(
            "{} was not found. It is needed for {} and comes with {}; {TOOLS_SETTING}={name}=PATH names another",
            tool.candidates()[0],
            tool.purpose(),
            tool.remedy(),
        )
    })
}

/// A link to our own client, named after a compiler, is passed over.
fn is_usable(tool: Tool, path: &Path) -> bool {
    let is_link_to_us =
        || path.is_symlink() && path.canonicalize().is_ok_and(|to| to.ends_with("shadercache"));
    let runs = || rustix::fs::access(path, Access::EXEC_OK).is_ok() && !is_link_to_us();
    path.is_absolute() && path.is_file() && (!tool.is_program() || runs())
}
