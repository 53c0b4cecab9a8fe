//! Recordings for replay, and the cards that they name.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use sqlx::AnyConnection;

use super::database::Result;
use super::{Store, key};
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
        let sql = "SELECT request, agent, policy, recording FROM decisions
            WHERE request < $1 AND ($2 = '' OR agent = $2) AND recording IS NOT NULL ORDER BY request DESC LIMIT $3";
        let query = sqlx::query_as::<_, (String, String, String, String)>(sql);
        let mut rows = query
            .bind(key(before.unwrap_or("z")))
            .bind(key(agent.unwrap_or("")))
            .bind(i64::from(most))
            .fetch(pool);
        while bytes < PAGE_BYTES
            && let Some((request_id, agent, policy, json)) = rows.try_next().await?
        {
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

/// `named` has each card with the id of a request that names it.
pub(super) async fn write_cards(
    connection: &mut AnyConnection,
    named: Vec<(&Card, &String)>,
) -> Result<()> {
    // In order of digest, so that two replicas cannot deadlock on the rows.
    let mut cards = BTreeMap::new();
    for (card, request) in named {
        let (_, last) = cards.entry(card.digest()).or_insert((card, request));
        *last = (*last).max(request);
    }
    for (digest, (card, last)) in cards {
        let sql = "UPDATE cards SET last_request = CASE WHEN last_request < $2 THEN $2 ELSE last_request END WHERE digest = $1";
        if sqlx::query(sql).bind(digest).bind(last).execute(&mut *connection).await?.rows_affected()
            == 0
        {
            let sql = "INSERT INTO cards (digest, last_request, card) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
            let query =
                sqlx::query(sql).bind(digest).bind(last).bind(serde_json::json!(card).to_string());
            query.execute(&mut *connection).await?;
        }
    }
    Ok(())
}
