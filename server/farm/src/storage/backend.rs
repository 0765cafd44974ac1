//! One try at reading or writing an object, whatever the service.

use super::address::{Address, Service};
use super::error::StorageError;
use super::folder::Folder;
use super::operator::OpenDal;
use super::redis::Redis;
use super::remote_cache::RemoteCache;
use crate::transport::provider;
use bytes::Bytes;
use std::sync::Arc;

pub enum Backend {
    OpenDal(OpenDal),
    Folder(Folder),
    Redis(Box<Redis>),
    RemoteCache(RemoteCache),
}

impl Backend {
    /// This may read the system's certificates.
    pub fn open(address: Arc<Address>) -> Result<Self, StorageError> {
        // Fails only if a provider is installed already.
        drop(Arc::unwrap_or_clone(provider()).install_default());
        Ok(match address.service {
            Service::Folder => Self::Folder(Folder::open(&address)),
            Service::Redis => Self::Redis(Redis::open(address)?.into()),
            Service::RemoteCache => Self::RemoteCache(RemoteCache::open(address)?),
            _ => Self::OpenDal(OpenDal::open(address)?),
        })
    }

    /// Whether a second try can be answered before the first. Otherwise it only adds to the queue.
    pub fn can_overtake(&self) -> bool {
        matches!(self, Self::OpenDal(_) | Self::RemoteCache(_))
    }

    /// Makes the next try start afresh, after the service has fallen silent.
    pub fn disconnect(&self) {
        if let Self::Redis(service) = self {
            service.disconnect();
        }
    }

    pub async fn read(&self, path: &str) -> Result<Option<Bytes>, StorageError> {
        match self {
            Self::OpenDal(service) => Box::pin(service.read(path)).await,
            Self::Folder(service) => service.read(path).await,
            Self::Redis(service) => Box::pin(service.read(path)).await,
            Self::RemoteCache(service) => Box::pin(service.read(path)).await,
        }
    }

    pub async fn write(&self, path: &str, content: Bytes) -> Result<(), StorageError> {
        match self {
            Self::OpenDal(service) => Box::pin(service.write(path, content)).await,
            Self::Folder(service) => service.write(path, content).await,
            Self::Redis(service) => Box::pin(service.write(path, content)).await,
            Self::RemoteCache(service) => Box::pin(service.write(path, content)).await,
        }
    }

    /// `blob` is what [`Self::write_result`] gave.
    pub async fn read_result(&self, path: &str, blob: &str) -> Result<Option<Bytes>, StorageError> {
        match self {
            Self::RemoteCache(service) => Box::pin(service.read_blob(blob)).await,
            _ => self.read(path).await,
        }
    }

    /// Returns the service's own name for it, if the service names objects by their content.
    pub async fn write_result(&self, path: &str, content: Bytes) -> Result<String, StorageError> {
        match self {
            Self::RemoteCache(service) => Box::pin(service.write_blob(content)).await,
            _ => self.write(path, content).await.map(|()| String::new()),
        }
    }

    /// Only what version 0.1.0 wrote is ever listed, and that spoke nothing but S3.
    pub async fn list(&self, folder: &str) -> Result<Vec<String>, StorageError> {
        match self {
            Self::OpenDal(service) => Box::pin(service.list(folder)).await,
            _ => Ok(Vec::new()),
        }
    }
}
