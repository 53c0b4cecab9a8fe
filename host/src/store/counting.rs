//! Brings experiments' totals up to date with the requests whose rows have changed.
//!
//! A writer only notes which those are. Any replica may then count them: it reads with no lock, and its
//! result stands unless another's has landed meanwhile. Counting a request twice changes nothing.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AnyPool, Row};

use super::backfill::Page;
use super::database::{Database, Error, Result, promptly};
use super::ledger::{Kind, Ledger, Prefix, encode};
use super::rows;
use crate::experiment::{Design, Enrolment, Outcome, Request, Totals, Unit};

/// About this many are counted in one transaction, which messages in an experiment wait for.
const BATCH: usize = 400;

/// Notes, in the transaction that changes them, that these requests are to be counted.
pub(super) async fn note(connection: &mut AnyConnection, requests: &[String]) -> Result<()> {
    for requests in requests.chunks(BATCH) {
        let query = sqlx::query("INSERT INTO changes (id, requests) VALUES ($1, $2)");
        query
            .bind(uuid::Uuid::now_v7().to_string())
            .bind(requests.join(" "))
            .execute(&mut *connection)
            .await?;
    }
    Ok(())
}

impl Database {
    /// Returns once the totals count all that was committed before the call.
    pub async fn count_changes(&self) -> Result<()> {
        let pool = self.reports().await?;
        let newest = sqlx::query_scalar("SELECT id FROM changes ORDER BY id DESC LIMIT 1");
        let newest: Option<String> =
            promptly(async { Ok(newest.fetch_optional(pool).await?) }).await?;
        loop {
            let _turn = self.counting.lock().await;
            if !promptly(self.count_batch(pool, newest.as_deref().unwrap_or_default())).await? {
                return Ok(());
            }
        }
    }

    /// Says whether there was anything to count.
    async fn count_batch(&self, pool: &AnyPool, newest: &str) -> Result<bool> {
        let read_version =
            || sqlx::query_scalar::<_, i64>("SELECT version FROM totals_version").fetch_one(pool);
        let version = read_version().await?;
        let backfill = self.next_backfill("bindings").await?;
        let (changes, mut requests) = match &backfill {
            Some(Page { requests, .. }) => (Vec::new(), requests.clone()),
            None => oldest_changes(pool, newest).await?,
        };
        if backfill.is_none() && changes.is_empty() {
            return Ok(false);
        }
        requests.sort();
        requests.dedup();
        let batch = Batch::read(pool, &requests).await?;
        // Rows from before and after another replica's count would not fit together.
        if read_version().await? != version {
            return Ok(true);
        }
        let ledger = batch.count()?;

        let mut transaction = self.writes().await?.begin().await?;
        let raise =
            sqlx::query("UPDATE totals_version SET version = version + 1 WHERE version = $1");
        if raise.bind(version).execute(&mut *transaction).await?.rows_affected() == 1 {
            ledger.write(&mut transaction).await?;
            rows::among(&mut transaction, "DELETE FROM changes WHERE id", &changes).await?;
            if let Some(page) = backfill {
                page.finish(&mut transaction).await?;
            }
        }
        Ok(transaction.commit().await.map(|()| true)?)
    }
}

/// Their ids, and their requests.
async fn oldest_changes(pool: &AnyPool, newest: &str) -> Result<(Vec<String>, Vec<String>)> {
    let query =
        sqlx::query_as("SELECT id, requests FROM changes WHERE id <= $1 ORDER BY id LIMIT 128");
    let (mut ids, mut requests) = (Vec::new(), Vec::new());
    for (id, listed) in query.bind(newest).fetch_all(pool).await? as Vec<(String, String)> {
        if requests.len() < BATCH {
            ids.push(id);
            requests.extend(listed.split(' ').map(String::from));
        }
    }
    Ok((ids, requests))
}

/// A request's rows as they are now.
struct Rows {
    id: String,
    prefix: Prefix,
    unit: String,
    /// The name of its task's row.
    task: Option<Vec<u8>>,
    request: Request,
    feedback: Vec<Feedback>,
}

struct Feedback {
    name: Vec<u8>,
    metric: String,
    value: f64,
    at: i64,
}

/// A piece of feedback as it was last counted: its unit, and its value's bits.
type CountedFeedback = Option<(String, u64)>;

#[derive(Default)]
struct Batch {
    requests: Vec<Rows>,
    /// Each with the time of its experiment's latest resume.
    phases: HashMap<Prefix, (Design, i64)>,
    ledger: Ledger,
}

impl Batch {
    async fn read(pool: &AnyPool, ids: &[String]) -> Result<Self> {
        let (mut batch, mut connection) = (Self::default(), pool.acquire().await?);
        // No join, so that each plan is a look-up by key whatever the database believes of the tables' sizes.
        let sql = "SELECT request, failed, abandoned, used_fallback, state, latency_us, transcoding_us, \
            bytes_received, bytes_forwarded, bytes_replied, profile FROM outcomes WHERE request";
        let outcomes = rows::among(&mut connection, sql, ids).await?;
        let mut outcomes = outcomes.iter().map(outcome).collect::<sqlx::Result<HashMap<_, _>>>()?;
        let mut feedback = HashMap::<String, Vec<AnyRow>>::new();
        let sql = "SELECT request, subject, metric, value, at FROM feedback WHERE request";
        for row in rows::among(&mut connection, sql, ids).await? {
            feedback.entry(row.try_get(0)?).or_default().push(row);
        }
        let sql = "SELECT request, experiment, phase, unit, agent || '/' || task, arm, at, enrolment, segments \
            FROM bindings WHERE request";
        for row in rows::among(&mut connection, sql, ids).await? {
            let (id, experiment, phase): (String, Option<&str>, Option<&str>) =
                (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
            let Some((experiment, phase)) = experiment.zip(phase) else { continue };
            let prefix = Prefix::new(experiment, phase);
            if let Entry::Vacant(entry) = batch.phases.entry(prefix) {
                let Some(phase) = read_phase(&mut connection, experiment, phase).await? else {
                    continue;
                };
                entry.insert(phase);
            }
            let (outcome, feedback) =
                (outcomes.remove(&id), feedback.remove(&id).unwrap_or_default());
            batch.requests.push(Rows::new(id, prefix, &row, outcome, &feedback)?);
        }
        drop(connection);
        batch.requests.sort_by_key(|it| it.request.at);
        batch.load_ledger(pool).await.map(|()| batch)
    }

    async fn load_ledger(&mut self, pool: &AnyPool) -> Result<()> {
        let mut names = Vec::from_iter(self.phases.keys().map(|it| it.name(Kind::Totals, "")));
        for Rows { id, prefix, unit, task, feedback, .. } in &self.requests {
            names.extend([prefix.name(Kind::Request, id), prefix.name(Kind::Unit, unit)]);
            names.extend(task.iter().chain(feedback.iter().map(|it| &it.name)).cloned());
        }
        self.ledger.load(pool, names).await?;
        // Repeated feedback may move to a later request, of another unit.
        let mut earlier_units = Vec::new();
        for rows in &self.requests {
            for feedback in &rows.feedback {
                let counted = self.ledger.get::<CountedFeedback>(&feedback.name)?.flatten();
                let moved = counted.filter(|(unit, _)| *unit != rows.unit);
                earlier_units.extend(moved.map(|(unit, _)| rows.prefix.name(Kind::Unit, &unit)));
            }
        }
        self.ledger.load(pool, earlier_units).await
    }

    fn count(mut self) -> Result<Ledger> {
        for (prefix, (design, resumed)) in &self.phases {
            let name = prefix.name(Kind::Totals, "");
            let mut totals = self.ledger.get(&name)?.unwrap_or_else(|| Totals::new(design));
            totals.note_resume(*resumed);
            for rows in self.requests.iter().filter(|it| it.prefix == *prefix) {
                rows.count(design, &mut totals, &mut self.ledger)?;
            }
            self.ledger.set(name, encode(Kind::Totals, &totals), None);
        }
        Ok(self.ledger)
    }
}

impl Rows {
    fn new(
        id: String,
        prefix: Prefix,
        binding: &AnyRow,
        outcome: Option<Outcome>,
        feedback: &[AnyRow],
    ) -> sqlx::Result<Self> {
        let (task, arm): (Option<&str>, String) = (binding.try_get(4)?, binding.try_get(5)?);
        let segments =
            binding.try_get::<Option<&str>, _>(8)?.and_then(|it| serde_json::from_str(it).ok());
        let read = |row: &AnyRow| {
            let (subject, metric): (&str, String) = (row.try_get(1)?, row.try_get(2)?);
            let name = prefix.name(Kind::Feedback, &[subject, &metric].concat());
            Ok(Feedback { name, metric, value: row.try_get(3)?, at: row.try_get(4)? })
        };
        Ok(Self {
            id,
            prefix,
            unit: binding.try_get(3)?,
            task: task.map(|task| prefix.name(Kind::Task, &[&arm, "/", task].concat())),
            request: Request {
                arm,
                at: binding.try_get(6)?,
                enrolment: Enrolment::named(binding.try_get(7)?),
                segments: segments.unwrap_or_default(),
                outcome,
            },
            feedback: feedback.iter().map(read).collect::<sqlx::Result<_>>()?,
        })
    }

    fn count(&self, design: &Design, totals: &mut Totals, ledger: &mut Ledger) -> Result<()> {
        let Self { prefix, request, .. } = self;
        let (name, unit_name) =
            (prefix.name(Kind::Request, &self.id), prefix.name(Kind::Unit, &self.unit));
        let (arm, mut unit) =
            (design.measured_arm(request.enrolment, &request.arm), ledger.get(&unit_name)?);
        let counted = totals.count_request(design, request, ledger.get(&name)?.as_ref(), &mut unit);
        let measured = arm.zip(request.outcome.as_ref());
        ledger.set(
            name,
            encode(Kind::Request, &counted),
            measured.map(|(arm, it)| (prefix.series(arm), it.latency_us)),
        );

        if let (Some(name), Some((arm, Outcome { state: Some(state), .. }))) =
            (&self.task, measured)
        {
            let mut task = ledger.get(name)?;
            totals.count_task(arm, request.at, state, &mut task);
            ledger.set(name.clone(), encode(Kind::Task, &task), None);
        }

        for Feedback { name, metric, value, at } in &self.feedback {
            let before = ledger.get::<CountedFeedback>(name)?.flatten();
            let now = arm.map(|_| (self.unit.clone(), value.to_bits()));
            let metric =
                (before != now).then(|| totals.admit_metric(design, metric, *at)).flatten();
            let Some(metric) = metric else { continue };
            for ((key, bits), sign) in
                before.iter().map(|it| (it, -1)).chain(now.iter().map(|it| (it, 1)))
            {
                let name = prefix.name(Kind::Unit, key);
                let mut other = if *key == self.unit { None } else { ledger.get::<Unit>(&name)? };
                let owner = if *key == self.unit { &mut unit } else { &mut other };
                owner
                    .iter_mut()
                    .for_each(|it| totals.count_feedback(it, metric, f64::from_bits(*bits), sign));
                other
                    .into_iter()
                    .for_each(|it| ledger.set(name.clone(), encode(Kind::Unit, &it), None));
            }
            ledger.set(name.clone(), encode(Kind::Feedback, &now), None);
        }
        unit.into_iter()
            .for_each(|unit| ledger.set(unit_name.clone(), encode(Kind::Unit, &unit), None));
        Ok(())
    }
}

/// None if it has expired.
async fn read_phase(
    connection: &mut AnyConnection,
    experiment: &str,
    phase: &str,
) -> Result<Option<(Design, i64)>> {
    let sql =
        "SELECT design, COALESCE((SELECT resumed FROM experiments WHERE name = $1), 0) FROM phases
        WHERE experiment = $1 AND phase = $2";
    let row: Option<(String, i64)> =
        sqlx::query_as(sql).bind(experiment).bind(phase).fetch_optional(connection).await?;
    let read =
        |(design, resumed): (String, i64)| serde_json::from_str(&design).map(|it| (it, resumed));
    row.map(read).transpose().map_err(|error| Error(format!("a phase is corrupt: {error}")))
}

fn outcome(row: &AnyRow) -> sqlx::Result<(String, Outcome)> {
    let number = |column: usize| row.try_get::<i64, _>(column);
    let outcome = Outcome {
        failed: number(1)? != 0,
        abandoned: number(2)? != 0,
        used_fallback: number(3)? != 0,
        state: row.try_get(4)?,
        latency_us: number(5)?,
        transcoding_us: number(6)?,
        bytes: [number(7)?, number(8)?, number(9)?],
        profile: row.try_get(10)?,
    };
    Ok((row.try_get(0)?, outcome))
}
