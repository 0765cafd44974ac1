//! The tools of pipelines, as this process finds them. The daemon may see other files.

use bytes::Bytes;
use parking_lot::Mutex;
use shadercache_compilers::occ::{Language, Request};
use shadercache_model::{FoundTool, ToolSearch};
use shadercache_pipeline::Tool;
use shadercache_platform::as_bytes;
use shadercache_settings::{DEFAULT_SEARCH_PATH, Settings};
use shadercache_tools::{ToolIdentifier, cuda_headers};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// Each tool is looked for once, until [`Self::forget`].
pub struct OwnTools {
    search: ToolSearch,
    identifier: ToolIdentifier,
    found: Mutex<BTreeMap<Tool, FoundTool>>,
}

impl OwnTools {
    pub fn new(settings: &Settings) -> Self {
        let identifier = ToolIdentifier::new(&settings.places().own_notes());
        Self { search: tool_search(settings), identifier, found: Mutex::default() }
    }

    /// The daemon keys a request by this.
    pub fn describe(&self, tools: &[Tool]) -> ToolSearch {
        let mut known = self.found.lock();
        let find = |&tool| {
            known.entry(tool).or_insert_with(|| self.identifier.find(tool, &self.search)).clone()
        };
        ToolSearch { found: tools.iter().map(find).collect(), ..self.search.clone() }
    }

    /// A CUDA source gets the headers of the toolkit, if one is installed.
    pub fn complete<'a>(&self, request: &'a Request) -> Cow<'a, Request> {
        let mut request = Cow::Borrowed(request);
        if request.language == Language::Cuda && request.kernel_options.toolkit_headers.is_none() {
            request.to_mut().kernel_options.toolkit_headers = cuda_headers(&self.search);
        }
        request
    }

    pub fn forget(&self) {
        self.found.lock().clear();
    }

    /// For an ephemeral daemon, which finds the same tools by itself.
    pub fn left_to_daemon(&self) -> ToolSearch {
        ToolSearch { is_ephemeral: true, ..self.search.clone() }
    }
}

/// Where this process looks for tools. All paths are absolute, as tools run in other folders.
pub fn tool_search(settings: &Settings) -> ToolSearch {
    let named = settings.tools.iter().filter_map(|(name, path)| {
        Some((name.clone(), Bytes::copy_from_slice(as_bytes(&std::path::absolute(path).ok()?))))
    });
    ToolSearch {
        search_path: absolute_list("PATH").unwrap_or_else(|| DEFAULT_SEARCH_PATH.into()),
        library_path: absolute_list("LD_LIBRARY_PATH").unwrap_or_default(),
        tools: named.collect(),
        ignores_runtime: settings.ignores_runtime,
        ..ToolSearch::default()
    }
}

fn absolute_list(variable: &str) -> Option<Bytes> {
    let list = std::env::var_os(variable).filter(|list| !list.is_empty())?;
    let folders = std::env::split_paths(&list).filter_map(absolute);
    // A working folder with the list's separator in its name cannot be a part of the list.
    let folders = folders.filter(|folder| std::env::join_paths([folder]).is_ok());
    Some(std::env::join_paths(folders).ok()?.into_encoded_bytes().into())
}

fn absolute(folder: PathBuf) -> Option<PathBuf> {
    match as_bytes(&folder) {
        [] => std::env::current_dir().ok(),
        // The loader expands `$ORIGIN`.
        [b'$', ..] => Some(folder),
        _ => std::path::absolute(folder).ok(),
    }
}
