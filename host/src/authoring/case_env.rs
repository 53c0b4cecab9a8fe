//! What a case says of the world beyond its message, and how that answers a policy.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::a2a::error::excerpt;
use crate::a2a::media::Modality;
use crate::a2a::part::Part;
use crate::config::{Policies, to_json};
use crate::policy::{Answer, Entity, Fact, Health, HostCall, HostEnv, Load, Prices, Urgency};
use crate::state::{State, Tally};
use crate::transcode::{Choice, DEFAULT_QUEUE};

#[derive(Default, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WrittenHealth {
    messages: u32,
    errors: u32,
    median_ms: Option<f64>,
    p95_ms: Option<f64>,
    open: u32,
}

#[derive(Default, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WrittenLoad {
    running: u32,
    waiting: u32,
    queue: Option<u32>,
}

/// One agent's, by a part's modality.
#[derive(Default, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WrittenPrices {
    message: f64,
    native: BTreeMap<Modality, f64>,
    as_text: BTreeMap<Modality, f64>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenCount {
    pub key: String,
    pub seconds: u32,
    pub total: f64,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenOutcome {
    label: String,
    metric: String,
    count: u32,
    mean: f64,
    #[serde(default)]
    variance: f64,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenAttempt {
    agent: String,
    reason: String,
    #[serde(default)]
    message: String,
}

/// A service's reply to the calls that match. What it leaves out of those matches anything.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenReply {
    service: String,
    path: Option<String>,
    request: Option<toml::Value>,
    status: Option<u16>,
    body: Option<toml::Value>,
    error: Option<String>,
}

/// Agents and transcoders are idle, and state is empty, unless the case says otherwise.
pub struct CaseEnv {
    pub transcoders: Choice,
    pub transcripts: Vec<Option<Result<String, String>>>,
    pub health: Vec<WrittenHealth>,
    pub load: BTreeMap<String, WrittenLoad>,
    /// The steps of a case share it.
    pub state: Arc<State>,
    pub request_id: String,
    /// The kind of each name, wherever it stands.
    pub entities: Result<BTreeMap<String, String>, String>,
    pub outcomes: Vec<WrittenOutcome>,
    pub services: Vec<WrittenReply>,
    pub similarities: Result<BTreeMap<String, f32>, String>,
    /// By text.
    pub vectors: Result<BTreeMap<String, Vec<f32>>, String>,
    /// One for each agent, unless nothing has a price.
    pub prices: Vec<WrittenPrices>,
    pub continues_task: bool,
    pub reply_state: Option<String>,
}

/// Its clock stands still, so that no window ends during a case.
pub fn state(values: &toml::Table, counts: &[WrittenCount], limits: &Policies) -> Result<State> {
    let state = State::new(limits.state, Some(SystemTime::now()));
    for (key, value) in values {
        state.scope("").set(key, Some(&as_text(value)), u32::MAX, false).context("`state`")?;
    }
    for WrittenCount { key, seconds, total } in counts {
        state.scope("").count(key, *total, *seconds).context("`counts`")?;
    }
    Ok(state)
}

/// A string stands for itself, and anything else for its JSON.
fn as_text(value: &toml::Value) -> String {
    value.as_str().map_or_else(|| to_json(value).to_string(), String::from)
}

impl CaseEnv {
    /// Its values by key, and its counts, in the words of an expectation.
    pub fn describe_state(&self) -> (Value, Value) {
        let mut contents = self.state.scope("").contents("", usize::MAX);
        let entries = contents["entries"].as_array_mut().map(std::mem::take).unwrap_or_default();
        let (values, counts): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|it| it["total"].is_null());
        let value = |it: &Value| {
            let key = it["key"].as_str().unwrap_or_default();
            (key.to_owned(), self.state.scope("").get(key).map(|it| it.0))
        };
        let count = |it: &Value| json!({ "key": it["key"], "seconds": it["seconds"], "total": it["total"] });
        (values.iter().map(value).collect(), counts.iter().map(count).collect())
    }

    /// How the case could answer a call that it does not.
    pub fn advice(&self, call: &HostCall) -> String {
        match (call, &self.similarities) {
            (HostCall::Service { path, body, .. }, _) => {
                let body = body
                    .as_ref()
                    .map(|it| format!(", with {}", excerpt(it, 300)))
                    .unwrap_or_default();
                format!("give `services` one for the path {path:?}{body}")
            }
            (HostCall::Similarity { candidates, .. }, Ok(known)) => {
                let missing = candidates.iter().filter(|it| !known.contains_key(*it));
                format!("give `similarities` for {:?}", Vec::from_iter(missing))
            }
            (HostCall::Embed { text }, _) => {
                format!("give `vectors` one for {:?}", excerpt(text, 300))
            }
            _ => String::new(),
        }
    }
}

impl HostEnv for CaseEnv {
    /// A name other than the built-in ones is taken on trust, as there is no configuration.
    fn check_transcoder(&self, part: &Part, name: Option<&str>) -> Result<Option<String>, String> {
        match name {
            Some(name) if self.transcoders.named(name).is_none() => Ok(None),
            _ => self.transcoders.find(part, name).map(|_| None),
        }
    }

    fn conversions(&self, part: &Part) -> &'static [&'static str] {
        crate::transcode::conversions(part)
    }

    fn health(&self, agent: usize) -> Option<Health> {
        let WrittenHealth { messages, errors, median_ms, p95_ms, open } = self.health[agent];
        Some(Health { messages, errors, median_ms, p95_ms, open })
    }

    fn load(&self, transcoder: &str) -> Option<Load> {
        let WrittenLoad { running, waiting, queue } =
            self.load.get(transcoder).copied().unwrap_or_default();
        Some(Load { running, waiting, queue: queue.unwrap_or(DEFAULT_QUEUE.into()) })
    }

    fn price(&self, modality: Modality, transcoder: Option<&str>, agent: usize) -> Prices {
        let prices = self.prices.get(agent).cloned().unwrap_or_default();
        let of = |prices: &BTreeMap<_, f64>| prices.get(&modality).copied().unwrap_or(0.0);
        Prices { native: of(&prices.native), as_text: transcoder.map(|_| of(&prices.as_text)) }
    }

    fn fact(&self, fact: Fact) -> Option<Value> {
        Some(match fact {
            Fact::ContinuesTask => json!(self.continues_task),
            Fact::RequestId => json!(self.request_id),
            Fact::MessagePrices if !self.prices.is_empty() => {
                self.prices.iter().map(|it| it.message).collect()
            }
            Fact::Synced => json!(true),
            Fact::ReplyState => json!(self.reply_state),
            _ => Value::Null,
        })
    }

    fn call(&self, _: &str, call: &HostCall) -> Option<Answer> {
        let HostCall::Outcomes { label, metric } = call else {
            return call.on(|| self.state.scope(""));
        };
        let found = self.outcomes.iter().find(|it| (&it.label, &it.metric) == (label, metric));
        let tally = found.map(|it| Tally { count: it.count, mean: it.mean, variance: it.variance });
        Some(Answer::Outcomes(tally.unwrap_or_default()))
    }

    fn transcript(
        &self,
        part: usize,
        _: &str,
        _: Urgency,
    ) -> BoxFuture<'_, Option<Result<String, String>>> {
        Box::pin(std::future::ready(self.transcripts[part].clone()))
    }

    fn file_text(
        &self,
        part: usize,
        urgency: Urgency,
    ) -> BoxFuture<'_, Option<Result<String, String>>> {
        self.transcript(part, "", urgency)
    }

    fn ask<'a>(
        &'a self,
        call: &'a HostCall,
        _: &'a str,
        _: Urgency,
    ) -> BoxFuture<'a, Option<Answer>> {
        Box::pin(async move {
            match (call, &self.similarities) {
                (HostCall::Service { service, path, body }, _) => {
                    let request = body.as_ref().and_then(|body| body.parse::<Value>().ok());
                    let reply = self.services.iter().find(|it| {
                        it.service == *service
                            && it.path.as_ref().is_none_or(|it| it == path)
                            && it.request.as_ref().is_none_or(|it| Some(to_json(it)) == request)
                    })?;
                    let body = reply.body.as_ref().map(as_text).unwrap_or_default();
                    Some(Answer::Service(
                        reply.error.clone().map_or(Ok((reply.status.unwrap_or(200), body)), Err),
                    ))
                }
                (HostCall::Embed { text }, _) => {
                    let vector = self.vectors.as_ref().map(|it| it.get(text).cloned());
                    vector.map_err(String::clone).transpose().map(Answer::Embed)
                }
                (HostCall::Entities { text }, _) => {
                    Some(Answer::Entities(self.entities.clone().map(|it| entities(text, &it))))
                }
                (HostCall::Similarity { candidates, .. }, Ok(known)) => {
                    Some(Answer::Similarity(Ok(candidates
                        .iter()
                        .map(|it| known.get(it).copied())
                        .collect::<Option<_>>()?)))
                }
                (_, known) => Some(Answer::Similarity(Err(known.clone().err()?))),
            }
        })
    }
}

fn entities(text: &str, kinds: &BTreeMap<String, String>) -> Vec<Entity> {
    let found = kinds.iter().flat_map(|(name, kind)| {
        text.match_indices(name).map(|(at, name)| Entity {
            kind: kind.clone(),
            start: at as u32,
            end: (at + name.len()) as u32,
            score: 1.0,
        })
    });
    let mut found = Vec::from_iter(found);
    found.sort_by_key(|it| it.start);
    found
}
