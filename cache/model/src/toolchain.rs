//! A program together with everything that it loads.

use crate::digest::Digest;
use crate::path::FilePath;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// A compiler as one caller has it installed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Toolchain {
    /// Covers the content of all parts, and none of their paths.
    pub digest: Digest,
    /// Set if keys are to leave out the system's C and C++ runtime libraries.
    #[serde(skip)]
    pub digest_without_runtime: Option<Digest>,
    /// The absolute path by which it is started.
    pub program: FilePath,
    /// The files behind the digest.
    pub parts: Vec<Part>,
    /// Whether a script takes part. A script may look at anything, so its results are path-bound.
    pub scripted: bool,
    /// The variables that the toolchain reads, as far as they are set.
    pub variables: Vec<Variable>,
    /// The variables that steer the dynamic loader. The libraries that they lead to are keyed.
    pub loader_variables: Vec<Variable>,
    /// `PATH`, and `PWD` if it is another name of the working folder. They count only for a
    /// result that depends on them.
    pub ambient_variables: Vec<Variable>,
}

impl Toolchain {
    /// What stands for it in the keys of entries that machines share.
    pub fn key_digest(&self) -> Digest {
        self.digest_without_runtime.unwrap_or(self.digest)
    }
}

/// One file of a toolchain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    /// Where it lies on the caller's machine.
    pub path: FilePath,
    /// The digest of its content.
    pub digest: Digest,
}

/// An environment variable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variable {
    /// Its name.
    pub name: Bytes,
    /// Its value.
    pub value: Bytes,
}
