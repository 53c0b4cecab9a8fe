//! Feedback: a metric's value for the latest request that has some id.

use sqlx::AnyConnection;

use super::entry::{Binding, Id};
use crate::store::database::Database;
use crate::store::error::{Result, with_timeout};
use crate::store::values::{key, now};

/// How many values one request may have, since all are read whenever one changes.
pub const MAX_FEEDBACK: i64 = 512;

#[derive(Debug, Clone)]
pub struct Feedback {
    pub about: (Id, String),
    /// Unless it is empty, only this caller's requests count.
    pub caller: String,
    pub metric: String,
    pub value: f64,
}

/// Feedback, with the request that it counts for in each experiment.
pub struct Rating {
    pub feedback: Feedback,
    pub requests: Vec<Binding>,
    /// A request for which it is kept outside any experiment, for estimates.
    pub drawn: Option<String>,
}

impl Database {
    pub async fn rating(&self, feedback: &Feedback) -> Result<Rating> {
        let (kind, id) = (feedback.about.0, key(&feedback.about.1));
        let requests = with_timeout(async {
            let _turn = self.feedback_lookups.acquire().await;
            self.latest_requests(kind, &id, &feedback.caller).await
        });
        Ok(Rating { requests: requests.await?, feedback: feedback.clone(), drawn: None })
    }
}

impl Rating {
    /// Gives the number of requests for which it counts.
    pub async fn write(&self, connection: &mut AnyConnection) -> Result<u64> {
        let sql = "INSERT INTO feedback (experiment, phase, subject, metric, request, value, at)
            SELECT $1, $2, $3, $4, $5, $6, $7
            WHERE (SELECT COUNT(*) FROM feedback WHERE request = $5 AND (subject <> $3 OR metric <> $4)) < $8
            ON CONFLICT (experiment, phase, subject, metric)
            DO UPDATE SET request = excluded.request, value = excluded.value, at = excluded.at";
        let Feedback { about: (kind, id), caller, metric, value } = &self.feedback;
        let (subject, mut count) =
            (serde_json::json!([kind.column(), key(id), caller]).to_string(), 0);
        let requests =
            self.requests.iter().map(|it| (&*it.experiment, &*it.phase, it.id.to_string()));
        for (experiment, phase, id) in requests.chain(self.drawn.clone().map(|it| ("", "", it))) {
            let query = sqlx::query(sql).bind(experiment).bind(phase).bind(&subject).bind(metric);
            let query = query.bind(id).bind(*value).bind(now()).bind(MAX_FEEDBACK);
            count += query.execute(&mut *connection).await?.rows_affected();
        }
        Ok(count)
    }
}
