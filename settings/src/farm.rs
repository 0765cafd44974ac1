//! The files that the farm's settings name. The client reads them, with its own rights.

use shadercache_proto::{ExecutorAccess, FarmAccess};
use std::path::{Path, PathBuf};

pub const DEFAULT_TIMEOUT_MILLIS: u32 = 250;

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

    /// The certificates are set as for a farm.
    pub fn read_for_executor(&self, executor: &mut ExecutorAccess) {
        let mut read = FarmAccess::default();
        Self { token: None, ..self.clone() }.read_into(&mut read);
        executor.ca = read.ca;
        executor.certificate = read.certificate;
        executor.private_key = read.private_key;
        executor.unusable = read.unusable;
    }

    /// A file that cannot be read takes the farm out of use, and fails no build.
    pub fn read_into(&self, farm: &mut FarmAccess) {
        let mut unusable = String::new();
        let mut read = |path: &Option<PathBuf>| {
            let path = path.as_ref()?;
            let complain = |error| unusable = format!("cannot read {}: {error}", path.display());
            std::fs::read(path).map_err(complain).ok()
        };
        if let Some(token) = read(&self.token) {
            let token = String::from_utf8_lossy(&token);
            farm.token = token.trim_start_matches('\u{feff}').trim().into();
        }
        farm.ca = read(&self.ca).unwrap_or_default().into();
        farm.certificate = read(&self.certificate).unwrap_or_default().into();
        farm.private_key = read(&self.private_key).unwrap_or_default().into();
        farm.unusable = unusable;
    }
}
