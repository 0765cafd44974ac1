//! The status page. It has no script, and maud escapes every value.

use super::chart::Chart;
use super::format::{percent, seconds, size};
use super::replicas;
use crate::server::report::{History, KEPT_SECONDS, Report, SLOT_SECONDS, Tally, Vitals};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::cmp::Reverse;
use std::time::Duration;

const COLUMNS: u64 = 60;
const SPANS_IN_MINUTES: [u64; 4] = [10, 60, 6 * 60, 24 * 60];

pub fn render(namespace: &str, own: &Report, others: &[Report]) -> Markup {
    let all = Vec::from_iter([own].into_iter().chain(others));
    let running = Vec::from_iter(all.iter().copied().filter(|report| report.is_running()));
    let mut history = History::default();
    all.iter()
        .filter_map(|report| report.histories.get(namespace))
        .for_each(|it| history.merge(it));
    history.forget_old(own.written);
    let (span, columns) = timeline(&history, own.written / SLOT_SECONDS);
    let total = columns.iter().fold(Tally::default(), Tally::plus);
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="refresh" content="30";
                link rel="icon" href="data:,";
                title { "shadercache: " (namespace) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    h1 { "shadercache" }
                    p {
                        "Namespace " b { (namespace) } " on the whole farm · served by " b { (own.name) }
                    }
                }
                (tiles(&total, &own.vitals, &running))
                main {
                    (charts(span, &columns))
                    (replicas::states(own, &all))
                    (table("Toolchains", "No replica compiles.", &replicas::toolchains(&running)))
                    (table("Recent errors", "None in the last day.", &replicas::errors(namespace, &all)))
                    (slowest(&history))
                    (changed_files(&history))
                }
            }
        }
    }
}

/// The shortest span that shows the whole history up to the slot `now`, and its columns, oldest first.
fn timeline(history: &History, now: u64) -> (Duration, Vec<Tally>) {
    let oldest = history.slots.keys().next().map_or(0, |&first| now.saturating_sub(first));
    let mut spans = SPANS_IN_MINUTES.iter().map(|minutes| minutes * 60 / SLOT_SECONDS);
    let slots = spans.find(|&slots| slots > oldest).unwrap_or(KEPT_SECONDS / SLOT_SECONDS);
    let mut columns = vec![Tally::default(); COLUMNS as usize];
    for (slot, tally) in &history.slots {
        let age = now.saturating_sub(*slot) / (slots / COLUMNS);
        if let Some(column) = columns.get_mut(age as usize) {
            *column = column.plus(tally);
        }
    }
    columns.reverse();
    (Duration::from_secs(slots * SLOT_SECONDS), columns)
}

fn tiles(total: &Tally, own: &Vitals, running: &[&Report]) -> Markup {
    let tile = |name: &str, value: String, note: String| {
        html! { div { dt { (name) } dd { (value) } dd.note { (note) } } }
    };
    let sum = |figure: fn(&Vitals) -> u64| {
        running.iter().map(|report| figure(&report.vitals)).fold(0, u64::saturating_add)
    };
    let waiting = sum(|it| it.bucket.as_ref().map_or(0, |bucket| bucket.waiting));
    html! {
        dl {
            (tile(
                "Hit rate",
                total.hit_rate().map_or("–".into(), percent),
                format!("{} hits, {} misses", total.hits, total.misses),
            ))
            (tile(
                "Time saved",
                seconds(total.saved_seconds),
                format!("{} connected", sum(|it| it.workstations)),
            ))
            (tile("Queue", sum(|it| it.queued).to_string(), "compiles waiting".into()))
            (tile(
                "Workers",
                format!("{} of {}", sum(|it| it.busy_workers), sum(|it| it.workers)),
                format!("{} compiles", sum(|it| it.compiles)),
            ))
            (tile(
                "Stores",
                size(sum(|it| it.bytes)),
                format!("of {}, {} entries", size(sum(|it| it.max_bytes)), sum(|it| it.entries)),
            ))
            @if let Some(bucket) = &own.bucket {
                (tile(
                    "Object store",
                    if bucket.trouble.is_some() { "down" } else { "up" }.into(),
                    format!("{waiting} entries to send"),
                ))
            }
        }
        @if let Some(trouble) = own.bucket.as_ref().and_then(|bucket| bucket.trouble.as_ref()) {
            p.trouble role="alert" { (trouble) }
        }
    }
}

fn charts(span: Duration, columns: &[Tally]) -> Markup {
    let values = columns.iter().map(Tally::hit_rate).collect();
    let hit_rate = Chart { title: "Hit rate", values, top: 1.0, span, format: percent };
    let saved = |tally: &Tally| tally.hit_rate().map(|_| tally.saved_seconds);
    let values: Vec<_> = columns.iter().map(saved).collect();
    let top = values.iter().flatten().fold(1.0, |top, &value| value.ceil().max(top));
    let time_saved = Chart { title: "Time saved", values, top, span, format: seconds };
    html! { (hit_rate.render()) (time_saved.render()) }
}

fn slowest(history: &History) -> Markup {
    let longest = history.slowest.first().map_or(0.0, |slow| slow.micros as f64 / 1e6);
    let rows = history.slowest.iter().map(|slow| {
        let time = slow.micros as f64 / 1e6;
        let details = html! { small { (slow.producer) br; code { (slow.key) } } };
        row(html! { (slow.label) (details) }, time / longest, &seconds(time))
    });
    table("Slowest shaders", "Nothing has been compiled yet.", &rows.collect::<Vec<_>>())
}

fn changed_files(history: &History) -> Markup {
    let mut files = Vec::from_iter(history.changed_files.iter().map(|(file, it)| (file, it.count)));
    files.sort_by_key(|&(file, misses)| (Reverse(misses), file));
    let most = files.first().map_or(0.0, |&(_, misses)| misses as f64);
    let rows = (files.iter().take(10))
        .map(|&(file, misses)| row(html! { (file) }, misses as f64 / most, &misses.to_string()));
    let empty = "No changed header has caused a miss yet.";
    table("Headers that cause most misses", empty, &rows.collect::<Vec<_>>())
}

fn table(title: &str, empty: &str, rows: &[Markup]) -> Markup {
    html! {
        section {
            h2 { (title) }
            @if rows.is_empty() { p.note { (empty) } } @else { table { @for row in rows { (row) } } }
        }
    }
}

fn row(name: Markup, share: f64, figure: &str) -> Markup {
    html! {
        tr {
            th scope="row" { (name) }
            td.bar { div style=(format!("width:{:.0}%", share * 100.0)) {} }
            td { (figure) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_span_grows_with_the_history_and_loses_nothing_within_a_day() {
        let one = Tally { hits: 1.0, ..Tally::default() };
        for (uptime, minutes, hits) in
            [(5, 10, 1), (599, 10, 60), (600, 60, 61), (86_399, 1440, 8640), (90_000, 1440, 8640)]
        {
            let slots = (0..=uptime / SLOT_SECONDS).map(|slot| (slot, one)).collect();
            let history = History { slots, ..History::default() };
            let (span, columns) = timeline(&history, uptime / SLOT_SECONDS);
            let total = columns.iter().fold(Tally::default(), Tally::plus);
            assert_eq!((span.as_secs() / 60, total.hits), (minutes, f64::from(hits)));
            assert!(columns[59].hits > 0.0);
        }
    }
}
