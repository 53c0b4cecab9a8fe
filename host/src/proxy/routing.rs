//! Asks the policy about a message, and does to each part what the plan says.

use std::sync::Arc;
use std::time::Instant;

use tokio::runtime::Handle;

use super::agent::Agent;
use super::fault::{Fault, policy_reason};
use super::record::Record;
use super::snapshot::{Installed, Route, Routing};
use super::surroundings::Live;
use super::transcoding::Transcoding;
use super::visit::Visit;
use super::{Gateway, headers, shadow};
use crate::a2a::message::Message;
use crate::a2a::splice::Written;
use crate::config;
use crate::policy::{
    Action, Candidate, Decision, Failure, Gist, Plan, Question, Recording, Urgency,
};

pub type Answer = Result<Decision, Failure>;

/// How one message is routed.
#[derive(Clone)]
pub struct Course {
    pub routing: Arc<Routing>,
    /// Only messages with the same one share cached transcripts.
    pub scope: String,
    /// Whether the route's shadow and capture apply, as they do to a caller's own message.
    pub is_watched: bool,
}

/// The course of the message's arm, or the agent's own outside an experiment.
pub async fn assign(visit: &Visit, record: &mut Record) -> Course {
    let Some(trial) = &visit.route.trial else {
        return Course {
            routing: visit.route.routing.clone(),
            scope: String::new(),
            is_watched: true,
        };
    };
    let Gateway { assigner, store, .. } = &*record.gateway;
    let assignment =
        Box::pin(assigner.assign(store, &trial.design, &record.decision, &visit.headers)).await;
    let assignment = record.assignment.insert(assignment);
    let (routing, scope) = (trial.arms[assignment.index].clone(), assignment.arm().to_owned());
    Course { routing, scope, is_watched: true }
}

/// A message that is ready to be decided.
pub struct Routed<'a> {
    route: &'a Route,
    /// One for each of the question's candidates.
    agents: Vec<Arc<Agent>>,
    question: Arc<Question>,
    transcoding: Arc<Transcoding>,
}

impl<'a> Routed<'a> {
    /// Those of `members` whose cards are known are the candidates.
    pub fn new(
        visit: &'a Visit,
        course: Course,
        members: &[Arc<Agent>],
        message: &Arc<Message>,
        record: &Record,
    ) -> Result<Self, Fault> {
        let (route, caller) = (&*visit.route, &visit.headers);
        let priority = message.priority(headers::text(caller, headers::PRIORITY).as_deref())?;
        let (agents, candidates) = candidates(members)?;
        let mut question = Question {
            priority,
            candidates,
            caller: visit.caller.clone(),
            transcoders: course.routing.transcoders.usual_names(&message.parts),
            message: message.clone(),
            headers: caller.clone(),
            surroundings: None,
            withheld: false,
            answers: Default::default(),
        };
        let transcoding = Arc::new(Transcoding {
            gateway: record.gateway.clone(),
            visit: visit.clone(),
            course,
            message: message.clone(),
            request_id: record.id().to_owned(),
            span: record.span.clone(),
            decisions: record.consulted.clone(),
            consulted: Default::default(),
        });
        let vitals = agents.iter().map(|agent| agent.vitals.clone()).collect();
        question.surroundings = Some(Box::new(Live {
            transcoding: transcoding.clone(),
            vitals,
            runtime: Handle::current(),
        }));
        Ok(Self { route, agents, question: question.into(), transcoding })
    }

    pub fn agent(&self, plan: &Plan) -> Arc<Agent> {
        self.agents[plan.agent].clone()
    }

    /// A refusal is an answer, so only a failure leads to the fallback.
    pub async fn decide(&self, record: &mut Record) -> Result<Plan, Fault> {
        let Course { routing, is_watched, .. } = &self.transcoding.course;
        let (question, capture) = (&self.question, *is_watched && self.route.config.capture);
        if capture {
            question.note_surroundings();
        }
        record.decision.priority = question.priority;
        let mut deciding = &routing.policy;
        let mut answer = self.ask(deciding, record).await;
        if let (Err(failure), Some(fallback)) = (&answer, &routing.fallback) {
            record.decision.fell_back =
                Some(format!("{} failed: {failure}", deciding.version.label));
            deciding = fallback;
            answer = self.ask(deciding, record).await;
        }
        let (settings, gist) =
            (routing.policy.at.settings.clone(), Gist::of(question, &answer, capture));
        record.decision.recording = Recording::of(question, settings, gist, capture);
        record.decision.policy = Some(deciding.version.label.clone());
        let shadow = self.route.shadow.as_ref().filter(|_| *is_watched);
        record.shadow = shadow.map(|it| shadow::start(it, question, &answer));
        let policy = || deciding.version.label.clone();
        match answer {
            Ok(Decision::Forward(plan)) => {
                record.plan(&plan);
                Ok(plan)
            }
            Ok(Decision::Reject(refusal)) => Err(Fault::Refused { policy: policy(), refusal }),
            Err(failure) => Err(Fault::Policy { policy: policy(), failure }),
        }
    }

    async fn ask(&self, Installed { version, at }: &Installed, record: &mut Record) -> Answer {
        let (span, started) = (record.span.child("policy"), Instant::now());
        span.set("modalgate.policy", &version.label);
        let run = version.route(&self.question, at, Urgency::Live).await;
        let took = started.elapsed().saturating_sub(run.waited);
        record.transcoding += run.waited;
        // Most runs have nothing to log, and a span is not free.
        let logging =
            (!run.is_quiet()).then(|| tracing::error_span!("request", id = record.id()).entered());
        let answer = run.logged(&version.label);
        drop(logging);
        span.end(answer.as_ref().err().map(policy_reason));
        record.gateway.metrics.decided(config::unpinned(&at.policy).0, &answer, took);
        answer
    }

    /// The parts to forward, or none when the plan changes nothing.
    pub async fn carry_out(
        &self,
        plan: &Plan,
        record: &mut Record,
    ) -> Result<Option<Vec<Written>>, Fault> {
        if plan.actions.iter().all(|action| matches!(action, Action::Native)) {
            return Ok(None);
        }
        let started = Instant::now();
        // Boxed, so that the many messages that need none of it do not carry its state.
        let parts = Box::pin(self.transcoding.carry_out(plan)).await;
        record.transcoding += started.elapsed();
        parts.map(Some)
    }

    pub async fn rehearse(&self, plan: &Plan) -> Result<(), Fault> {
        self.transcoding.rehearse(plan).await
    }
}

fn candidates(members: &[Arc<Agent>]) -> Result<(Vec<Arc<Agent>>, Vec<Candidate>), Fault> {
    let known = Vec::from_iter(members.iter().map(|member| member.known()));
    let usable = members.iter().zip(&known).filter_map(|(member, known)| {
        let card = known.card.clone().filter(|_| !known.endpoints.is_empty())?;
        Some((member.clone(), Candidate { name: member.name.clone(), card }))
    });
    match usable.unzip::<_, _, Vec<_>, _>() {
        (agents, _) if agents.is_empty() => Err(members[0].lacks_card(&known[0])),
        usable => Ok(usable),
    }
}
