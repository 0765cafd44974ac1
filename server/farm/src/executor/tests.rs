//! What the API's specification asks of a client, against a service that follows a script.

#![allow(clippy::unwrap_used)]

use super::error::ExecutorError;
use super::operation::Operation;
use super::service::Service;
use crate::remote_api::api::capabilities_server::{Capabilities, CapabilitiesServer};
use crate::remote_api::api::execution_server::{Execution, ExecutionServer};
use crate::remote_api::{Blob, api};
use bazel_remote_apis::google::longrunning::{self, operation};
use bazel_remote_apis::google::{protobuf, rpc};
use futures_util::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use prost::Message;
use shadercache_model::ExecutorAccess;
use std::sync::Arc;
use tokio_stream::wrappers::TcpListenerStream;
use tonic::{Code, Request, Response, Status};

type News = Result<longrunning::Operation, Status>;

#[derive(Default)]
struct Scripted {
    capabilities: api::ServerCapabilities,
    /// One for each call.
    streams: Mutex<Vec<Vec<News>>>,
    calls: Mutex<Vec<String>>,
}

impl Scripted {
    async fn serve(self) -> (Arc<Self>, Service) {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("grpc://{}/studio/main", listener.local_addr().unwrap());
        let scripted = Arc::new(self);
        let server = tonic::transport::Server::builder()
            .add_service(ExecutionServer::from_arc(scripted.clone()))
            .add_service(CapabilitiesServer::from_arc(scripted.clone()));
        tokio::spawn(server.serve_with_incoming(TcpListenerStream::new(listener)));
        (scripted, Service::new(&ExecutorAccess { url, ..Default::default() }))
    }

    fn next(&self, call: String) -> Result<Response<BoxStream<'static, News>>, Status> {
        self.calls.lock().push(call);
        // Otherwise an error would take the messages before it along.
        let later = |news| async move {
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
            news
        };
        Ok(Response::new(stream::iter(self.streams.lock().remove(0)).then(later).boxed()))
    }
}

#[tonic::async_trait]
impl Execution for Scripted {
    type ExecuteStream = BoxStream<'static, News>;
    type WaitExecutionStream = BoxStream<'static, News>;

    async fn execute(
        &self,
        call: Request<api::ExecuteRequest>,
    ) -> Result<Response<Self::ExecuteStream>, Status> {
        self.next(format!("execute in {}", call.get_ref().instance_name))
    }

    async fn wait_execution(
        &self,
        call: Request<api::WaitExecutionRequest>,
    ) -> Result<Response<Self::ExecuteStream>, Status> {
        self.next(format!("wait for {}", call.get_ref().name))
    }
}

#[tonic::async_trait]
impl Capabilities for Scripted {
    async fn get_capabilities(
        &self,
        _: Request<api::GetCapabilitiesRequest>,
    ) -> Result<Response<api::ServerCapabilities>, Status> {
        Ok(Response::new(self.capabilities.clone()))
    }
}

fn running(name: &str) -> News {
    Ok(longrunning::Operation { name: name.into(), ..Default::default() })
}

fn done(code: Code) -> News {
    let response = api::ExecuteResponse {
        status: Some(rpc::Status { code: code.into(), ..Default::default() }),
        result: Some(api::ActionResult::default()),
        ..Default::default()
    };
    let response = protobuf::Any { value: response.encode_to_vec(), ..Default::default() };
    let result = Some(operation::Result::Response(response));
    Ok(longrunning::Operation { name: "any".into(), done: true, result, ..Default::default() })
}

async fn follow(streams: Vec<Vec<News>>) -> (Result<(), ExecutorError>, Vec<String>) {
    let (scripted, service) =
        Scripted { streams: streams.into(), ..Default::default() }.serve().await;
    let mut operation = Operation::new(service.connection().unwrap(), Default::default(), "out");
    let outcome = operation.finish().await.map(drop);
    (outcome, scripted.calls.lock().clone())
}

const EXECUTE: &str = "execute in studio/main";

#[tokio::test]
async fn a_broken_stream_is_picked_up_and_a_forgotten_operation_is_started_again() {
    let (outcome, calls) = follow(vec![
        vec![running("a"), Err(Status::unavailable(""))],
        vec![running("a")],
        vec![Err(Status::not_found(""))],
        vec![running("b"), done(Code::Unavailable)],
        vec![done(Code::Ok)],
    ])
    .await;
    assert_eq!(outcome, Ok(()));
    assert_eq!(calls, [EXECUTE, "wait for a", "wait for a", EXECUTE, EXECUTE]);
}

#[tokio::test]
async fn only_what_may_pass_is_tried_again_and_not_for_ever() {
    let (outcome, calls) = follow(vec![vec![Err(Status::resource_exhausted(""))]; 9]).await;
    assert!(matches!(outcome, Err(ExecutorError::Passing(_))) && calls.len() == 4, "{calls:?}");
    let (outcome, calls) = follow(vec![vec![Err(Status::permission_denied(""))]]).await;
    assert!(matches!(outcome, Err(ExecutorError::Refused(_))) && calls.len() == 1);
    let (outcome, calls) = follow(vec![vec![running("a"), done(Code::FailedPrecondition)]]).await;
    assert!(matches!(outcome, Err(ExecutorError::Lost(_))) && calls.len() == 1);
}

#[tokio::test]
async fn a_service_is_held_to_its_capabilities() {
    use api::digest_function::Value::{Blake3, Sha256};
    for (exec_enabled, function, expected) in [
        (false, Sha256, ExecutorError::Incapable("execution")),
        (true, Blake3, ExecutorError::Incapable("SHA-256")),
        (true, Sha256, ExecutorError::TooLarge(11)),
    ] {
        let capabilities = api::ServerCapabilities {
            execution_capabilities: Some(api::ExecutionCapabilities {
                exec_enabled,
                digest_function: function.into(),
                ..Default::default()
            }),
            cache_capabilities: Some(api::CacheCapabilities {
                digest_functions: vec![function.into()],
                max_cas_blob_size_bytes: 10,
                ..Default::default()
            }),
            ..Default::default()
        };
        let (_, service) = Scripted { capabilities, ..Default::default() }.serve().await;
        let upload = async {
            let capabilities = service.capabilities().await?;
            super::calls::upload(service.connection()?, capabilities, &[Blob::new(vec![0; 11])])
                .await
        };
        assert_eq!(upload.await, Err(expected));
    }
}

#[tokio::test]
async fn settings_that_would_leak_or_cannot_work_are_refused() {
    // Only the settings are judged here; nothing connects.
    for (url, header, expected) in [
        ("grpc://service.invalid:1", "key=a-secret", ExecutorError::HeadersInTheClear),
        ("grpc://me:a-secret@127.0.0.1:1", "a=b", ExecutorError::Address),
        ("https://127.0.0.1:1", "a=b", ExecutorError::Address),
        ("127.0.0.1:1", "a=b", ExecutorError::Address),
        ("grpc://127.0.0.1:1", "a b=a-secret", ExecutorError::Header),
    ] {
        let access =
            ExecutorAccess { url: url.into(), headers: vec![header.into()], ..Default::default() };
        let service = Service::new(&access);
        assert_eq!(service.connection().err(), Some(expected));
        assert!(!format!("{:?}", service.status(false)).contains("a-secret"));
    }
}
