//! An agent's stream, passed on event by event.

use std::collections::VecDeque;

use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::time::timeout;

use super::error::{AgentProblem, UpstreamError};
use super::reader::Reader;
use crate::a2a::call::without_mark;
use crate::a2a::chunks::Artifacts;
use crate::a2a::push;
use crate::a2a::reply::Reply;
use crate::a2a::scanner::is_dense;
use crate::a2a::sse::{self, Events};
use crate::a2a::translate::Translator;
use crate::net::body::cause;
use crate::net::buffer::{self, Share};
use crate::net::client::ReplyBody;
use crate::net::offload;

/// Reads from the agent only when the caller is ready for more, which is the back-pressure.
/// A caller who leaves drops it, and with it the agent's connection.
pub struct EventStream {
    /// None once the agent has finished or failed.
    source: Option<Source>,
    translator: Option<Translator>,
    /// Events that are ready for the caller.
    ready: VecDeque<Bytes>,
    answered: bool,
    /// None unless the stream opens its task.
    artifacts: Option<Artifacts>,
    /// Whether the agent has been given a webhook at the proxy, which it may quote.
    hides_webhooks: bool,
}

impl EventStream {
    pub(super) fn new(source: Source) -> Self {
        Self {
            source: Some(source),
            translator: None,
            ready: VecDeque::new(),
            answered: false,
            artifacts: None,
            hides_webhooks: false,
        }
    }

    pub(super) fn opens_task(&mut self) {
        self.artifacts = Some(Artifacts::default());
    }

    /// Has its first event, or its failure before that, count in the agent's health.
    pub(super) fn tells_health(&mut self) {
        self.source.iter_mut().for_each(|it| it.tells_health = true);
    }

    pub fn hide_webhooks(&mut self) {
        self.hides_webhooks = true;
    }

    pub(super) fn translated(self, translator: Translator, opening: Vec<Bytes>) -> Self {
        Self {
            translator: Some(translator),
            answered: !opening.is_empty(),
            ready: opening.into_iter().map(buffer::counted).collect(),
            ..self
        }
    }

    /// The next event, in the caller's protocol. After an error there is none, and giving up the
    /// wait loses none. `observe` is told what each of the agent's events says of its task, and its size.
    pub async fn next(
        &mut self,
        mut observe: impl FnMut(Reply, usize),
    ) -> Result<Option<Bytes>, UpstreamError> {
        while self.ready.is_empty()
            && let Some(source) = &mut self.source
        {
            let event = source.next().await;
            if let Ok(Some(event)) = &event
                && is_dense(event)
            {
                source.peeked = Some(event.clone());
                offload::leave_worker().await;
                source.peeked = None;
            }
            let source = self.source.take().expect("it was just read");
            match self.read(&source, event, &mut observe)? {
                true => self.source = Some(source),
                false => self.ready.extend(
                    self.translator.as_mut().and_then(Translator::closing).map(buffer::counted),
                ),
            }
        }
        let event = self.ready.pop_front();
        Ok(if self.hides_webhooks { event.map(push::without_secrets) } else { event })
    }

    /// The agent's first response, which stays to be read, and what it says. Comments before it are dropped.
    pub async fn peek(&mut self) -> Result<(Bytes, Reply), UpstreamError> {
        let Some(source) = &mut self.source else { return Ok(Default::default()) };
        let (agent, mut json) = (source.reader.agent.clone(), None);
        // Comments alone would keep a stream from ever timing out.
        let first = timeout(agent.config.timeout, async {
            while json.is_none()
                && let Some(event) = source.next().await?
            {
                json = sse::data(&event);
                source.peeked = json.is_some().then_some(event);
            }
            let mut json = json.ok_or_else(empty_stream)?;
            let reply = source.reader.read(StatusCode::OK, &mut json)?;
            Ok((json, reply.unwrap_or_default()))
        });
        first
            .await
            .unwrap_or(Err(AgentProblem::Timeout(agent.config.timeout)))
            .map_err(|problem| agent.error(problem))
    }

    pub fn is_translated(&self) -> bool {
        self.translator.is_some()
    }

    /// The events that have been read and not yet taken.
    pub fn into_ready(self) -> impl Iterator<Item = Bytes> {
        self.ready.into_iter()
    }

    /// Takes in one of the agent's events, and says whether more may come.
    fn read(
        &mut self,
        source: &Source,
        event: Result<Option<Bytes>, AgentProblem>,
        observe: impl FnOnce(Reply, usize),
    ) -> Result<bool, UpstreamError> {
        let event = match event {
            Ok(None) if !self.answered => Err(empty_stream()),
            event => event,
        };
        let error = |problem| source.reader.agent.error(problem);
        let Some(mut event) = event.map_err(error)? else { return Ok(false) };
        let mut data = sse::data(&event).filter(|data| !data.trim_ascii().is_empty());
        if let Some(data) = &mut data
            && let Some(reply) = source.reader.read(StatusCode::OK, data).map_err(error)?
        {
            self.answered = true;
            let mut is_repaired = reply.has_odd_timestamp && source.reader.repairs_timestamps;
            if let Some(repaired) = self.artifacts.as_mut().and_then(|it| it.repair(data)) {
                (*data, is_repaired) = (repaired, true);
            }
            observe(reply, event.len());
            if is_repaired {
                event = sse::rewritten(&event, data);
            }
        }
        match (&mut self.translator, data) {
            (Some(translator), Some(data)) => {
                let events = translator
                    .event(&data)
                    .map_err(|error| UpstreamError::in_reply(error, &data))?;
                self.ready.extend(events.into_iter().map(buffer::counted));
                Ok(!translator.is_over())
            }
            _ => {
                self.ready.push_back(event);
                Ok(true)
            }
        }
    }
}

fn empty_stream() -> AgentProblem {
    AgentProblem::NotA2a { status: StatusCode::OK, content: "a stream".into() }
}

pub struct Source {
    reader: Reader,
    body: ReplyBody,
    events: Events,
    /// For the event that is being gathered, or is on its way to the caller.
    share: Share,
    peeked: Option<Bytes>,
    tells_health: bool,
}

impl Source {
    pub fn new(reader: Reader, body: ReplyBody, events: Events) -> Self {
        Self { reader, body, events, share: Share::default(), peeked: None, tells_health: false }
    }

    async fn next(&mut self) -> Result<Option<Bytes>, AgentProblem> {
        let event = self.receive().await;
        if self.tells_health {
            let sickness = match &event {
                Ok(Some(comment)) if sse::data(comment).is_none() => return event,
                Ok(Some(_)) | Err(AgentProblem::TooLarge(_)) => None,
                Ok(None) => Some(empty_stream()),
                Err(problem) => Some(problem.clone()),
            };
            self.tells_health = false;
            self.reader.agent.stats.note(sickness);
        }
        event
    }

    async fn receive(&mut self) -> Result<Option<Bytes>, AgentProblem> {
        loop {
            self.share.resize(self.events.pending());
            if let Some(event) = self.peeked.take().or_else(|| self.events.pop()) {
                return Ok(Some(without_mark(event)));
            }
            if self.events.pending() as u64 > self.reader.limits.most.0 {
                return Err(AgentProblem::TooLarge(self.reader.limits.most));
            }
            self.share.wait_for_room(self.reader.limits.room).await;
            let limit = self.reader.agent.config.timeout;
            match timeout(limit, self.body.frame())
                .await
                .map_err(|_| AgentProblem::Timeout(limit))?
            {
                Some(Ok(frame)) => self.events.push(frame.data_ref().map_or(&[], |data| data)),
                Some(Err(error)) => return Err(AgentProblem::BrokeOff(cause(&error))),
                None => return self.last(),
            }
        }
    }

    /// A last event that lacks only its blank line is completed, since clients would discard it.
    fn last(&mut self) -> Result<Option<Bytes>, AgentProblem> {
        let rest = without_mark(self.events.take_rest());
        match sse::data(&rest)
            .map(|mut data| self.reader.read(StatusCode::OK, &mut data))
            .transpose()?
        {
            None => Ok(None),
            Some(Some(_)) => Ok(Some([rest.trim_ascii_end(), b"\n\n"].concat().into())),
            Some(None) => Err(AgentProblem::BrokeOff("the stream ended inside an event".into())),
        }
    }
}
