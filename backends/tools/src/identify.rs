//! What a tool consists of.

use crate::locate::{check_names, locate};
use bytes::Bytes;
use parking_lot::Mutex;
use shadercache_model::{
    AccessKind, Digest, FilePath, FoundTool, Limits, NotStored, ToolSearch, ToolState, Variable,
};
use shadercache_observe::{Environment, FileHasher, Identity, Probe, ToolchainError, identify};
use shadercache_pipeline::{NVDISASM_FOLDER, Tool};
use shadercache_platform::{as_bytes, as_path};
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

/// A build that unpacks its tools into a new folder each time adds some each time.
const MAX_REMEMBERED: usize = 256;

/// A tool that is known by its content.
pub enum Identified {
    Program(Box<Identity>),
    File(Digest),
}

impl Identified {
    pub fn state(&self, ignores_runtime: bool) -> ToolState {
        match self {
            Self::Program(identity) => ToolState::Identified {
                digest: if ignores_runtime {
                    identity.digest_without_runtime()
                } else {
                    identity.toolchain.digest
                },
                scripted: identity.toolchain.scripted,
            },
            Self::File(digest) => ToolState::Identified { digest: *digest, scripted: false },
        }
    }
}

/// A tool, its files and its library path.
type Installation = (Tool, Vec<FilePath>, Bytes);
/// Locked while a tool is identified, so that equal requests do not all hash it.
type Slot = Arc<Mutex<Option<Arc<Identified>>>>;

/// Once it knows a tool, asking again costs one `stat` for each of the tool's paths.
pub struct ToolIdentifier {
    hasher: FileHasher,
    known: Mutex<HashMap<Installation, Slot>>,
}

impl ToolIdentifier {
    /// `notes` is the private folder for what is learnt of toolchains.
    pub fn new(notes: &Path) -> Self {
        Self { hasher: FileHasher::new(notes), known: Mutex::default() }
    }

    /// What this process finds for the tool.
    pub fn find(&self, tool: Tool, search: &ToolSearch) -> FoundTool {
        let name = tool.name().into();
        let files = match check_names(search).and_then(|()| locate(tool, search)) {
            Ok(files) => files,
            Err(missing) => {
                let state = ToolState::Missing(missing.to_string());
                return FoundTool { name, files: Vec::new(), state };
            }
        };
        let state = match self.identify(tool, &files, &search.library_path) {
            Ok(identified) => identified.state(search.ignores_runtime),
            Err(error) => ToolState::Unidentified(error.to_string()),
        };
        FoundTool { name, files, state }
    }

    /// `files` are those that [`Self::find`] gave, here or in another process.
    pub fn identify(
        &self,
        tool: Tool,
        files: &[FilePath],
        library_path: &Bytes,
    ) -> Result<Arc<Identified>, ToolchainError> {
        let hasher = &self.hasher;
        let (program, helpers) = files.split_first().ok_or(NotStored::OddInput)?;
        if !tool.is_program() {
            let digest = hasher.look(AccessKind::Content, program, u64::MAX).digest;
            return Ok(Arc::new(Identified::File(digest.ok_or(NotStored::OddInput)?)));
        }
        let slot = self.slot((tool, files.into(), library_path.clone()));
        let mut slot = slot.lock();
        if let Some(known) = &*slot
            && matches!(&**known, Identified::Program(identity) if identity.still_holds(hasher))
        {
            return Ok(known.clone());
        }
        let probe = Probe {
            compiler: tool.compiler(),
            program,
            extra_parts: &Vec::from_iter(helpers.iter().map(|helper| as_path(helper).into())),
            environment: &Environment::Only(variables(files, library_path)),
            limits: Limits::DEFAULT,
        };
        let identity = identify(&probe, hasher.notes(), hasher)?;
        Ok(slot.insert(Arc::new(Identified::Program(identity.into()))).clone())
    }

    fn slot(&self, installation: Installation) -> Slot {
        let mut known = self.known.lock();
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        known.entry(installation).or_default().clone()
    }
}

/// The whole environment of the tool with these files.
pub fn variables(files: &[FilePath], library_path: &[u8]) -> Vec<Variable> {
    let helper_folder = files.get(1).and_then(|helper| as_path(helper).parent()).map(as_bytes);
    let all =
        [("LD_LIBRARY_PATH", library_path), (NVDISASM_FOLDER, helper_folder.unwrap_or_default())];
    let set = all.into_iter().filter(|(_, value)| !value.is_empty());
    set.map(|(name, value)| Variable { name: name.into(), value: Bytes::copy_from_slice(value) })
        .collect()
}
