//! The variables under which a toolchain runs.

use bytes::Bytes;
use shadercache_key::KeyBuilder;
use shadercache_model::Digest;
use shadercache_model::{Toolchain, Variable};
use shadercache_platform::process::clear_variables;
use shadercache_platform::{as_bytes, as_path};
use std::collections::BTreeSet;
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
            clear_variables(command)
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

    /// Those of the named variables that are set. `VK_*` stands for all that start with `VK_`.
    pub(crate) fn pick(&self, names: &[impl AsRef<[u8]>]) -> Vec<Variable> {
        let mut picked = Vec::new();
        for name in names.iter().map(AsRef::as_ref) {
            match name.strip_suffix(b"*") {
                Some(start) => {
                    picked.extend(self.names_from(start).iter().flat_map(|n| self.get(n)))
                }
                None => picked.extend(self.get(name)),
            }
        }
        picked
    }

    fn names_from(&self, start: &[u8]) -> BTreeSet<Vec<u8>> {
        let mut names: BTreeSet<_> = match self {
            Self::Own => std::env::vars_os().map(|(name, _)| name.into_encoded_bytes()).collect(),
            Self::Only(variables) => variables.iter().map(|set| set.name.to_vec()).collect(),
        };
        names.retain(|name| name.starts_with(start));
        names
    }

    fn get(&self, name: &[u8]) -> Option<Variable> {
        match self {
            Self::Own => std::env::var_os(as_path(name)).map(|value| Variable {
                name: Bytes::copy_from_slice(name),
                value: value.into_encoded_bytes().into(),
            }),
            Self::Only(variables) => {
                variables.iter().find(|variable| variable.name == name).cloned()
            }
        }
    }
}

pub(crate) fn digest_of(variables: &[Variable]) -> Digest {
    let fields: Vec<_> =
        variables.iter().flat_map(|variable| [&variable.name, &variable.value]).collect();
    KeyBuilder::new("variables").list(&fields).finish()
}
