//! Callers' webhooks, and the notifications that wait for them. All of it is encrypted.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::AnyConnection;

use super::database::Database;
use super::error::{Error, Result, damaged};
use super::values::now;
use super::webhook_chunks::Chunks;
use crate::a2a::ids::Ids;
use crate::a2a::protocol::Protocol;
use crate::a2a::push::Webhook;
use crate::a2a::task_state::TaskState;
use crate::policy::Caller;

/// What a notification counts as beside its body, so that a limit in bytes also bounds their number.
const ROW_BYTES: i64 = 1024;

/// In microseconds. A silent task is checked after as long as it has been silent so far, within these bounds.
const CHECK_PAUSES: [i64; 2] = [60_000_000, 900_000_000];

/// What the proxy must remember of the call that gave it a webhook.
#[derive(Clone, Serialize, Deserialize)]
pub struct Registration {
    pub webhook: Webhook,
    pub route: String,
    pub agent: String,
    pub caller: Option<Caller>,
    pub callers_protocol: Protocol,
    pub agents_protocol: Protocol,
    /// As the caller named them, and as the agent knows them. The first notification settles the agent's task.
    pub callers_ids: Ids,
    pub agents_ids: Ids,
    /// What records the task's owner, until the first notification has done so.
    pub ownership: Value,
    /// The task's state in the last notification.
    pub state: Option<TaskState>,
    /// The id of that notification's status message, which tells one question from the next.
    pub message: Option<String>,
    /// Whether the caller has got the ended task from the proxy, so that posts which come late add nothing.
    pub is_closed: bool,
}

pub struct Registered {
    pub registration: Registration,
    /// In JSON, as far as it is known, without its artifacts. Empty where that is not needed.
    pub task: String,
    pub chunks: Chunks,
    pub(super) version: i64,
}

/// The oldest notification for a webhook, which one replica has taken up.
pub struct Delivery {
    pub webhook: String,
    pub position: i64,
    pub at: i64,
    /// None if it was encrypted with another key.
    pub content: Option<(Registration, Vec<u8>)>,
    leased_until: i64,
}

impl Database {
    pub async fn add_webhook(&self, id: &str, registration: &Registration) -> Result<()> {
        let sql = "INSERT INTO webhooks (id, used, version, waiting_bytes, chunk_bytes, registration, task, check_at) VALUES ($1, $2, 0, 0, 0, $3, $4, $5)";
        let query = sqlx::query(sql).bind(id).bind(now());
        let query = query
            .bind(self.seal_registration(id, registration)?)
            .bind(self.secrets.seal(id, "task", "")?)
            .bind(now() + CHECK_PAUSES[0]);
        Ok(query.execute(self.writes().await?).await.map(drop)?)
    }

    /// None if there is none, or it was encrypted with another key.
    pub async fn webhook(&self, id: &str) -> Result<Option<Registered>> {
        let query = sqlx::query_as(
            "SELECT registration, task, version, chunk_bytes FROM webhooks WHERE id = $1",
        );
        let row = query.bind(id).fetch_optional(self.lookups().await?).await?;
        let Some((registration, task, version, bytes)) = row else { return Ok(None) };
        let opened =
            self.open_registration(id, registration)?.zip(self.secrets.open(id, "task", task)?);
        let Some((registration, task)) = opened else { return Ok(None) };
        Ok(Some(Registered {
            registration,
            task: String::from_utf8(task).map_err(damaged("webhook"))?,
            chunks: Chunks::of(bytes),
            version,
        }))
    }

    /// Without the task. None if there is none, or it was encrypted with another key.
    pub async fn registration(&self, id: &str) -> Result<Option<Registration>> {
        let query = sqlx::query_scalar("SELECT registration FROM webhooks WHERE id = $1").bind(id);
        let sealed = query.fetch_optional(self.lookups().await?).await?;
        sealed.map_or(Ok(None), |it| self.open_registration(id, it))
    }

    /// Makes every open task's check due, since posts may have been lost.
    pub async fn hasten_checks(&self) -> Result<()> {
        let query = sqlx::query("UPDATE webhooks SET check_at = $1 WHERE check_at > $1");
        Ok(query.bind(now()).execute(self.writes().await?).await.map(drop)?)
    }

    /// Takes up webhooks whose tasks are to be checked, and sets the time of their next check.
    pub async fn take_checks(&self, most: usize) -> Result<Vec<String>> {
        let sql = "UPDATE webhooks SET check_at = $1 + CASE WHEN $1 - used < $2 THEN $2 WHEN $1 - used > $3 THEN $3 ELSE $1 - used END
            WHERE check_at <= $1 AND id IN (SELECT id FROM webhooks WHERE check_at <= $1 ORDER BY check_at LIMIT $4) RETURNING id";
        let query = sqlx::query_scalar(sql).bind(now()).bind(CHECK_PAUSES[0]).bind(CHECK_PAUSES[1]);
        Ok(query.bind(most as i64).fetch_all(self.writes().await?).await?)
    }

    /// Saves the webhook with these `bodies` at the end of its queue. That keeps at `most` this many bytes beside
    /// them, and gives the number that made way. None if another notification has come since it was read.
    pub async fn enqueue(
        &self,
        id: &str,
        webhook: &Registered,
        bodies: &[String],
        most: u64,
    ) -> Result<Option<u64>> {
        let (registration, task) = (
            self.seal_registration(id, &webhook.registration)?,
            self.secrets.seal(id, "task", &webhook.task)?,
        );
        let sealed = bodies
            .iter()
            .map(|it| self.secrets.seal(id, "notification", it))
            .collect::<Result<Vec<_>>>()?;
        let size = |body: &Vec<u8>| body.len() as i64 + ROW_BYTES;
        let sql = "UPDATE webhooks SET version = version + $1, waiting_bytes = waiting_bytes + $2, used = $3,
            send_at = CASE WHEN $2 > 0 THEN COALESCE(send_at, $3) ELSE send_at END, registration = $4, task = $5,
            check_at = NULLIF($8, 0), chunk_bytes = $9 WHERE id = $6 AND version = $7 RETURNING waiting_bytes";
        let added = sealed.iter().map(size).sum::<i64>();
        let query = sqlx::query_scalar::<_, i64>(sql)
            .bind(sealed.len().max(webhook.chunks.new.len()).max(1) as i64)
            .bind(added)
            .bind(now());
        let query = query.bind(registration).bind(task).bind(id).bind(webhook.version);
        let has_ended = webhook.registration.state.is_some_and(TaskState::is_terminal);
        let query = query.bind(if has_ended { 0 } else { now() + CHECK_PAUSES[0] });
        let query = query.bind(webhook.chunks.bytes() as i64);
        let mut transaction = self.begin().await?;
        let Some(mut waiting) = query.fetch_optional(&mut *transaction).await? else {
            return Ok(None);
        };
        self.save_chunks(&mut transaction, id, &webhook.chunks, webhook.version).await?;
        let mut dropped = 0;
        while (waiting - added) as u64 > most {
            (waiting, dropped) =
                (waiting - remove_oldest(&mut transaction, id).await?, dropped + 1);
        }
        for (position, body) in (webhook.version..).zip(sealed) {
            let sql = "INSERT INTO notifications (webhook, position, at, bytes, body) VALUES ($1, $2, $3, $4, $5)";
            let query =
                sqlx::query(sql).bind(id).bind(position).bind(now()).bind(size(&body)).bind(body);
            query.execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        Ok(Some(dropped))
    }

    /// Drops the oldest notifications of the longest queues until at `most` this many bytes wait, so that one
    /// dead webhook does not stop the others. Gives the route of each.
    pub async fn shorten_queues(&self, most: u64) -> Result<Vec<String>> {
        let sql = "UPDATE webhooks SET used = used WHERE id =
            (SELECT id FROM webhooks WHERE send_at IS NOT NULL ORDER BY waiting_bytes DESC LIMIT 1) AND waiting_bytes > 0 RETURNING id, registration";
        let (mut waiting, mut routes) = (self.waiting_bytes().await?, Vec::new());
        while waiting > most {
            let mut transaction = self.begin().await?;
            let longest = sqlx::query_as::<_, (String, Vec<u8>)>(sql);
            let Some((id, registration)) = longest.fetch_all(&mut *transaction).await?.pop() else {
                break;
            };
            waiting = waiting.saturating_sub(remove_oldest(&mut transaction, &id).await? as u64);
            transaction.commit().await?;
            routes.extend(self.open_registration(&id, registration)?.map(|it| it.route));
        }
        Ok(routes)
    }

    /// The bytes that wait for all webhooks.
    pub async fn waiting_bytes(&self) -> Result<u64> {
        let sql = "SELECT CAST(COALESCE(SUM(waiting_bytes), 0) AS BIGINT) FROM webhooks WHERE send_at IS NOT NULL";
        Ok(sqlx::query_scalar::<_, i64>(sql).fetch_one(self.lookups().await?).await? as u64)
    }

    /// The webhooks whose turn has come, the longest waiting first.
    pub async fn due_webhooks(&self, most: usize) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            "SELECT id FROM webhooks WHERE send_at <= $1 ORDER BY send_at LIMIT $2",
        );
        Ok(query.bind(now()).bind(most as i64).fetch_all(self.lookups().await?).await?)
    }

    /// Keeps other replicas from the webhook `until` then. None if one has come first, or nothing waits.
    pub async fn take_up(&self, id: &str, until: i64) -> Result<Option<Delivery>> {
        let sql = "UPDATE webhooks SET send_at = $1 WHERE id = $2 AND send_at <= $3 RETURNING registration";
        let query = sqlx::query_scalar(sql).bind(until).bind(id).bind(now());
        let Some(registration) = query.fetch_all(self.writes().await?).await?.pop() else {
            return Ok(None);
        };
        let sql = "SELECT position, at, body FROM notifications WHERE webhook = $1 ORDER BY position LIMIT 1";
        let Some((position, at, body)) =
            sqlx::query_as(sql).bind(id).fetch_optional(self.lookups().await?).await?
        else {
            return self.end_turn(id, until, None, now()).await.map(|()| None);
        };
        let content = self.open_registration(id, registration)?.zip(self.secrets.open(
            id,
            "notification",
            body,
        )?);
        Ok(Some(Delivery { webhook: id.into(), position, at, content, leased_until: until }))
    }

    /// Removes the notification, unless it is to be sent `again` at that time.
    pub async fn settle(&self, delivery: &Delivery, again: Option<i64>) -> Result<()> {
        let done = again.is_none().then_some(delivery.position);
        self.end_turn(&delivery.webhook, delivery.leased_until, done, again.unwrap_or_else(now))
            .await
    }

    async fn end_turn(
        &self,
        id: &str,
        leased_until: i64,
        done: Option<i64>,
        next_at: i64,
    ) -> Result<()> {
        let mut transaction = self.begin().await?;
        // The first statement locks the row, so that the last one sees what has been added.
        let sql = "UPDATE webhooks SET send_at = CASE WHEN send_at = $1 THEN $2 ELSE send_at END WHERE id = $3";
        sqlx::query(sql)
            .bind(leased_until)
            .bind(next_at)
            .bind(id)
            .execute(&mut *transaction)
            .await?;
        if let Some(position) = done {
            remove(&mut transaction, id, position).await?;
        }
        let sql = "UPDATE webhooks SET send_at = NULL WHERE id = $1 AND waiting_bytes = 0";
        sqlx::query(sql).bind(id).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// One for which notifications wait stays until they have been sent or given up.
    pub(super) async fn expire_webhooks(&self, cutoff: i64) -> Result<()> {
        let old = "DELETE FROM webhooks WHERE send_at IS NULL AND id IN (SELECT id FROM webhooks WHERE used < $1 AND send_at IS NULL LIMIT 256)";
        self.delete_all(old, &[cutoff]).await
    }

    fn seal_registration(&self, id: &str, registration: &Registration) -> Result<Vec<u8>> {
        self.secrets.seal(
            id,
            "registration",
            &serde_json::to_string(registration).expect("it is plain data"),
        )
    }

    fn open_registration(&self, id: &str, sealed: Vec<u8>) -> Result<Option<Registration>> {
        let json = self.secrets.open(id, "registration", sealed)?;
        json.map(|it| serde_json::from_slice(&it))
            .transpose()
            .map_err::<Error, _>(damaged("webhook"))
    }
}

async fn remove_oldest(connection: &mut AnyConnection, id: &str) -> Result<i64> {
    let oldest = sqlx::query_scalar("SELECT MIN(position) FROM notifications WHERE webhook = $1");
    let oldest = oldest.bind(id).fetch_one(&mut *connection).await?;
    remove(connection, id, oldest).await
}

/// Gives the bytes that it took, which are none if it was gone.
async fn remove(connection: &mut AnyConnection, id: &str, position: i64) -> Result<i64> {
    let sql = "DELETE FROM notifications WHERE webhook = $1 AND position = $2 RETURNING bytes";
    let bytes = sqlx::query_scalar(sql)
        .bind(id)
        .bind(position)
        .fetch_optional(&mut *connection)
        .await?
        .unwrap_or(0i64);
    let query = sqlx::query("UPDATE webhooks SET waiting_bytes = waiting_bytes - $1 WHERE id = $2");
    query.bind(bytes).bind(id).execute(connection).await?;
    Ok(bytes)
}
