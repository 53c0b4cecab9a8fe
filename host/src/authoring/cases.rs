//! `cases.toml`: messages to try a policy on, and what it should answer.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::case_env::{
    self, CaseEnv, WrittenAttempt, WrittenCount, WrittenHealth, WrittenLoad, WrittenOutcome,
    WrittenPrices, WrittenReply,
};
use super::case_part::WrittenPart;
use super::expectation::{self, Expectation};
use crate::a2a::card::Card;
use crate::a2a::join;
use crate::a2a::message::Message;
use crate::a2a::protocol::Protocol;
use crate::a2a::reply_run::Ending;
use crate::config::{self, Policies, PolicyUse, Site, Source, Stage, to_json};
use crate::policy::{
    Caller, Calls, Candidate, Fact, Failure, HostQuery, Policy, PolicyInput, Run, Urgency,
};
use crate::state::State;
use crate::transcode::{Choice, Transcoders};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    cases: Vec<Written>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    name: Option<String>,
    stage: Stage,
    settings: toml::Table,
    /// Each a table, or the path of a JSON file.
    cards: Vec<toml::Value>,
    parts: Vec<WrittenPart>,
    priority: Option<toml::Value>,
    context_id: Option<String>,
    task_id: Option<String>,
    from_agent: Option<bool>,
    unfinished: bool,
    more_follows: bool,
    paused: bool,
    released: String,
    /// What `validate` is told of its place.
    agents: Option<Vec<String>>,
    authenticates: Option<bool>,
    has_prices: Option<bool>,
    accepted_output_modes: Vec<String>,
    metadata: toml::Table,
    headers: HashMap<String, String>,
    caller: Option<String>,
    claims: toml::Table,
    /// By agent.
    health: BTreeMap<String, WrittenHealth>,
    /// By transcoder.
    load: BTreeMap<String, WrittenLoad>,
    continues_task: bool,
    attempts: Vec<WrittenAttempt>,
    reply_state: Option<String>,
    state: toml::Table,
    counts: Vec<WrittenCount>,
    outcomes: Vec<WrittenOutcome>,
    services: Vec<WrittenReply>,
    /// By candidate.
    similarities: BTreeMap<String, f32>,
    /// By text.
    vectors: BTreeMap<String, Vec<f32>>,
    /// For both.
    similarity_error: Option<String>,
    /// By agent.
    prices: BTreeMap<String, WrittenPrices>,
    /// By name.
    entities: BTreeMap<String, String>,
    entities_error: Option<String>,
    request_id: Option<String>,
    /// Later steps of the same conversation.
    then: Vec<Written>,
    /// Of the policy's random numbers.
    seed: u64,
    expect: Expectation,
}

pub struct Case {
    pub name: String,
    pub(super) at: PolicyUse,
    /// None for a case that is only about the settings.
    pub(super) input: Option<(Arc<PolicyInput>, Arc<CaseEnv>)>,
    expect: Expectation,
    later: Vec<Case>,
}

#[derive(Serialize)]
pub struct Outcome {
    pub name: String,
    pub passed: bool,
    pub differences: Vec<String>,
    /// What the policy answered, with the keys of `expect`.
    pub answer: Value,
    pub output: String,
    pub backtrace: Option<String>,
}

pub fn read(file: &Path, limits: &Policies) -> Result<Vec<Case>> {
    let text = std::fs::read_to_string(file)
        .with_context(|| format!("cannot read {} as UTF-8 text", file.display()))?;
    parse(&text, file.parent().unwrap_or(Path::new("")), limits)
        .with_context(|| file.display().to_string())
}

/// Paths in `text` are relative to `folder`.
pub fn parse(text: &str, folder: &Path, limits: &Policies) -> Result<Vec<Case>> {
    let File { cases } = config::parse(text)?;
    ensure!(!cases.is_empty(), "it has no [[cases]]");
    let transcoders = Transcoders::new(&Source::default().read()?, None)?.choose(BTreeMap::new());
    let prepare = |(number, mut first): (usize, Written)| {
        let name = first.name.take().unwrap_or(format!("case {number}"));
        let state = Arc::new(
            case_env::state(&first.state, &first.counts, limits)
                .with_context(|| format!("{name:?}"))?,
        );
        let step = |written: Written| {
            let input = written.input(folder, &transcoders, state.clone())?;
            let at = super::local::place(
                to_json(&written.settings.into()).to_string().into(),
                written.stage,
                limits,
            );
            let site = Site {
                agents: written.agents,
                authenticates: written.authenticates,
                has_prices: written.has_prices,
            };
            let at = PolicyUse { site: site.into(), ..at };
            Ok(Case { name: name.clone(), at, input, expect: written.expect, later: Vec::new() })
        };
        let later = (2..).zip(std::mem::take(&mut first.then)).map(|(number, it)| {
            it.following(&first).and_then(step).with_context(|| format!("{name:?}, step {number}"))
        });
        let later = later.collect::<Result<_>>()?;
        Ok(Case { later, ..step(first).with_context(|| format!("{name:?}"))? })
    };
    (1..).zip(cases).map(prepare).collect()
}

impl Case {
    /// That of its first step that fails, or else of its last.
    pub async fn run(&self, policy: &Arc<Policy>) -> Outcome {
        let mut outcome = self.run_step(policy).await;
        for (number, step) in (2..).zip(&self.later) {
            if outcome.passed {
                outcome = step.run_step(policy).await;
                outcome.differences.iter_mut().for_each(|it| *it = format!("step {number}: {it}"));
            }
        }
        outcome
    }

    async fn run_step(&self, policy: &Arc<Policy>) -> Outcome {
        let judged = policy.judge(&self.at).await;
        match (&judged.result, &self.input) {
            (Ok(Ok(())), Some((input, env))) => {
                let run = policy.route(input, &self.at, Urgency::Live).await.with_crash_told();
                let headers = run.reply_headers.as_deref();
                self.outcome(&run, |decision| expectation::describe(input, decision, headers, &run.metrics, env.describe_state()))
            }
            _ => self.outcome(&judged, |verdict| json!({ "invalid_settings": verdict.is_err(), "reason": verdict.as_ref().err() })),
        }
    }

    fn outcome<T>(&self, run: &Run<T>, describe: impl FnOnce(&T) -> Value) -> Outcome {
        let answer = run.result.as_ref().map_or(Value::Null, describe);
        let differences = match &run.result {
            Ok(_) => self.expect.differences(&answer),
            Err(Failure::Unanswered(
                ask @ (HostQuery::Transcript(..) | HostQuery::FileText(_)),
            )) => {
                vec![format!("it asked for {ask}; give that part a `transcript`")]
            }
            Err(Failure::Unanswered(HostQuery::Call(call))) if let Some((_, env)) = &self.input => {
                vec![format!("it asked for {call}; {}", env.advice(call))]
            }
            Err(failure) => vec![failure.to_string()],
        };
        let backtrace =
            run.backtrace.clone().filter(|_| !matches!(run.result, Err(Failure::Unanswered(_))));
        Outcome {
            name: self.name.clone(),
            passed: differences.is_empty(),
            differences,
            answer,
            output: run.output(),
            backtrace,
        }
    }
}

impl Written {
    /// A later step has the `first` one's settings, caller and names, unless it gives its own.
    fn following(mut self, first: &Self) -> Result<Self> {
        ensure!(
            self.name.is_none()
                && self.state.is_empty()
                && self.counts.is_empty()
                && self.then.is_empty(),
            "`name`, `state`, `counts` and `then` belong to the case, and not to a later step"
        );
        if self.settings.is_empty() {
            self.settings.clone_from(&first.settings);
        }
        self.caller = self.caller.or(first.caller.clone());
        self.entities = first.entities.clone().into_iter().chain(self.entities).collect();
        Ok(self)
    }

    fn input(
        &self,
        folder: &Path,
        transcoders: &Choice,
        state: Arc<State>,
    ) -> Result<Option<(Arc<PolicyInput>, Arc<CaseEnv>)>> {
        self.expect.check(!self.parts.is_empty())?;
        if self.parts.is_empty() {
            return Ok(None);
        }
        let parts = self
            .parts
            .iter()
            .enumerate()
            .map(|(index, part)| part.json(folder).with_context(|| format!("part {index}")));
        let params = json!({
            "message": { "parts": parts.collect::<Result<Value>>()?, "contextId": self.context_id, "taskId": self.task_id, "metadata": to_json(&self.metadata.clone().into()) },
            "configuration": { "acceptedOutputModes": self.accepted_output_modes },
        });
        let message = Message::parse(&params.to_string().into(), Protocol::V1)?;
        // Each part as the policy gets it, with the range of the written ones that it stands for.
        let (ranges, parts): (Vec<_>, _) = match self.stage {
            Stage::Route => {
                message.parts.iter().enumerate().map(|(at, it)| (at..at + 1, it.clone())).unzip()
            }
            _ => join::joined(&message.parts).into_iter().unzip(),
        };
        let (message, written) = (message.with(parts), message);
        let headers = HeaderMap::try_from(&self.headers).context("`headers`")?;
        let priority = self
            .priority
            .as_ref()
            .map(|it| it.as_str().map_or_else(|| it.to_string(), String::from));
        let priority = priority.as_deref().or(headers
            .get("modalgate-priority")
            .and_then(|it: &http::HeaderValue| it.to_str().ok()));

        let candidates = self.candidates(folder)?;
        let named = self.health.keys().map(|it| ("health", it));
        let mut named = named.chain(self.prices.keys().map(|it| ("prices", it)));
        if let Some((key, stranger)) =
            named.find(|(_, name)| candidates.iter().all(|it| it.name != **name))
        {
            bail!("`{key}` names {stranger:?}, which is not one of the cards");
        }
        let env = Arc::new(CaseEnv {
            transcoders: transcoders.clone(),
            transcripts: ranges
                .iter()
                .map(|range| &self.parts[range.start])
                .map(|it| it.transcript.clone().map(Ok).or(it.transcript_error.clone().map(Err)))
                .collect(),
            health: candidates
                .iter()
                .map(|it| self.health.get(it.name.as_str()).copied().unwrap_or_default())
                .collect(),
            load: self.load.clone(),
            state,
            request_id: self.request_id.clone().unwrap_or("request".into()),
            entities: self.entities_error.clone().map_or(Ok(self.entities.clone()), Err),
            outcomes: self.outcomes.clone(),
            services: self.services.clone(),
            similarities: self.similarity_error.clone().map_or(Ok(self.similarities.clone()), Err),
            vectors: self.similarity_error.clone().map_or(Ok(self.vectors.clone()), Err),
            prices: (candidates.iter().filter(|_| !self.prices.is_empty()))
                .map(|it| self.prices.get(it.name.as_str()).cloned().unwrap_or_default())
                .collect(),
            continues_task: self.continues_task,
            reply_state: self.reply_state.clone(),
        });
        ensure!(
            self.claims.is_empty() || self.caller.as_ref().is_some_and(|it| it.starts_with("jwt:")),
            "`claims` need a `caller` such as \"jwt:ISSUER#SUBJECT\""
        );
        let claims = self.claims.iter().map(|(name, it)| (name.clone(), to_json(it))).collect();
        let input = PolicyInput {
            priority: message
                .priority(priority)
                .ok()
                .context("`priority` must be a number, or low, normal, high or urgent")?,
            transcoders: transcoders
                .usual_names(&message.parts, candidates.iter().map(|it| &*it.card)),
            message: message.into(),
            candidates: candidates.into(),
            headers: headers.into(),
            caller: self.caller.clone().map(|name| Arc::new(Caller { name, claims })),
            env: Some(env.clone()),
            given_calls: Some(Calls::seeded(self.seed).into()),
            ..PolicyInput::default()
        };
        input.tell_pieces(&ranges, &written);
        input.tell(Fact::Attempts, json!(self.attempts));
        input.tell(Fact::FromAgent, self.from_agent.unwrap_or(true).into());
        let endings = [
            (self.paused, Ending::Paused),
            (self.more_follows, Ending::Open),
            (self.unfinished, Ending::Cut),
        ];
        let ending = endings.into_iter().find_map(|(holds, ending)| holds.then_some(ending));
        input.tell_ending(ending.unwrap_or_default(), &self.released);
        Ok(Some((input.into(), env)))
    }

    fn candidates(&self, folder: &Path) -> Result<Vec<Candidate>> {
        if self.stage == Stage::Reply {
            ensure!(
                self.cards.is_empty(),
                "a reply goes to the caller: give `accepted_output_modes` in place of `cards`"
            );
            return Ok(vec![Candidate::caller(&self.accepted_output_modes)]);
        }
        ensure!(
            self.stage != Stage::Forward || self.cards.len() < 2,
            "a `forward` guard is offered one agent: give one card"
        );
        let text_only = [toml::Value::try_from(
            json!({ "name": "agent", "defaultInputModes": ["text/plain"] }),
        )?];
        let cards = if self.cards.is_empty() { &text_only[..] } else { &self.cards };
        cards.iter().map(|card| candidate(card, folder)).collect::<Result<_>>().context("`cards`")
    }
}

fn candidate(card: &toml::Value, folder: &Path) -> Result<Candidate> {
    let card = match card.as_str() {
        Some(path) => {
            let text = std::fs::read_to_string(folder.join(path))
                .with_context(|| format!("cannot read {path}"))?;
            Card::parse(text.trim_start_matches('\u{feff}').as_bytes())
        }
        None => Card::from_value(to_json(card)),
    };
    let card = card.map_err(anyhow::Error::msg)?;
    let name = card.original().and_then(|it| it["name"].as_str()).unwrap_or_default().to_owned();
    Ok(Candidate { name: name.into(), card: card.into() })
}
