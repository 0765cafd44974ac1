//! The status page. It has no script, and maud escapes every value.

use super::Vitals;
use super::chart::Chart;
use crate::server::activity::{Activity, History, KEPT_SLOTS, SLOT_SECONDS, Tally};
use bytesize::ByteSize;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::cmp::Reverse;
use std::time::Duration;

const COLUMNS: u64 = 60;
const SPANS_IN_MINUTES: [u64; 4] = [10, 60, 6 * 60, 24 * 60];

pub fn render(namespace: &str, activity: &Activity, vitals: &Vitals) -> Markup {
    let history = activity.history(namespace);
    let uptime = activity.uptime();
    let (span, columns) = timeline(&history, uptime);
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
                        "Namespace " b { (namespace) } " on this replica · up "
                        (seconds(uptime.as_secs_f64())) " · release " (shadercache_model::RELEASE)
                    }
                }
                (tiles(&total, vitals))
                main { (charts(span, &columns)) (slowest(&history)) (changed_files(&history)) }
            }
        }
    }
}

/// The shortest span that shows the whole uptime, and its columns, oldest first.
fn timeline(history: &History, uptime: Duration) -> (Duration, Vec<Tally>) {
    let now = uptime.as_secs() / SLOT_SECONDS;
    let mut spans = SPANS_IN_MINUTES.iter().map(|minutes| minutes * 60 / SLOT_SECONDS);
    let slots = spans.find(|&slots| slots > now).unwrap_or(KEPT_SLOTS);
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

fn tiles(total: &Tally, vitals: &Vitals) -> Markup {
    let tile = |name: &str, value: String, note: String| {
        html! { div { dt { (name) } dd { (value) } dd.note { (note) } } }
    };
    let size = |bytes| ByteSize(bytes).display().iec().to_string();
    let Vitals { busy_workers, workers, compiles, entries, workstations, .. } = vitals;
    html! {
        dl {
            (tile(
                "Hit rate",
                total.hit_rate().map_or("–".into(), percent),
                format!("{} hits, {} misses", total.hits, total.misses),
            ))
            (tile("Time saved", seconds(total.saved_seconds), format!("{workstations} connected")))
            (tile("Queue", vitals.queued.to_string(), "compiles waiting".into()))
            (tile("Workers", format!("{busy_workers} of {workers}"), format!("{compiles} compiles")))
            (tile(
                "Store",
                size(vitals.bytes),
                format!("of {}, {entries} entries", size(vitals.max_bytes)),
            ))
            @if let Some(bucket) = &vitals.bucket {
                (tile(
                    "Object store",
                    if bucket.trouble.is_some() { "down" } else { "up" }.into(),
                    format!("{} entries to send", bucket.waiting),
                ))
            }
        }
        @if let Some(trouble) = vitals.bucket.as_ref().and_then(|bucket| bucket.trouble.as_ref()) {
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
    let longest = history.slowest.first().map_or(0.0, |slow| slow.time.as_secs_f64());
    let rows = history.slowest.iter().map(|slow| {
        let time = slow.time.as_secs_f64();
        let details = html! { small { (slow.producer) br; code { (slow.key.to_string()) } } };
        row(html! { (slow.label) (details) }, time / longest, &seconds(time))
    });
    table("Slowest shaders", "Nothing has been compiled yet.", &rows.collect::<Vec<_>>())
}

fn changed_files(history: &History) -> Markup {
    let mut files: Vec<_> = history.changed_files.iter().collect();
    files.sort_by_key(|&(file, misses)| (Reverse(misses), file));
    let most = files.first().map_or(0.0, |&(_, &misses)| misses as f64);
    let rows = (files.iter().take(10))
        .map(|&(file, &misses)| row(html! { (file) }, misses as f64 / most, &misses.to_string()));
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

fn percent(share: f64) -> String {
    // Rounding up would show a farm with misses as perfect.
    format!("{}%", (share * 100.0).floor())
}

fn seconds(seconds: f64) -> String {
    match seconds {
        0.0 => "0".into(),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        ..120.0 => format!("{seconds:.1} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_span_grows_with_the_uptime_and_loses_nothing_within_a_day() {
        let one = Tally { hits: 1.0, ..Tally::default() };
        for (uptime, minutes, hits) in
            [(5, 10, 1), (599, 10, 60), (600, 60, 61), (86_399, 1440, 8640), (90_000, 1440, 8640)]
        {
            let slots = (0..=uptime / SLOT_SECONDS).map(|slot| (slot, one)).collect();
            let history = History { slots, ..History::default() };
            let (span, columns) = timeline(&history, Duration::from_secs(uptime));
            let total = columns.iter().fold(Tally::default(), Tally::plus);
            assert_eq!((span.as_secs() / 60, total.hits), (minutes, f64::from(hits)));
            assert!(columns[59].hits > 0.0);
        }
    }
}
