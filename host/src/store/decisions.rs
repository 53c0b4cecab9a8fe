//! The decision log: written in batches off the request path, and read newest first.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::database::{Database, Result, promptly};
use super::{Store, recordings, rows};
use crate::a2a::protocol::Protocol;
use crate::policy::Recording;

const QUEUE: usize = 65_536;
const BATCH: usize = 4096;

/// Captured content beyond this much in the queue is dropped, and its decisions are kept.
const CAPTURED_BYTES: usize = 128 << 20;

/// How long a decision waits for others to share its transaction.
const GATHER: Duration = Duration::from_millis(200);

/// Describes a message and what became of it. It holds no content, URLs or credentials,
/// unless a policy puts them in its reason.
#[derive(Debug, Default, Serialize)]
pub struct Decision {
    pub request_id: String,
    /// Milliseconds since 1970.
    pub at_ms: i64,
    /// The agent or the group that was called.
    pub agent: String,
    /// The agent that a group gave the message to.
    pub member: Option<String>,
    pub caller: Option<String>,
    /// By its name in 1.0.
    pub method: &'static str,
    pub caller_protocol: Option<Protocol>,
    pub agent_protocol: Option<Protocol>,
    pub experiment: Option<String>,
    pub arm: Option<String>,
    pub priority: Option<f64>,
    /// The one that decided, as `NAME@DIGEST`.
    pub policy: Option<String>,
    /// How the first policy failed, when this is the fallback's decision.
    pub fell_back: Option<String>,
    pub reason: Option<String>,
    pub parts: Vec<PartDecision>,
    pub context_id: Option<String>,
    pub task_id: Option<String>,
    pub state: Option<&'static str>,
    pub error: Option<Failure>,
    pub latency_ms: f64,
    pub transcoding_ms: f64,
    pub bytes: ByteCounts,
    pub shadow: Option<Shadow>,
    /// What was decided for each specialist that was consulted, by part.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub consultations: Vec<Decision>,
    /// In a consultation, the part of the outer message that it was about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<usize>,
    /// Kept apart from the rest, since under capture it does hold content.
    #[serde(skip)]
    pub recording: Option<Recording>,
}

impl Decision {
    /// Each part's modality and action. For one that went to a specialist, it is how it got there.
    pub fn profile(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.parts.iter().enumerate().filter_map(|(index, part)| {
            let consultation = self
                .consultations
                .iter()
                .find(|it| it.part == Some(index) && part.action == Some("transcode"));
            let inner =
                consultation.and_then(|it| it.parts.iter().find(|it| it.modality != "text"));
            Some((part.modality, inner.unwrap_or(part).action?))
        })
    }

    /// To the agent and to specialists.
    pub fn bytes_forwarded(&self) -> u64 {
        self.consultations.iter().chain([self]).map(|it| it.bytes.forwarded).sum()
    }
}

/// The sizes of the bodies from the caller, to the agent and from the agent.
#[derive(Debug, Default, Serialize)]
pub struct ByteCounts {
    pub received: u64,
    pub forwarded: u64,
    pub replied: u64,
}

#[derive(Debug, Serialize)]
pub struct PartDecision {
    pub modality: &'static str,
    pub media_type: String,
    pub filename: Option<String>,
    pub size: Option<usize>,
    /// None when the policy refused the message or failed.
    pub action: Option<&'static str>,
    pub transcoder: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Failure {
    pub reason: &'static str,
    pub message: String,
}

#[derive(Debug, Serialize)]
pub struct Shadow {
    pub policy: String,
    /// Empty when it agreed, and none when it was skipped under load.
    pub difference: Option<String>,
}

/// How one shadow compares with one live policy.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ShadowReport {
    pub agent: String,
    pub live: String,
    pub shadow: String,
    pub agreed: i64,
    pub disagreed: i64,
    pub skipped: i64,
    pub differences: Vec<Difference>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Difference {
    pub what: String,
    pub messages: i64,
    pub latest_request_id: String,
}

enum Entry {
    /// With its share of [`CAPTURED_BYTES`].
    Decision(Box<Decision>, Option<OwnedSemaphorePermit>),
    Flush(oneshot::Sender<()>),
}

pub struct DecisionLog {
    entries: mpsc::Sender<Entry>,
    hurry: Arc<Notify>,
    captured: Arc<Semaphore>,
    health: Arc<Health>,
}

#[derive(Default)]
struct Health {
    failing: AtomicBool,
    lost: AtomicU64,
}

impl DecisionLog {
    pub(super) fn start(database: &Arc<Database>) -> Self {
        let (entries, queue) = mpsc::channel(QUEUE);
        let captured = Semaphore::new(CAPTURED_BYTES).into();
        let log = Self { entries, captured, hurry: Arc::default(), health: Arc::default() };
        tokio::spawn(run(database.clone(), queue, log.hurry.clone(), log.health.clone()));
        log
    }

    pub fn append(&self, mut decision: Decision) {
        let share = decision.recording.as_mut().filter(|it| it.captured_bytes() > 0).and_then(
            |recording| {
                let share =
                    self.captured.clone().try_acquire_many_owned(recording.captured_bytes() as u32);
                share.inspect_err(|_| recording.drop_content()).ok()
            },
        );
        if self.entries.try_send(Entry::Decision(decision.into(), share)).is_err() {
            self.health.lost.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub fn is_failing(&self) -> bool {
        self.health.failing.load(Ordering::Relaxed)
    }

    /// Decisions lost since the process started.
    pub fn lost(&self) -> u64 {
        self.health.lost.load(Ordering::Relaxed)
    }

    pub(super) async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        if self.entries.send(Entry::Flush(done)).await.is_ok() {
            self.hurry.notify_one();
            let _ = flushed.await;
        }
    }
}

async fn run(
    database: Arc<Database>,
    mut queue: mpsc::Receiver<Entry>,
    hurry: Arc<Notify>,
    health: Arc<Health>,
) {
    while let Some(first) = queue.recv().await {
        if queue.len() < BATCH {
            let _ = tokio::time::timeout(GATHER, hurry.notified()).await;
        }
        let (mut decisions, mut shares, mut flushes) = (Vec::new(), Vec::new(), Vec::new());
        for entry in
            [first].into_iter().chain(std::iter::from_fn(|| queue.try_recv().ok())).take(BATCH)
        {
            match entry {
                Entry::Decision(decision, share) => {
                    decisions.push(*decision);
                    shares.extend(share);
                }
                Entry::Flush(done) => flushes.push(done),
            }
        }
        if !decisions.is_empty() {
            let written = promptly(write(&database, &decisions)).await;
            if let Err(error) = &written {
                health.lost.fetch_add(decisions.len() as u64, Ordering::Relaxed);
                if !health.failing.load(Ordering::Relaxed) {
                    tracing::error!(%error, "decisions are not being recorded");
                }
            }
            health.failing.store(written.is_err(), Ordering::Relaxed);
        }
        flushes.into_iter().for_each(|done| _ = done.send(()));
    }
}

async fn write(database: &Database, decisions: &[Decision]) -> Result<()> {
    let mut transaction = database.writes().await?.begin().await?;
    let into =
        "decisions (request, agent, experiment, policy, shadow, difference, record, recording)";
    rows::insert(&mut transaction, into, "DO NOTHING", decisions, |query, it| {
        let record = serde_json::to_string(it).expect("a decision is plain data");
        let query =
            query.bind(&it.request_id).bind(&it.agent).bind(&it.experiment).bind(&it.policy);
        let query = query.bind(it.shadow.as_ref().map(|shadow| &shadow.policy));
        let query = query.bind(it.shadow.as_ref().and_then(|shadow| shadow.difference.as_ref()));
        query
            .bind(record)
            .bind(it.recording.as_ref().map(|it| serde_json::to_string(it).expect("plain data")))
    })
    .await?;
    recordings::write_cards(&mut transaction, decisions).await?;
    Ok(transaction.commit().await?)
}

impl Store {
    /// Newest first, from the request `from` back, as they were written.
    pub async fn recent_decisions(
        &self,
        agent: Option<&str>,
        from: Option<&str>,
        most: u32,
    ) -> Result<Vec<Box<RawValue>>> {
        self.decisions.flush().await;
        let sql = "SELECT record FROM decisions WHERE request <= $1 AND ($2 = '' OR agent = $2) ORDER BY request DESC LIMIT $3";
        // Request ids are hexadecimal, so all of them sort before "z".
        let query = sqlx::query_scalar(sql)
            .bind(super::key(from.unwrap_or("z")))
            .bind(super::key(agent.unwrap_or("")));
        let records: Vec<String> =
            query.bind(i64::from(most)).fetch_all(self.database.reports().await?).await?;
        Ok(records.into_iter().filter_map(|record| RawValue::from_string(record).ok()).collect())
    }

    /// The pairs that decided most recently come first.
    pub async fn shadow_reports(&self) -> Result<Vec<ShadowReport>> {
        self.decisions.flush().await;
        let sql = "SELECT agent, policy, shadow, difference, COUNT(*), MAX(request) FROM decisions
            WHERE shadow IS NOT NULL GROUP BY agent, policy, shadow, difference ORDER BY 6 DESC";
        let groups: Vec<(String, String, String, Option<String>, i64, String)> =
            sqlx::query_as(sql).fetch_all(self.database.reports().await?).await?;
        let mut reports: Vec<ShadowReport> = Vec::new();
        for (agent, live, shadow, difference, messages, latest_request_id) in groups {
            let known = reports
                .iter()
                .position(|it| (&it.agent, &it.live, &it.shadow) == (&agent, &live, &shadow));
            let report = match known {
                Some(index) => &mut reports[index],
                None => reports.push_mut(ShadowReport {
                    agent,
                    live,
                    shadow,
                    ..ShadowReport::default()
                }),
            };
            match difference {
                None => report.skipped = messages,
                Some(what) if what.is_empty() => report.agreed = messages,
                Some(what) => {
                    report.disagreed += messages;
                    report.differences.push(Difference { what, messages, latest_request_id });
                }
            }
        }
        reports.iter_mut().for_each(|report| report.differences.sort_by_key(|it| -it.messages));
        Ok(reports)
    }
}
