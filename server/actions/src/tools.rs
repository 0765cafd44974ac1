//! Finds the tools of pipelines, and knows each by its content.

use crate::workers::Workers;
use bytes::Bytes;
use parking_lot::Mutex;
use shadercache_engine::blocking;
use shadercache_key::KeyBuilder;
use shadercache_model::{AccessKind, Digest, Limits, RequestError, Toolchain, Variable};
use shadercache_observe::{Environment, FileHasher, Probe, ToolchainError};
use shadercache_pipeline::{NVDISASM_FOLDER, TOOLS_SETTING, Tool};
use shadercache_platform::{as_bytes, as_path};
use shadercache_run::Runner;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Where tools are looked for.
#[derive(Clone, Debug, Default)]
pub struct ToolSearch {
    /// As `PATH`.
    pub search_path: Bytes,
    /// The tools that the settings name, by their names.
    pub tools: BTreeMap<String, Bytes>,
    /// `LD_LIBRARY_PATH` for the tools.
    pub library_path: Bytes,
}

impl From<shadercache_proto::Build> for ToolSearch {
    fn from(build: shadercache_proto::Build) -> Self {
        Self {
            search_path: build.search_path,
            tools: build.tools,
            library_path: build.library_path,
        }
    }
}

pub(crate) enum Found {
    Program(Box<shadercache_run::Tool>),
    File { content: Bytes, digest: Digest },
}

impl Found {
    pub fn digest(&self) -> Digest {
        match self {
            Self::Program(tool) => tool.toolchain().digest,
            Self::File { digest, .. } => *digest,
        }
    }
}

/// The tools of one request.
pub struct ToolSet {
    found: BTreeMap<Tool, Arc<Found>>,
    /// All of them as one, together with the version of our own recipes.
    pub toolchain: Toolchain,
}

impl ToolSet {
    fn new(found: BTreeMap<Tool, Arc<Found>>) -> Self {
        let mut digest = KeyBuilder::new("pipeline");
        digest.field(shadercache_pipeline::VERSION);
        let mut scripted = false;
        for (tool, found) in &found {
            digest.field(tool.name()).field(found.digest());
            scripted |= matches!(&**found, Found::Program(program) if program.toolchain().scripted);
        }
        Self {
            found,
            toolchain: Toolchain { digest: digest.finish(), scripted, ..Toolchain::default() },
        }
    }

    pub(crate) fn get(&self, tool: Tool) -> Option<&Found> {
        self.found.get(&tool).map(Arc::as_ref)
    }
}

/// A tool, its files and its library path.
type Installation = (Tool, Vec<PathBuf>, Bytes);
/// Locked while a tool is identified, so that equal requests do not all hash it.
type Slot = Arc<Mutex<Option<Arc<Found>>>>;

pub struct ToolResolver {
    workers: Arc<Workers>,
    hasher: FileHasher,
    known: Mutex<HashMap<Installation, Slot>>,
}

impl ToolResolver {
    pub fn new(notes: &Path, workers: Arc<Workers>) -> Self {
        Self { workers, hasher: FileHasher::new(notes), known: Mutex::default() }
    }

    /// The error names the first tool that is missing, and says how to get it.
    pub async fn resolve(
        self: &Arc<Self>,
        tools: Vec<Tool>,
        search: ToolSearch,
    ) -> Result<Arc<ToolSet>, RequestError> {
        check_names(&search)?;
        let resolver = self.clone();
        let find_all = move || {
            let found = tools.iter().map(|&tool| Ok((tool, resolver.find(tool, &search)?)));
            Ok(Arc::new(ToolSet::new(found.collect::<Result<_, RequestError>>()?)))
        };
        blocking(find_all).await?
    }

    /// Where each tool is, for `doctor`.
    pub fn survey(search: &ToolSearch) -> Result<Vec<(Tool, Option<PathBuf>)>, RequestError> {
        check_names(search)?;
        Ok(Tool::ALL.iter().map(|&tool| (tool, locate(tool, search).ok())).collect())
    }

    fn find(&self, tool: Tool, search: &ToolSearch) -> Result<Arc<Found>, RequestError> {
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
        let found = identify(&self.workers.runner, tool, &files, search);
        let found = found.map_err(|error| {
            RequestError::MissingTool(format!("cannot use {}: {error}", files[0].display()))
        })?;
        Ok(slot.insert(Arc::new(found)).clone())
    }

    fn still_holds(&self, found: &Found, path: &Path) -> bool {
        match found {
            Found::Program(tool) => tool.identity.still_holds(&self.hasher),
            Found::File { digest, .. } => {
                let state = self.hasher.look(AccessKind::Content, as_bytes(path), u64::MAX);
                state.digest == Some(*digest)
            }
        }
    }
}

fn check_names(search: &ToolSearch) -> Result<(), RequestError> {
    let names: Vec<_> = Tool::ALL.iter().map(|tool| tool.name()).collect();
    match search.tools.keys().find(|name| !names.contains(&name.as_str())) {
        Some(name) => Err(RequestError::MissingTool(format!(
            "{TOOLS_SETTING}: `{name}` is none of {}",
            names.join(", ")
        ))),
        None => Ok(()),
    }
}

fn identify(
    runner: &Runner,
    tool: Tool,
    files: &[PathBuf],
    search: &ToolSearch,
) -> Result<Found, ToolchainError> {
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

fn locate(tool: Tool, search: &ToolSearch) -> Result<PathBuf, RequestError> {
    let name = tool.name();
    if let Some(named) = search.tools.get(name).map(|path| as_path(path)) {
        let usable = is_usable(tool, named).then(|| named.into());
        return usable.ok_or_else(|| {
            RequestError::MissingTool(format!("{name} is not at {}", named.display()))
        });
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
        RequestError::MissingTool(format!( "{} was not found. It is needed for {} and comes with {}; {TOOLS_SETTING}={name}=PATH names another",
            tool.candidates()[0],
            tool.purpose(),
            tool.remedy(), )) })
}

/// A link to our own client, named after a compiler, is passed over.
fn is_usable(tool: Tool, path: &Path) -> bool {
    let is_link_to_us =
        || path.is_symlink() && path.canonicalize().is_ok_and(|to| to.ends_with("shadercache"));
    let runs = || shadercache_platform::may_execute(path) && !is_link_to_us();
    path.is_absolute() && path.is_file() && (!tool.is_program() || runs())
}
