//! A gRPC service that is built when it is first called.

use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use tonic::server::NamedService;
use tower::util::Oneshot;
use tower::{Service, ServiceExt};

#[derive(Clone)]
pub struct Lazy<S>(Arc<LazyLock<S>>);

impl<S> Lazy<S> {
    pub fn new(build: fn() -> S) -> Self {
        Self(Arc::new(LazyLock::new(build)))
    }
}

impl<S: NamedService> NamedService for Lazy<S> {
    const NAME: &'static str = S::NAME;
}

impl<R, S: Service<R> + Clone> Service<R> for Lazy<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = Oneshot<S, R>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: R) -> Self::Future {
        S::clone(&self.0).oneshot(request)
    }
}
