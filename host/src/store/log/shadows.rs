//! Counts where shadows agree with live policies in the decision log.

use std::cmp::Reverse;

use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::block::{Record, Tallies};
use super::event::Event;
use crate::store::error::{Result, damaged};
use crate::store::handle::Store;

/// How one shadow compares with one live policy.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ShadowReport {
    pub agent: String,
    pub live: String,
    pub shadow: String,
    pub agreed: i64,
    pub disagreed: i64,
    pub skipped: i64,
    pub differences: Vec<Difference>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Difference {
    pub what: String,
    pub messages: i64,
    pub latest_request_id: String,
}

impl Store {
    /// Of these agents or, with none, of all. The pairs that decided most recently come first.
    pub async fn shadow_reports(&self, agents: &[String]) -> Result<Vec<ShadowReport>> {
        self.decisions.flush().await;
        self.database.upgrade_decisions().await?;
        // One statement, so that it sees no block both open and sealed.
        let sql = "SELECT tallies FROM blocks WHERE log = $1 AND tallies IS NOT NULL
            UNION ALL SELECT tallies FROM open_blocks WHERE log = $1 AND tallies IS NOT NULL";
        let query = sqlx::query_scalar::<_, String>(sql).bind(Event::LOG);
        let (mut rows, mut all) = (query.fetch(self.database.reports().await?), Tallies::new());
        while let Some(json) = rows.try_next().await? {
            let tallies: Tallies = serde_json::from_str(&json).map_err(damaged("block"))?;
            for (name, (count, request)) in tallies {
                let (total, latest) = all.entry(name).or_insert((0, request));
                (*total, *latest) = (*total + count, request.max(*latest));
            }
        }
        let mut all = Vec::from_iter(all);
        all.sort_by_key(|(_, (_, latest))| Reverse(*latest));

        let mut reports: Vec<ShadowReport> = Vec::new();
        for (name, (messages, latest)) in all {
            let (agent, live, shadow, difference): (String, String, String, Option<String>) =
                serde_json::from_str(&name).map_err(damaged("block"))?;
            if !agents.is_empty() && !agents.contains(&agent) {
                continue;
            }
            let known = reports
                .iter()
                .position(|it| (&it.agent, &it.live, &it.shadow) == (&agent, &live, &shadow));
            let report = match known {
                Some(index) => &mut reports[index],
                None => reports.push_mut(ShadowReport {
                    agent,
                    live,
                    shadow,
                    ..ShadowReport::default()
                }),
            };
            match difference {
                None => report.skipped = messages,
                Some(what) if what.is_empty() => report.agreed = messages,
                Some(what) => {
                    report.disagreed += messages;
                    let latest_request_id = latest.to_string();
                    report.differences.push(Difference { what, messages, latest_request_id });
                }
            }
        }
        reports.iter_mut().for_each(|report| report.differences.sort_by_key(|it| -it.messages));
        Ok(reports)
    }
}
