//! The plots of a report, as SVG.

use std::ops::Range;

use maud::{Markup, html};

use super::comparison::Comparison;
use super::curve::{Curve, Point};
use super::labels;
use super::summary::percent;
use crate::a2a::error::excerpt;

/// As narrow as a phone, so that no text has to shrink.
const WIDTH: f64 = 328.0;
const HEIGHT: f64 = 280.0;

/// The room for labels at the left and the bottom, and for marks at the other two sides.
const LABELS: f64 = 56.0;
const MARGIN: f64 = 24.0;

/// From zero to a round number.
#[derive(Clone, Copy)]
struct Axis<'a> {
    title: &'a str,
    step: f64,
    end: f64,
}

impl<'a> Axis<'a> {
    fn up_to(title: &'a str, values: impl Iterator<Item = f64>) -> Self {
        let most = values.fold(0.001, f64::max);
        let unit = 10f64.powf((most / 5.0).log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|factor| factor * unit);
        let step = steps.into_iter().find(|step| most / step <= 5.0).unwrap_or(10.0 * unit);
        Self { title, step, end: (most / step).ceil() * step }
    }

    fn ticks(self) -> impl Iterator<Item = (f64, String)> {
        let decimals = (-self.step.log10().floor()).max(0.0) as usize;
        let values =
            (0..=(self.end / self.step).round() as u32).map(move |at| f64::from(at) * self.step);
        values.map(move |value| (value, format!("{value:.decimals$}")))
    }
}

struct Frame<'a>(Axis<'a>, Axis<'a>);

impl Frame<'_> {
    fn x(&self, value: f64) -> f64 {
        (LABELS + value / self.0.end * (WIDTH - LABELS - MARGIN)).round()
    }

    fn y(&self, value: f64) -> f64 {
        (HEIGHT - LABELS - value / self.1.end * (HEIGHT - LABELS - MARGIN)).round()
    }

    /// The marks may reach up to `highest`, above the frame.
    fn around(&self, caption: &str, highest: f64, marks: Markup) -> Markup {
        let (left, right, bottom, top) =
            (self.x(0.0), self.x(self.0.end), self.y(0.0), self.y(self.1.end));
        figure(
            caption,
            highest.min(0.0)..HEIGHT,
            html! {
                @for (value, label) in self.0.ticks() {
                    line.grid x1=(self.x(value)) x2=(self.x(value)) y1=(top) y2=(bottom) {}
                    text x=(self.x(value)) y=(bottom + 18.0) text-anchor="middle" { (label) }
                }
                @for (value, label) in self.1.ticks() {
                    line.grid x1=(left) x2=(right) y1=(self.y(value)) y2=(self.y(value)) {}
                    text x=(left - 8.0) y=(self.y(value) + 4.0) text-anchor="end" { (label) }
                }
                text x=(left.midpoint(right)) y=(bottom + 40.0) text-anchor="middle" { (self.0.title) }
                text transform="rotate(-90)" x=(-top.midpoint(bottom)) y="14" text-anchor="middle" { (self.1.title) }
                (marks)
            },
        )
    }
}

fn figure(caption: &str, Range { start, end }: Range<f64>, content: Markup) -> Markup {
    html! {
        figure {
            figcaption { (caption) }
            svg viewBox={ "0 " (start) " " (WIDTH) " " (end - start) } role="img" aria-label=(caption) { (content) }
        }
    }
}

pub fn accuracy(comparison: &Comparison) -> Markup {
    const ROW: f64 = 62.0;
    let categories =
        comparison.categories.iter().map(|it| (&*it.category, it.accuracy_a, it.accuracy_b));
    let rows = Vec::from_iter(
        [("all tasks", comparison.accuracy_a, comparison.accuracy_b)].into_iter().chain(categories),
    );
    figure(
        "Accuracy",
        0.0..rows.len() as f64 * ROW,
        html! {
            @for (row, (name, a, b)) in rows.iter().enumerate() {
                @let top = row as f64 * ROW;
                text x="0" y=(top + 14.0) { (excerpt(name, 46)) }
                @for (side, share, y) in [("a", *a, top + 20.0), ("b", *b, top + 38.0)] {
                    @let length = (share * (WIDTH - 80.0)).round();
                    rect.(side) x="0" y=(y) width=(length.max(1.0)) height="15" {}
                    text x=(length + 6.0) y=(y + 12.0) { (side.to_uppercase()) " " (percent(share)) }
                }
            }
        },
    )
}

pub fn latencies(comparison: &Comparison) -> Markup {
    let axis = Axis::up_to("B, in seconds", comparison.latencies.iter().map(|(a, b)| a.max(*b)));
    let frame = Frame(axis, Axis { title: "A, in seconds", ..axis });
    frame.around("Each task's latency. Above the line, A was slower", 0.0, html! {
        line.level x1=(frame.x(0.0)) y1=(frame.y(0.0)) x2=(frame.x(axis.end)) y2=(frame.y(axis.end)) {}
        @for (a, b) in &comparison.latencies {
            circle.task cx=(frame.x(*b)) cy=(frame.y(*a)) r="4" {}
        }
    })
}

pub fn curve(Curve { points, .. }: &Curve) -> Markup {
    let latency = Axis::up_to(
        "Mean latency, in seconds",
        points.iter().map(|it| it.summary.mean_latency_s * 1.2),
    );
    let frame = Frame(latency, Axis { title: "Accuracy, in percent", step: 20.0, end: 100.0 });
    let place =
        |it: &Point| (frame.x(it.summary.mean_latency_s), frame.y(it.summary.accuracy * 100.0));
    let label = |point: &Point| match point.threshold {
        Some(threshold)
            if points.iter().filter(|it| it.threshold == point.threshold).count() == 1 =>
        {
            format!("θ {threshold}")
        }
        _ => labels::shortened(&point.summary.name),
    };
    let marks = Vec::from_iter(points.iter().map(|it| (place(it).0, place(it).1, label(it))));
    let places = labels::place(&marks, [LABELS, WIDTH, frame.y(0.0)]);
    let highest = places.iter().map(|it| it.y - 10.0).fold(0.0, f64::min);
    let swept = points.iter().filter(|it| it.threshold.is_some()).map(place);
    frame.around(
        "Accuracy against latency, with 95% intervals",
        highest,
        html! {
            polyline points=(Vec::from_iter(swept.map(|(x, y)| format!("{x},{y}"))).join(" ")) {}
            @for ((point, (x, y, _)), label) in points.iter().zip(&marks).zip(&places) {
                @let [low, high] = [point.ci_low, point.ci_high].map(|it| frame.y(it * 100.0));
                line.level x1=(x) x2=(x) y1=(low) y2=(high) {}
                line.leader x1=(x) x2=(label.x) y1=(y) y2=(label.y) {}
                circle.(if point.threshold.is_some() { "a" } else { "b" }) cx=(x) cy=(y) r="5" {}
            }
            @for ((_, _, text), label) in marks.iter().zip(&places) {
                text.label x=(label.x) y=(label.y + 4.0) text-anchor="middle" { (text) }
            }
        },
    )
}
