//! The settings of a storage service. A daemon has no environment, so the client brings the variables.

use crate::values::{ValueError, text};
use shadercache_model::StorageAccess;
use std::ffi::OsStr;
use std::time::Duration;

/// The namespace of a token or a workstation that names none.
pub const DEFAULT_NAMESPACE: &str = "default";

const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"];

#[derive(Clone, Default)]
pub struct StorageSettings {
    pub url: String,
    pub token: String,
    pub namespace: Option<String>,
    pub also_read: Vec<String>,
}

impl StorageSettings {
    /// It has no certificates yet.
    pub fn access(&self, timeout: Duration, read_only: bool) -> StorageAccess {
        let mut namespaces = vec![self.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE).into()];
        for namespace in &self.also_read {
            if !namespaces.contains(namespace) {
                namespaces.push(namespace.clone());
            }
        }
        StorageAccess {
            url: self.url.clone(),
            token: self.token.clone(),
            namespaces,
            variables: variables(&self.url),
            timeout,
            read_only,
            ..StorageAccess::default()
        }
    }
}

/// Only those that this kind of service needs leave the client.
fn variables(url: &str) -> Vec<String> {
    let scheme = url.split(':').next().unwrap_or_default().to_ascii_lowercase();
    let (prefixes, names): (&[&str], &[&str]) = match scheme.as_str() {
        "s3" => (&["AWS_"], &["HOME"]),
        "gcs" => (&["GOOGLE_"], &["HOME"]),
        "azblob" => (&["AZURE_", "AZBLOB_"], &[]),
        "ghac" => (
            &[],
            &["ACTIONS_RESULTS_URL", "ACTIONS_RUNTIME_TOKEN", "GITHUB_REPOSITORY", "GITHUB_REF"],
        ),
        "webdav" => (&[], &[]),
        _ => return Vec::new(),
    };
    let wanted = std::env::vars_os().filter_map(|(name, value)| {
        let (name, value) = (name.to_str()?, value.to_str().filter(|value| !value.is_empty())?);
        let is_wanted = names.contains(&name)
            || PROXY_VARIABLES.contains(&name)
            || prefixes.iter().any(|prefix| name.starts_with(prefix));
        is_wanted.then(|| format!("{name}={value}"))
    });
    let mut variables = Vec::from_iter(wanted);
    variables.sort();
    variables
}

/// It becomes the name of a folder.
pub fn namespace(value: &OsStr) -> Result<String, ValueError> {
    let name = text(value)?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(is_plain) {
        let wanted = "a name of letters, digits, `-`, `_` and `.`";
        return Err(ValueError::Malformed { value: name.into(), wanted });
    }
    Ok(name.into())
}

/// With commas between.
pub fn namespaces(value: &OsStr) -> Result<Vec<String>, ValueError> {
    text(value)?.split(',').map(|name| namespace(name.as_ref())).collect()
}
