//! Sends messages through an experiment's arms from within the process. Nothing is stored.

use std::sync::Arc;

use anyhow::{Result, bail};
use http::{HeaderMap, HeaderValue};
use serde_json::{Value, json};

use super::agent::discover_members;
use super::collected::Collected;
use super::errand::Errand;
use super::fault::Fault;
use super::record::Record;
use super::routing::Course;
use super::snapshot::Routing;
use super::trace::Span;
use super::visit::Visit;
use super::{Gateway, Loaded, Route, headers, phase};
use crate::a2a::envelope::Envelope;
use crate::a2a::protocol::Method;
use crate::store::Decision;

/// One arm of an experiment, at one agent or group.
pub struct Contender {
    gateway: Arc<Gateway>,
    route: Arc<Route>,
    routing: Arc<Routing>,
}

/// What came of one message.
pub struct Tried {
    /// The agent's answer, or an error's message as a caller would get it.
    pub answer: Result<String, String>,
    pub decision: Decision,
    /// Whether a server could not even be connected to, which says nothing of the policy.
    pub is_down: bool,
}

impl Contender {
    /// One for each arm of the experiment that `route` is in.
    pub async fn all(
        Loaded { snapshot, store, pushed, .. }: Loaded,
        route: &str,
    ) -> Result<Vec<Self>> {
        let route = snapshot.routes[route].clone();
        discover_members(&route.members).await;
        if route.members.iter().all(|member| member.known().card.is_none()) {
            bail!(route.members[0].lacks_card(&route.members[0].known()));
        }
        let gateway = Gateway::new(snapshot, store, pushed);
        let arms = route.trial.iter().flat_map(|trial| &trial.arms);
        let contender = |routing: &Arc<Routing>| Self {
            gateway: gateway.clone(),
            route: route.clone(),
            routing: routing.clone(),
        };
        Ok(arms.map(contender).collect())
    }

    /// `NAME@DIGEST`.
    pub fn policy(&self) -> &str {
        &self.routing.policy.version.label
    }

    /// The agent's name, the policy's version, its settings and its transcoders.
    pub fn facts(&self) -> Value {
        let own = &self.routing.transcoders;
        let nested =
            Vec::from_iter(own.specialists().map(|(_, specialist)| own.within(specialist)));
        let settings = nested.iter().chain([own]).flat_map(|choice| choice.settings());
        let servers =
            settings.map(|(_, it)| json!([it.url.as_ref().map(|url| url.as_str()), it.model]));
        json!([self.route.name, phase::facts(&self.routing), servers.collect::<Value>()])
    }

    /// Loads the models that the message would need. Any other failure is left for [`Self::send`] to meet.
    pub async fn rehearse(&self, message: &Value, priority: Option<&HeaderValue>) -> Result<()> {
        match async { self.errand(message, priority)?.rehearse(self.gateway.clone()).await }.await {
            Err(unloaded @ Fault::Transcode { .. }) => Err(unloaded.into()),
            _ => Ok(()),
        }
    }

    pub async fn send(&self, message: &Value, priority: Option<&HeaderValue>) -> Tried {
        // Reading the message is the caller's work, and is not timed.
        let (errand, collected) = (self.errand(message, priority), Arc::<Collected>::default());
        let mut record = Record::unlogged(self.gateway.clone(), collected.clone(), Span::default());
        let answer = async { errand?.run(&mut record).await }.await;
        record.conclude(&answer);
        drop(record);
        Tried {
            is_down: answer.as_ref().is_err_and(Fault::is_unreachable),
            answer: answer.map_err(|fault| fault.error().message),
            decision: collected.take().pop().expect("the record was dropped"),
        }
    }

    fn errand(&self, message: &Value, priority: Option<&HeaderValue>) -> Result<Errand, Fault> {
        let mut message = message.clone();
        // Also the scope of the transcripts' cache, so that no message gains from another's work.
        let id = uuid::Uuid::new_v4().to_string();
        message["messageId"] = id.as_str().into();
        let call = Envelope::own().call(Method::Send, json!({ "message": message }).into())?;
        let headers =
            Arc::new(HeaderMap::from_iter(priority.map(|it| (headers::PRIORITY, it.clone()))));
        Ok(Errand {
            visit: Visit::own(self.gateway.snapshot(), self.route.clone(), headers.clone()),
            course: Course { routing: self.routing.clone(), scope: id, is_watched: false },
            message: call.message.clone().expect("the call sends a message"),
            call,
            headers,
        })
    }
}
