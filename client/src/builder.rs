//! Has a daemon build requests of occ's command line.

use crate::block_on;
use crate::dialogue::{self, CompileError, Verdict, with_notice};
use crate::direct::Line;
use crate::link::Link;
use anyhow::{Context, Result, bail};
use bytes::Bytes;
use shadercache_compilers::occ::{Product, Request};
use shadercache_model::Run;
use shadercache_observe::FileHasher;
use shadercache_platform::as_bytes;
use shadercache_proto::session::Outcome;
use shadercache_proto::{Begin, Build, begin};
use shadercache_settings::{DEFAULT_SEARCH_PATH, Settings};

/// Any number of builds may run on one at once.
pub struct Builder<'a> {
    settings: &'a Settings,
    hasher: FileHasher,
    link: Link<'a>,
    /// Where the results go, for `explain`.
    outputs: Vec<Bytes>,
}

pub struct Built {
    /// A failed compile is a run with a status, not an error.
    pub run: Run,
    pub hit: bool,
}

impl Built {
    pub fn product(&self, product: Product) -> Option<&Bytes> {
        let file = self.run.files.iter().find(|file| file.output == product as u32);
        file.map(|file| &file.content)
    }
}

/// Where the daemon is to look for tools: where this process would.
pub fn tool_search(settings: &Settings) -> Build {
    // The daemon has another working folder.
    let absolute = |name: &str| {
        let list = std::env::var_os(name).filter(|list| !list.is_empty())?;
        let folders =
            std::env::split_paths(&list).filter_map(|folder| std::path::absolute(folder).ok());
        Some(Bytes::from(std::env::join_paths(folders).ok()?.into_encoded_bytes()))
    };
    let named = settings.tools.iter().filter_map(|(name, path)| {
        Some((name.clone(), Bytes::copy_from_slice(as_bytes(&std::path::absolute(path).ok()?))))
    });
    Build {
        search_path: absolute("PATH").unwrap_or_else(|| DEFAULT_SEARCH_PATH.into()),
        library_path: absolute("LD_LIBRARY_PATH").unwrap_or_default(),
        tools: named.collect(),
    }
}

impl<'a> Builder<'a> {
    pub fn new<'p>(settings: &'a Settings, outputs: impl IntoIterator<Item = &'p [u8]>) -> Self {
        let hasher = FileHasher::new(&settings.places().private);
        let outputs = outputs.into_iter().map(Bytes::copy_from_slice).collect();
        Self { settings, hasher, link: Link::new(settings), outputs }
    }

    pub async fn build(&self, request: &Request) -> Result<Built> {
        conclude(self.link.compile(|| self.begin(request), &self.hasher).await?)
    }

    /// For a single request. A hit is over before a runtime and gRPC would have started.
    pub fn build_one(self, request: &Request) -> Result<Built> {
        let begin = self.begin(request)?;
        if !self.settings.disable
            && let Ok(line) = Line::open(self.settings)
        {
            match line.compile(begin.clone(), &self.hasher) {
                Err(error) if error.is_daemons_fault() => {}
                verdict => return conclude(verdict?),
            }
        }
        block_on(
            async move { conclude(self.link.compile_without_cache(begin, &self.hasher).await?) },
        )
    }

    fn begin(&self, request: &Request) -> Result<Begin, CompileError> {
        let (job, args) = (begin::Job::Build(tool_search(self.settings)), request.args());
        let begin =
            dialogue::begin(job, &args, &request.invocation(), self.settings, &self.hasher)?;
        Ok(Begin { outputs: self.outputs.clone(), ..begin })
    }
}

fn conclude<Line>(verdict: Verdict<Line>) -> Result<Built> {
    let Verdict::Done(Outcome { run, hit, notice, .. }) = verdict else {
        bail!("the daemon would not build it")
    };
    Ok(Built { run: with_notice(run.context("the daemon sent no result")?, &notice), hit })
}
