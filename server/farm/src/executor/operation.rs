//! Follows one action to its result, over as many connections as that takes.

use super::calls::{RETRIES, pause_after};
use super::error::{ExecutorError, check};
use crate::remote_api::api::execution_client::ExecutionClient;
use crate::remote_api::{Connection, api};
use bazel_remote_apis::google::longrunning::operations_client::OperationsClient;
use bazel_remote_apis::google::longrunning::{CancelOperationRequest, operation};
use prost::Message;
use std::time::Duration;
use tokio::time::timeout;

/// A service may send the output along.
const MAX_MESSAGE_BYTES: usize = 256 << 20;
const CANCEL_TIME: Duration = Duration::from_secs(5);

pub struct Operation<'a> {
    connection: &'a Connection,
    request: api::ExecuteRequest,
    /// Set while the service is at work on it.
    name: Option<String>,
    /// Since the service last told of it.
    broken_streams: u32,
}

impl<'a> Operation<'a> {
    pub fn new(connection: &'a Connection, action: api::Digest, output: &str) -> Self {
        let request = api::ExecuteRequest {
            instance_name: connection.instance.clone(),
            action_digest: Some(action),
            skip_cache_lookup: true,
            inline_output_files: vec![output.into()],
            ..Default::default()
        };
        Self { connection, request, name: None, broken_streams: 0 }
    }

    /// [`ExecutorError::Lost`] means that inputs are missing.
    pub async fn finish(&mut self) -> Result<api::ActionResult, ExecutorError> {
        let mut restarts = 0;
        loop {
            let is_reconnecting = self.name.is_some();
            let error = match self.follow().await {
                Ok(result) => return Ok(result),
                // The service has forgotten the operation, as after a restart.
                Err(error @ ExecutorError::Lost(_)) if is_reconnecting && self.name.is_some() => {
                    self.name = None;
                    error
                }
                Err(error @ ExecutorError::Passing(_)) => error,
                Err(error) => return Err(error),
            };
            let failures =
                if self.name.is_some() { &mut self.broken_streams } else { &mut restarts };
            *failures += 1;
            if *failures > RETRIES {
                return Err(error);
            }
            pause_after(*failures).await;
        }
    }

    async fn follow(&mut self) -> Result<api::ActionResult, ExecutorError> {
        let connection = self.connection;
        let mut client = ExecutionClient::new(connection.channel.clone())
            .max_decoding_message_size(MAX_MESSAGE_BYTES);
        let news = match self.name.clone() {
            None => client.execute(connection.request(self.request.clone())).await?,
            Some(name) => {
                client
                    .wait_execution(connection.request(api::WaitExecutionRequest { name }))
                    .await?
            }
        };
        let mut news = news.into_inner();
        while let Some(operation) = news.message().await? {
            self.broken_streams = 0;
            self.name = Some(operation.name).filter(|name| !name.is_empty() && !operation.done);
            if operation.done {
                return result_of(operation.result);
            }
        }
        Err(ExecutorError::Passing("the service has closed an operation's stream".into()))
    }

    /// Frees the worker. Not every service can.
    pub async fn cancel(self) {
        let Some(name) = self.name else { return };
        let mut client = OperationsClient::new(self.connection.channel.clone());
        let request = self.connection.request(CancelOperationRequest { name });
        drop(timeout(CANCEL_TIME, client.cancel_operation(request)).await);
    }
}

fn result_of(result: Option<operation::Result>) -> Result<api::ActionResult, ExecutorError> {
    let response = match result.ok_or(ExecutorError::Malformed)? {
        operation::Result::Response(response) => api::ExecuteResponse::decode(&response.value[..]),
        operation::Result::Error(status) => {
            return check(Some(status)).and(Err(ExecutorError::Malformed));
        }
    };
    let response = response.map_err(|_| ExecutorError::Malformed)?;
    check(response.status)?;
    response.result.ok_or(ExecutorError::Malformed)
}
