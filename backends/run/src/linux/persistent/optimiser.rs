//! The daemon's side of `shim/optimiser.c`, where a job waits in front of SPIRV-Tools' optimiser.

use super::wire::{self, Wire};
use crate::error::{NotWarm, RunError};
use crate::task::OptimiserCache;
use bytes::Bytes;
use shadercache_model::Limits;

/// A frame also holds the names of the passes.
pub fn max_module_bytes(limits: &Limits) -> u64 {
    limits.result_bytes / 2
}

/// Answers a `MODULE` frame with the known result, or waits while the job computes it.
pub fn answer(
    wire: &mut Wire,
    input: &[u8],
    cache: &dyn OptimiserCache,
    limits: &Limits,
    mut watch: impl FnMut() -> Result<(), RunError> + Send,
) -> Result<(), RunError> {
    let mut optimised = None;
    let known = cache.get_or_optimise(input, &mut || {
        let outcome = optimised.insert(optimise(wire, limits, &mut watch));
        outcome.as_ref().ok().filter(|module| !module.is_empty()).cloned()
    });
    match (optimised, known) {
        (Some(outcome), _) => outcome.map(drop),
        (None, Some(module)) if module.len().is_multiple_of(size_of::<u32>()) => {
            wire.send(wire::CONTENT, &module)
        }
        (None, _) => optimise(wire, limits, watch).map(drop),
    }
}

fn optimise(
    wire: &mut Wire,
    limits: &Limits,
    watch: impl FnMut() -> Result<(), RunError>,
) -> Result<Bytes, RunError> {
    wire.send(wire::ABSENT, &[])?;
    match wire.receive(limits.result_bytes, watch)? {
        (wire::OPTIMISED, module) => Ok(module),
        _ => Err(NotWarm::WorkerLost.into()),
    }
}
