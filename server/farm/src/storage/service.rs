//! The `Storage` service, through which local commands look at their storage and wait for it.

use super::tier::Storage;
use crate::caller::require_local;
use crate::farm::Farm;
use shadercache_proto::{StorageRequest, StorageStatus, storage_server};
use std::sync::Arc;
use std::time::Duration;
use tonic::{Request, Response, Status};

/// `stats` waits this long for a service's first answer.
const FIRST_ANSWER_TIME: Duration = Duration::from_secs(1);

pub struct StorageService(pub Arc<Farm>);

impl StorageService {
    fn storage(&self, request: &StorageRequest) -> Result<Arc<Storage>, Status> {
        let unset = || Status::invalid_argument("SHADERCACHE_STORAGE is not set");
        Ok(self.0.storages.get(&request.storage.clone().ok_or_else(unset)?.into()))
    }
}

#[tonic::async_trait]
impl storage_server::Storage for StorageService {
    async fn inspect(
        &self,
        call: Request<StorageRequest>,
    ) -> Result<Response<StorageStatus>, Status> {
        let request = require_local(call)?;
        let storage = self.storage(&request)?;
        if request.probe {
            storage.probe().await;
        } else {
            drop(tokio::time::timeout(FIRST_ANSWER_TIME, storage.ready()).await);
        }
        Ok(Response::new(storage.status(request.zero)))
    }

    async fn flush(
        &self,
        call: Request<StorageRequest>,
    ) -> Result<Response<StorageStatus>, Status> {
        let storage = self.storage(&require_local(call)?)?;
        storage.flush().await.map_err(|stuck| Status::unavailable(stuck.to_string()))?;
        drop(tokio::time::timeout(FIRST_ANSWER_TIME, storage.ready()).await);
        Ok(Response::new(storage.status(false)))
    }
}
