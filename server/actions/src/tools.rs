//! The tools of a request: those that key it, and the same ones as this daemon can run them.

use bytes::Bytes;
use parking_lot::Mutex;
use shadercache_engine::blocking;
use shadercache_key::KeyBuilder;
use shadercache_model::{
    AccessKind, Digest, FilePath, FoundTool, NotStored, RequestError, ToolSearch, ToolState,
    Toolchain, Variable,
};
use shadercache_observe::{FileHasher, ToolchainError};
use shadercache_pipeline::Tool;
use shadercache_platform::as_path;
use shadercache_run::RunError;
use shadercache_tools::{Identified, ToolIdentifier};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// The tools of one request, as its caller has them.
pub struct ToolSet {
    found: BTreeMap<Tool, FoundTool>,
    library_path: Bytes,
    is_found_by_caller: bool,
    is_ephemeral: bool,
    ignores_runtime: bool,
    /// All of them as one, together with the version of our own recipes.
    pub toolchain: Toolchain,
    /// A hit does not need them.
    installed: Mutex<Option<Arc<InstalledTools>>>,
}

/// A tool as this daemon sees it, equal to the caller's.
pub(crate) enum Installed {
    Program(Box<shadercache_run::Tool>),
    File { path: FilePath, content: Bytes, digest: Digest },
}

pub(crate) type InstalledTools = BTreeMap<Tool, Installed>;

/// Why this daemon cannot run a request's tools in its sandbox.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unusable {
    #[error("{} cannot be identified: {}", .0.name(), .1)]
    Unidentified(Tool, String),
    #[error("{} is not the program that the request was made for", .0.name())]
    Different(Tool),
    #[error("{} cannot be read: {}", .0.name(), .1)]
    Unreadable(Tool, io::Error),
    #[error("{} cannot run in a sandbox: {}", .0.name(), .1)]
    NotRun(Tool, RunError),
    #[error("the system allows no sandbox: {0}")]
    NoSandbox(&'static io::Error),
}

impl Installed {
    pub fn digest(&self) -> Digest {
        match self {
            Self::Program(tool) => tool.toolchain().digest,
            Self::File { digest, .. } => *digest,
        }
    }
}

impl ToolSet {
    /// The error names the first tool that is missing, and says how to get it.
    fn new(
        tools: &[Tool],
        search: ToolSearch,
        is_found_by_caller: bool,
    ) -> Result<Arc<Self>, RequestError> {
        let mut found = BTreeMap::new();
        for &tool in tools {
            let described = search.found.iter().find(|found| found.name == tool.name());
            let described = described.ok_or_else(|| {
                RequestError::Invalid(format!("the request does not describe {}", tool.name()))
            })?;
            if let ToolState::Missing(remedy) = &described.state {
                return Err(RequestError::MissingTool(remedy.clone()));
            }
            found.insert(tool, described.clone());
        }
        Ok(Arc::new(Self {
            toolchain: as_one(&found),
            found,
            library_path: search.library_path,
            is_found_by_caller,
            is_ephemeral: search.is_ephemeral,
            ignores_runtime: search.ignores_runtime,
            installed: Mutex::default(),
        }))
    }

    /// Whether the caller can have a miss built by an ephemeral daemon of its own.
    pub fn can_be_leased(&self) -> bool {
        self.is_found_by_caller && !self.is_ephemeral
    }

    /// Whether this daemon is the caller's ephemeral one.
    pub(crate) fn is_ephemeral(&self) -> bool {
        self.is_ephemeral
    }

    /// Whether the key covers them all.
    pub(crate) fn is_identified(&self) -> bool {
        self.found.values().all(|tool| matches!(tool.state, ToolState::Identified { .. }))
    }

    pub(crate) fn files(&self, tool: Tool) -> &[FilePath] {
        self.found.get(&tool).map_or(&[], |found| &found.files)
    }

    pub(crate) fn variables(&self, tool: Tool) -> Vec<Variable> {
        shadercache_tools::variables(self.files(tool), &self.library_path)
    }

    /// The next miss looks at the daemon's files again.
    pub(crate) fn forget_installed(&self) {
        *self.installed.lock() = None;
    }
}

/// A tool that is not identified leads to a key under which nothing is ever stored.
fn as_one(found: &BTreeMap<Tool, FoundTool>) -> Toolchain {
    let mut key = KeyBuilder::new("pipeline");
    key.field(shadercache_pipeline::VERSION);
    let mut any_scripted = false;
    for (tool, found) in found {
        key.field(tool.name());
        if let ToolState::Identified { digest, scripted } = found.state {
            key.field(digest);
            any_scripted |= scripted;
        }
    }
    Toolchain { digest: key.finish(), scripted: any_scripted, ..Toolchain::default() }
}

pub struct ToolResolver {
    pub(crate) private_folder: PathBuf,
    identifier: ToolIdentifier,
    /// The content of a tool that is a plain file, with its digest.
    last_read: Mutex<Option<(Digest, Bytes)>>,
    has_told: AtomicBool,
}

impl ToolResolver {
    /// `notes` is the private folder for what is learnt of toolchains.
    pub fn new(notes: &Path) -> Self {
        Self {
            private_folder: notes.into(),
            identifier: ToolIdentifier::new(notes),
            last_read: Mutex::default(),
            has_told: AtomicBool::new(false),
        }
    }

    /// Takes the tools that the caller has found. Only if it has left the search to the daemon
    /// does this look at any file.
    pub async fn resolve(
        self: &Arc<Self>,
        tools: Vec<Tool>,
        search: ToolSearch,
    ) -> Result<Arc<ToolSet>, RequestError> {
        if !search.found.is_empty() {
            return ToolSet::new(&tools, search, true);
        }
        let resolver = self.clone();
        let find = move || {
            let found = tools.iter().map(|&tool| resolver.identifier.find(tool, &search)).collect();
            ToolSet::new(&tools, ToolSearch { found, ..search }, false)
        };
        blocking(find).await?
    }

    /// The line that tells the user that builds run without the cache. It is given only once.
    pub fn notice(&self, tools: &ToolSet, not_stored: Option<&NotStored>) -> Option<String> {
        let Some(NotStored::NoSandbox(why)) = not_stored else { return None };
        let is_news = !tools.is_ephemeral && !self.has_told.swap(true, Ordering::Relaxed);
        is_news.then(|| format!("not cached: {why}; `shadercache stats` counts such builds"))
    }

    /// The same tools in this daemon's view of the file system. It blocks.
    pub(crate) fn installed(&self, tools: &ToolSet) -> Result<Arc<InstalledTools>, Unusable> {
        let mut installed = tools.installed.lock();
        if let Some(known) = &*installed {
            return Ok(known.clone());
        }
        let all = tools
            .found
            .iter()
            .map(|(&tool, found)| Ok((tool, self.find_installed(tool, found, tools)?)));
        Ok(installed.insert(Arc::new(all.collect::<Result<_, _>>()?)).clone())
    }

    /// Whether no tool has been replaced since [`Self::installed`] gave these.
    pub(crate) fn still_has(&self, tools: &InstalledTools) -> bool {
        let hasher = FileHasher::new(&self.private_folder);
        tools.values().all(|tool| match tool {
            Installed::Program(program) => program.identity.still_holds(&hasher),
            &Installed::File { digest, ref path, .. } => {
                hasher.look(AccessKind::Content, path, u64::MAX).digest == Some(digest)
            }
        })
    }

    fn find_installed(
        &self,
        tool: Tool,
        found: &FoundTool,
        tools: &ToolSet,
    ) -> Result<Installed, Unusable> {
        // Even if the caller could not identify it: the note that this leaves may hold there too.
        let identified = self.identifier.identify(tool, &found.files, &tools.library_path);
        if let ToolState::Unidentified(why) = &found.state {
            return Err(Unusable::Unidentified(tool, why.clone()));
        }
        let unidentified = |why: ToolchainError| Unusable::Unidentified(tool, why.to_string());
        let identified = identified.map_err(unidentified)?;
        if identified.state(tools.ignores_runtime) != found.state {
            return Err(Unusable::Different(tool));
        }
        let unreadable = |error| Unusable::Unreadable(tool, error);
        match &*identified {
            Identified::Program(identity) => {
                // A note of the caller's may vouch for files that this daemon may not open.
                for part in &identity.toolchain.parts {
                    File::open(as_path(&part.path)).map_err(unreadable)?;
                }
                let identity = (**identity).clone();
                let program = shadercache_run::Tool { compiler: tool.compiler(), identity };
                Ok(Installed::Program(program.into()))
            }
            &Identified::File(digest) => {
                let content = self.content(&found.files[0], digest).map_err(unreadable)?;
                let content = content.ok_or(Unusable::Different(tool))?;
                Ok(Installed::File { path: found.files[0].clone(), content, digest })
            }
        }
    }

    /// `None` unless it has that digest.
    fn content(&self, path: &[u8], digest: Digest) -> io::Result<Option<Bytes>> {
        let mut last_read = self.last_read.lock();
        if last_read.as_ref().is_none_or(|(known, _)| *known != digest) {
            let content = Bytes::from(fs::read(as_path(path))?);
            *last_read = Some((Digest::of(&content), content));
        }
        Ok(last_read.clone().filter(|(known, _)| *known == digest).map(|(_, content)| content))
    }
}
