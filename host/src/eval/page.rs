//! Reports as pages that stand alone: no scripts, and nothing loaded from elsewhere.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::comparison::Comparison;
use super::curve::Curve;
use super::plot;
use super::summary::Grid;

pub fn comparison(comparison: &Comparison) -> String {
    let title = format!("{} against {}", comparison.a.name, comparison.b.name);
    page(
        &title,
        &comparison.warnings,
        html! {
            @for finding in comparison.findings() { p { (finding) } }
            (table(&comparison.overall()))
            .plots { (plot::accuracy(comparison)) (plot::latencies(comparison)) }
            (table(&comparison.by_category()))
            @for (side, name) in [('a', &comparison.a.name), ('b', &comparison.b.name)] {
                @let ids = Vec::from_iter(comparison.discordant.iter().filter(|it| it.right == side).map(|it| &*it.id));
                @if !ids.is_empty() { p { strong { "Right only under " (name) ": " } (ids.join(", ")) } }
            }
        },
    )
}

pub fn curve(curve: &Curve) -> String {
    page(
        "Accuracy against latency",
        &curve.warnings,
        html! { (plot::curve(curve)) (table(&curve.grid())) },
    )
}

fn page(title: &str, warnings: &[String], content: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (title) }
                @for warning in warnings { p.warning { (warning) } }
                (content)
            }
        }
    };
    page.into_string()
}

fn table(Grid { header, rows }: &Grid) -> Markup {
    html! {
        .table tabindex="0" {
            table {
                tr { @for cell in header { th { (cell) } } }
                @for row in rows { tr { @for cell in row { td { (cell) } } } }
            }
        }
    }
}
