//! Reads the decision log, newest first.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::database::Result;
use super::handle::Store;
use super::packing::Dictionary;

type Row = (String, String, Option<String>, String, Option<Vec<u8>>);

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
    /// Newest first, from the request `from` back, as they were written.
    pub async fn recent_decisions(
        &self,
        agent: Option<&str>,
        from: Option<&str>,
        most: u32,
    ) -> Result<Vec<Box<RawValue>>> {
        self.decisions.flush().await;
        let sql = "SELECT request, agent, policy, record, packed_record FROM decisions WHERE request <= $1 AND ($2 = '' OR agent = $2) ORDER BY request DESC LIMIT $3";
        // Request ids are hexadecimal, so all of them sort before "z".
        let query = sqlx::query_as(sql)
            .bind(super::values::key(from.unwrap_or("z")))
            .bind(super::values::key(agent.unwrap_or("")));
        let rows: Vec<Row> =
            query.bind(i64::from(most)).fetch_all(self.database.reports().await?).await?;
        let records =
            rows.into_iter().filter_map(|(request, agent, policy, record, packed)| match packed {
                Some(packed) => {
                    Dictionary::of_record(&request, &agent, policy.as_deref()).unpack(&packed)
                }
                None => Some(record),
            });
        Ok(records.filter_map(|record| RawValue::from_string(record).ok()).collect())
    }

    /// The pairs that decided most recently come first.
    pub async fn shadow_reports(&self) -> Result<Vec<ShadowReport>> {
        self.decisions.flush().await;
        let sql = "SELECT agent, policy, shadow, difference, COUNT(*), MAX(request) FROM decisions
            WHERE shadow IS NOT NULL GROUP BY agent, policy, shadow, difference ORDER BY 6 DESC";
        let groups: Vec<(String, String, String, Option<String>, i64, String)> =
            sqlx::query_as(sql).fetch_all(self.database.reports().await?).await?;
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
