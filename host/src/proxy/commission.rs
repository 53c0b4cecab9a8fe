//! Sends an agent a message of the proxy's own, and follows its task until there is an answer.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::agent::Agent;
use super::answer::{Answer, Content, is_about_credentials};
use super::fault::{AgentProblem, Fault};
use super::leg::{Leg, pauses};
use super::record::Record;
use super::visit::Visit;
use crate::a2a::call::{Call, Ids};
use crate::a2a::envelope::{self, Envelope};
use crate::a2a::error::{METHOD_NOT_FOUND, UNSUPPORTED_OPERATION, excerpt};
use crate::a2a::json::Loss;
use crate::a2a::protocol::{Method, Protocol};
use crate::a2a::reply::is_terminal;
use crate::a2a::said::Said;
use crate::a2a::splice::Written;
use crate::a2a::sse;

/// How long a stream that nobody wants any more has to name its task, so that it can be cancelled.
const GRACE: Duration = Duration::from_secs(1);

/// The way to the agent.
pub struct Line {
    pub visit: Visit,
    pub agent: Arc<Agent>,
    pub request_id: String,
}

impl Line {
    fn leg(&self) -> Result<Leg<'_>, Fault> {
        Leg::new(&self.visit, &self.agent, Protocol::V1, &self.request_id)
    }

    async fn about_task(&self, method: Method, ids: &Ids) -> Result<Answer, Fault> {
        let (envelope, leg) = (Envelope::own(), self.leg()?);
        let call = envelope.call(method, json!({ "id": ids.task }).into())?;
        let outgoing = leg.prepare(&call, &envelope, ids, None)?;
        leg.forward(&call, outgoing).await
    }
}

/// Dropping it cancels a task that is still open.
pub struct Commission {
    line: Arc<Line>,
    /// A stream that has yet to name its task.
    opening: Option<BoxFuture<'static, Result<(Answer, Ids), Fault>>>,
    ids: Ids,
    is_open: bool,
    said: Said,
}

impl Commission {
    pub fn new(line: Line) -> Self {
        Self {
            line: line.into(),
            opening: None,
            ids: Ids::default(),
            is_open: false,
            said: Said::default(),
        }
    }

    /// `parts` stand in place of the message's own, if a plan changed any.
    pub async fn answer(
        mut self,
        call: Call,
        parts: Option<Vec<Written>>,
        record: &mut Record,
    ) -> Result<String, Fault> {
        let answer = self.send(call, parts, record).await?;
        self.take_in(answer, Method::Send, record).await?;
        let patience = self.line.agent.config.timeout;
        timeout(patience, self.wait(record))
            .await
            .map_err(|_| self.fault(AgentProblem::Timeout(patience)))??;

        let answer = self.said.answer();
        let how = match record.reply().state {
            None | Some("completed") if !answer.trim().is_empty() => return Ok(answer),
            None | Some("completed") => "answered with no text or data".into(),
            Some("input_required") => "asked for more input".into(),
            Some("auth_required") => "asked for credentials".into(),
            Some(state) => format!("ended its task as {state}"),
        };
        Err(self.unanswered(how, self.said.message()))
    }

    /// Asks for a stream where there is one, since only that names the task before it has ended.
    async fn send(
        &mut self,
        call: Call,
        parts: Option<Vec<Written>>,
        record: &mut Record,
    ) -> Result<Answer, Fault> {
        let line = self.line.clone();
        let mut leg = line.leg()?;
        let span = record.going(&mut leg).clone();
        if leg.protocol().is_01() {
            (self.ids, self.is_open) = (Ids::default().or_new(), true);
        } else if line.agent.known().card.as_ref().is_some_and(|it| it.claims("streaming")) {
            let call = Envelope::own().call(Method::Stream, call.params.clone().into())?;
            let outgoing = leg.prepare(&call, &Envelope::own(), &self.ids, parts.clone())?;
            record.sending(&leg, None, &self.ids, outgoing.length());
            let line = line.clone();
            let opened = self.opening.insert(Box::pin(async move {
                let mut leg = line.leg()?;
                leg.trace(&span);
                let mut answer = leg.forward(&call, outgoing).await?;
                let ids = match &mut answer.content {
                    Content::Stream(stream) => stream.peek_ids().await?,
                    _ => Ids::default(),
                };
                Ok((answer, ids))
            }));
            let opened = opened.await;
            self.opening = None;
            // Cards claim streams that their agents refuse. A refused message was not taken.
            match opened?.0 {
                answer if is_refused_method(&answer) => {}
                answer => return Ok(answer),
            }
        }
        let outgoing = leg.prepare(&call, &Envelope::own(), &self.ids, parts)?;
        record.sending(&leg, None, &self.ids, outgoing.length());
        leg.forward(&call, outgoing).await
    }

    /// An agent may answer, or end its stream, while it is still at work.
    async fn wait(&mut self, record: &mut Record) -> Result<(), Fault> {
        for pause in pauses() {
            if !record.reply().is_active() {
                break;
            }
            sleep(pause).await;
            let answer = self.line.about_task(Method::Get, &self.ids).await?;
            self.take_in(answer, Method::Get, record).await?;
        }
        Ok(())
    }

    async fn take_in(
        &mut self,
        answer: Answer,
        to: Method,
        record: &mut Record,
    ) -> Result<(), Fault> {
        let status = answer.head.status;
        let mut events = sse::Events::default();
        match answer.content {
            Content::Unusable(fault, _) => return Err(fault),
            Content::Whole(..) if is_about_credentials(status) => {
                return Err(self.fault(AgentProblem::Credentials(status)));
            }
            Content::Whole(bytes, reply) => {
                record.observe(reply, bytes.len());
                // Translation makes events of the answer to a stream, even one that came whole.
                match bytes.starts_with(b"data:") {
                    true => events.push(&bytes),
                    false => return self.hear(&bytes, to, record),
                }
            }
            Content::Stream(mut stream) => {
                let most = self.line.visit.snapshot.config.limits.reply;
                while !record.reply().is_settled()
                    && let Some(event) = stream.next(record).await?
                {
                    if record.decision.bytes.replied > most.0 {
                        return Err(self.fault(AgentProblem::TooLarge(most)));
                    }
                    self.hear_event(&event, record)?;
                }
                // The agent's last event may have been translated into several.
                stream.into_ready().for_each(|event| events.push(&event));
            }
        }
        std::iter::from_fn(|| events.pop()).try_for_each(|event| self.hear_event(&event, record))
    }

    fn hear_event(&mut self, event: &Bytes, record: &Record) -> Result<(), Fault> {
        let data = sse::data(event).filter(|data| !data.trim_ascii().is_empty());
        data.map_or(Ok(()), |json| self.hear(&json, Method::Stream, record))
    }

    fn hear(&mut self, json: &Bytes, to: Method, record: &Record) -> Result<(), Fault> {
        let reply = record.reply();
        self.ids = std::mem::take(&mut self.ids).or(&reply.ids);
        self.is_open = reply.state.is_some_and(|state| !is_terminal(state));
        let lost = |loss: Loss| self.line.agent.fault(AgentProblem::Malformed(loss));
        match envelope::open(Protocol::V1, 200, json).map_err(lost)? {
            Ok(task) if to == Method::Get => {
                task.into_object().and_then(|mut task| self.said.hear_task(&mut task)).map_err(lost)
            }
            Ok(result) => self.said.hear(result).map_err(lost),
            Err(error) => {
                Err(self.unanswered(format!("answered with error {}", error.code), &error.message))
            }
        }
    }

    fn unanswered(&self, how: String, words: &str) -> Fault {
        self.fault(AgentProblem::Unanswered { how, words: excerpt(words.trim(), 500) })
    }

    fn fault(&self, problem: AgentProblem) -> Fault {
        self.line.agent.fault(problem)
    }
}

impl Drop for Commission {
    fn drop(&mut self) {
        if !self.is_open && self.opening.is_none() {
            return;
        }
        let (line, opening, ids) = (self.line.clone(), self.opening.take(), self.ids.clone());
        tokio::spawn(async move {
            let ids = match opening {
                Some(opening) => timeout(GRACE, opening).await.ok()?.ok()?.1,
                None => ids,
            };
            ids.task.as_ref()?;
            line.about_task(Method::Cancel, &ids).await.ok().map(drop)
        });
    }
}

fn is_refused_method(answer: &Answer) -> bool {
    let Content::Whole(json, reply) = &answer.content else { return false };
    let code = || Some(envelope::open(Protocol::V1, 200, json).ok()?.err()?.code);
    reply.is_error && matches!(code(), Some(METHOD_NOT_FOUND | UNSUPPORTED_OPERATION))
}
