//! What every command says to its user beside its result.

use anyhow::{Result, ensure};
use shadercache_platform::streams::Stream;
use shadercache_settings::Settings;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// Loads the settings, and warns of variables that look like settings and are none.
pub fn settings() -> Result<Settings> {
    let settings = Settings::load()?;
    for name in &settings.unknown_variables {
        complain(format_args!("warning: {name} is not a setting"));
    }
    for (name, program) in &settings.programs {
        if let Some(like) = &program.like {
            let is_known = shadercache_compilers::named(like).is_some();
            ensure!(
                is_known,
                "programs.{name}: `like` names {like}, which is not a known compiler"
            );
        }
    }
    Ok(settings)
}

/// Nothing fails for want of a place for this line.
pub fn complain(message: std::fmt::Arguments) {
    let _ = Stream::Error.write_all(format!("shadercache: {message}\n").as_bytes());
}

/// Lists counted reasons, the most frequent first.
pub fn reasons(
    out: &mut impl Write,
    prefix: &str,
    reasons: &BTreeMap<String, u64>,
) -> io::Result<()> {
    let mut reasons: Vec<_> = reasons.iter().collect();
    reasons.sort_by_key(|&(_, &count)| std::cmp::Reverse(count));
    reasons.iter().try_for_each(|(reason, count)| writeln!(out, "  {count:>9}  {prefix}{reason}"))
}

pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
