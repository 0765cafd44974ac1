//! `shadercache batch`: many shaders and permutations over one connection.
//!
//! A `manifest` or `shadermake` file becomes a `plan` of `job`s. In a `round` each is `compile`d
//! against one memory of the `files`, and `report`ed. `--watch` starts a round whenever one changes.

mod compile;
mod depfile;
mod files;
mod job;
mod manifest;
mod output;
mod plan;
mod report;
mod round;
mod shadermake;

use anyhow::{Context, Result, anyhow};
use files::Memory;
use plan::{Common, Mistake, Plan};
use round::Batch;
use shadercache_platform::as_bytes;
use shadercache_settings::Settings;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

/// Asking again covers what notifications miss: links, network mounts and folders yet to be made.
const WATCH_INTERVAL: Duration = Duration::from_millis(150);

#[derive(clap::Args)]
pub struct Options {
    /// A TOML manifest, or a ShaderMake config that ends in .cfg
    manifest: PathBuf,
    /// Keep running, and rebuild what each saved file affects
    #[arg(long)]
    watch: bool,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    /// [default: the manifest's name plus .d, in the output folder]
    #[arg(long, value_name = "FILE")]
    depfile: Option<PathBuf>,
    /// Touch this file when all jobs succeed, and make it the depfile's only target
    #[arg(long, value_name = "FILE")]
    stamp: Option<PathBuf>,
    /// Refuse a manifest with more jobs than this
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    max_jobs: u64,
    #[command(flatten)]
    common: Common,
}

pub async fn run(settings: &Settings, options: Options) -> Result<u8> {
    let mut batch = Batch::new(&options, settings, Memory::new(settings));
    loop {
        let outcome = match options.plan(&batch.files) {
            Ok(plan) => batch.round(&plan).await,
            Err(mistake) => Err(mistake),
        };
        match outcome {
            _ if !options.watch => {
                return Ok(u8::from(!outcome?));
            }
            Ok(_) => {}
            Err(error) => writeln!(std::io::stderr(), "shadercache: {error:#}")?,
        }
        while !batch.notice_changes() {
            tokio::time::sleep(WATCH_INTERVAL).await;
        }
    }
}

impl Options {
    fn plan(&self, files: &Memory) -> Result<Plan> {
        let path = &self.manifest;
        if self.watch {
            files.content_state(as_bytes(path));
        }
        let text =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Plan::new(path, &text, &self.common, self.max_jobs)
            .map_err(|Mistake { line, problem }| anyhow!("{}:{line}: {problem}", path.display()))
    }
}
