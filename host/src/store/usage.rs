//! What each caller, agent and arm has cost. It is summed in whole billionths, and outlasts the decision log.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use sqlx::{AnyConnection, AssertSqlSafe};

use super::database::Database;
use super::error::{Result, with_timeout};
use super::health::Status;
use super::rows;
use super::values::now;

const BILLION: i128 = 1_000_000_000;

/// All in seconds. Every time zone's day starts on a quarter of an hour.
const QUARTER: i64 = 900;
const MERGED_AFTER: i64 = 3600;
const KEPT_FOR: i64 = 5 * 366 * 86_400;

/// Of the sums that wait for the store, each about 500 bytes at most. From the first number on they are
/// kept by the quarter of an hour, and from the second on, further callers are [`OTHERS`].
const MANY_SUMS: usize = 8192;
const MAX_SUMS: usize = 65_536;
const OTHERS: &str = "(others)";

/// An amount of money, in billionths.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Money(pub i128);

impl Money {
    pub fn of(amount: f64) -> Self {
        Self((amount.min(1e12) * BILLION as f64).round() as i128)
    }

    pub fn amount(self) -> f64 {
        self.0 as f64 / BILLION as f64
    }
}

/// Whose cost it is. What a message lacks is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Account {
    pub caller: String,
    /// The agent or the group that was called.
    pub agent: String,
    /// As `EXPERIMENT/ARM`.
    pub arm: String,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum By {
    #[default]
    Caller,
    Agent,
    Arm,
}

/// By time and account, the messages and their cost.
type Sums = BTreeMap<(i64, Account), (i64, i128)>;

#[derive(Default)]
pub struct UsageLog {
    waiting: Mutex<Sums>,
    /// The batch that is being written, with its id. One that fails is written again as it is, so it counts once.
    batch: tokio::sync::Mutex<(i64, Sums)>,
}

impl UsageLog {
    pub fn add(&self, account: &Account, messages: i64, cost: Money) {
        let (mut waiting, at) = (self.waiting(), now() / 1_000_000);
        let at = if waiting.len() < MANY_SUMS { at } else { at - at % QUARTER };
        let mut key = (at, account.clone());
        if waiting.len() >= MAX_SUMS && !waiting.contains_key(&key) {
            key.1.caller = OTHERS.into();
            if !waiting.contains_key(&key) {
                tracing::error!(
                    "too much usage waits for the store; more callers count as {OTHERS}"
                );
            }
        }
        add(&mut waiting, key, (messages, cost.0));
    }

    pub fn is_written(&self) -> bool {
        self.waiting().is_empty() && self.batch.try_lock().is_ok_and(|it| it.1.is_empty())
    }

    fn waiting(&self) -> MutexGuard<'_, Sums> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn add(sums: &mut Sums, key: (i64, Account), (messages, cost): (i64, i128)) {
    let sum = sums.entry(key).or_default();
    *sum = (sum.0 + messages, sum.1 + cost);
}

impl UsageLog {
    /// Writes all that has been added so far.
    pub async fn write(&self, database: &Database) -> Result<()> {
        let mut batch = self.batch.lock().await;
        let mut is_last = false;
        while !is_last {
            is_last = batch.1.is_empty();
            if is_last {
                *batch = (rand::random_range(1..i64::MAX), std::mem::take(&mut self.waiting()));
            }
            if !batch.1.is_empty() {
                let written = with_timeout(async {
                    let mut connection = database.writes().await?.acquire().await?;
                    insert(&mut connection, batch.0, &batch.1, "DO NOTHING").await
                });
                database.health.observe(written.await, Status::ReadOnly)?;
                batch.1.clear();
            }
        }
        Ok(())
    }
}

impl Database {
    /// Each key's messages and cost, the dearest first. The times are in seconds, and `until` is left out.
    pub async fn usage(&self, by: By, since: i64, until: i64) -> Result<Vec<(String, i64, Money)>> {
        let column = ["caller", "agent", "arm"][by as usize];
        let sql = format!(
            "SELECT {column}, CAST(SUM(messages) AS BIGINT), CAST(SUM(whole) AS BIGINT), CAST(SUM(billionths) AS BIGINT)
             FROM usage WHERE at >= $1 AND at < $2 GROUP BY {column}"
        );
        let query = sqlx::query_as::<_, (String, i64, i64, i64)>(AssertSqlSafe(sql));
        let rows = query.bind(since).bind(until).fetch_all(self.reports().await?).await?;
        let mut usage = Vec::from_iter(
            rows.into_iter()
                .map(|(key, messages, whole, rest)| (key, messages, money(whole, rest))),
        );
        usage.sort_by(|a, b| (b.2.0, &a.0).cmp(&(a.2.0, &b.0)));
        Ok(usage)
    }

    /// Merges old rows, and deletes the oldest. Of two replicas, only the one that has deleted a row adds it.
    pub(super) async fn merge_usage(&self) -> Result<()> {
        let today = now() / 1_000_000;
        let take = "DELETE FROM usage WHERE batch <> 0 AND at IN (
                SELECT at FROM usage WHERE batch <> 0 AND at < $1 ORDER BY at LIMIT 256
            ) RETURNING at, caller, agent, arm, messages, whole, billionths";
        let update = "(at, batch, caller, agent, arm) DO UPDATE SET messages = usage.messages + excluded.messages,
            whole = usage.whole + excluded.whole, billionths = usage.billionths + excluded.billionths";
        let any = "SELECT at FROM usage WHERE batch <> 0 AND at < $1 LIMIT 1";
        let (cutoff, pool) = (today - MERGED_AFTER, self.reports().await?);
        while sqlx::query(any).bind(cutoff).fetch_optional(pool).await?.is_some() {
            let (mut transaction, mut sums) = (self.begin().await?, Sums::new());
            let query = sqlx::query_as::<_, (i64, String, String, String, i64, i64, i64)>(take);
            for (at, caller, agent, arm, messages, whole, rest) in
                query.bind(cutoff).fetch_all(&mut *transaction).await?
            {
                let key = (at - at % QUARTER, Account { caller, agent, arm });
                add(&mut sums, key, (messages, money(whole, rest).0));
            }
            insert(&mut transaction, 0, &sums, update).await?;
            transaction.commit().await?;
        }
        let expire = "DELETE FROM usage WHERE at IN (SELECT at FROM usage WHERE at < $1 LIMIT 256)";
        self.delete_all(expire, &[today - KEPT_FOR]).await
    }
}

fn money(whole: i64, billionths: i64) -> Money {
    Money(i128::from(whole) * BILLION + i128::from(billionths))
}

async fn insert(
    connection: &mut AnyConnection,
    batch: i64,
    sums: &Sums,
    on_conflict: &'static str,
) -> Result<()> {
    let into = "usage (at, batch, caller, agent, arm, messages, whole, billionths)";
    rows::insert(connection, into, on_conflict, &Vec::from_iter(sums), |query, (key, sum)| {
        let ((at, Account { caller, agent, arm }), (messages, cost)) = (key, sum);
        let query = query.bind(*at).bind(batch).bind(caller).bind(agent).bind(arm).bind(*messages);
        query.bind((cost / BILLION) as i64).bind((cost % BILLION) as i64)
    })
    .await
}
