//! Has a daemon build requests of occ's command line.

use crate::answerer::Files;
use crate::compile::Compiled;
use crate::daemons::Daemons;
use crate::direct::{self, Direct};
use crate::fallback::NoResult;
use crate::runtime::block_on;
use crate::session::{self, Daemon};
use anyhow::Result;
use bytes::Bytes;
use shadercache_compilers::occ::{Product, Request};
use shadercache_observe::FileHasher;
use shadercache_platform::as_bytes;
use shadercache_proto::{Begin, Build, begin};
use shadercache_settings::{DEFAULT_SEARCH_PATH, Settings};

/// Any number of builds may run on one at once.
pub struct Builder<'a> {
    hasher: FileHasher,
    daemons: Daemons<'a>,
    /// Where the results go, for `explain`.
    outputs: Vec<Bytes>,
}

impl Compiled {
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
        ..Build::default()
    }
}

impl<'a> Builder<'a> {
    pub fn new<'p>(settings: &'a Settings, outputs: impl IntoIterator<Item = &'p [u8]>) -> Self {
        let hasher = FileHasher::new(&settings.places().private);
        let outputs = outputs.into_iter().map(Bytes::copy_from_slice).collect();
        Self { hasher, daemons: Daemons::new(settings), outputs }
    }

    pub async fn build(&self, request: &Request) -> Result<Compiled, NoResult> {
        build(&self.daemons, |settings| self.begin(request, settings), &self.hasher).await
    }

    /// For a single request. A hit is over before a runtime and gRPC would have started.
    pub fn build_one(self, request: &Request) -> Result<Compiled> {
        let settings = self.daemons.settings;
        let reply = Direct::open(settings).and_then(|daemon| {
            direct::block_on(daemon.request(|| self.begin(request, settings), &self.hasher))
        });
        match reply.and_then(Compiled::of) {
            Ok(compiled) => Ok(compiled),
            Err(why) => Ok(block_on(async move {
                let begin = |settings: &Settings| self.begin(request, settings);
                build_uncached(why, &self.daemons, begin, &self.hasher).await
            })??),
        }
    }

    fn begin(&self, request: &Request, settings: &Settings) -> Result<Begin, NoResult> {
        let begin = begin(request, tool_search(settings), settings, &self.hasher)?;
        Ok(Begin { outputs: self.outputs.clone(), ..begin })
    }
}

/// The first message of a build's session.
pub fn begin(
    request: &Request,
    search: Build,
    settings: &Settings,
    files: &impl Files,
) -> Result<Begin, NoResult> {
    let job = begin::Job::Build(Build { request: request.encode().into(), ..search });
    session::begin(job, &request.args(), &request.invocation(), settings, files)
}

/// Builds through the cache, or else without it. A failed compile is no error.
pub async fn build(
    daemons: &Daemons<'_>,
    begin: impl Fn(&Settings) -> Result<Begin, NoResult>,
    files: &impl Files,
) -> Result<Compiled, NoResult> {
    match daemons.request(|| begin(daemons.settings), files).await.and_then(Compiled::of) {
        Ok(compiled) => Ok(compiled),
        Err(why) => Box::pin(build_uncached(why, daemons, begin, files)).await,
    }
}

async fn build_uncached(
    why: NoResult,
    daemons: &Daemons<'_>,
    begin: impl Fn(&Settings) -> Result<Begin, NoResult>,
    files: &impl Files,
) -> Result<Compiled, NoResult> {
    if why.is_mistake() {
        return Err(why);
    }
    let fallback = why.fall_back()?;
    let ephemeral = daemons.ephemeral().await?;
    let reply = ephemeral.pool.request(|| begin(&ephemeral.settings), files).await?;
    let compiled = Compiled::of(reply)?;
    Ok(Compiled { notice: fallback.notice.unwrap_or_default(), ..compiled })
}
