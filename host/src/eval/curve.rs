//! Accuracy against latency, for several results on the same tasks.

use anyhow::Result;
use serde::Serialize;

use super::comparison::Pairing;
use super::outcome::Results;
use super::stats;
use super::summary::{Grid, Summary, percent, seconds};
use crate::experiment::report::figure;

#[derive(Serialize)]
pub struct Curve {
    /// Those of a sweep come last, by their thresholds.
    pub points: Vec<Point>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Point {
    #[serde(flatten)]
    pub summary: Summary,
    pub threshold: Option<f64>,
    /// The accuracy's 95% interval.
    pub ci_low: f64,
    pub ci_high: f64,
    pub native_share: Option<f64>,
}

impl Curve {
    pub fn new(mut all: Vec<Results>, pairing: Pairing) -> Result<Self> {
        let warnings = pairing.align(&mut all)?;
        Results::tell_apart(&mut all);
        let mut points = Vec::from_iter(all.iter().map(|results| {
            let summary = Summary::of(&results.name, &results.outcomes);
            let (ci_low, ci_high) = stats::wilson(summary.correct, summary.tasks);
            let (threshold, native_share) =
                (results.outcomes[0].details.threshold, summary.native_share());
            Point { summary, threshold, ci_low, ci_high, native_share }
        }));
        let key = |point: &Point| point.threshold.unwrap_or(f64::NEG_INFINITY);
        points.sort_by(|a, b| key(a).total_cmp(&key(b)));
        Ok(Self { points, warnings })
    }

    pub fn grid(&self) -> Grid {
        let header = [
            "Policy",
            "Tasks",
            "Accuracy",
            "95% interval",
            "Mean latency",
            "Media native",
            "Errors",
        ];
        let row = |point: &Point| {
            let Point { summary, ci_low, ci_high, native_share, .. } = point;
            vec![
                summary.name.clone(),
                summary.tasks.to_string(),
                percent(summary.accuracy),
                format!("{} to {}", percent(*ci_low), percent(*ci_high)),
                seconds(summary.mean_latency_s),
                native_share.map_or("-".into(), percent),
                summary.errors.to_string(),
            ]
        };
        let mut grid = Grid {
            header: header.map(String::from).into(),
            rows: self.points.iter().map(row).collect(),
        };
        if self.points.iter().any(|it| it.summary.mean_cost.is_some()) {
            grid.header.insert(4, "Mean cost".into());
            for (row, point) in grid.rows.iter_mut().zip(&self.points) {
                row.insert(4, point.summary.mean_cost.map_or("-".into(), figure));
            }
        }
        grid
    }
}
