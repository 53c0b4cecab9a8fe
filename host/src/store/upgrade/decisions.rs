//! Moves the rows of the table `decisions` into the decision log.

use sqlx::Row;
use sqlx::any::AnyRow;

use super::packing::Dictionary;
use crate::store::database::Database;
use crate::store::error::{Result, with_timeout};
use crate::store::log::block::{Blocks, Record};
use crate::store::log::event::{DecisionRecord, Event, Recordings};
use crate::store::log::index::Tree;
use crate::store::log::tables::Sealed;
use crate::store::log::writer;
use crate::store::rows;

const PAGE: usize = 1024;

/// A page ends early once its recordings have this many bytes.
const PAGE_BYTES: i64 = 8 << 20;

impl Database {
    /// Returns once the rows are gone that were there. A replica of an earlier release may write more at any time.
    pub async fn upgrade_decisions(&self) -> Result<()> {
        loop {
            let _moving = self.old_decisions.lock().await;
            if !with_timeout(self.upgrade_page()).await? {
                return Ok(());
            }
        }
    }

    /// Says whether more may be left.
    async fn upgrade_page(&self) -> Result<bool> {
        let mut connection = self.reports().await?.acquire().await?;
        let sql = "SELECT request, CAST(COALESCE(LENGTH(recording), 0) + COALESCE(LENGTH(packed_recording), 0)
            + COALESCE(LENGTH(packed_guards), 0) AS BIGINT) FROM decisions ORDER BY request LIMIT $1";
        let sizes: Vec<(String, i64)> =
            sqlx::query_as(sql).bind(PAGE as i64).fetch_all(&mut *connection).await?;
        let (mut requests, mut total) = (Vec::new(), 0);
        for (request, bytes) in sizes {
            requests.extend((total < PAGE_BYTES).then_some(request));
            total += bytes;
        }
        if requests.is_empty() {
            return Ok(false);
        }
        let sql = "SELECT request, agent, policy, unit, record, packed_record, recording, packed_recording,
            packed_guards FROM decisions WHERE request";
        let (mut events, mut captures) = (Vec::new(), Vec::new());
        for row in rows::among(&mut connection, sql, &requests).await? {
            let request: &str = row.try_get(0)?;
            let Some(mut event) = event(&row)? else {
                tracing::warn!(
                    request,
                    "a decision of an earlier release is damaged, and is left out"
                );
                continue;
            };
            captures
                .extend(event.recordings.take_capture().map(|it| (event.decision.request_id, it)));
            events.push(event);
        }
        drop(connection);
        events.sort_by_key(|it| it.decision.request_id);
        let sealed = Sealed::new(Event::LOG, Blocks::of(&events));

        let mut transaction = self.begin().await?;
        let deleted =
            rows::delete_among(&mut transaction, "DELETE FROM decisions WHERE request", &requests);
        // Otherwise another replica has moved some of them meanwhile.
        let is_ours = deleted.await? == requests.len() as u64;
        if is_ours {
            writer::write_captures(&mut transaction, &captures).await?;
            let grown = sealed.write(&mut transaction).await?;
            transaction.commit().await?;
            for experiment in &grown {
                Tree { log: Event::LOG, experiment }.balance(self).await?;
            }
        }
        Ok(!is_ours || requests.len() == PAGE || total >= PAGE_BYTES)
    }
}

/// None if it is damaged. Format 1 has its JSON as text, and later ones have it packed.
fn event(row: &AnyRow) -> Result<Option<Event>> {
    let json = |text: Option<usize>, packed: usize, dictionary: Dictionary| {
        let unpacked =
            row.try_get::<Option<&[u8]>, _>(packed)?.and_then(|it| dictionary.unpack(it));
        let text = text.map(|column| row.try_get::<Option<String>, _>(column)).transpose()?;
        Result::Ok(unpacked.or(text.flatten()).unwrap_or_default())
    };
    let dictionary = Dictionary::of_record(row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
    let Ok(mut decision) = serde_json::from_str::<DecisionRecord>(&json(Some(4), 5, dictionary)?)
    else {
        return Ok(None);
    };
    decision.unit = decision.unit.or(row.try_get(3)?);
    let recordings = Recordings {
        routing: serde_json::from_str(&json(Some(6), 7, Dictionary::of_recording())?).ok(),
        guards: serde_json::from_str(&json(None, 8, Dictionary::of_recording())?)
            .unwrap_or_default(),
        is_captured: false,
    };
    Ok(Some(Event { decision, recordings }))
}
