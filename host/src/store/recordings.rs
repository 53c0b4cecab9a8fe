//! Recordings for replay, and the cards that they name.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::database::Result;
use super::handle::Store;
use super::packing::Dictionary;
use super::values::key;
use crate::a2a::card::Card;
use crate::config::{self, Stage};
use crate::policy::Recording;

/// A page ends early once it holds this much.
const PAGE_BYTES: usize = 16 << 20;

/// How many guarded messages one page looks through.
const MAX_SCANNED: i64 = 100_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Recordings {
    /// Newest first.
    pub recordings: Vec<Recorded>,
    /// By digest.
    pub cards: BTreeMap<String, Arc<Card>>,
}

#[derive(Serialize, Deserialize)]
pub struct Recorded {
    pub request_id: String,
    pub agent: String,
    pub policy: String,
    pub recording: Recording,
}

/// Which recordings are wanted. With a guard or a stage they are guards', and otherwise routing policies'.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordingFilter {
    agent: Option<String>,
    /// Only those older than this request.
    before: Option<String>,
    guard: Option<String>,
    stage: Option<Stage>,
    limit: Option<u32>,
}

impl RecordingFilter {
    fn is_about_guards(&self) -> bool {
        self.guard.is_some() || self.stage.is_some_and(|stage| !stage.is_route())
    }

    fn takes(&self, policy: &str, recording: &Recording) -> bool {
        self.guard.as_ref().is_none_or(|name| config::unpinned(policy).0 == name)
            && self.stage.is_none_or(|stage| stage == recording.stage)
    }
}

type Row = (String, String, Option<String>, Option<String>, Option<Vec<u8>>);

impl Store {
    /// Rewrites a decision's recordings as they would be without capture.
    pub(super) async fn drop_captured(&self, request: &str) -> Result<()> {
        let sql =
            "SELECT recording, packed_recording, packed_guards FROM decisions WHERE request = $1";
        let query = sqlx::query_as::<_, (Option<String>, Option<Vec<u8>>, Option<Vec<u8>>)>(sql);
        let row = query.bind(request).fetch_optional(self.database.reports().await?).await?;
        let ((json, packed, guards), dictionary) =
            (row.unwrap_or_default(), Dictionary::of_recording());
        let unpack = |packed: Option<Vec<u8>>| dictionary.unpack(&packed?);
        let mut routed: Option<Recording> =
            json.or(unpack(packed)).and_then(|json| serde_json::from_str(&json).ok());
        let mut guards: Option<Vec<(String, Recording)>> =
            unpack(guards).and_then(|json| serde_json::from_str(&json).ok());
        let all = routed.iter_mut().chain(guards.iter_mut().flatten().map(|(_, it)| it));
        let captured = Vec::from_iter(all.filter(|it| it.captured_bytes() > 0));
        if captured.is_empty() {
            return Ok(());
        }
        captured.into_iter().for_each(Recording::drop_content);
        let sql = "UPDATE decisions SET captured = 0, recording = NULL, packed_recording = $2, packed_guards = $3
            WHERE request = $1";
        let query = sqlx::query(sql).bind(request).bind(routed.map(|it| dictionary.pack(&it)));
        let query = query.bind(guards.map(|it| dictionary.pack(&it)));
        Ok(query.execute(self.database.writes().await?).await.map(drop)?)
    }

    /// A page never ends among one message's recordings.
    pub async fn recordings(&self, filter: &RecordingFilter) -> Result<Recordings> {
        self.decisions.flush().await;
        let (pool, mut page, mut bytes) =
            (self.database.reports().await?, Recordings::default(), 0);
        let most = filter.limit.unwrap_or(100).min(1000);
        // Only the packed text says which guards a row has, so any number of rows may be needed.
        let (sql, most_rows) = match filter.is_about_guards() {
            true => (
                "SELECT request, agent, policy, recording, packed_guards FROM decisions
                WHERE request < $1 AND ($2 = '' OR agent = $2) AND packed_guards IS NOT NULL
                ORDER BY request DESC LIMIT $3",
                MAX_SCANNED,
            ),
            false => (
                "SELECT request, agent, policy, recording, packed_recording FROM decisions
                WHERE request < $1 AND ($2 = '' OR agent = $2)
                    AND (recording IS NOT NULL OR packed_recording IS NOT NULL)
                ORDER BY request DESC LIMIT $3",
                i64::from(most),
            ),
        };
        let mut rows = sqlx::query_as::<_, Row>(sql)
            .bind(key(filter.before.as_deref().unwrap_or("z")))
            .bind(key(filter.agent.as_deref().unwrap_or("")))
            .bind(most_rows)
            .fetch(pool);
        while bytes < PAGE_BYTES
            && page.recordings.len() < most as usize
            && let Some((request_id, agent, policy, json, packed)) = rows.try_next().await?
        {
            let json =
                json.or_else(|| Dictionary::of_recording().unpack(&packed?)).unwrap_or_default();
            let mut recordings: Vec<(String, Recording)> = match filter.is_about_guards() {
                true => serde_json::from_str(&json).unwrap_or_default(),
                false => Vec::from_iter(policy.zip(serde_json::from_str(&json).ok())),
            };
            recordings.retain(|(policy, recording)| filter.takes(policy, recording));
            bytes += if recordings.is_empty() { 0 } else { json.len() };
            page.recordings.extend(recordings.into_iter().map(|(policy, recording)| Recorded {
                request_id: request_id.clone(),
                agent: agent.clone(),
                policy,
                recording,
            }));
        }
        drop(rows);
        for (_, digest) in page.recordings.iter().flat_map(|it| &it.recording.agents) {
            if !page.cards.contains_key(digest) {
                let query =
                    sqlx::query_scalar("SELECT card FROM cards WHERE digest = $1").bind(digest);
                let card: Option<String> = query.fetch_optional(pool).await?;
                page.cards.extend(
                    card.and_then(|json| Some((digest.clone(), serde_json::from_str(&json).ok()?))),
                );
            }
        }
        Ok(page)
    }
}
