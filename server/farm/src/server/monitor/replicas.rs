//! The parts of the status page that go by replica: their states, toolchains and errors.

use super::format::{ago, size, whole_seconds};
use crate::server::report::Report;
use maud::{Markup, html};
use std::cmp::Reverse;
use std::collections::BTreeMap;

const ERRORS_SHOWN: usize = 10;

pub fn states(own: &Report, all: &[&Report]) -> Markup {
    let mut listed = all.to_vec();
    // A replica that lost its disk comes back with its name and a new id.
    listed.sort_by_key(|report| (&report.name, report.id != own.id, Reverse(report.written)));
    listed.dedup_by(|later, first| later.name == first.name && !later.is_running());
    html! {
        section.wide {
            h2 { "Replicas" }
            table {
                tr.head {
                    th { "Name" }
                    @for name in ["State", "Release", "Connected", "Workers", "Queue", "Compiles", "Store"] {
                        td { (name) }
                    }
                }
                @for report in listed { (state(report, report.id == own.id)) }
            }
        }
    }
}

fn state(report: &Report, is_own: bool) -> Markup {
    let vitals = &report.vitals;
    html! {
        tr {
            th scope="row" { (report.name) @if is_own { span.note { " · this one" } } }
            @if report.is_running() {
                td { "up " (whole_seconds(report.uptime_seconds)) }
                td { (report.release) }
                td { (vitals.workstations) }
                td { (vitals.busy_workers) " of " (vitals.workers) }
                td { (vitals.queued) }
                td { (vitals.compiles) }
                td { (size(vitals.bytes)) }
            } @else {
                td.bad { (if report.has_stopped { "stopped " } else { "last heard " }) (ago(report.written)) }
                td { (report.release) }
                td colspan="5" {}
            }
        }
    }
}

/// A build that some replicas lack compiles remotely only for the keys that lead to the others.
pub fn toolchains(running: &[&Report]) -> Vec<Markup> {
    let mut holders = BTreeMap::<_, Vec<_>>::new();
    for report in running {
        for listed in &report.toolchains {
            holders.entry((&listed.name, &listed.digest)).or_default().push(report.name.as_str());
        }
    }
    let row = |((name, digest), names): (_, Vec<_>)| {
        html! {
            tr {
                th scope="row" { (name) small { (digest) } }
                @if names.len() >= running.len() {
                    td { "on every replica" }
                } @else {
                    td.bad.wraps { "only on " (names.join(", ")) }
                }
            }
        }
    };
    holders.into_iter().map(row).collect()
}

pub fn errors(namespace: &str, all: &[&Report]) -> Vec<Markup> {
    let mut errors = Vec::new();
    for report in all {
        for history in [namespace, ""].iter().filter_map(|&name| report.histories.get(name)) {
            errors.extend(history.errors.iter().map(|(text, seen)| (seen, text, &report.name)));
        }
    }
    errors.sort_by_key(|(seen, ..)| Reverse(seen.last));
    errors.truncate(ERRORS_SHOWN);
    Vec::from_iter(errors.into_iter().map(|(seen, text, replica)| {
        html! {
            tr {
                th scope="row" { (text) small { (replica) " · " (ago(seen.last)) } }
                td { (seen.count) "×" }
            }
        }
    }))
}
