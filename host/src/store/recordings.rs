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
use crate::policy::Recording;

/// A page ends early once it holds this much.
const PAGE_BYTES: usize = 16 << 20;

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

impl Store {
    /// Up to `most` of those older than the request `before`.
    pub async fn recordings(
        &self,
        agent: Option<&str>,
        before: Option<&str>,
        most: u32,
    ) -> Result<Recordings> {
        self.decisions.flush().await;
        let (pool, mut page, mut bytes) =
            (self.database.reports().await?, Recordings::default(), 0);
        let sql = "SELECT request, agent, policy, recording, packed_recording FROM decisions
            WHERE request < $1 AND ($2 = '' OR agent = $2)
                AND (recording IS NOT NULL OR packed_recording IS NOT NULL)
            ORDER BY request DESC LIMIT $3";
        let query =
            sqlx::query_as::<_, (String, String, String, Option<String>, Option<Vec<u8>>)>(sql);
        let mut rows = query
            .bind(key(before.unwrap_or("z")))
            .bind(key(agent.unwrap_or("")))
            .bind(i64::from(most))
            .fetch(pool);
        while bytes < PAGE_BYTES
            && let Some((request_id, agent, policy, json, packed)) = rows.try_next().await?
        {
            let json =
                json.or_else(|| Dictionary::of_recording().unpack(&packed?)).unwrap_or_default();
            bytes += json.len();
            let recording = serde_json::from_str(&json).ok();
            page.recordings.extend(recording.map(|recording| Recorded {
                request_id,
                agent,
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
