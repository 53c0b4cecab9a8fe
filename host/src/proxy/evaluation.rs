//! Sends messages through an experiment's arms from within the process. Nothing is stored.

use std::pin::pin;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Result, bail};
use http::{HeaderMap, HeaderValue};
use serde_json::{Value, json};

use super::context::{RequestContext, Sender};
use super::decide::warm_up;
use super::effects::Label;
use super::error::ProxyError;
use super::finish::OpenSession;
use super::request_id::RequestId;
use super::session::{Role, Session};
use super::subrequest::Subrequest;
use super::{headers, pipeline};
use crate::a2a::call::Call;
use crate::a2a::envelope::Envelope;
use crate::a2a::protocol::Method;
use crate::config::Config;
use crate::gateway::{Gateway, Loaded, PolicyConfig, Route, Snapshot, phase};
use crate::store::DecisionRecord;
use crate::telemetry::Span;
use crate::upstream::{AgentProblem, discover_members};

/// One arm of an experiment, at one agent or group.
pub struct EvalArm {
    gateway: Arc<Gateway>,
    route: Arc<Route>,
    config: Arc<PolicyConfig>,
    /// Whether all its messages and the other arms' share their transcripts.
    pub reuses_transcripts: bool,
}

/// What came of one message.
pub struct EvalResult {
    /// The agent's answer, or an error's message as a caller would get it.
    pub answer: Result<String, String>,
    pub decision: DecisionRecord,
    /// Whether a server could not even be connected to, which says nothing of the policy.
    pub is_down: bool,
    labels: Vec<Label>,
}

impl EvalArm {
    /// One for each arm of the experiment that `route` is in.
    pub async fn all(
        Loaded { snapshot, store, pushed, .. }: Loaded,
        route: &str,
    ) -> Result<Vec<Self>> {
        let route = snapshot.routes[route].clone();
        discover_members(&route.members).await;
        if route.members.iter().all(|member| member.card_state().card.is_none()) {
            bail!(route.members[0].lacks_card());
        }
        let gateway = Gateway::new(snapshot, store, pushed);
        let arms = route.experiment.iter().flat_map(|experiment| &experiment.arms);
        let arm = |config: &Arc<PolicyConfig>| Self {
            gateway: gateway.clone(),
            route: route.clone(),
            config: config.clone(),
            reuses_transcripts: false,
        };
        Ok(arms.map(arm).collect())
    }

    /// `NAME@DIGEST`.
    pub fn policy(&self) -> &str {
        &self.config.policy.version.label
    }

    /// All that its results depend on: the policy's version, its settings and its transcoders, and each
    /// agent and specialist with its address, its card and its guards, and any prices.
    pub async fn facts(&self) -> Value {
        let own = &self.config.transcoders;
        let nested =
            Vec::from_iter(own.specialists().map(|(_, specialist)| own.within(specialist)));
        let settings = nested.iter().chain([own]).flat_map(|choice| choice.settings());
        let servers =
            settings.map(|(_, it)| json!([it.url.as_ref().map(|url| url.as_str()), it.model]));
        let (snapshot, mut routes) = (self.gateway.snapshot(), Vec::new());
        let specialists = own.specialists().map(|(_, name)| &snapshot.routes[name]);
        for route in specialists.chain([&self.route]) {
            discover_members(&route.members).await;
            routes.push(route_facts(&snapshot, route));
        }
        let mut facts = vec![json!(routes), phase::facts(&self.config), servers.collect()];
        let Config { agents, transcoders, .. } = &*snapshot.config;
        if snapshot.has_prices {
            let agents = Vec::from_iter(agents.values().map(|it| &it.price));
            facts.push(json!([agents, Vec::from_iter(transcoders.values().map(|it| it.price))]));
        }
        facts.into()
    }

    /// Why [`Self::facts`] lack an agent's card, if that agent is down.
    pub fn outage(&self) -> Option<anyhow::Error> {
        let snapshot = self.gateway.snapshot();
        let specialists = self.config.transcoders.specialists().map(|it| &snapshot.routes[it.1]);
        let mut agents = specialists.chain([&self.route]).flat_map(|route| &route.members);
        let is_down = |it: Option<&AgentProblem>| matches!(it, Some(AgentProblem::Unreachable(_)));
        Some(agents.find(|it| is_down(it.card_state().problem.as_ref()))?.lacks_card().into())
    }

    /// Loads the models that the message would need. Any other failure is left for [`Self::send`] to meet.
    pub async fn warm_up(&self, message: &Value, priority: Option<&HeaderValue>) -> Result<()> {
        let Ok(subrequest) = self.subrequest(message, priority, RequestId::new(SystemTime::now()))
        else {
            return Ok(());
        };
        let mut open = self.session(subrequest.context.id.clone());
        match open.consultations.run_beside(pin!(warm_up(subrequest, &mut open.session))).await {
            Err(unloaded @ ProxyError::Transcode { .. }) => Err(unloaded.into()),
            _ => Ok(()),
        }
    }

    pub async fn send(&self, message: &Value, priority: Option<&HeaderValue>) -> EvalResult {
        // Reading the message is the caller's work, and is not timed.
        let id = RequestId::new(SystemTime::now());
        let subrequest = self.subrequest(message, priority, id.clone());
        let mut open = self.session(id);
        let answer = async { pipeline::send(subrequest?, &mut open).await }.await;
        open.session.conclude(&answer);
        open.session.gather_consultations();
        EvalResult {
            is_down: answer.as_ref().is_err_and(ProxyError::is_unreachable),
            answer: answer.map_err(|error| error.error().message),
            labels: open.session.labels().cloned().collect(),
            decision: open.into_decision(),
        }
    }

    /// Gives the policies that have labelled the message a value for it.
    pub fn give_feedback(&self, result: &EvalResult, metric: &str, value: f64) {
        for (scope, label) in &result.labels {
            // A scope logs what it has no room for.
            let _ = self.gateway.state.local.scope(scope).observe(
                fastrand::i64(..),
                None,
                label,
                metric,
                value,
            );
        }
    }

    fn session(&self, id: RequestId) -> OpenSession {
        let session = Session::new(self.gateway.clone(), id, Span::default(), Role::Operator);
        OpenSession::new(session, &self.gateway.snapshot(), pipeline::consult)
    }

    fn subrequest(
        &self,
        message: &Value,
        priority: Option<&HeaderValue>,
        id: RequestId,
    ) -> Result<Subrequest, ProxyError> {
        let mut message = message.clone();
        message["messageId"] = uuid::Uuid::new_v4().to_string().into();
        let call =
            Call::compose(&Envelope::own(), Method::Send, json!({ "message": message }).into())?;
        let headers = HeaderMap::from_iter(priority.map(|it| (headers::PRIORITY, it.clone())));
        let (gateway, snapshot, route) =
            (self.gateway.clone(), self.gateway.snapshot(), self.route.clone());
        let mut context = RequestContext::new(
            gateway,
            snapshot,
            route,
            id,
            headers.into(),
            Sender::Evaluation,
            &call,
        );
        let mut policy = context.policy_in(&self.config, "");
        if self.reuses_transcripts {
            policy.cache_scope.clear();
        }
        context.policy = Some(policy);
        Ok(Subrequest { context, call })
    }
}

fn route_facts(snapshot: &Snapshot, route: &Route) -> Value {
    let members = route.members.iter().map(|agent| {
        let state = agent.card_state();
        let endpoints = state.endpoints.iter().map(|it| json!([it.url, it.protocol, it.tenant]));
        let card = state.card.as_ref().map(|it| json!([it.original_digest(), it.input_modes]));
        let guards = snapshot
            .request_guards(route)
            .into_iter()
            .chain(snapshot.forward_guards(route, &agent.name, false))
            .chain(snapshot.reply_guards(route, &agent.name))
            .map(|it| json!([it.policy.version.sha256, it.policy.at.settings, it.policy.at.stage]));
        json!([agent.name, Value::from_iter(endpoints), card, Value::from_iter(guards)])
    });
    json!([route.name, Value::from_iter(members)])
}
