//! The command line of `shadercache batch`.

use super::files::Memory;
use super::group::{Common, Mistake};
use super::plan::Plan;
use super::shadermake_options::IdleOptions;
use anyhow::{Context, Result, anyhow};
use shadercache_platform::as_bytes;
use shadercache_platform::streams::Stream;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Options {
    /// A TOML manifest, or a ShaderMake config that ends in .cfg
    #[arg(required_unless_present = "config")]
    manifest: Option<PathBuf>,
    /// Keep running, and rebuild what each saved file affects
    #[arg(long)]
    pub watch: bool,
    /// Print the summary as JSON
    #[arg(long)]
    pub json: bool,
    /// [default: the manifest's name plus .d, in the output folder]
    #[arg(long, value_name = "FILE")]
    pub depfile: Option<PathBuf>,
    /// Touch this file when all jobs succeed, and make it the depfile's only target
    #[arg(long, value_name = "FILE")]
    pub stamp: Option<PathBuf>,
    /// Refuse a manifest with more jobs than this
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    pub max_jobs: u64,
    #[command(flatten)]
    pub common: Common,
    /// The config, as ShaderMake takes it: a relative -I then starts at its folder
    #[arg(short, long, value_name = "FILE", conflicts_with = "manifest")]
    config: Option<PathBuf>,
    /// With --config, a relative -I and the sources start at the working folder
    #[arg(long = "ignoreConfigDir", requires = "config")]
    ignore_config_dir: bool,
    #[command(flatten)]
    _idle: IdleOptions,
}

impl Options {
    pub fn manifest(&self) -> &Path {
        self.manifest.as_deref().or(self.config.as_deref()).unwrap_or(Path::new(""))
    }

    fn common(&self) -> Result<Common> {
        let mut common = self.common.clone();
        if self.ignore_config_dir {
            let sources = common.shadermake.source_dir.take().unwrap_or_default();
            common.shadermake.source_dir = Some(std::env::current_dir()?.join(sources));
        } else if let Some(folder) = self.config.as_deref().and_then(Path::parent) {
            common.include = common.include.iter().map(|path| folder.join(path)).collect();
        }
        Ok(common)
    }

    pub fn plan(&self, files: &Memory) -> Result<Plan> {
        let path = self.manifest();
        if self.watch {
            files.content_state(as_bytes(path));
        }
        let text =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let plan = Plan::new(path, &text, &self.common()?, self.max_jobs)
            .map_err(|Mistake { line, problem }| anyhow!("{}:{line}: {problem}", path.display()))?;
        if plan.count == 0 {
            let warning = "its conditions or exclusions leave no job";
            let line = format!("shadercache: warning: {}: {warning}\n", path.display());
            Stream::Error.write_all(line.as_bytes())?;
        }
        Ok(plan)
    }
}
