//! `shadercache batch`: many shaders and permutations over one connection.
//!
//! A `manifest` or `shadermake` file becomes a `plan` of `job`s. In a `round` each is `compile`d
//! against one memory of the `files`, and `report`ed. `--watch` starts a round whenever one changes.

mod blobs;
mod compile;
mod depfile;
mod files;
mod group;
mod job;
mod manifest;
mod manifest_file;
mod options;
mod output;
mod patterns;
mod plan;
mod report;
mod round;
mod shadermake;
mod shadermake_line;
mod shadermake_options;
mod watch;

pub use options::Options;

use anyhow::Result;
use files::Memory;
use round::Batch;
use shadercache_platform::streams::Stream;
use shadercache_settings::Settings;
use watch::Watcher;

pub async fn run(settings: &Settings, mut options: Options) -> Result<u8> {
    options.common.programs.clone_from(&settings.programs);
    let mut batch = Batch::new(&options, settings, Memory::new(settings));
    loop {
        let outcome = match options.plan(&batch.files) {
            Ok(plan) => batch.round(&plan).await,
            Err(mistake) => Err(mistake),
        };
        match outcome {
            Ok(succeeded) if !options.watch => return Ok(u8::from(!succeeded)),
            Ok(_) => {}
            Err(error) if !options.watch || is_closed_pipe(&error) => return Err(error),
            Err(error) => {
                Stream::Error.write_all(format!("shadercache: {error:#}\n").as_bytes())?
            }
        }
        let watcher = Watcher::over(batch.watched_paths());
        while !batch.notice_changes() {
            watcher.wait().await;
        }
    }
}

/// Whether whoever read our output has left.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}
