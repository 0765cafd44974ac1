//! The `Uplink` service, through which local commands look at and act on their farm.

use super::uplink::Uplink;
use crate::caller::require_local;
use crate::farm::Farm;
use shadercache_engine::{Caller, Tier};
use shadercache_model::Digest;
use shadercache_proto::{
    Empty, ExecutorRequest, ExecutorStatus, FarmAccess, FarmStatus, FarmToolchain, FlushRequest,
    InspectRequest, PurgeCount, PurgeRequest, ToolchainRequest, uplink_server,
};
use std::sync::Arc;
use tonic::{Request, Response, Status};

const MAX_DESCRIPTION_BYTES: u64 = 1 << 20;

pub struct UplinkService(pub Arc<Farm>);

impl UplinkService {
    fn uplink(&self, access: Option<FarmAccess>) -> Result<Arc<Uplink>, Status> {
        let access =
            access.ok_or_else(|| Status::invalid_argument("SHADERCACHE_SERVER is not set"));
        Ok(self.0.uplinks.get(&access?.into()))
    }
}

#[tonic::async_trait]
impl uplink_server::Uplink for UplinkService {
    async fn inspect(&self, call: Request<InspectRequest>) -> Result<Response<FarmStatus>, Status> {
        let request = require_local(call)?;
        let link = &self.uplink(request.farm)?.link;
        match request.probe {
            true => link.probe().await,
            false => link.ready().await,
        }
        Ok(Response::new(link.status(request.zero)))
    }

    async fn flush(&self, call: Request<FlushRequest>) -> Result<Response<Empty>, Status> {
        let flushed = match require_local(call)?.farm {
            None => self.0.flush().await,
            access => self.uplink(access)?.flush().await,
        };
        flushed.map_err(|stuck| Status::unavailable(stuck.to_string()))?;
        Ok(Response::new(Empty {}))
    }

    async fn find_toolchain(
        &self,
        call: Request<ToolchainRequest>,
    ) -> Result<Response<FarmToolchain>, Status> {
        let request = require_local(call)?;
        let key = Digest::from_slice(&request.key).unwrap_or_default();
        let preferences = request.preferences.unwrap_or_default().into();
        for tier in self.0.context(Caller::local(), &preferences).await.shared {
            if let Some(found) = described_toolchain(&*tier, key).await {
                return Ok(Response::new(found));
            }
        }
        Ok(Response::new(FarmToolchain::default()))
    }

    async fn inspect_executor(
        &self,
        call: Request<ExecutorRequest>,
    ) -> Result<Response<ExecutorStatus>, Status> {
        let request = require_local(call)?;
        let service = &self.0.executors.get(&request.executor.unwrap_or_default().into()).service;
        if request.probe {
            service.note_trouble(service.capabilities().await.err().as_ref());
        }
        Ok(Response::new(service.status(request.zero)))
    }

    async fn purge(&self, call: Request<PurgeRequest>) -> Result<Response<Empty>, Status> {
        let request = require_local(call)?;
        let uplink = self.uplink(request.farm)?;
        uplink
            .link
            .purge(request.rule.unwrap_or_default())
            .await
            .map_err(|error| Status::unavailable(error.to_string()))?;
        Ok(Response::new(Empty {}))
    }

    async fn count_purge(
        &self,
        call: Request<PurgeRequest>,
    ) -> Result<Response<PurgeCount>, Status> {
        let request = require_local(call)?;
        let link = &self.uplink(request.farm)?.link;
        let count = link.count_purge(request.rule.unwrap_or_default()).await;
        count.map(Response::new).map_err(|error| Status::unavailable(error.to_string()))
    }
}

async fn described_toolchain(tier: &dyn Tier, key: Digest) -> Option<FarmToolchain> {
    let found = tier.lookup(key, &[]).await?;
    let (_, newest) = found.manifest.iter().next()?;
    prost::Message::decode(tier.fetch(newest, MAX_DESCRIPTION_BYTES).await?).ok()
}
