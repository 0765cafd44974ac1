//! The kinds of value that settings take.

use shadercache_platform::folders;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;
use tracing::Level;

/// The smallest cap under which a store still holds entries.
const MIN_STORE_BYTES: u64 = 128 << 10;
/// No compiler starts with less.
const MIN_MEMORY_BYTES: u64 = 1 << 20;
/// From here on, a timeout without a unit was more likely meant in milliseconds.
const MAX_BARE_TIMEOUT_SECONDS: u64 = 100;

/// What is wrong with a setting's value.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ValueError {
    #[error("the value is not UTF-8")]
    NotUtf8,
    #[error("`{value}` is not {wanted}")]
    Malformed { value: String, wanted: &'static str },
    #[error("`~` needs HOME")]
    NoHome,
    #[error("{what} does not fit into {bytes} bytes; give a size with a unit, such as 10G")]
    TooSmall { what: &'static str, bytes: u64 },
    #[error("`{0}` needs a unit: write {0}ms or {0}s")]
    NoUnit(u64),
    #[error("the value is a list or a table, and not a string, a number or a switch")]
    NotPlain,
    #[error("the value is not NAME=VALUE pairs with commas between")]
    NotPairs,
}

pub fn text(value: &OsStr) -> Result<&str, ValueError> {
    value.to_str().map(str::trim).ok_or(ValueError::NotUtf8)
}

fn parsed<T>(
    value: &OsStr,
    wanted: &'static str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<T, ValueError> {
    let value = text(value)?;
    let malformed = || ValueError::Malformed { value: value.into(), wanted };
    parse(&value.to_ascii_lowercase()).ok_or_else(malformed)
}

pub fn path(value: &OsStr) -> Result<PathBuf, ValueError> {
    let path = PathBuf::from(value);
    match path.strip_prefix("~") {
        Ok(rest) => Ok(folders::home().ok_or(ValueError::NoHome)?.join(rest)),
        Err(_) => Ok(path),
    }
}

/// Such as `metal=/opt/metal,clspv=~/clspv`.
pub fn named_paths(value: &OsStr) -> Result<Vec<(String, PathBuf)>, ValueError> {
    let pair = |item: &str| {
        let malformed = || ValueError::Malformed { value: item.into(), wanted: "NAME=PATH" };
        let (name, place) = item.split_once('=').ok_or_else(malformed)?;
        Ok((name.trim().to_ascii_lowercase(), path(place.trim().as_ref())?))
    };
    text(value)?.split(',').filter(|item| !item.trim().is_empty()).map(pair).collect()
}

/// Such as `pool=shaders, OSFamily=linux`. The error shows none, as they may be credentials.
pub fn pairs(value: &OsStr) -> Result<Vec<String>, ValueError> {
    let pair = |item: &str| {
        let (name, value) = item.split_once('=').ok_or(ValueError::NotPairs)?;
        Ok(format!("{}={}", name.trim(), value.trim()))
    };
    text(value)?.split(',').filter(|item| !item.trim().is_empty()).map(pair).collect()
}

pub fn switch(value: &OsStr) -> Result<bool, ValueError> {
    parsed(value, "one of 1, 0, true, false, yes, no, on, off", |value| match value {
        "1" | "true" | "yes" | "on" => Some(true),
        "0" | "false" | "no" | "off" => Some(false),
        _ => None,
    })
}

/// For a setting that has a third value, which its setter has ruled out.
pub fn switch_or_always(value: &OsStr) -> Result<bool, ValueError> {
    parsed(value, "one of true, false, always", |value| switch(value.as_ref()).ok())
}

pub fn is_ignored(value: &OsStr) -> Result<bool, ValueError> {
    parsed(value, "keyed or ignored", |value| match value {
        "ignored" => Some(true),
        "keyed" => Some(false),
        _ => None,
    })
}

pub fn is_portable(value: &OsStr) -> Result<bool, ValueError> {
    parsed(value, "auto or portable", |value| match value {
        "portable" => Some(true),
        "auto" => Some(false),
        _ => None,
    })
}

/// A lone K, M, G or T is a power of 1024, as it is to `du`.
pub fn size(value: &OsStr) -> Result<u64, ValueError> {
    parsed(value, "a size such as 500M or 10G", |value| {
        let binary = if value.ends_with(['k', 'm', 'g', 't']) { "ib" } else { "" };
        let size: bytesize::ByteSize = [value, binary].concat().parse().ok()?;
        Some(size.0).filter(|&bytes| bytes > 0)
    })
}

/// Refuses a cap that would empty the store, as a forgotten unit gives.
pub fn check_max_size(bytes: u64) -> Result<u64, ValueError> {
    at_least(MIN_STORE_BYTES, bytes, "a store")
}

pub fn memory(value: &OsStr) -> Result<u64, ValueError> {
    at_least(MIN_MEMORY_BYTES, size(value)?, "a compiler")
}

fn at_least(least: u64, bytes: u64, what: &'static str) -> Result<u64, ValueError> {
    if bytes < least { Err(ValueError::TooSmall { what, bytes }) } else { Ok(bytes) }
}

pub fn count(value: &OsStr) -> Result<u64, ValueError> {
    parsed(value, "a positive whole number", |value| value.parse().ok().filter(|&count| count > 0))
}

/// A bare number counts seconds.
pub fn duration(value: &OsStr) -> Result<Duration, ValueError> {
    parsed(value, "a time such as 30s or 10m", |value| {
        let time =
            value.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(value));
        // Requests carry milliseconds, and 0 means the default there.
        time.ok().filter(|time| time.as_millis() > 0)
    })
}

/// A time that is usually below a second.
pub fn timeout(value: &OsStr) -> Result<Duration, ValueError> {
    match text(value)?.parse() {
        Ok(number @ MAX_BARE_TIMEOUT_SECONDS..) => Err(ValueError::NoUnit(number)),
        _ => duration(value),
    }
}

/// A time in UTC such as `2030-06-01T18:00:00Z`, or the start of a day such as `2030-06-01`.
pub fn time(text: &str) -> Option<std::time::SystemTime> {
    let text = text.to_ascii_uppercase();
    let time = if text.contains(':') { text } else { format!("{text}T00:00:00Z") };
    humantime::parse_rfc3339_weak(&time).ok()
}

pub fn log_level(value: &OsStr) -> Result<Level, ValueError> {
    parsed(value, "one of error, warn, info, debug, trace", |value| value.parse().ok())
}

pub fn share(value: &OsStr) -> Result<f64, ValueError> {
    parsed(value, "a share such as 0.05 or 5%", |value| {
        let share = match value.strip_suffix('%') {
            Some(percent) => percent.trim().parse::<f64>().ok()? / 100.0,
            None => value.parse().ok()?,
        };
        (0.0..=1.0).contains(&share).then_some(share)
    })
}
