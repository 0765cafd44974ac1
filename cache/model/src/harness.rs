//! What a harness's build gives.

use bytes::Bytes;

/// The tools' verdict on a shader from memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HarnessResult {
    /// The binary or the text. It is absent if a tool rejected the shader.
    pub data: Option<Bytes>,
    /// What the tools printed.
    pub log: String,
    /// How long they ran.
    pub times: PhaseTimes,
}

/// The microseconds of each phase of a build.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PhaseTimes {
    /// Compiling, assembling or disassembling.
    pub translate_micros: u64,
    /// Removing debug information.
    pub strip_micros: u64,
    /// Optimising.
    pub optimize_micros: u64,
    /// Validating.
    pub validate_micros: u64,
}

impl PhaseTimes {
    /// The time of all phases.
    pub fn total_micros(&self) -> u64 {
        let Self { translate_micros, strip_micros, optimize_micros, validate_micros } = *self;
        let phases = [translate_micros, strip_micros, optimize_micros, validate_micros];
        phases.into_iter().fold(0, u64::saturating_add)
    }
}
