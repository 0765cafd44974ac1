//! The metrics. Those without labels are sums over all namespaces. A token is shown the labelled
//! series only of the namespaces that it may see.

use crate::server::activity::{Activity, Count, Counts};
use crate::server::report::Vitals;
use crate::server::tokens::{Grant, Listed};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use shadercache_proto::micros;
use std::sync::atomic::AtomicU64;

type Labels = Vec<(&'static str, String)>;

pub fn render(grant: &Grant, activity: &Activity, vitals: &Vitals, tokens: &[Listed]) -> String {
    let (totals, counts) = (&activity.totals, activity.counts());
    let sum = |is_it: fn(&Count) -> bool| {
        let series = counts.iter().filter(|((_, count), _)| is_it(count));
        series.map(|(_, &value)| value).fold(0, u64::saturating_add)
    };
    let bucket = vitals.bucket.clone().unwrap_or_default();
    let mut registry = Registry::with_prefix("shadercache");
    for (name, help, value) in [
        ("hits", "Requests that the farm served", sum(|it| matches!(it, Count::Hit { .. }))),
        (
            "misses",
            "Requests that the farm had no result for",
            sum(|it| matches!(it, Count::Miss { .. })),
        ),
        ("compiles", "Requests for which this replica ran a compiler", vitals.compiles),
        ("uploads", "Entries that workstations sent", totals.uploads.get()),
        ("source_bytes", "Source received for remote compiles", totals.source_bytes.get()),
        ("unforeseen", "Round trips for paths that were not offered", totals.unforeseen.get()),
        ("object_store_reads", "Results read from the object store", totals.bucket_reads.get()),
        ("object_store_errors", "Failed calls to the object store", bucket.errors),
    ] {
        registry.register(name, help, ConstCounter::new(value));
    }
    let mut gauges = vec![
        ("queued_compiles", "Compiles that wait for a worker", vitals.queued),
        ("busy_workers", "Compiles that run now", vitals.busy_workers),
        ("workers", "Compiles that can run at once", vitals.workers),
        ("workstations", "Daemons connected to this replica", vitals.workstations),
        ("store_entries", "Entries on this replica's disk", vitals.entries),
        ("store_bytes", "Disk use of this replica's store", vitals.bytes),
        ("store_max_bytes", "Size cap of this replica's store", vitals.max_bytes),
    ];
    if vitals.bucket.is_some() {
        gauges.extend([
            (
                "object_store_up",
                "Whether the object store answers",
                bucket.trouble.is_none().into(),
            ),
            ("object_store_backlog", "Entries not yet in the object store", bucket.waiting),
        ]);
    }
    for (name, help, value) in gauges {
        registry.register(name, help, ConstGauge::new(value));
    }
    let saved = sum(|it| matches!(it, Count::SavedMicros { .. })) as f64 / 1e6;
    registry.register("saved_seconds", "Compile time of the hits", ConstCounter::new(saved));
    registry.register("lookup_seconds", "Time to answer a lookup", totals.lookup_seconds.clone());
    register_counts(&mut registry, grant, &counts);
    register_expiries(&mut registry, grant, tokens);

    let mut text = String::new();
    // Writing to a string cannot fail.
    let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
    text
}

fn register_counts(registry: &mut Registry, grant: &Grant, counts: &Counts) {
    let [requests, calls, refusals, purges] = [
        ("requests", "Hits and misses"),
        ("calls", "Calls on the TCP port that have ended"),
        ("refusals", "Calls that were refused for their token, role, size or share"),
        ("purges", "Purges that this replica was asked for"),
    ]
    .map(|(name, help)| {
        let family = Family::<Labels, Counter>::default();
        registry.register(name, help, family.clone());
        family
    });
    let saved = Family::<Labels, Counter<f64, AtomicU64>>::default();
    registry.register("request_saved_seconds", "Compile time of the hits", saved.clone());
    for ((namespace, count), &value) in counts.iter().filter(|it| grant.sees_metrics_of(&it.0.0)) {
        let (family, more) = match count {
            Count::Hit { compiler } => {
                (&requests, vec![("compiler", *compiler), ("outcome", "hit")])
            }
            Count::Miss { compiler } => {
                (&requests, vec![("compiler", *compiler), ("outcome", "miss")])
            }
            Count::Call { call, outcome } => (&calls, vec![("call", *call), ("outcome", outcome)]),
            Count::Refusal { reason } => (&refusals, vec![("reason", *reason)]),
            Count::Purge { target } => (&purges, vec![("target", *target)]),
            Count::SavedMicros { compiler } => {
                let labels = labels(namespace, &[("compiler", compiler)]);
                saved.get_or_create(&labels).inc_by(value as f64 / 1e6);
                continue;
            }
        };
        family.get_or_create(&labels(namespace, &more)).inc_by(value);
    }
}

/// Of tokens with one name the last to expire counts, as it replaces the others.
fn register_expiries(registry: &mut Registry, grant: &Grant, tokens: &[Listed]) {
    let family = Family::<Labels, Gauge>::default();
    for listed in tokens.iter().filter(|it| grant.sees_metrics_of(&it.grant.namespace)) {
        if let Some(expires) = listed.expires {
            let labels = labels(&listed.grant.namespace, &[("token", &listed.grant.name)]);
            let gauge = family.get_or_create(&labels);
            gauge.set(gauge.get().max((micros(expires) / 1_000_000) as i64));
        }
    }
    registry.register("token_expiry_timestamp_seconds", "When a token expires", family);
}

/// The library writes values as they are, and a namespace may hold any character but a space.
fn labels(namespace: &str, more: &[(&'static str, &str)]) -> Labels {
    let escaped = |value: &str| value.replace('\\', "\\\\").replace('"', "\\\"");
    let all = [("namespace", namespace)].into_iter().chain(more.iter().copied());
    all.map(|(name, value)| (name, escaped(value))).collect()
}
