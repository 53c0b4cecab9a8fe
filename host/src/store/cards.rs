//! Keeps once each card that recordings name.

use std::collections::BTreeMap;

use sqlx::AnyConnection;

use super::database::Result;
use crate::a2a::card::Card;

/// `named` has each card with the id of a request that names it.
pub(super) async fn write(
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
