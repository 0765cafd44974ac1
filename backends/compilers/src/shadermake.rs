//! What the compilers' translations of a ShaderMake job share.

use shadercache_model::ShaderMakeJob;

/// ShaderMake shifts the registers of the first spaces only.
const SHIFTED_SPACES: u32 = 8;

/// The register shifts, in the words that dxc and slangc share.
pub fn shift_flags(job: &ShaderMakeJob) -> Vec<String> {
    let mut flags = Vec::new();
    for space in 0..SHIFTED_SPACES {
        for (class, shift) in job.shifts {
            flags.extend([format!("-fvk-{class}-shift"), shift.to_string(), space.to_string()]);
        }
    }
    flags
}

/// The flags of those rows whose switch of ShaderMake is on.
pub fn switch_flags(job: &ShaderMakeJob, rows: &[(&str, &str)]) -> Vec<String> {
    let chosen = rows.iter().filter(|(switch, _)| job.switches.contains(switch));
    chosen.flat_map(|(_, flags)| flags.split(' ')).map(String::from).collect()
}

/// Such as `ps_6_5`.
pub fn versioned_profile(job: &ShaderMakeJob) -> String {
    format!("{}_{}_{}", job.profile, job.model.0, job.model.1)
}
