//! A Remote Execution API cache as a place for named objects.
//!
//! An object is the one output of an action that is never run, and that has the object's name as its salt.
//! Not every server sends outputs inline, so the action's result has a copy in its auxiliary
//! metadata. A result of ours is a plain blob, which its manifest names. Either is one call to read.

use super::address::Address;
use super::error::StorageError;
use crate::remote_api::{Blob, Connection, api, describe, digest_of, is_refusal};
use bazel_remote_apis::google::protobuf::Any;
use bytes::Bytes;
use prost::Message;
use shadercache_model::Digest;
use std::sync::Arc;
use tonic::metadata::{AsciiMetadataValue, MetadataMap};
use tonic::transport::Channel;
use tonic::{Code, Status};

const OUTPUT: &str = "object";
/// Servers take messages of 4 MiB.
const MAX_COPY_BYTES: usize = 4_000_000;
const COPY_TYPE: &str = "type.googleapis.com/google.protobuf.BytesValue";

pub struct RemoteCache {
    connection: Connection,
    address: Arc<Address>,
}

impl RemoteCache {
    pub fn open(address: Arc<Address>) -> Result<Self, StorageError> {
        let host = address.uri.authority().ok_or(StorageError::Address)?;
        let tls = (address.uri.scheme() == "grpcs").then_some(&address.access.certificates);
        let mut headers = MetadataMap::new();
        if let Some(token) = &address.password {
            let mut bearer: AsciiMetadataValue = format!("Bearer {token}")
                .parse()
                .map_err(|_| StorageError::Settings("the token must be printable ASCII".into()))?;
            bearer.set_sensitive(true);
            headers.insert("authorization", bearer);
        }
        let connection =
            Connection::open(host, tls, address.uri.root().unwrap_or_default(), headers)
                .map_err(|error| StorageError::Settings(error.to_string()))?;
        Ok(Self { connection, address })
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
        self.if_present(self.connection.download(&digest).await.map(Some))
    }

    /// Returns its name.
    pub async fn write_blob(&self, content: Bytes) -> Result<String, StorageError> {
        let digest = self.upload_blob(content).await.map_err(|status| self.error(&status))?;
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
        let request = self.connection.request(api::GetActionResultRequest {
            instance_name: self.connection.instance.clone(),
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
            Some(digest) => self.connection.download(&digest).await.map(Some),
            None => Ok(None),
        }
    }

    /// The protocol wants the action and its command to be stored before their result.
    async fn upload(&self, path: &str, content: &Bytes) -> Result<(), Status> {
        let (command, action) = (command(), action(path));
        let (digest, action_digest, _) = tokio::try_join!(
            self.upload_blob(content.clone()),
            self.upload_blob(action),
            self.upload_blob(command)
        )?;
        let file =
            api::OutputFile { path: OUTPUT.into(), digest: Some(digest), ..Default::default() };
        let copy = Any { type_url: COPY_TYPE.into(), value: content.encode_to_vec() };
        let metadata =
            api::ExecutedActionMetadata { auxiliary_metadata: vec![copy], ..Default::default() };
        let request = self.connection.request(api::UpdateActionResultRequest {
            instance_name: self.connection.instance.clone(),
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

    async fn upload_blob(&self, content: impl Into<Bytes>) -> Result<api::Digest, Status> {
        let blob = Blob::new(content);
        self.connection.upload(&blob).await.map(|()| blob.digest)
    }

    fn actions(&self) -> api::action_cache_client::ActionCacheClient<Channel> {
        api::action_cache_client::ActionCacheClient::new(self.connection.channel.clone())
    }

    fn error(&self, status: &Status) -> StorageError {
        let text = self.address.redact(&describe(status));
        if is_refusal(status) { StorageError::Refused(text) } else { StorageError::Passing(text) }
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
