//! Keeps once each card that recordings name.

use std::collections::HashMap;

use crate::a2a::card::Card;
use crate::store::database::Database;
use crate::store::error::Result;
use crate::store::values::{first_request_at, now};

/// A card is kept for the decisions of this many more milliseconds, so that it is seldom written.
const LEASE_MS: i64 = 60_000;

/// By digest, the time up to which this replica has had each card kept.
#[derive(Default)]
pub struct Leases(HashMap<String, i64>);

impl Leases {
    /// Each statement commits by itself, so that no replica holds a card's row while it does other work.
    pub async fn renew(&mut self, database: &Database, card: &Card) -> Result<()> {
        let now = now() / 1000;
        self.0.retain(|_, until| *until > now);
        if self.0.contains_key(card.digest()) {
            return Ok(());
        }
        let sql = "INSERT INTO cards (digest, last_request, card) VALUES ($1, $2, $3) ON CONFLICT (digest)
            DO UPDATE SET last_request = excluded.last_request WHERE cards.last_request < excluded.last_request";
        let query = sqlx::query(sql).bind(card.digest()).bind(first_request_at(now + LEASE_MS));
        query.bind(serde_json::json!(card).to_string()).execute(database.writes().await?).await?;
        self.0.insert(card.digest().into(), now + LEASE_MS);
        Ok(())
    }
}
