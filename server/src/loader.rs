//! `shadercached --load`, which the client runs for `--test`. No daemon is started.

use anyhow::{Result, ensure};
use std::io::{self, Read, Write};

pub fn load_standard_input() -> Result<()> {
    let mut binary = Vec::new();
    io::stdin().read_to_end(&mut binary)?;
    let trials = shadercache_drivers::load(&binary)?;
    for trial in &trials {
        let verdict = trial
            .verdict
            .as_ref()
            .map_or_else(|why| format!("refused: {why:#}"), |()| "loaded".into());
        writeln!(io::stdout(), "{} device {}: {}", trial.api, trial.device, verdict.trim_end())?;
    }
    ensure!(trials.iter().any(|trial| trial.verdict.is_ok()), "no device took the binary");
    Ok(())
}
