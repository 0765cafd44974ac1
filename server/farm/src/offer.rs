//! The files of a remote job: what a workstation offers, and how the other end finds its way in that.

use crate::packing::ticket;
use bytes::Bytes;
use parking_lot::Mutex;
use shadercache_actions::{Compile, Gate, Plan};
use shadercache_key::Job;
use shadercache_key::reach::Tidy;
use shadercache_model::{
    AccessKind, Addressee, CompileRequest, FileKind, FileQuery, FileState, RequestError,
    SuppliedFile, ToolSearch, Toolchain,
};
use shadercache_proto::{Begin, Offer, OfferedFile, convert};
use std::collections::{HashMap, HashSet};

const MAX_PREFETCH_HINTS: usize = 500;

/// The request, without what must stay on this machine. The other end has no use for local paths.
pub fn for_remote(compile: &Compile) -> Begin {
    let Job { compiler, args, working_folder, toolchain, .. } = &compile.job;
    let addressee = match compile.plan {
        Plan::Own | Plan::Listed(_) => Addressee::Compiler {
            name: compiler.name().into(),
            toolchain: Toolchain {
                digest: toolchain.digest,
                digest_without_runtime: toolchain.digest_without_runtime,
                variables: toolchain.variables.clone(),
                ..Toolchain::default()
            },
            invocation: None,
        },
        Plan::Pipeline(..) | Plan::MissingTool(_) => {
            Addressee::Occ { search: ToolSearch::default(), parsed: Bytes::new() }
        }
    };
    Begin::from(CompileRequest {
        sources: compile.sources.clone(),
        lists_inputs: compile.lists_inputs,
        ..CompileRequest::new(addressee, args.clone(), working_folder.clone())
    })
}

/// What each compiler has looked at on this machine outside any build, and so will again.
#[derive(Default)]
pub struct PrefetchHints(Mutex<HashMap<&'static str, HashSet<FileQuery>>>);

impl PrefetchHints {
    /// What the compiler is expected to look at, as far as it may leave. The gate has scanned.
    pub async fn foresee(
        &self,
        compile: &Compile,
        gate: &mut Gate<'_>,
    ) -> Result<Vec<SuppliedFile>, RequestError> {
        let mut foreseen = std::mem::take(&mut gate.scanned);
        let hints = self.0.lock().get(compile.job.compiler.name()).cloned();
        if let Some(hints) = hints {
            foreseen.extend(gate.need(hints.into_iter().collect()).await?);
        }
        foreseen.retain(|file| !is_withheld(file));
        Ok(foreseen)
    }

    pub fn note(&self, compile: &Compile, gate: &Gate, queries: &[FileQuery]) {
        let mut hints = self.0.lock();
        for query in queries.iter().filter(|query| gate.is_public(query)) {
            let hints = hints.entry(compile.job.compiler.name()).or_default();
            if hints.len() < MAX_PREFETCH_HINTS {
                hints.insert(query.clone());
            }
        }
    }
}

pub fn is_withheld(file: &SuppliedFile) -> bool {
    file.state.kind == FileKind::Other
}

/// Adds each file's content to `contents`, under its ticket.
pub fn offer(files: Vec<SuppliedFile>, contents: &mut HashMap<Bytes, Bytes>) -> Offer {
    let offered = |SuppliedFile { query, state, content }| {
        let has_content = query.access == AccessKind::Content && state.kind == FileKind::File;
        let ticket = has_content.then(|| Bytes::from_owner(ticket(&content)));
        contents.extend(ticket.clone().map(|ticket| (ticket, content)));
        OfferedFile {
            question: Some(query.into()),
            state: Some(state.into()),
            ticket: ticket.unwrap_or_default(),
        }
    };
    Offer { files: files.into_iter().map(offered).collect() }
}

/// A file's state, and the ticket that stands for its content if it has any.
pub type Ticketed = (FileState, Bytes);

/// All that has been offered for one job. The first answer for a path holds.
pub struct OfferedPaths {
    working_folder: Bytes,
    files: HashMap<(AccessKind, Tidy), Ticketed>,
}

impl OfferedPaths {
    pub fn new(working_folder: Bytes) -> Self {
        Self { working_folder, files: HashMap::new() }
    }

    pub fn add(&mut self, offer: Offer) {
        for file in offer.files {
            let query = FileQuery::from(file.question.unwrap_or_default());
            let name = (query.access, Tidy::new(&self.working_folder, &query.path));
            self.files.entry(name).or_insert((convert::state_from_wire(file.state), file.ticket));
        }
    }

    /// One for each path, and empty where that has no content.
    pub fn tickets(&self) -> impl ExactSizeIterator<Item = &Bytes> {
        self.files.values().map(|(_, ticket)| ticket)
    }

    pub fn find(&self, query: &FileQuery) -> Option<Ticketed> {
        let offered =
            |access| self.files.get(&(access, Tidy::new(&self.working_folder, &query.path)));
        let kind_from_content = || {
            let (state, _) = offered(AccessKind::Content)?;
            let answers_it = query.access == AccessKind::Kind && state.kind != FileKind::Other;
            answers_it.then(|| (FileState { digest: None, ..*state }, Bytes::new()))
        };
        offered(query.access).cloned().or_else(kind_from_content)
    }
}
