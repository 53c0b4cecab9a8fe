//! Asks the policy about a message, and does to each part what the plan says.

use std::sync::Arc;
use std::time::Instant;

use tokio::runtime::Handle;

use super::agent::Agent;
use super::fault::Fault;
use super::record::Record;
use super::snapshot::{Installed, Route, Routing};
use super::surroundings::Live;
use super::transcoding::Transcoding;
use super::visit::Visit;
use super::{headers, shadow};
use crate::a2a::message::Message;
use crate::a2a::splice::Written;
use crate::config;
use crate::policy::{
    Action, Candidate, Decision, Failure, Gist, Plan, Question, Recording, Urgency,
};

pub type Answer = Result<Decision, Failure>;

/// The routing of the message's arm, or the agent's own outside an experiment.
pub async fn assign<'a>(visit: &'a Visit<'_>, record: &mut Record) -> &'a Routing {
    let Some(trial) = &visit.route.trial else { return &visit.route.routing };
    let gateway = &record.gateway;
    let assignment = gateway
        .assigner
        .assign(&gateway.store, &trial.design, &record.decision, &visit.headers)
        .await;
    &trial.arms[record.assignment.insert(assignment).index]
}

/// A message that is ready to be decided.
pub struct Routed<'a> {
    route: &'a Route,
    routing: &'a Routing,
    /// One for each of the question's candidates.
    agents: Vec<Arc<Agent>>,
    question: Arc<Question>,
    transcoding: Arc<Transcoding>,
}

impl<'a> Routed<'a> {
    /// Those of `members` whose cards are known are the candidates.
    pub fn new(
        visit: &'a Visit<'_>,
        routing: &'a Routing,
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
            transcoders: routing.transcoders.usual_names(&message.parts),
            message: message.clone(),
            headers: caller.clone(),
            surroundings: None,
            withheld: false,
            answers: Default::default(),
        };
        // A JWT changes from call to call, so a verified caller goes by its name.
        let credentials = caller
            .iter()
            .filter(|(name, _)| visit.caller.is_none() && question.is_credential(name.as_str()));
        let name = visit.caller.as_ref().map_or("", |caller| &caller.name);
        let arm = record.assignment.as_ref().map_or("", |assignment| assignment.arm());
        let scope =
            credentials.map(|(_, value)| value.as_bytes()).chain([name, arm].map(str::as_bytes));
        let transcoding = Arc::new(Transcoding {
            gateway: record.gateway.clone(),
            message: message.clone(),
            transcoders: routing.transcoders.clone(),
            scope: scope.collect::<Vec<_>>().join(&b'\n'),
        });
        let vitals = agents.iter().map(|agent| agent.vitals.clone()).collect();
        question.surroundings = Some(Box::new(Live {
            transcoding: transcoding.clone(),
            vitals,
            runtime: Handle::current(),
        }));
        Ok(Self { route, routing, agents, question: question.into(), transcoding })
    }

    pub fn agent(&self, plan: &Plan) -> Arc<Agent> {
        self.agents[plan.agent].clone()
    }

    /// A refusal is an answer, so only a failure leads to the fallback.
    pub async fn decide(&self, record: &mut Record) -> Result<Plan, Fault> {
        let (question, capture) = (&self.question, self.route.config.capture);
        if capture {
            question.note_surroundings();
        }
        record.decision.priority = question.priority;
        let mut deciding = &self.routing.policy;
        let mut answer = self.ask(deciding, record).await;
        if let (Err(failure), Some(fallback)) = (&answer, &self.routing.fallback) {
            record.decision.fell_back =
                Some(format!("{} failed: {failure}", deciding.version.label));
            deciding = fallback;
            answer = self.ask(deciding, record).await;
        }
        let (settings, gist) =
            (self.routing.policy.at.settings.clone(), Gist::of(question, &answer, capture));
        record.decision.recording = Recording::of(question, settings, gist, capture);
        record.decision.policy = Some(deciding.version.label.clone());
        record.shadow = self.route.shadow.as_ref().map(|it| shadow::start(it, question, &answer));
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
        let started = Instant::now();
        let run = version.route(&self.question, at, Urgency::Live).await;
        let took = started.elapsed().saturating_sub(run.waited);
        record.transcoding += run.waited;
        let answer = tracing::error_span!("request", id = record.id())
            .in_scope(|| run.logged(&version.label));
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
        let parts = self.transcoding.carry_out(plan).await;
        record.transcoding += started.elapsed();
        parts.map(Some)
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
