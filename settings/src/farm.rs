//! The files that the farm's settings name. The client reads them, with its own rights.

use shadercache_model::{Certificates, FarmAccess};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const DEFAULT_TIMEOUT: Duration = Duration::from_millis(250);
pub const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Clone, Default)]
pub struct FarmFiles {
    pub token: Option<PathBuf>,
    pub ca: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub private_key: Option<PathBuf>,
}

impl FarmFiles {
    pub fn make_relative_to(&mut self, folder: &Path) {
        let Self { token, ca, certificate, private_key } = self;
        for path in [token, ca, certificate, private_key].into_iter().flatten() {
            *path = folder.join(&path);
        }
    }

    pub fn read_into(&self, farm: &mut FarmAccess) {
        if let Some(token) = read(&self.token, &mut farm.unusable) {
            let token = String::from_utf8_lossy(&token);
            farm.token = token.trim_start_matches('\u{feff}').trim().into();
        }
        farm.certificates = self.certificates(&mut farm.unusable);
    }

    /// A storage service and an executor have the same ones as the farm.
    pub fn certificates(&self, unusable: &mut Option<String>) -> Certificates {
        let [ca, certificate, private_key] = [&self.ca, &self.certificate, &self.private_key]
            .map(|path| read(path, unusable).unwrap_or_default().into());
        Certificates { ca, certificate, private_key }
    }
}

/// A file that cannot be read takes the service out of use, and fails no build.
fn read(path: &Option<PathBuf>, unusable: &mut Option<String>) -> Option<Vec<u8>> {
    let path = path.as_ref()?;
    let complain = |error| *unusable = Some(format!("cannot read {}: {error}", path.display()));
    std::fs::read(path).map_err(complain).ok()
}
