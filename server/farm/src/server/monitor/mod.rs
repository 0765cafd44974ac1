//! `/metrics` for Prometheus and `/` for people, which lie behind the guard, and the two probes.

mod chart;
mod format;
mod metrics;
mod page;
mod replicas;

use super::replica::Replica;
use super::tokens::{Grant, Tokens};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::routing::get;
use axum::{Extension, Router};
use std::sync::Arc;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const NOTHING_BUT_STYLE: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";

pub fn add_pages(router: Router, replica: &Arc<Replica>, tokens: &Arc<Tokens>) -> Router {
    let (measured, shown, tokens) = (replica.clone(), replica.clone(), tokens.clone());
    let metrics = move |Extension(grant): Extension<Grant>| async move {
        let text = metrics::render(&grant, &measured.activity, &measured.vitals(), &tokens.all());
        ([(CONTENT_TYPE, OPEN_METRICS)], text)
    };
    let page = move |Extension(grant): Extension<Grant>| async move {
        let headers = [
            (CONTENT_TYPE, "text/html; charset=utf-8"),
            (CONTENT_SECURITY_POLICY, NOTHING_BUT_STYLE),
            (CACHE_CONTROL, "no-store"),
        ];
        let others = shown.roster.others().await;
        (headers, page::render(&grant.namespace, &shown.report(), &others).into_string())
    };
    router.route("/metrics", get(metrics)).route("/", get(page))
}

/// They need no token, and so answer with nothing but a status. The storage service does not count
/// for readiness, or its outage would take every replica out of use.
pub fn add_probes(router: Router, replica: &Replica, tokens: &Arc<Tokens>) -> Router {
    let (shutdown, tokens) = (replica.shutdown.clone(), tokens.clone());
    let ready = move || async move {
        let can_serve = !shutdown.has_begun() && !tokens.is_empty();
        if can_serve { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
    };
    router.route("/livez", get(async || StatusCode::OK)).route("/readyz", get(ready))
}
