//! Bar charts over time, as inline SVG.

use maud::{Markup, html};
use std::time::Duration;

const LEFT: f64 = 62.0;
const WIDTH: f64 = 450.0;
const TOP: f64 = 10.0;
const HEIGHT: f64 = 140.0;

pub struct Chart<'a> {
    pub title: &'a str,
    /// Oldest first; `None` where nothing happened.
    pub values: Vec<Option<f64>>,
    /// The value at the top of the scale.
    pub top: f64,
    /// From the first bar until now.
    pub span: Duration,
    pub format: fn(f64) -> String,
}

impl Chart<'_> {
    pub fn render(&self) -> Markup {
        let step = WIDTH / self.values.len() as f64;
        let y = |value: f64| TOP + HEIGHT * (1.0 - value / self.top);
        let ago = |span| format!("{} ago", humantime::format_duration(span));
        let baseline = TOP + HEIGHT + 20.0;
        html! {
            section.chart {
                h2 { (self.title) }
                svg viewBox="0 0 520 176" role="img" aria-label=(self.title) {
                    @for value in [0.0, self.top / 2.0, self.top] {
                        line x1=(LEFT) x2=(LEFT + WIDTH) y1=(y(value)) y2=(y(value)) {}
                        text x=(LEFT - 8.0) y=(y(value) + 4.0) text-anchor="end" {
                            ((self.format)(value))
                        }
                    }
                    @for (column, value) in self.values.iter().enumerate() {
                        @if let &Some(value) = value {
                            // A sliver tells "zero" from "nothing happened".
                            @let height = (TOP + HEIGHT - y(value)).max(2.0);
                            rect x=(LEFT + column as f64 * step) y=(TOP + HEIGHT - height)
                                width=(step - 1.5) height=(height) {
                                title { ((self.format)(value)) }
                            }
                        }
                    }
                    text x=(LEFT) y=(baseline) { (ago(self.span)) }
                    text x=(LEFT + WIDTH / 2.0) y=(baseline) text-anchor="middle" {
                        (ago(self.span / 2))
                    }
                    text x=(LEFT + WIDTH) y=(baseline) text-anchor="end" { "now" }
                }
            }
        }
    }
}
