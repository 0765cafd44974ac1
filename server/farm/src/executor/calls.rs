//! The service's capabilities, and blobs to and from it within those.

use super::error::{ExecutorError, check};
use crate::remote_api::api::batch_update_blobs_request::Request as Upload;
use crate::remote_api::api::capabilities_client::CapabilitiesClient;
use crate::remote_api::api::content_addressable_storage_client::ContentAddressableStorageClient;
use crate::remote_api::{Blob, Connection, api, digest_of};
use bytes::Bytes;
use futures_util::future::try_join_all;
use std::time::Duration;
use tokio::time::{sleep, timeout};

const CALL_TIME: Duration = Duration::from_secs(10);
/// In bytes a second.
const SLOWEST_TRANSFER: f64 = 100_000.0;
/// Servers take messages of 4 MiB, whatever they say of batches.
const MAX_BATCH_BYTES: usize = 3 << 20;
/// A digest and the tags around it.
const BATCH_ITEM_BYTES: usize = 100;
pub const RETRIES: u32 = 3;

/// What a service that suits us takes.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    batch_bytes: usize,
    blob_bytes: i64,
}

pub async fn capabilities(connection: &Connection) -> Result<Capabilities, ExecutorError> {
    let call = || async {
        let request = api::GetCapabilitiesRequest { instance_name: connection.instance.clone() };
        let mut client = CapabilitiesClient::new(connection.channel.clone());
        Ok(client.get_capabilities(connection.request(request)).await?.into_inner())
    };
    let offered = retrying(0, call).await?;
    let execution = offered.execution_capabilities.unwrap_or_default();
    let cache = offered.cache_capabilities.unwrap_or_default();
    let sha256 = api::digest_function::Value::Sha256.into();
    // Servers before version 2.3 name only one.
    let executes_sha256 =
        execution.digest_function == sha256 || execution.digest_functions.contains(&sha256);
    if offered.low_api_version.is_some_and(|oldest| oldest.major > 2) {
        return Err(ExecutorError::Incapable("version 2 of the API"));
    } else if !execution.exec_enabled {
        return Err(ExecutorError::Incapable("execution"));
    } else if !executes_sha256 || !cache.digest_functions.contains(&sha256) {
        return Err(ExecutorError::Incapable("SHA-256"));
    }
    let or_unlimited = |limit: i64| if limit > 0 { limit } else { i64::MAX };
    Ok(Capabilities {
        batch_bytes: MAX_BATCH_BYTES.min(or_unlimited(cache.max_batch_total_size_bytes) as usize),
        blob_bytes: or_unlimited(cache.max_cas_blob_size_bytes),
    })
}

/// Those of the blobs that the service lacks. Asking also keeps the others from expiring.
pub async fn missing(
    connection: &Connection,
    blobs: Vec<Blob>,
) -> Result<Vec<Blob>, ExecutorError> {
    let call = || async {
        let request = connection.request(api::FindMissingBlobsRequest {
            instance_name: connection.instance.clone(),
            blob_digests: blobs.iter().map(|blob| blob.digest.clone()).collect(),
            ..Default::default()
        });
        let mut client = ContentAddressableStorageClient::new(connection.channel.clone());
        Ok(client.find_missing_blobs(request).await?.into_inner().missing_blob_digests)
    };
    let mut lacking = retrying(0, call).await?;
    // Two files may have one content, which is sent once.
    let is_lacking = |blob: &Blob| lacking.extract_if(.., |it| *it == blob.digest).count() > 0;
    Ok(blobs.into_iter().filter(is_lacking).collect())
}

/// The small ones go in one batch, as far as it has room, and the others through ByteStream.
pub async fn upload(
    connection: &Connection,
    capabilities: Capabilities,
    blobs: &[Blob],
) -> Result<(), ExecutorError> {
    let (mut batch, mut streamed) = (Vec::new(), Vec::new());
    let mut room = capabilities.batch_bytes;
    for blob in blobs {
        if blob.digest.size_bytes > capabilities.blob_bytes {
            return Err(ExecutorError::TooLarge(blob.digest.size_bytes));
        }
        match room.checked_sub(blob.content.len() + BATCH_ITEM_BYTES) {
            Some(left) => {
                room = left;
                batch.push(blob);
            }
            None => streamed.push(blob),
        }
    }
    // They share the line, so each has the time of all.
    let bytes = blobs.iter().map(|blob| blob.content.len()).sum();
    let mut streams = Vec::new();
    for blob in streamed {
        streams.push(retrying(bytes, move || async move { Ok(connection.upload(blob).await?) }));
    }
    tokio::try_join!(try_join_all(streams), retrying(bytes, || upload_batch(connection, &batch)))?;
    Ok(())
}

async fn upload_batch(connection: &Connection, blobs: &[&Blob]) -> Result<(), ExecutorError> {
    if blobs.is_empty() {
        return Ok(());
    }
    let mut requests = Vec::new();
    for Blob { digest, content } in blobs {
        requests.push(Upload {
            digest: Some(digest.clone()),
            data: content.to_vec(),
            compressor: 0,
        });
    }
    let request = connection.request(api::BatchUpdateBlobsRequest {
        instance_name: connection.instance.clone(),
        requests,
        ..Default::default()
    });
    let mut client = ContentAddressableStorageClient::new(connection.channel.clone());
    let answer = client.batch_update_blobs(request).await?.into_inner();
    answer.responses.into_iter().try_for_each(|response| check(response.status))
}

/// An output, which the service may have sent `inline`.
pub async fn download(
    connection: &Connection,
    digest: Option<api::Digest>,
    inline: Vec<u8>,
    max_bytes: u64,
) -> Result<Bytes, ExecutorError> {
    let Some(digest) = digest else { return Ok(inline.into()) };
    if digest.size_bytes as u64 > max_bytes {
        return Err(ExecutorError::Malformed);
    }
    let mut content = Bytes::from(inline);
    if content.is_empty() && digest.size_bytes > 0 {
        let call = || async { Ok(connection.download(&digest).await?) };
        content = retrying(digest.size_bytes as usize, call).await?;
    }
    if digest_of(&content) != digest {
        return Err(ExecutorError::Malformed);
    }
    Ok(content)
}

/// For a call that moves this many bytes.
async fn retrying<T, F>(bytes: usize, call: impl Fn() -> F) -> Result<T, ExecutorError>
where
    F: Future<Output = Result<T, ExecutorError>>,
{
    let time = CALL_TIME + Duration::from_secs_f64(bytes as f64 / SLOWEST_TRANSFER);
    let mut failures = 0;
    loop {
        match timeout(time, call()).await.unwrap_or(Err(ExecutorError::Silent)) {
            Err(ExecutorError::Passing(_)) if failures < RETRIES => failures += 1,
            answer => return answer,
        }
        pause_after(failures).await;
    }
}

/// It doubles, and is spread out so that a build's calls do not come back in step.
pub async fn pause_after(failures: u32) {
    sleep(Duration::from_millis(fastrand::u64(5 << failures..10 << failures))).await;
}
