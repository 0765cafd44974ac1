//! The variables under which a toolchain runs.

use bytes::Bytes;
use shadercache_key::KeyBuilder;
use shadercache_model::Digest;
use shadercache_model::{Toolchain, Variable};
use shadercache_platform::{as_bytes, as_path};
use std::process::Command;

pub enum Environment {
    /// That of this process.
    Own,
    Only(Vec<Variable>),
}

impl Environment {
    /// The variables under which a toolchain behaves as it did for the client that described it.
    pub fn of(toolchain: &Toolchain) -> Self {
        Self::Only([&toolchain.variables[..], &toolchain.loader_variables].concat())
    }

    pub fn apply(&self, command: &mut Command) {
        if let Self::Only(variables) = self {
            command
                .env_clear()
                .envs(variables.iter().map(|v| (as_path(&v.name), as_path(&v.value))));
        }
    }

    /// Each variable as `NAME=VALUE`.
    pub fn assignments(&self) -> Vec<Vec<u8>> {
        let join = |name: &[u8], value: &[u8]| [name, value].join(&b'=');
        match self {
            Self::Own => {
                std::env::vars_os().map(|(n, v)| join(as_bytes(&n), as_bytes(&v))).collect()
            }
            Self::Only(variables) => variables.iter().map(|v| join(&v.name, &v.value)).collect(),
        }
    }

    /// `PATH`, and `PWD` if it is another name of the working folder.
    pub(crate) fn ambient(&self) -> Vec<Variable> {
        let mut variables = self.pick(&["PATH", "PWD"]);
        let is_other_name = |path: &[u8]| {
            std::env::current_dir().is_ok_and(|real| as_bytes(&real) != path)
                && same_file::is_same_file(as_path(path), ".").unwrap_or(false)
        };
        variables.retain(|variable| variable.name != "PWD" || is_other_name(&variable.value));
        variables
    }

    /// Those of the named variables that are set.
    pub(crate) fn pick(&self, names: &[impl AsRef<[u8]>]) -> Vec<Variable> {
        let pick = |name: &[u8]| match self {
            Self::Own => std::env::var_os(as_path(name)).map(|value| Variable {
                name: Bytes::copy_from_slice(name),
                value: value.into_encoded_bytes().into(),
            }),
            Self::Only(variables) => {
                variables.iter().find(|variable| variable.name == name).cloned()
            }
        };
        names.iter().filter_map(|name| pick(name.as_ref())).collect()
    }
}

pub(crate) fn digest_of(variables: &[Variable]) -> Digest {
    let fields: Vec<_> =
        variables.iter().flat_map(|variable| [&variable.name, &variable.value]).collect();
    KeyBuilder::new("variables").list(&fields).finish()
}
