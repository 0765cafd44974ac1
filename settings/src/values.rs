//! The kinds of value that settings take.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

pub fn text(value: &OsStr) -> Result<&str, String> {
    value.to_str().map(str::trim).ok_or_else(|| "the value is not UTF-8".into())
}

fn parsed<T>(value: &OsStr, wanted: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T, String> {
    let value = text(value)?;
    parse(&value.to_ascii_lowercase()).ok_or_else(|| format!("`{value}` is not {wanted}"))
}

pub fn path(value: &OsStr) -> Result<PathBuf, String> {
    let path = PathBuf::from(value);
    match path.strip_prefix("~") {
        Ok(rest) => Ok(PathBuf::from(std::env::var_os("HOME").ok_or("`~` needs HOME")?).join(rest)),
        Err(_) => Ok(path),
    }
}

/// Such as `metal=/opt/metal,clspv=~/clspv`.
pub fn named_paths(value: &OsStr) -> Result<Vec<(String, PathBuf)>, String> {
    let pair = |item: &str| {
        let (name, place) =
            item.split_once('=').ok_or_else(|| format!("`{item}` is not NAME=PATH"))?;
        Ok((name.trim().to_ascii_lowercase(), path(place.trim().as_ref())?))
    };
    text(value)?.split(',').filter(|item| !item.trim().is_empty()).map(pair).collect()
}

pub fn switch(value: &OsStr) -> Result<bool, String> {
    parsed(value, "one of 1, 0, true, false, yes, no, on, off", |value| match value {
        "1" | "true" | "yes" | "on" => Some(true),
        "0" | "false" | "no" | "off" => Some(false),
        _ => None,
    })
}

/// A lone K, M, G or T is a power of 1024, as it is to `du`.
pub fn size(value: &OsStr) -> Result<u64, String> {
    parsed(value, "a size such as 500M or 10G", |value| {
        let binary = if value.ends_with(['k', 'm', 'g', 't']) { "ib" } else { "" };
        let size: bytesize::ByteSize = [value, binary].concat().parse().ok()?;
        Some(size.0).filter(|&bytes| bytes > 0)
    })
}

pub fn count(value: &OsStr) -> Result<u64, String> {
    parsed(value, "a positive whole number", |value| value.parse().ok().filter(|&count| count > 0))
}

/// A bare number counts seconds.
pub fn duration(value: &OsStr) -> Result<Duration, String> {
    parsed(value, "a time such as 30s or 10m", |value| {
        let time =
            value.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(value));
        time.ok().filter(|time| !time.is_zero())
    })
}

pub fn share(value: &OsStr) -> Result<f64, String> {
    parsed(value, "a share such as 0.05 or 5%", |value| {
        let share = match value.strip_suffix('%') {
            Some(percent) => percent.trim().parse::<f64>().ok()? / 100.0,
            None => value.parse().ok()?,
        };
        (0.0..=1.0).contains(&share).then_some(share)
    })
}
