//! A Remote Execution API cache as a place for named objects.
//!
//! An object is the one output of an action that is never run, and that has the object's name as its salt.
//! Not every server sends outputs inline, so the action's result has a copy in its auxiliary
//! metadata. A result of ours is a plain blob, which its manifest names. Either is one call to read.

use super::address::Address;
use super::error::StorageError;
use crate::transport::{CONNECTION_WINDOW, STREAM_WINDOW, root_cause};
use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::bytestream::byte_stream_client::ByteStreamClient;
use bazel_remote_apis::google::bytestream::{ReadRequest, WriteRequest};
use bazel_remote_apis::google::protobuf::Any;
use bytes::Bytes;
use futures_util::stream;
use prost::Message;
use sha2::{Digest as _, Sha256};
use shadercache_engine::Distance;
use shadercache_model::Digest;
use shadercache_proto::FarmAccess;
use std::sync::Arc;
use std::time::Duration;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};

const OUTPUT: &str = "object";
/// Servers take messages of 4 MiB.
const PIECE_BYTES: usize = 1 << 20;
const MAX_COPY_BYTES: usize = 4_000_000;
const COPY_TYPE: &str = "type.googleapis.com/google.protobuf.BytesValue";

pub struct RemoteCache {
    channel: Channel,
    authorization: Option<AsciiMetadataValue>,
    instance: String,
    address: Arc<Address>,
}

impl RemoteCache {
    pub fn open(address: Arc<Address>) -> Result<Self, StorageError> {
        let host = address.uri.authority().ok_or(StorageError::Address)?;
        let channel = if address.uri.scheme() == "grpcs" {
            let access = FarmAccess {
                url: format!("https://{host}"),
                ca: address.access.ca.clone(),
                certificate: address.access.certificate.clone(),
                private_key: address.access.private_key.clone(),
                ..FarmAccess::default()
            };
            crate::client::link::connect::channel(&access, Arc::new(Distance::new(Duration::ZERO)))
                .map_err(|error| StorageError::Settings(error.to_string()))?
        } else {
            Endpoint::from_shared(format!("http://{host}"))
                .map_err(|_| StorageError::Address)?
                .initial_stream_window_size(STREAM_WINDOW)
                .initial_connection_window_size(CONNECTION_WINDOW)
                .connect_lazy()
        };
        let bearer = address.password.as_ref().map(|token| format!("Bearer {token}").parse());
        let mut authorization: Option<AsciiMetadataValue> = bearer
            .transpose()
            .map_err(|_| StorageError::Settings("the token must be printable ASCII".into()))?;
        authorization.iter_mut().for_each(|value| value.set_sensitive(true));
        let instance = address.uri.root().unwrap_or_default().into();
        Ok(Self { channel, authorization, instance, address })
    }

    pub async fn read(&self, path: &str) -> Result<Option<Bytes>, StorageError> {
        self.if_present(self.download(path).await)
    }

    pub async fn write(&self, path: &str, content: Bytes) -> Result<(), StorageError> {
        self.upload(path, &content).await.map_err(|status| self.error(&status))
    }

    /// `name` is `HASH/SIZE`.
    pub async fn read_blob(&self, name: &str) -> Result<Option<Bytes>, StorageError> {
        let digest = name.split_once('/').and_then(|(hash, size)| {
            let hash = hash.parse::<Digest>().ok()?.to_string();
            Some(api::Digest { hash, size_bytes: size.parse().ok()? })
        });
        let Some(digest) = digest else { return Ok(None) };
        self.if_present(self.download_blob(&digest).await.map(Some))
    }

    /// Returns its name.
    pub async fn write_blob(&self, content: Bytes) -> Result<String, StorageError> {
        let digest = self.upload_blob(&content).await.map_err(|status| self.error(&status))?;
        Ok(format!("{}/{}", digest.hash, digest.size_bytes))
    }

    fn if_present(
        &self,
        read: Result<Option<Bytes>, Status>,
    ) -> Result<Option<Bytes>, StorageError> {
        match read {
            Err(status) if status.code() == Code::NotFound => Ok(None),
            read => read.map_err(|status| self.error(&status)),
        }
    }

    async fn download(&self, path: &str) -> Result<Option<Bytes>, Status> {
        let request = self.request(api::GetActionResultRequest {
            instance_name: self.instance.clone(),
            action_digest: Some(digest_of(&action(path))),
            ..Default::default()
        });
        let result = self.actions().get_action_result(request).await?.into_inner();
        let mut details =
            result.execution_metadata.into_iter().flat_map(|it| it.auxiliary_metadata);
        if let Some(copy) = details.find(|detail| detail.type_url == COPY_TYPE) {
            return Ok(Bytes::decode(Bytes::from(copy.value)).ok());
        }
        match result.output_files.into_iter().find_map(|file| file.digest) {
            Some(digest) => self.download_blob(&digest).await.map(Some),
            None => Ok(None),
        }
    }

    async fn download_blob(&self, digest: &api::Digest) -> Result<Bytes, Status> {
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

    /// The protocol wants the action and its command to be stored before their result.
    async fn upload(&self, path: &str, content: &Bytes) -> Result<(), Status> {
        let (command, action) = (command(), action(path));
        let (digest, action_digest, _) = tokio::try_join!(
            self.upload_blob(content),
            self.upload_blob(&action),
            self.upload_blob(&command)
        )?;
        let file =
            api::OutputFile { path: OUTPUT.into(), digest: Some(digest), ..Default::default() };
        let copy = Any { type_url: COPY_TYPE.into(), value: content.encode_to_vec() };
        let metadata =
            api::ExecutedActionMetadata { auxiliary_metadata: vec![copy], ..Default::default() };
        let request = self.request(api::UpdateActionResultRequest {
            instance_name: self.instance.clone(),
            action_digest: Some(action_digest),
            action_result: Some(api::ActionResult {
                output_files: vec![file],
                execution_metadata: (content.len() <= MAX_COPY_BYTES).then_some(metadata),
                ..Default::default()
            }),
            ..Default::default()
        });
        self.actions().update_action_result(request).await.map(drop)
    }

    async fn upload_blob(&self, content: &[u8]) -> Result<api::Digest, Status> {
        let digest = digest_of(content);
        let id = format!("{:032x}", fastrand::u128(..));
        let uuid = [&id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..]].join("-");
        let resource_name = self.resource(&format!("uploads/{uuid}/"), &digest);
        let piece = |(number, data): (usize, &[u8])| WriteRequest {
            resource_name: resource_name.clone(),
            write_offset: (number * PIECE_BYTES) as i64,
            finish_write: number * PIECE_BYTES + data.len() == content.len(),
            data: data.into(),
        };
        let pieces = Vec::from_iter(content.chunks(PIECE_BYTES).enumerate().map(piece));
        let request = self.request(stream::iter(pieces));
        ByteStreamClient::new(self.channel.clone()).write(request).await?;
        Ok(digest)
    }

    fn actions(&self) -> api::action_cache_client::ActionCacheClient<Channel> {
        api::action_cache_client::ActionCacheClient::new(self.channel.clone())
    }

    fn resource(&self, upload: &str, digest: &api::Digest) -> String {
        let name = format!("{}/{upload}blobs/{}/{}", self.instance, digest.hash, digest.size_bytes);
        name.trim_start_matches('/').into()
    }

    fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        if let Some(authorization) = &self.authorization {
            request.metadata_mut().insert("authorization", authorization.clone());
        }
        request
    }

    fn error(&self, status: &Status) -> StorageError {
        let cause = std::error::Error::source(status).map(root_cause);
        let cause = cause.as_deref().unwrap_or(status.message());
        let text = self.address.redact(&format!("{:?}: {cause}", status.code()));
        match status.code() {
            Code::PermissionDenied
            | Code::Unauthenticated
            | Code::InvalidArgument
            | Code::Unimplemented
            | Code::OutOfRange => StorageError::Refused(text),
            _ => StorageError::Passing(text),
        }
    }
}

fn command() -> Vec<u8> {
    let (arguments, output_paths) = (vec!["shadercache".into()], vec![OUTPUT.into()]);
    api::Command { arguments, output_paths, ..Default::default() }.encode_to_vec()
}

fn action(path: &str) -> Vec<u8> {
    let action = api::Action {
        command_digest: Some(digest_of(&command())),
        input_root_digest: Some(digest_of(&[])),
        salt: path.into(),
        ..Default::default()
    };
    action.encode_to_vec()
}

fn digest_of(content: &[u8]) -> api::Digest {
    let hash = Digest(Sha256::digest(content).into()).to_string();
    api::Digest { hash, size_bytes: content.len() as i64 }
}
