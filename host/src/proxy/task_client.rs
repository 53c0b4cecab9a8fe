//! Sends a subrequest's message, and follows its task until there is an answer.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::a2a::accumulator::ReplyAccumulator;
use crate::a2a::call::Call;
use crate::a2a::envelope::{self, Envelope};
use crate::a2a::error::{METHOD_NOT_FOUND, UNSUPPORTED_OPERATION, excerpt};
use crate::a2a::ids::Ids;
use crate::a2a::protocol::{Method, Protocol};
use crate::a2a::splice::Written;
use crate::a2a::sse;
use crate::a2a::task_state::TaskState;
use crate::proxy::context::RequestContext;
use crate::proxy::error::ProxyError;
use crate::proxy::guard::ReplyGuards;
use crate::proxy::session::Session;
use crate::upstream::{
    Agent, AgentProblem, Content, EventStream, UpstreamError, UpstreamRequest, UpstreamResponse,
    pauses,
};

/// How long a stream that nobody wants any more has to name its task, so that it can be cancelled.
const GRACE: Duration = Duration::from_secs(1);

const FILES_NOTE: &str = "\n(The specialist also sent files, which are not shown.)";

/// Dropping it cancels a task that is still open.
#[derive(Default)]
pub struct TaskClient {
    agent: Option<Arc<Agent>>,
    /// For calls about the task. None until the message is sent.
    request: Option<UpstreamRequest>,
    /// A stream that has yet to name its task.
    opening: Option<BoxFuture<'static, Result<(UpstreamResponse, Ids), UpstreamError>>>,
    ids: Ids,
    is_open: bool,
    reply: ReplyAccumulator,
    reply_limit: bytesize::ByteSize,
    guards: Option<Box<ReplyGuards>>,
    /// Whether the answer is for another agent, which has to be told what it lacks.
    is_consultation: bool,
}

impl TaskClient {
    /// Asks for a stream where there is one, since only that names the task before it has ended.
    /// A plan that `retries` needs the whole reply instead. `parts` stand in place of the message's
    /// own, if a plan changed any.
    pub async fn send(
        &mut self,
        context: &RequestContext,
        request: UpstreamRequest,
        call: &Call,
        parts: Option<Vec<Written>>,
        retries: bool,
        session: &mut Session,
    ) -> Result<UpstreamResponse, ProxyError> {
        (self.ids, self.is_open) = Default::default();
        self.request = Some(request.clone());
        self.reply_limit = context.snapshot.config.limits.reply;
        self.agent = Some(request.agent.clone());
        self.is_consultation = context.consultation().is_some();
        let envelope = Envelope::own();
        if request.protocol().is_01() {
            (self.ids, self.is_open) = (Ids::default().or_new(), true);
        } else if !retries
            && request.agent.usable_card().is_some_and(|card| card.claims("streaming"))
        {
            let call = Call::compose(&envelope, Method::Stream, call.params.clone().into())?;
            let prepared = request.prepare(&call, &envelope, &self.ids, parts.clone())?;
            session.on_sending(&request, &prepared, self.ids.clone());
            let request = request.clone();
            let opened = self.opening.insert(Box::pin(async move {
                let mut response = request.forward(&call, prepared).await?;
                let ids = match &mut response.content {
                    Content::Stream(stream) => stream.peek().await?.1.ids,
                    _ => Ids::default(),
                };
                Ok((response, ids))
            }));
            let opened = opened.await;
            self.opening = None;
            // Cards claim streams that their agents refuse. A refused message was not taken.
            match opened?.0 {
                response if is_refused_method(&response) => {}
                response => return Ok(response),
            }
        }
        let prepared = request.prepare(call, &envelope, &self.ids, parts)?;
        session.on_sending(&request, &prepared, self.ids.clone());
        Ok(request.forward(call, prepared).await?)
    }

    /// In place of [`Self::send`], when a plan answers for the agent.
    pub fn answered_for(&mut self, agent: Arc<Agent>) {
        self.agent = Some(agent);
    }

    /// The answer as text. `response` is what [`Self::send`] gave.
    pub async fn wait_for_answer(
        mut self,
        response: UpstreamResponse,
        guards: Option<Box<ReplyGuards>>,
        session: &mut Session,
    ) -> Result<String, ProxyError> {
        self.guards = guards;
        self.read(response, Method::Send, session).await?;
        let limit = self.agent().config.timeout;
        timeout(limit, self.poll_task(session))
            .await
            .map_err(|_| self.error(AgentProblem::Timeout(limit)))??;

        let answer = self.reply.answer();
        let how = match session.reply.state {
            None | Some(TaskState::Completed) if !answer.trim().is_empty() => {
                let lacks_files = self.is_consultation && self.reply.has_files;
                return Ok(if lacks_files { answer + FILES_NOTE } else { answer });
            }
            None | Some(TaskState::Completed) => "answered with no text or data".into(),
            Some(TaskState::InputRequired) => "asked for more input".into(),
            Some(TaskState::AuthRequired) => "asked for credentials".into(),
            Some(state) => format!("ended its task as {state}"),
        };
        Err(self.unanswered(how, self.reply.message()))
    }

    /// An agent may answer, or end its stream, while it is still at work.
    async fn poll_task(&mut self, session: &mut Session) -> Result<(), ProxyError> {
        for pause in pauses() {
            let Some(request) = self.request.clone().filter(|_| session.reply.is_active()) else {
                break;
            };
            sleep(pause).await;
            let response = about_task(request, Method::Get, &self.ids).await?;
            self.read(response, Method::Get, session).await?;
        }
        Ok(())
    }

    async fn read(
        &mut self,
        mut response: UpstreamResponse,
        to: Method,
        session: &mut Session,
    ) -> Result<(), ProxyError> {
        if response.is_about_credentials() {
            return Err(self.error(AgentProblem::Credentials(response.head.status)));
        }
        if let Some(guards) = &mut self.guards {
            guards.judge(&mut response, session).await.inspect_err(|_| self.note_task(session))?;
        }
        let is_events = response.is_events();
        match response.content {
            Content::Unusable(error, _) => Err(error.into()),
            Content::Whole(bytes, reply) => {
                session.on_reply(reply, bytes.len());
                // Translation makes events of the answer to a stream, even one that came whole.
                if !is_events {
                    return self.read_result(&bytes, to, session);
                }
                sse::split(&bytes).try_for_each(|it| self.read_event(&it, session))
            }
            Content::Stream(stream) => self.read_stream(stream, session).await,
        }
    }

    async fn read_stream(
        &mut self,
        mut stream: Box<EventStream>,
        session: &mut Session,
    ) -> Result<(), ProxyError> {
        let mut total = 0;
        while !session.reply.is_settled()
            && let Some(event) = stream
                .next(|reply, bytes| {
                    total += bytes as u64;
                    session.on_reply(reply, bytes);
                })
                .await?
        {
            self.note_task(session);
            if total > self.reply_limit.0 {
                return Err(self.error(AgentProblem::TooLarge(self.reply_limit)));
            }
            self.take_event(event, session).await?;
        }
        // The agent's last event may have been translated into several.
        for event in stream.into_ready() {
            self.take_event(event, session).await?;
        }
        let Some(guards) = &mut self.guards else { return Ok(()) };
        guards.end(session).await?.iter().try_for_each(|event| self.read_event(event, session))
    }

    async fn take_event(&mut self, event: Bytes, session: &mut Session) -> Result<(), ProxyError> {
        let Some(guards) = &mut self.guards else { return self.read_event(&event, session) };
        guards
            .push(event, session)
            .await?
            .iter()
            .try_for_each(|event| self.read_event(event, session))
    }

    /// Keeps what it takes to cancel the task.
    fn note_task(&mut self, session: &Session) {
        let reply = &session.reply;
        self.ids = std::mem::take(&mut self.ids).or(&reply.ids);
        self.is_open = reply.state.is_some_and(|state| !state.is_terminal());
    }

    fn read_event(&mut self, event: &Bytes, session: &Session) -> Result<(), ProxyError> {
        let data = sse::data(event).filter(|data| !data.trim_ascii().is_empty());
        data.map_or(Ok(()), |json| self.read_result(&json, Method::Stream, session))
    }

    fn read_result(
        &mut self,
        json: &Bytes,
        to: Method,
        session: &Session,
    ) -> Result<(), ProxyError> {
        self.note_task(session);
        let read = match envelope::open(Protocol::V1, 200, json) {
            Ok(Ok(task)) if to == Method::Get => {
                task.into_object().and_then(|mut task| self.reply.push_task(&mut task))
            }
            Ok(Ok(result)) => self.reply.push(result),
            Ok(Err(error)) => {
                return Err(
                    self.unanswered(format!("answered with error {}", error.code), &error.message)
                );
            }
            Err(malformed) => Err(malformed),
        };
        read.map_err(|malformed| self.error(AgentProblem::Malformed(malformed)))
    }

    fn unanswered(&self, how: String, words: &str) -> ProxyError {
        self.error(AgentProblem::Unanswered { how, words: excerpt(words.trim(), 500) })
    }

    fn error(&self, problem: AgentProblem) -> ProxyError {
        self.agent().error(problem).into()
    }

    fn agent(&self) -> &Arc<Agent> {
        self.agent.as_ref().expect("a response follows its message")
    }
}

impl Drop for TaskClient {
    fn drop(&mut self) {
        let Some(request) = self.request.take().filter(|_| self.is_open || self.opening.is_some())
        else {
            return;
        };
        let (opening, ids) = (self.opening.take(), self.ids.clone());
        tokio::spawn(async move {
            let ids = match opening {
                Some(opening) => timeout(GRACE, opening).await.ok()?.ok()?.1,
                None => ids,
            };
            ids.task.as_ref()?;
            about_task(request, Method::Cancel, &ids).await.ok().map(drop)
        });
    }
}

async fn about_task(
    request: UpstreamRequest,
    method: Method,
    ids: &Ids,
) -> Result<UpstreamResponse, ProxyError> {
    let envelope = Envelope::own();
    let call = Call::compose(&envelope, method, json!({ "id": ids.task }).into())?;
    let prepared = request.prepare(&call, &envelope, ids, None)?;
    Ok(request.forward(&call, prepared).await?)
}

fn is_refused_method(response: &UpstreamResponse) -> bool {
    let Content::Whole(json, reply) = &response.content else { return false };
    let code = || Some(envelope::open(Protocol::V1, 200, json).ok()?.err()?.code);
    reply.is_error && matches!(code(), Some(METHOD_NOT_FOUND | UNSUPPORTED_OPERATION))
}
