//! The metrics. They are sums over all namespaces and hold no names, as any token may read them.

use super::Vitals;
use crate::server::activity::Activity;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

pub fn render(activity: &Activity, vitals: &Vitals) -> String {
    let totals = &activity.totals;
    let bucket = vitals.bucket.clone().unwrap_or_default();
    let mut registry = Registry::with_prefix("shadercache");
    for (name, help, value) in [
        ("hits", "Requests that the farm served", totals.hits.get()),
        ("misses", "Requests that the farm had no result for", totals.misses.get()),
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
    registry.register("saved_seconds", "Compile time of the hits", totals.saved_seconds.clone());
    registry.register("lookup_seconds", "Time to answer a lookup", totals.lookup_seconds.clone());

    let mut text = String::new();
    // Writing to a string cannot fail.
    let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
    text
}
