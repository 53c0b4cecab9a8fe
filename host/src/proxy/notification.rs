//! Turns an agent's push notification into its caller's. It is treated as the answer to a `GetTask` of that
//! caller's: it is translated, guarded, charged for and counted in its experiment in the same way.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};

use super::charging;
use super::context::{RequestContext, Sender};
use super::error::ProxyError;
use super::guard::Guards;
use super::phases::admit;
use super::session::Session;
use super::webhooks;
use crate::a2a::call::Call;
use crate::a2a::envelope::{self, Envelope};
use crate::a2a::error::Invalid;
use crate::a2a::ids::Ids;
use crate::a2a::json::{Json, Object, TranslateError};
use crate::a2a::protocol::{Method, Protocol};
use crate::a2a::push::{Configs, PATH};
use crate::a2a::reply::Reply;
use crate::a2a::task_view::{Change, TaskView, message_id_of, state_of};
use crate::gateway::Snapshot;
use crate::store::{self, Registered, Registration};
use crate::upstream::{Agent, Content, UpstreamResponse};

/// The agent waits for the answer to its post meanwhile, and its client may give up after 5 s.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Relay {
    context: Arc<RequestContext>,
    agent: Arc<Agent>,
    /// The `GetTask` that the notification stands in for.
    call: Call,
}

impl Relay {
    /// The webhook ends with its agent, and with its caller's right to call that.
    pub fn new(
        snapshot: &Arc<Snapshot>,
        registration: &Registration,
        session: &mut Session,
    ) -> Result<Self, ProxyError> {
        let Registration { route, agent, caller, callers_protocol, callers_ids, .. } = registration;
        let route = snapshot.routes.get(route).ok_or(ProxyError::UnknownPath)?.clone();
        let call = Call::compose(&Envelope::own(), Method::Get, json!({ "id": "task" }).into())?;
        let call = Call { protocol: *callers_protocol, ids: callers_ids.clone(), ..call };
        let (gateway, id) = (session.gateway.clone(), session.id.clone());
        let context = RequestContext::new(
            gateway,
            snapshot.clone(),
            route,
            id,
            Arc::default(),
            Sender::Caller,
            &call,
        );
        let context = Arc::new(RequestContext { caller: caller.clone().map(Arc::new), ..context });
        admit::note(&context, &call, session);
        let agent =
            context.members().find(|it| it.name == *agent).ok_or(ProxyError::UnknownPath)?.clone();
        session.attempt.member = context.route.group.as_ref().map(|_| agent.name.as_str().into());
        session.attempt.protocol = Some(registration.agents_protocol);
        charging::price(&agent, &call, None, session)?;
        Ok(Self { context, agent, call })
    }

    /// Brings the `webhook` up to date with a notification, and gives those that its caller is to get.
    pub async fn relay(
        &self,
        id: &str,
        webhook: &mut Registered,
        posted: &Bytes,
        session: &mut Session,
    ) -> Result<Vec<String>, ProxyError> {
        let (mut view, mut changes) = self.read(id, webhook, posted).await?;
        let (registration, limit) =
            (&mut webhook.registration, self.context.snapshot.config.limits.reply);
        let whole = UpstreamResponse::of_task(
            &self.agent,
            registration.agents_protocol,
            view.task.clone(),
            &self.call,
            &registration.agents_ids,
        );
        let (Content::Whole(_, reply) | Content::Unusable(_, Some(reply))) = whole.content else {
            unreachable!("it is a task")
        };
        let known = registration
            .agents_ids
            .task
            .get_or_insert_with(|| reply.ids.task.clone().unwrap_or_default());
        if reply.ids.task.as_ref() != Some(known) || reply.state.is_none() {
            return Err(Invalid::Params(
                "the notification is not about this webhook's task, or has no status".into(),
            )
            .into());
        }
        // The Python SDK of 0.3 posts its first copy of a task beside the later ones, which may overtake it.
        let states = reply.state.zip(registration.state);
        if registration.agents_protocol == Protocol::V03
            && states.is_some_and(|(posted, told)| posted.precedes(told))
        {
            return Ok(Vec::new());
        }
        (registration.state, registration.message) = (reply.state, message_id_of(&view.task));
        let is_gathered = registration.agents_protocol.is_current();
        if is_gathered
            && view.needs_check(&changes)
            && let Ok(Some(own)) =
                tokio::time::timeout(CHECK_TIMEOUT, self.fetch(&registration.agents_ids)).await
        {
            view.correct(own, &mut changes).map_err(unreadable)?;
        }
        session.attempt.owners =
            serde_json::from_value(registration.ownership.take()).unwrap_or_default();
        session.on_reply(reply.clone(), posted.len());

        if !self.call.protocol.is_current() {
            // Each would be the same whole task.
            changes.drain(..changes.len().saturating_sub(1));
        }
        let mut bodies = Vec::new();
        // The event's own change is the last, and gets its metadata.
        for change in changes.into_iter().rev() {
            let shown = self.show(registration, &mut view, change, session).await;
            bodies.push(text(shown.or_else(|error| self.withheld(registration, &reply, &error))?));
        }
        bodies.reverse();
        if is_gathered {
            (webhook.task, webhook.chunks.new) = view.into_json().map_err(unreadable)?;
        }
        match webhook.task.len() as u64 + webhook.chunks.bytes() > limit.0 {
            true => Err(ProxyError::TooLarge(limit)),
            false => Ok(bodies),
        }
    }

    /// The task as it stands after a notification, and what there is to tell. Before 1.0, a notification is the task.
    async fn read(
        &self,
        id: &str,
        webhook: &mut Registered,
        posted: &Bytes,
    ) -> Result<(TaskView, Vec<Change>), ProxyError> {
        let notification = Object::parse(posted).map_err(unreadable)?;
        let mut view = match std::mem::take(&mut webhook.task) {
            task if task.is_empty() => {
                TaskView::new(webhook.registration.callers_ids.task.is_some())
            }
            task => TaskView::parse(task).map_err(unreadable)?,
        };
        if !webhook.registration.agents_protocol.is_current() {
            view.task = notification;
            return Ok((view, vec![Change::Task]));
        }
        let post = view.read(notification).map_err(unreadable)?;
        let scope = view.scope(&post, self.call.protocol.is_current());
        let earlier =
            self.context.gateway.store.database.take_chunks(id, &mut webhook.chunks, scope);
        let earlier =
            store::with_timeout(earlier).await.map_err(|_| ProxyError::StoreUnavailable)?;
        let changes = view.absorb(post, earlier).map_err(unreadable)?;
        Ok((view, changes))
    }

    /// The task, if it has settled without a post that said so, and the agent still has the webhook with this `id`.
    pub async fn lost_post(&self, id: &str, registration: &Registration) -> Option<Bytes> {
        let Registration { agents_protocol: protocol, agents_ids: ids, state: told, .. } =
            registration;
        let task =
            self.ask(*protocol, Method::Get, json!({ "id": ids.task.as_ref()? }), ids).await?;
        state_of(&task).filter(|it| {
            it.is_settled() && (Some(*it), &message_id_of(&task)) != (*told, &registration.message)
        })?;
        let configs = self.ask(Protocol::V1, Method::ListPush, json!({ "taskId": ids.task }), ids);
        let configs = Configs::read(configs.await?.into(), Method::ListPush, Protocol::V1).ok()?;
        let mut secrets = configs.all.iter().filter_map(|it| it.1.webhook.url.rsplit_once(PATH));
        secrets.any(|(_, secret)| webhooks::id_of(secret) == id).then(|| task.into_bytes())
    }

    /// The agent's own copy of the task.
    async fn fetch(&self, ids: &Ids) -> Option<Object> {
        self.ask(Protocol::V1, Method::Get, json!({ "id": ids.task, "historyLength": 0 }), ids)
            .await
    }

    /// None unless the agent answers without the caller's headers. The result is in this `protocol`.
    async fn ask(
        &self,
        protocol: Protocol,
        method: Method,
        params: Value,
        ids: &Ids,
    ) -> Option<Object> {
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": method.name_in(protocol)?, "params": params });
        let (envelope, call) = Call::parse(call.to_string().into(), usize::MAX);
        let call = Call { protocol, ..call.ok()? };
        let request = self.context.request_to(self.agent.clone(), call.protocol).ok()?;
        let prepared = request.prepare(&call, &envelope, ids, None).ok()?;
        task_in(request.forward(&call, prepared).await.ok()?).ok()
    }

    async fn show(
        &self,
        registration: &Registration,
        view: &mut TaskView,
        change: Change,
        session: &mut Session,
    ) -> Result<Object, ProxyError> {
        let is_current = self.call.protocol.is_current();
        if let Some(guard) = &self.context.route.protection.unconfirmed {
            return Err(ProxyError::GuardUnconfirmed(guard.clone()));
        }
        let task = view.part_for(change, is_current).map_err(unreadable)?;
        let mut response = UpstreamResponse::of_task(
            &self.agent,
            registration.agents_protocol,
            task,
            &self.call,
            &registration.agents_ids,
        );
        if let Some(mut guards) = Guards::new(&self.context)
            .prepare_for_reply(&self.agent, &mut Cow::Borrowed(&self.call))
        {
            guards.judge(&mut response, session).await?;
        }
        let mut task = task_in(response)?;
        if is_current {
            return Ok(change.notification(task).map_err(unreadable)?);
        }
        // What has been gathered of it may start in the middle of a value, where no guard would know that.
        if change != Change::Task {
            task.take("history");
        }
        Ok(task)
    }

    /// Agents do not post again, so the caller still hears how its task stands, and why it hears no more.
    fn withheld(
        &self,
        registration: &Registration,
        reply: &Reply,
        error: &ProxyError,
    ) -> Result<Object, ProxyError> {
        let (agent, reason) = (&self.context.route.name, error.reason());
        tracing::warn!(
            id = self.context.id.as_str(),
            agent,
            reason,
            "a notification's content is withheld"
        );
        self.context.gateway.metrics.notified(agent, "withheld", 1);
        let state = reply.state.map(|it| format!("TASK_STATE_{}", it.name().to_ascii_uppercase()));
        let metadata = json!({ "modalgate": { "withheld": reason } });
        let task = json!({ "id": reply.ids.task, "contextId": reply.ids.context, "status": { "state": state }, "metadata": metadata });
        let task = Json::from(task).into_object().expect("it is an object");
        let task = task_in(UpstreamResponse::of_task(
            &self.agent,
            Protocol::V1,
            task,
            &self.call,
            &registration.agents_ids,
        ))?;
        Ok(if self.call.protocol.is_current() { Object::of([("task", task.into())]) } else { task })
    }
}

fn unreadable(error: TranslateError) -> Invalid {
    Invalid::Params(error.within("the notification").to_string())
}

fn task_in(response: UpstreamResponse) -> Result<Object, ProxyError> {
    let task = match response.content {
        Content::Whole(json, _) => {
            envelope::open(Protocol::V1, 200, &json).ok().and_then(Result::ok)
        }
        Content::Unusable(error, _) => return Err(error.into()),
        Content::Stream(_) => None,
    };
    task.and_then(|it| it.into_object().ok())
        .ok_or(ProxyError::Unsupported("the notification is no task"))
}

fn text(json: Object) -> String {
    String::from_utf8_lossy(&json.into_bytes()).into()
}
