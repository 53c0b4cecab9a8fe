//! An agent's stream, passed on event by event.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use bytesize::ByteSize;
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::time::timeout;

use super::agent::Agent;
use super::error::{AgentProblem, UpstreamError};
use crate::a2a::ids::Ids;
use crate::a2a::protocol::Protocol;
use crate::a2a::reply::Reply;
use crate::a2a::scanner::is_dense;
use crate::a2a::sse::{self, Events};
use crate::a2a::translate::Translator;
use crate::config::Limits;
use crate::net::body::cause;
use crate::net::buffer::{self, Share};
use crate::net::client::PooledBody;
use crate::net::offload;

#[derive(Clone, Copy)]
pub struct ReplyLimits {
    /// For a plain reply, or one event.
    pub most: ByteSize,
    /// Large replies wait while all bodies together hold more than this. It is more than requests
    /// may hold, so that they never hold up their own replies.
    pub room: u64,
}

impl ReplyLimits {
    pub fn new(limits: &Limits) -> Self {
        Self { most: limits.reply, room: limits.buffered().0.saturating_add(limits.reply.0) }
    }
}

/// Reads from the agent only when the caller is ready for more, which is the back-pressure.
/// A caller who leaves drops it, and with it the agent's connection.
pub struct EventStream {
    /// None once the agent has finished or failed.
    source: Option<Source>,
    translator: Option<Translator>,
    /// Events that are ready for the caller.
    ready: VecDeque<Bytes>,
    answered: bool,
}

impl EventStream {
    pub(super) fn new(source: Source) -> Self {
        Self { source: Some(source), translator: None, ready: VecDeque::new(), answered: false }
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
        Ok(self.ready.pop_front())
    }

    /// The ids in the agent's first event, which stays to be read.
    pub async fn peek_ids(&mut self) -> Result<Ids, UpstreamError> {
        let Some(source) = &mut self.source else { return Ok(Ids::default()) };
        source.peeked = source.next().await.map_err(|problem| source.agent.error(problem))?;
        let reply =
            source.peeked.as_ref().and_then(|it| Reply::parse(&sse::data(it)?, source.protocol));
        Ok(reply.unwrap_or_default().ids)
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
            Ok(None) if !self.answered => {
                Err(AgentProblem::NotA2a { status: StatusCode::OK, content: "a stream".into() })
            }
            event => event,
        };
        let Some(event) = event.map_err(|problem| source.agent.error(problem))? else {
            return Ok(false);
        };
        let data = sse::data(&event);
        if let Some(reply) = data.as_ref().and_then(|data| Reply::parse(data, source.protocol)) {
            self.answered = true;
            observe(reply, event.len());
        }
        match (&mut self.translator, data.filter(|data| !data.trim_ascii().is_empty())) {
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

pub struct Source {
    agent: Arc<Agent>,
    protocol: Protocol,
    body: PooledBody,
    events: Events,
    /// For the event that is being gathered, or is on its way to the caller.
    share: Share,
    peeked: Option<Bytes>,
    limits: ReplyLimits,
}

impl Source {
    pub fn new(
        agent: Arc<Agent>,
        protocol: Protocol,
        body: PooledBody,
        limits: ReplyLimits,
    ) -> Self {
        Self {
            agent,
            protocol,
            body,
            events: Events::default(),
            share: Share::default(),
            peeked: None,
            limits,
        }
    }

    async fn next(&mut self) -> Result<Option<Bytes>, AgentProblem> {
        loop {
            self.share.resize(self.events.pending());
            if let Some(event) = self.peeked.take().or_else(|| self.events.pop()) {
                return Ok(Some(event));
            }
            if self.events.pending() as u64 > self.limits.most.0 {
                return Err(AgentProblem::TooLarge(self.limits.most));
            }
            self.share.wait_for_room(self.limits.room).await;
            let patience = self.agent.config.timeout;
            match timeout(patience, self.body.frame())
                .await
                .map_err(|_| AgentProblem::Timeout(patience))?
            {
                Some(Ok(frame)) => self.events.push(frame.data_ref().map_or(&[], |data| data)),
                Some(Err(error)) => return Err(AgentProblem::BrokeOff(cause(&error))),
                None => return self.last(),
            }
        }
    }

    /// A last event that lacks only its blank line is completed, since clients would discard it.
    fn last(&mut self) -> Result<Option<Bytes>, AgentProblem> {
        let rest = self.events.take_rest();
        match sse::data(&rest).map(|data| Reply::parse(&data, self.protocol)) {
            None => Ok(None),
            Some(Some(_)) => Ok(Some([&rest[..], b"\n\n"].concat().into())),
            Some(None) => Err(AgentProblem::BrokeOff("the stream ended inside an event".into())),
        }
    }
}
