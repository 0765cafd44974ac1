//! The options file. Every key is optional.

use crate::{JsonError, json};
use serde::Deserialize;
use std::collections::BTreeMap;

type OtherKeys = BTreeMap<String, serde_json::Value>;

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Options {
    /// Words for the compiler, as after `--`.
    pub cli: String,
    pub enable_warnings: bool,
    pub enable_assert: bool,
    pub compress_binaries: bool,
    pub silence_debug_output: bool,
    /// A precompiled header; empty for none.
    pub pch: String,
    pub debug: DebugOptions,
    pub cuda: CudaOptions,
    pub vulkan: VulkanOptions,
    #[serde(flatten)]
    other: OtherKeys,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct DebugOptions {
    pub emit_debug_info: bool,
    pub preprocess_condense: bool,
    pub preprocess_preserve_comments: bool,
    #[serde(flatten)]
    other: OtherKeys,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default)]
pub struct CudaOptions {
    /// 0 is no limit.
    pub max_registers: u8,
    pub short_ptr: bool,
    #[serde(flatten)]
    other: OtherKeys,
}

impl Default for CudaOptions {
    fn default() -> Self {
        Self { max_registers: 0, short_ptr: true, other: OtherKeys::new() }
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct VulkanOptions {
    pub pre_structurization_pass: bool,
    #[serde(flatten)]
    other: OtherKeys,
}

impl Options {
    pub fn parse(file: &[u8]) -> Result<Self, JsonError> {
        json::parse(file)
    }

    /// The keys that have no effect, with dots for nesting. Each deserves a warning.
    pub fn ignored_keys(&self) -> Vec<String> {
        let sections = [
            ("", &self.other),
            ("debug.", &self.debug.other),
            ("cuda.", &self.cuda.other),
            ("vulkan.", &self.vulkan.other),
        ];
        let dotted =
            sections.map(|(section, other)| other.keys().map(move |key| [section, key].concat()));
        dotted.into_iter().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn absent_keys_keep_their_defaults_and_unknown_ones_are_listed() {
        let file = "\u{feff}{ # note\r\n \"cli\": \"-DURL=a//b\", /* */ \"metal\": {},\r\n\
                    \"cuda\": {\"max_registers\": 32, \"shortptr\": false} } // end";
        let options = Options::parse(file.as_bytes()).unwrap();
        assert_eq!(options.cli, "-DURL=a//b");
        assert_eq!((options.cuda.max_registers, options.cuda.short_ptr), (32, true));
        assert_eq!(options.ignored_keys(), ["metal", "cuda.shortptr"]);
    }

    #[test]
    fn a_wrong_value_is_reported_with_its_line() {
        let error = Options::parse(b"/*\n*/ // a\n{\"enable_assert\": 1}").unwrap_err().to_string();
        assert_eq!(error, "invalid type: integer `1`, expected a boolean at line 3 column 19");
    }
}
