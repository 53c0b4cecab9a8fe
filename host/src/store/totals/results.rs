//! Reads back what an experiment has recorded.

use super::latencies;
use super::ledger::{self, Kind, Prefix};
use crate::experiment::report::Report;
use crate::experiment::{Design, EXACT_TIMELINE_UNITS, Stops, Totals, Unit};
use crate::store::error::{Result, damaged};
use crate::store::handle::Store;

pub struct Phase {
    pub design: Design,
    /// When its first request was recorded, in microseconds since 1970.
    pub started: i64,
    unrecorded: u64,
}

impl Store {
    /// Of every experiment, newest first.
    pub async fn phases(&self) -> Result<Vec<Phase>> {
        let query =
            sqlx::query_as("SELECT design, started, unrecorded FROM phases ORDER BY started DESC");
        let rows: Vec<(String, i64, i64)> = query.fetch_all(self.database.reports().await?).await?;
        let phase = |(design, started, unrecorded): (String, i64, i64)| {
            let design = serde_json::from_str(&design).map_err(damaged("phase"))?;
            Ok(Phase { design, started, unrecorded: unrecorded as u64 })
        };
        rows.into_iter().map(phase).collect()
    }

    /// A phase's unrecorded requests: those that `phases` knows of, and those only this replica does.
    pub fn unrecorded(&self, design: &Design, phases: &[Phase]) -> u64 {
        let stored = phases
            .iter()
            .find(|it| (&it.design.name, &it.design.phase) == (&design.name, &design.phase));
        stored.map_or(0, |phase| phase.unrecorded) + self.committer.unreported_losses(design)
    }

    /// As they were last counted.
    pub async fn totals(&self, design: &Design) -> Result<Totals> {
        let name = Prefix::new(&design.name, &design.phase).name(Kind::Totals, &[]);
        let query = sqlx::query_scalar("SELECT value FROM totals WHERE name = $1").bind(&name[..]);
        let value: Option<Vec<u8>> = query.fetch_optional(self.database.reports().await?).await?;
        value.map_or_else(|| Ok(Totals::new(design)), |value| ledger::decode(&value))
    }

    /// Up to `most` of a phase's units, in the order of their names, from the one after `after`.
    pub async fn units(
        &self,
        design: &Design,
        after: &str,
        most: i64,
    ) -> Result<Vec<(String, Unit)>> {
        let prefix = Prefix::new(&design.name, &design.phase);
        let [_, end] = prefix.range(Kind::Unit, Kind::Unit);
        let query = sqlx::query_as(
            "SELECT name, value FROM totals WHERE name > $1 AND name < $2 ORDER BY name LIMIT $3",
        );
        let query =
            query.bind(prefix.name(Kind::Unit, &[after.as_bytes()]).to_vec()).bind(end).bind(most);
        let rows: Vec<(Vec<u8>, Vec<u8>)> = query.fetch_all(self.database.reports().await?).await?;
        rows.iter()
            .map(|(name, value)| Ok((ledger::key_in(name), ledger::decode(value)?)))
            .collect()
    }

    pub async fn report(
        &self,
        design: &Design,
        mut totals: Totals,
        stops: &Stops,
        unrecorded: u64,
    ) -> Result<Report> {
        if totals.units <= EXACT_TIMELINE_UNITS {
            let units = self.units(design, "", EXACT_TIMELINE_UNITS).await?;
            totals.draw_timeline(design, units.into_iter().map(|(_, unit)| unit).collect());
        }
        let (mut report, prefix) =
            (totals.report(design, stops, unrecorded), Prefix::new(&design.name, &design.phase));
        let mut connection = self.database.reports().await?.acquire().await?;
        for (arm, latency) in report
            .arms
            .iter_mut()
            .enumerate()
            .filter_map(|(index, it)| Some((index, it.latency.as_mut()?)))
        {
            for (percent, milliseconds) in [(50, &mut latency.p50_ms), (95, &mut latency.p95_ms)] {
                let Some(rank) = totals.percentile(arm, percent).filter(|it| it.low < it.high)
                else {
                    continue;
                };
                let found = latencies::find(&mut connection, prefix, arm, &rank).await?;
                *milliseconds = found as f64 / 1000.0;
            }
        }
        Ok(report)
    }
}
