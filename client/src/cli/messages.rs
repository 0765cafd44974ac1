//! What every command says to its user beside its result.

use anyhow::Result;
use shadercache_platform::streams::Stream;
use shadercache_settings::Settings;

/// Loads the settings, and warns of variables that look like settings and are none.
pub fn settings() -> Result<Settings> {
    let settings = Settings::load()?;
    for name in &settings.unknown_variables {
        complain(format_args!("warning: {name} is not a setting"));
    }
    Ok(settings)
}

/// Nothing fails for want of a place for this line.
pub fn complain(message: std::fmt::Arguments) {
    let _ = Stream::Error.write_all(format!("shadercache: {message}\n").as_bytes());
}
