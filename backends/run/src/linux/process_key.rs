//! Which tasks can share a process.

use crate::task::Tool;
use shadercache_key::KeyBuilder;
use shadercache_model::{Digest, Toolchain};

impl Tool {
    /// Equal for two tools if a process of one can serve the other.
    pub(crate) fn process_key(&self) -> Digest {
        fixed_at_start(self.toolchain()).list(&self.identity.stamps()).finish()
    }
}

/// The loader reads its variables once, and they steer every library that a fork opens later.
pub(super) fn fixed_at_start(toolchain: &Toolchain) -> KeyBuilder {
    let mut key = KeyBuilder::new("worker");
    for variable in toolchain.variables.iter().chain(&toolchain.loader_variables) {
        key.field(&variable.name).field(&variable.value);
    }
    key.field(toolchain.digest).field(&toolchain.program);
    key
}

#[cfg(test)]
mod tests {
    use super::*;
    use shadercache_model::Variable;

    #[test]
    fn callers_with_different_library_paths_share_no_process() {
        let key = |path: &'static str| {
            let variable = Variable { name: "LD_LIBRARY_PATH".into(), value: path.into() };
            fixed_at_start(&Toolchain { loader_variables: vec![variable], ..Toolchain::default() })
                .finish()
        };
        assert_eq!(key("/a"), key("/a"));
        assert_ne!(key("/a"), key("/b"));
    }
}
