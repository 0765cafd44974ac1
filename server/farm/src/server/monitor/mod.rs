//! `/metrics` for Prometheus and `/` for people. Both only read, and both lie behind the guard.

mod chart;
mod metrics;
mod page;

use crate::server::activity::Activity;
use crate::server::tokens::Grant;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Extension, Router};
use std::sync::Arc;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const NOTHING_BUT_STYLE: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";

/// A replica at this moment.
#[derive(Clone, Debug, Default)]
pub struct Vitals {
    pub compiles: u64,
    pub queued: u64,
    pub busy_workers: u64,
    pub workers: u64,
    pub entries: u64,
    pub bytes: u64,
    pub max_bytes: u64,
    pub workstations: u64,
    pub bucket: Option<BucketVitals>,
}

#[derive(Clone, Debug, Default)]
pub struct BucketVitals {
    pub trouble: Option<String>,
    pub errors: u64,
    pub waiting: u64,
}

pub trait Monitored: Send + Sync + 'static {
    fn vitals(&self) -> Vitals;
    fn activity(&self) -> &Activity;
}

pub fn add_routes(router: Router, replica: Arc<impl Monitored>) -> Router {
    let measured = replica.clone();
    let metrics = move || async move {
        ([(CONTENT_TYPE, OPEN_METRICS)], metrics::render(measured.activity(), &measured.vitals()))
    };
    let page = move |Extension(grant): Extension<Grant>| async move {
        let headers = [
            (CONTENT_TYPE, "text/html; charset=utf-8"),
            (CONTENT_SECURITY_POLICY, NOTHING_BUT_STYLE),
            (CACHE_CONTROL, "no-store"),
        ];
        let page = page::render(&grant.namespace, replica.activity(), &replica.vitals());
        (headers, page.into_string()).into_response()
    };
    router.route("/metrics", get(metrics)).route("/", get(page))
}
