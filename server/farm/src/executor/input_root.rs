//! The actions that we send: their files and their command.
//!
//! ```text
//! bundle                   the jobs and their sources
//! shadercache-daemon/      shadercached, its libraries and its loader
//! shadercache-toolchain/   the same for the compiler
//! ```
//!
//! Nothing outside the input root is used, and it may lie anywhere on the worker.

use crate::remote_api::{Blob, api};
use shadercache_actions::Shipment;

pub const BUNDLE_FILE: &str = "bundle";
pub const RESULTS_FILE: &str = "results";
pub const TOOLCHAIN_FOLDER: &str = "shadercache-toolchain";
const DAEMON_FOLDER: &str = "shadercache-daemon";

/// What all actions of one toolchain have in common.
pub struct Template {
    folders: Vec<api::DirectoryNode>,
    command: api::Digest,
    platform: api::Platform,
}

impl Template {
    /// Also returns the blobs that it refers to. It blocks.
    pub fn new(
        daemon: Shipment,
        toolchain: Shipment,
        platform: api::Platform,
    ) -> (Self, Vec<Blob>) {
        let command = Blob::of(&command(&daemon, &platform));
        let mut blobs = Vec::new();
        let folders = [(DAEMON_FOLDER, daemon), (TOOLCHAIN_FOLDER, toolchain)];
        let folders = folders.map(|(name, shipment)| folder(name, shipment, &mut blobs)).into();
        let template = Self { folders, command: command.digest.clone(), platform };
        blobs.push(command);
        (template, blobs)
    }

    /// The action comes first, and then what it adds to the template.
    pub fn action(&self, bundle: Blob) -> [Blob; 3] {
        let root = Blob::of(&api::Directory {
            files: vec![file(BUNDLE_FILE.into(), &bundle, false)],
            directories: self.folders.clone(),
            ..Default::default()
        });
        let action = Blob::of(&api::Action {
            command_digest: Some(self.command.clone()),
            input_root_digest: Some(root.digest.clone()),
            // No two bundles are alike, and some services would keep a failure.
            do_not_cache: true,
            platform: Some(self.platform.clone()),
            ..Default::default()
        });
        [action, root, bundle]
    }
}

#[allow(deprecated, reason = "services before version 2.2 read only the older fields")]
fn command(daemon: &Shipment, platform: &api::Platform) -> api::Command {
    let path = |name: &String| format!("./{DAEMON_FOLDER}/{name}");
    let through = |loader| [path(loader), "--library-path".into(), DAEMON_FOLDER.into()];
    let loader = daemon.loader.iter().flat_map(through);
    // The working folder is the one place that is sure to be writable.
    let scratch = api::command::EnvironmentVariable { name: "TMPDIR".into(), value: ".".into() };
    api::Command {
        arguments: loader.chain([path(&daemon.program), "--bundle".into()]).collect(),
        environment_variables: vec![scratch],
        output_paths: vec![RESULTS_FILE.into()],
        output_files: vec![RESULTS_FILE.into()],
        platform: Some(platform.clone()),
        ..Default::default()
    }
}

/// The API wants the files sorted by name, as a shipment has them.
fn folder(name: &str, shipment: Shipment, blobs: &mut Vec<Blob>) -> api::DirectoryNode {
    let mut files = Vec::new();
    for (name, content) in shipment.files {
        let blob = Blob::new(content);
        files.push(file(name, &blob, true));
        blobs.push(blob);
    }
    let folder = Blob::of(&api::Directory { files, ..Default::default() });
    let digest = Some(folder.digest.clone());
    blobs.push(folder);
    api::DirectoryNode { name: name.into(), digest }
}

fn file(name: String, blob: &Blob, is_executable: bool) -> api::FileNode {
    api::FileNode { name, digest: Some(blob.digest.clone()), is_executable, ..Default::default() }
}
