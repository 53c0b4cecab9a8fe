//! Counts where shadows agree with live policies in the decision log.

use serde::{Deserialize, Serialize};
use sqlx::AssertSqlSafe;

use super::database::Result;
use super::handle::Store;
use super::rows::places;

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
        let among = if agents.is_empty() {
            String::new()
        } else {
            format!("AND agent IN ({})", places(1, agents.len()))
        };
        let query = sqlx::query_as(AssertSqlSafe(format!(
            "SELECT agent, policy, shadow, difference, COUNT(*), MAX(request) FROM decisions
            WHERE shadow IS NOT NULL {among} GROUP BY agent, policy, shadow, difference ORDER BY 6 DESC"
        )));
        let groups: Vec<(String, String, String, Option<String>, i64, String)> = agents
            .iter()
            .fold(query, |query, it| query.bind(it))
            .fetch_all(self.database.reports().await?)
            .await?;
        let mut reports: Vec<ShadowReport> = Vec::new();
        for (agent, live, shadow, difference, messages, latest_request_id) in groups {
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
                    report.differences.push(Difference { what, messages, latest_request_id });
                }
            }
        }
        reports.iter_mut().for_each(|report| report.differences.sort_by_key(|it| -it.messages));
        Ok(reports)
    }
}
