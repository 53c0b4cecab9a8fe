//! One message before its policy, or before one guard.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use smallvec::SmallVec;

use super::host_env::LiveEnv;
use super::transcoding::Transcoding;
use crate::a2a::media::Modality;
use crate::a2a::message::Message;
use crate::a2a::part::Part;
use crate::a2a::splice::{Provenance, Written};
use crate::config::{self, Stage};
use crate::gateway::BoundPolicy;
use crate::net::headers;
use crate::policy::{
    Action, Candidate, Decision, DecisionSummary, Fact, Failure, HostEnv, Plan, PolicyInput,
    Recording, Urgency,
};
use crate::proxy::context::{RequestContext, SelectedPolicy, Sender};
use crate::proxy::error::{ProxyError, policy_reason};
use crate::proxy::headers::PRIORITY;
use crate::proxy::members::Agents;
use crate::proxy::session::{FailedAttempt, Session};
use crate::proxy::shadow::ShadowRun;
use crate::telemetry::PolicyResult;
use crate::upstream::Agent;

/// So that one message with many files cannot fill a transcoder's queue by itself.
const PARTS_AT_ONCE: usize = 16;

pub struct PolicyRun {
    pub(super) env: Arc<LiveEnv>,
    pub input: Arc<PolicyInput>,
    /// False for a guard that is only monitored.
    pub is_enforced: bool,
}

/// What came of one run of a policy.
pub struct Ran {
    pub decision: Result<Decision, Failure>,
    /// Without its waits for transcripts.
    pub took: Duration,
    has_read_content: bool,
    /// Whether it was about unfinished text and released none, so that it leaves no trace.
    pub is_discarded: bool,
}

impl Ran {
    /// A digest of the policy's own text is kept only if it cannot give away the message, or that is kept too.
    pub fn summary(&self, input: &PolicyInput, capture: bool) -> DecisionSummary {
        DecisionSummary::of(input, &self.decision, capture || !self.has_read_content)
    }
}

/// What is to be sent to an agent.
pub struct Outgoing {
    /// Its parts are not yet those of the routing policy's plan.
    pub message: Arc<Message>,
    /// None if they are the caller's own.
    pub parts: Option<Vec<Written>>,
}

impl PolicyRun {
    /// Those of `agents` whose cards are known are offered. For a reply, it is the one that gave it.
    pub fn new(
        context: &Arc<RequestContext>,
        policy: SelectedPolicy,
        stage: Stage,
        agents: &[Arc<Agent>],
        message: &Arc<Message>,
        session: &Session,
    ) -> Result<Self, ProxyError> {
        let priority = message.priority(headers::text(&context.headers, PRIORITY).as_deref());
        let priority = if stage == Stage::Reply { priority.unwrap_or_default() } else { priority? };
        let offer = |agent: &Arc<Agent>| {
            let candidate = match stage {
                Stage::Reply => Candidate::caller(&message.accepted_output_modes),
                _ => Candidate { card: agent.usable_card()?, name: agent.name.as_str().into() },
            };
            Some((agent.clone(), candidate))
        };
        let (offered, candidates): (Agents, SmallVec<[Candidate; 2]>) =
            agents.iter().filter_map(offer).unzip();
        if offered.is_empty() {
            return Err(agents[0].lacks_card().into());
        }
        let cards = candidates.iter().map(|it| &*it.card);
        let transcoders = policy.config.transcoders.usual_names(&message.parts, cards);
        // Text is never transcoded, and most messages hold nothing else.
        let transcoding =
            message.parts.iter().any(|part| part.modality != Modality::Text).then(|| {
                Box::new(Transcoding::new(context, &policy, message, stage, &offered, session))
            });
        let env = Arc::new(LiveEnv {
            context: context.clone(),
            policy: policy.config,
            offered,
            transcoding,
            span: session.span.clone(),
            counted: Default::default(),
            turn: Default::default(),
        });
        let input = Arc::new(PolicyInput {
            message: message.clone(),
            candidates,
            transcoders,
            priority,
            caller: context.caller.clone(),
            headers: context.headers.clone(),
            key_headers: if stage.is_route() && context.route.group.is_none() {
                Vec::new()
            } else {
                context.key_headers()
            },
            env: Some(env.clone()),
            scratch: None,
            withheld: false,
            answers: Default::default(),
            given_calls: None,
            made_calls: Default::default(),
            unjoined: Default::default(),
            fields: Default::default(),
            has_asked_ending: false.into(),
        });
        if !session.failed_attempts.is_empty() {
            input.tell(Fact::Attempts, session.failed_attempts.iter().map(for_policy).collect());
        }
        Ok(Self { env, input, is_enforced: true })
    }

    /// A refusal is an answer, so only a failure leads to the fallback.
    pub async fn decide(&self, session: &mut Session) -> Result<Plan, ProxyError> {
        let (LiveEnv { context, policy: config, .. }, input) = (&*self.env, &self.input);
        // The route's shadow and capture are for callers' own messages.
        let route = Some(&context.route).filter(|_| matches!(context.sender, Sender::Caller));
        let capture = route.is_some_and(|route| route.config.capture);
        if capture {
            input.query_env();
        }
        let (mut policy, mut fell_back) = (&config.policy, None);
        let mut ran = self.run(policy, session).await;
        if let (Err(failure), Some(fallback)) = (&ran.decision, &config.fallback) {
            fell_back = Some(format!("{} failed: {failure}", policy.version.label));
            policy = fallback;
            let second = Box::pin(self.run(policy, session)).await;
            ran = Ran { took: ran.took + second.took, ..second };
        }

        let summary = ran.summary(input, capture);
        let Ran { decision, took, .. } = ran;
        let shadow = route.and_then(|route| route.shadow.as_ref());
        session.shadow = shadow.map(|shadow| ShadowRun::start(context, shadow, input, &decision));
        session.recordings.routing = Recording::of(input, &config.policy.at, summary, capture);
        session.call.priority = input.priority;
        session.times.policy += took;
        session.attempt.policy =
            Some((policy.version.label.clone(), policy.version.label_header.clone()));
        session.attempt.fell_back = fell_back;
        let mut plan = plan_of(policy, decision)?;
        note_plan(&mut plan, session);
        Ok(plan)
    }

    pub async fn run(
        &self,
        BoundPolicy { version, at, series }: &BoundPolicy,
        session: &mut Session,
    ) -> Ran {
        let (span, started) = (session.span.child("policy"), Instant::now());
        span.set("modalgate.policy", &version.label);
        span.set("modalgate.stage", at.stage.name());
        let mut run = version.route(&self.input, at, Urgency::Live).await;
        self.env.end_turn();
        let (elapsed, waited) = (started.elapsed(), run.waited);
        session.times.transcoding += waited.for_transcripts;
        if run.has_set_secret {
            // Once the message has gone on, any replica may need the secret.
            self.env.sync(None).await;
            session.keepers.extend((at.stage != Stage::Reply).then(|| at.scope.clone()));
        }
        let has_no_release =
            matches!(&run.result, Ok(Decision::Forward(plan)) if plan.release().is_none());
        if at.stage == Stage::Reply
            && self.input.is_unfinished()
            && (has_no_release || self.input.ignores_unfinished_text())
        {
            return Ran {
                decision: run.result,
                took: elapsed,
                has_read_content: true,
                is_discarded: true,
            };
        }
        let is_refusal = matches!(run.result, Ok(Decision::Reject(_)));
        session
            .attempt
            .effects
            .add_reply_headers(run.reply_headers.take().filter(|_| self.is_enforced), is_refusal);
        let options = match &run.result {
            Ok(Decision::Forward(plan)) => plan.options.as_deref(),
            _ => None,
        };
        // Only a message has outcomes, so a label on the reply to another call is dropped.
        if let Some(label) =
            options.and_then(|it| it.label.as_ref()).filter(|_| !session.parts.is_empty())
        {
            session.attempt.effects.add_label((at.scope.clone(), label.clone()));
        }
        self.env.settle_counts(&at.scope, options.and_then(|it| it.quota), session.bill.as_deref());
        for (name, value) in std::mem::take(&mut run.metrics) {
            session.record_metric(name, value);
        }
        if let Some(names) = session.file_names.as_mut().filter(|_| self.is_enforced) {
            names.note(&self.input, &run.result);
        }
        let has_read_content = run.has_read_content;
        match self.env.context.sender {
            Sender::DryRun => run = run.with_crash_told(),
            _ => version.failures.note(&run),
        }
        // Most runs have nothing to log, and a span is not free.
        let logging = (!run.is_quiet())
            .then(|| tracing::error_span!("request", id = session.id.as_str()).entered());
        let decision = run.logged(&version.label);
        drop(logging);
        span.end(decision.as_ref().err().map(policy_reason));
        let result = match decision {
            Ok(Decision::Forward(_)) => PolicyResult::Forward,
            Ok(Decision::Reject(_)) => PolicyResult::Reject,
            Err(_) => PolicyResult::Failure,
        };
        self.env.context.gateway.metrics.decided(
            series,
            config::unpinned(&at.policy).0,
            result,
            elapsed.saturating_sub(waited.in_all),
        );
        Ran {
            decision,
            took: elapsed.saturating_sub(waited.for_transcripts),
            has_read_content,
            is_discarded: false,
        }
    }

    pub fn agent(&self, plan: &Plan) -> Arc<Agent> {
        self.env.offered[plan.agent].clone()
    }

    pub async fn apply(&self, plan: &Plan, session: &mut Session) -> Result<Outgoing, ProxyError> {
        let message = self.input.message.clone();
        if !plan.changes_message() || plan.answer().is_some() {
            return Ok(Outgoing { message, parts: None });
        }
        let message = self.input.edited(plan.edits())?.map_or(message, Arc::new);
        let (agent, card) =
            (&self.env.offered[plan.agent], &self.input.candidates[plan.agent].card);
        for (part, action) in self.input.message.parts.iter().zip(&plan.actions) {
            if matches!(action, Action::Transcode(_))
                && !card.accepts(part.modality, &part.media_type)
            {
                agent.undeclared_types.log_once(&agent.name, &part.media_type);
            }
        }
        if let Some(transcoding) = &self.env.transcoding {
            transcoding.chose(agent);
        }
        let parts = Box::pin(self.replacements(plan, &message.parts, session)).await?.concat();
        Ok(Outgoing { message, parts: Some(parts) })
    }

    /// For each part, those that go in its place. `parts` have their fields as the plan has left them.
    pub async fn replacements(
        &self,
        plan: &Plan,
        parts: &[Part],
        session: &mut Session,
    ) -> Result<Vec<Vec<Written>>, ProxyError> {
        let steps = stream::iter(0..plan.actions.len()).map(|index| async move {
            let part = &parts[index];
            let parts = match &plan.actions[index] {
                Action::Native => return Ok((index, vec![part.written()])),
                Action::Convert(to) => self.env.transcoding().converted(index, part, to).await?,
                Action::Mask(masks) => {
                    vec![
                        self.env
                            .transcoding()
                            .masked(index, part, masks, &self.input.candidates[plan.agent].card)
                            .await?,
                    ]
                }
                Action::Transcode(with) => {
                    vec![self.env.transcoding().text_part(index, part, with).await?]
                }
                Action::Replace(text) => {
                    // A file's name goes on only if the policy has dealt with it.
                    let source =
                        (part.is_file() && plan.edits().is_some()).then(|| Provenance::of(part));
                    vec![part.as_text(text, source.as_ref())]
                }
                Action::Rewrite(parts) => match (&parts[..], plan.edits()) {
                    ([only], Some(_)) if let Some(it) = part.with_data_of(only) => {
                        vec![it.written()]
                    }
                    _ => parts.iter().map(Part::written).collect(),
                },
                Action::Omit | Action::Answer => Vec::new(),
            };
            self.env.context.hold(parts.iter().map(|part| part.1.len()).sum())?;
            Ok::<_, ProxyError>((index, parts))
        });
        let started = Instant::now();
        // Unordered, so that the first failure ends the others at once.
        let done = steps.buffer_unordered(PARTS_AT_ONCE).try_collect::<Vec<_>>().await;
        session.times.transcoding += started.elapsed();
        let mut done = done?;
        done.sort_by_key(|(index, _)| *index);
        Ok(done.into_iter().map(|(_, parts)| parts).collect())
    }
}

/// It takes the plan's reason, which only the session needs from here on.
fn note_plan(plan: &mut Plan, session: &mut Session) {
    session.attempt.reason = Some(std::mem::take(&mut plan.reason));
    session.attempt.label = plan.options.as_ref().and_then(|options| options.label.clone());
    session.attempt.probability = plan.options.as_ref().and_then(|options| options.probability);
    for (part, action) in session.parts.iter_mut().zip(&plan.actions) {
        part.action = Some(action.kind());
        match action {
            Action::Transcode(with) => part.transcoder = Some(with.clone()),
            Action::Convert(to) => part.converted_to = Some(to.media_type.clone()),
            _ => {}
        }
    }
}

/// As `attempts()` gives it.
fn for_policy(FailedAttempt { agent, failure, .. }: &FailedAttempt) -> Value {
    let message = if failure.words.is_empty() { &failure.message } else { &failure.words };
    json!({ "agent": agent, "reason": failure.reason, "message": message })
}

/// A refusal and a failure both end the call.
pub fn plan_of(
    policy: &BoundPolicy,
    decision: Result<Decision, Failure>,
) -> Result<Plan, ProxyError> {
    let policy = || policy.version.label.clone();
    match decision {
        Ok(Decision::Forward(plan)) => Ok(plan),
        Ok(Decision::Reject(refusal)) => Err(ProxyError::Refused { policy: policy(), refusal }),
        Err(failure) => Err(ProxyError::Policy { policy: policy(), failure }),
    }
}
