//! The chunks of artifacts that agents have posted to webhooks, each in a row of its own.

use sha2::{Digest, Sha256};
use sqlx::AnyConnection;

use super::database::Database;
use super::error::{Result, damaged};
use crate::a2a::task_view::Scope;

/// Those of a webhook's chunks that a notification replaces.
#[derive(Default)]
pub struct Chunks {
    /// By the artifact's id, what is to be saved in place of those that were taken.
    pub new: Vec<(String, String)>,
    scope: Scope,
    /// They are used again, so that artifacts keep their order.
    positions: Vec<i64>,
    /// Of those that were not taken.
    other_bytes: u64,
}

impl Chunks {
    pub(super) fn of(bytes: i64) -> Self {
        Self { other_bytes: bytes as u64, ..Self::default() }
    }

    /// Of all the webhook's chunks.
    pub fn bytes(&self) -> u64 {
        self.other_bytes + self.new.iter().map(|(_, body)| body.len() as u64).sum::<u64>()
    }
}

impl Database {
    /// The chunks in a `scope`, in order. Saving the webhook deletes them.
    pub async fn take_chunks(
        &self,
        id: &str,
        chunks: &mut Chunks,
        scope: Scope,
    ) -> Result<Vec<String>> {
        let query = match &scope {
            Scope::None => return Ok(Vec::new()),
            Scope::All => {
                sqlx::query_as("SELECT position, body FROM webhook_chunks WHERE webhook = $1")
                    .bind(id)
            }
            Scope::Artifact(artifact) => {
                let sql = "SELECT position, body FROM webhook_chunks WHERE webhook = $1 AND artifact = $2";
                sqlx::query_as(sql).bind(id).bind(hash(id, artifact))
            }
        };
        let mut rows: Vec<(i64, Vec<u8>)> = query.fetch_all(self.lookups().await?).await?;
        rows.sort_unstable_by_key(|it| it.0);
        chunks.scope = scope;
        let opened = rows.into_iter().map(|(position, body)| {
            let body = self.secrets.open(id, "chunk", body)?.unwrap_or_default();
            chunks.positions.push(position);
            chunks.other_bytes = chunks.other_bytes.saturating_sub(body.len() as u64);
            String::from_utf8(body).map_err(damaged("webhook"))
        });
        opened.collect()
    }

    pub(super) async fn save_chunks(
        &self,
        connection: &mut AnyConnection,
        id: &str,
        chunks: &Chunks,
        next_position: i64,
    ) -> Result<()> {
        let delete = match &chunks.scope {
            Scope::None => None,
            Scope::All => {
                Some(sqlx::query("DELETE FROM webhook_chunks WHERE webhook = $1").bind(id))
            }
            Scope::Artifact(artifact) => {
                let sql = "DELETE FROM webhook_chunks WHERE webhook = $1 AND artifact = $2";
                Some(sqlx::query(sql).bind(id).bind(hash(id, artifact)))
            }
        };
        if let Some(delete) = delete {
            delete.execute(&mut *connection).await?;
        }
        let positions = chunks.positions.iter().copied().chain(next_position..);
        for ((artifact, body), position) in chunks.new.iter().zip(positions) {
            let sql = "INSERT INTO webhook_chunks (webhook, position, artifact, body) VALUES ($1, $2, $3, $4)";
            let query = sqlx::query(sql).bind(id).bind(position).bind(hash(id, artifact));
            query.bind(self.secrets.seal(id, "chunk", body)?).execute(&mut *connection).await?;
        }
        Ok(())
    }
}

fn hash(webhook: &str, artifact: &str) -> String {
    hex::encode(&Sha256::new().chain_update(webhook).chain_update(artifact).finalize()[..16])
}
