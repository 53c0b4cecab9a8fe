//! An experiment's units as CSV or JSON lines, a page at a time.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{Problem, Query};
use super::experiments::Phases;
use crate::experiment::{Design, Unit};
use crate::gateway::Gateway;
use crate::store;

const PAGE: i64 = 1000;

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Csv,
    Jsonl,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wanted {
    #[serde(default)]
    format: Format,
    phase: Option<String>,
}

struct Table {
    format: Format,
    segments: BTreeSet<String>,
    /// With the names of all the columns, in order.
    header: Vec<String>,
    /// Each with the index that each metric's column has in its totals.
    phases: Vec<(Design, Vec<Option<usize>>)>,
}

/// A failure part of the way through cuts the connection, so that no part passes for the whole.
pub async fn export(
    State(gateway): State<Arc<Gateway>>,
    Path(name): Path<String>,
    Query(Wanted { format, phase }): Query<Wanted>,
) -> Result<Response, Problem> {
    let phases = Phases::read(&gateway, &name).await?;
    let designs = match &phase {
        Some(phase) => vec![phases.named(phase)?.clone()],
        None => phases.designs.into_iter().rev().collect(),
    };
    let table = Arc::new(Table::new(&gateway, designs, format).await?);
    let header = (format == Format::Csv).then(|| Ok(csv(table.header.iter().map(|it| json!(it)))));
    let pages = stream::try_unfold((0, String::new()), move |(phase, after)| {
        let (gateway, table) = (gateway.clone(), table.clone());
        async move {
            let Some((design, metrics)) = table.phases.get(phase) else { return Ok(None) };
            let mut units = gateway.store.units(design, &after, PAGE).await?;
            let page = String::from_iter(
                units.iter().map(|(name, unit)| table.line(name, unit, design, metrics)),
            );
            let next = units.pop().map_or((phase + 1, String::new()), |(last, _)| (phase, last));
            Ok::<_, store::Error>(Some((page, next)))
        }
    });
    let (media_type, extension) = match format {
        Format::Csv => ("text/csv; charset=utf-8", "csv"),
        Format::Jsonl => ("application/x-ndjson", "jsonl"),
    };
    let headers = [
        (CONTENT_TYPE, media_type.into()),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"{name}.{extension}\"")),
    ];
    Ok((headers, Body::from_stream(stream::iter(header).chain(pages))).into_response())
}

impl Table {
    async fn new(
        gateway: &Gateway,
        designs: Vec<Design>,
        format: Format,
    ) -> Result<Self, store::Error> {
        let (mut segments, mut metrics, mut counted) =
            (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for design in &designs {
            let totals = gateway.store.totals(design).await?;
            segments.extend(
                design
                    .segments
                    .iter()
                    .map(ToString::to_string)
                    .chain(totals.segment_keys().map(String::from)),
            );
            metrics.extend(
                totals.metrics().chain(design.goals().map(|goal| goal.metric)).map(String::from),
            );
            counted.push(Vec::from_iter(totals.metrics().map(String::from)));
        }
        let mut header = Vec::from_iter(
            ["unit", "arm", "phase"].map(String::from).into_iter().chain(segments.clone()),
        );
        for metric in &metrics {
            // Feedback may name a metric as another column is named.
            let mut name = metric.clone();
            while header.contains(&name) || (name != *metric && metrics.contains(&name)) {
                name.insert_str(0, "metric:");
            }
            header.push(name);
        }
        let indexes = |own: &Vec<String>| {
            metrics.iter().map(|metric| own.iter().position(|it| it == metric)).collect()
        };
        Ok(Self {
            format,
            segments,
            header,
            phases: designs.into_iter().zip(counted.iter().map(indexes)).collect(),
        })
    }

    fn line(&self, name: &str, unit: &Unit, design: &Design, metrics: &[Option<usize>]) -> String {
        let cells =
            [name, &design.arms[unit.arm].name, &design.phase].map(|it| json!(it)).into_iter();
        let cells =
            cells.chain(self.segments.iter().map(|key| json!(unit.segments.get(key.as_str()))));
        let cells =
            cells.chain(metrics.iter().map(|index| json!(index.and_then(|it| unit.value(it)))));
        match self.format {
            Format::Csv => csv(cells),
            Format::Jsonl => format!("{}\n", Value::from_iter(self.header.iter().zip(cells))),
        }
    }
}

/// Text is always quoted, so that a spreadsheet that splits at semicolons starts no cell within it.
fn csv(cells: impl Iterator<Item = Value>) -> String {
    let cell = |value: Value| match value {
        Value::Null => String::new(),
        Value::String(text) => {
            let is_formula = text.starts_with(['\t', '\r', '\n'])
                || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
            let text = text.replace('"', "\"\"").replace('\0', "\u{fffd}");
            format!("\"{}{text}\"", if is_formula { "'" } else { "" })
        }
        number => number.to_string(),
    };
    Vec::from_iter(cells.map(cell)).join(",") + "\n"
}
