//! A connection to a Remote Execution API service, as its cache and its executor both use it.

use crate::client::link::LinkError;
use crate::client::link::connect;
use crate::transport::{CONNECTION_WINDOW, STREAM_WINDOW, root_cause};
pub use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::bytestream::byte_stream_client::ByteStreamClient;
use bazel_remote_apis::google::bytestream::{ReadRequest, WriteRequest};
use bytes::Bytes;
use futures_util::stream;
use prost::Message;
use sha2::{Digest as _, Sha256};
use shadercache_engine::Distance;
use shadercache_model::{Certificates, Digest, RELEASE};
use std::sync::Arc;
use std::time::Duration;
use tonic::metadata::{MetadataMap, MetadataValue};
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Extensions, Request, Status};

/// Servers take messages of 4 MiB.
const PIECE_BYTES: usize = 1 << 20;
const METADATA_HEADER: &str = "build.bazel.remote.execution.v2.requestmetadata-bin";

pub struct Connection {
    pub channel: Channel,
    pub instance: String,
    headers: MetadataMap,
}

/// Some content, with the name that the service has for it.
#[derive(Clone)]
pub struct Blob {
    pub digest: api::Digest,
    pub content: Bytes,
}

impl Blob {
    pub fn new(content: impl Into<Bytes>) -> Self {
        let content = content.into();
        Self { digest: digest_of(&content), content }
    }

    pub fn of(message: &impl Message) -> Self {
        Self::new(message.encode_to_vec())
    }
}

impl Connection {
    /// Connects at the first call.
    pub fn open(
        host: &str,
        tls: Option<&Certificates>,
        instance: &str,
        mut headers: MetadataMap,
    ) -> Result<Self, LinkError> {
        let channel = match tls {
            Some(tls) => {
                let distance = Arc::new(Distance::new(Duration::ZERO));
                connect::channel(&format!("https://{host}"), tls, distance)?
            }
            None => Endpoint::from_shared(format!("http://{host}"))
                .map_err(|_| LinkError::Settings(format!("`{host}` is not HOST:PORT")))?
                .initial_stream_window_size(STREAM_WINDOW)
                .initial_connection_window_size(CONNECTION_WINDOW)
                .connect_lazy(),
        };
        let tool =
            api::ToolDetails { tool_name: "shadercache".into(), tool_version: RELEASE.into() };
        let about = api::RequestMetadata { tool_details: Some(tool), ..Default::default() };
        headers.insert_bin(METADATA_HEADER, MetadataValue::from_bytes(&about.encode_to_vec()));
        Ok(Self { channel, instance: instance.into(), headers })
    }

    pub fn request<T>(&self, message: T) -> Request<T> {
        Request::from_parts(self.headers.clone(), Extensions::default(), message)
    }

    /// Through ByteStream. The content is not checked.
    pub async fn download(&self, digest: &api::Digest) -> Result<Bytes, Status> {
        let resource_name = self.resource("", digest);
        let request = self.request(ReadRequest { resource_name, ..Default::default() });
        let mut pieces =
            ByteStreamClient::new(self.channel.clone()).read(request).await?.into_inner();
        let mut content = Vec::new();
        while (content.len() as i64) < digest.size_bytes
            && let Some(piece) = pieces.message().await?
        {
            content.extend(piece.data);
        }
        Ok(content.into())
    }

    /// Through ByteStream.
    pub async fn upload(&self, blob: &Blob) -> Result<(), Status> {
        let id = format!("{:032x}", fastrand::u128(..));
        let uuid = [&id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..]].join("-");
        let resource_name = self.resource(&format!("uploads/{uuid}/"), &blob.digest);
        let content = blob.content.clone();
        let starts = (0..content.len().max(1)).step_by(PIECE_BYTES);
        let piece = move |start: usize| {
            let end = content.len().min(start + PIECE_BYTES);
            WriteRequest {
                resource_name: resource_name.clone(),
                write_offset: start as i64,
                finish_write: end == content.len(),
                data: content[start..end].into(),
            }
        };
        let request = self.request(stream::iter(starts.map(piece)));
        let written = ByteStreamClient::new(self.channel.clone()).write(request).await?;
        if written.get_ref().committed_size != blob.digest.size_bytes {
            return Err(Status::aborted("the service has kept only a part of an upload"));
        }
        Ok(())
    }

    fn resource(&self, upload: &str, digest: &api::Digest) -> String {
        let name = format!("{}/{upload}blobs/{}/{}", self.instance, digest.hash, digest.size_bytes);
        name.trim_start_matches('/').into()
    }
}

pub fn digest_of(content: &[u8]) -> api::Digest {
    let hash = Digest(Sha256::digest(content).into()).to_string();
    api::Digest { hash, size_bytes: content.len() as i64 }
}

/// It may quote the request, credentials included.
pub fn describe(status: &Status) -> String {
    let cause = std::error::Error::source(status).map(root_cause);
    format!("{:?}: {}", status.code(), cause.as_deref().unwrap_or(status.message()))
}

/// Whether another try would give the same.
pub fn is_refusal(status: &Status) -> bool {
    matches!(
        status.code(),
        Code::PermissionDenied
            | Code::Unauthenticated
            | Code::InvalidArgument
            | Code::Unimplemented
            | Code::OutOfRange
    )
}
