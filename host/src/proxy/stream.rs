//! An agent's stream, passed on event by event.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use bytes::Bytes;
use bytesize::ByteSize;
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::timeout;

use super::agent::Agent;
use super::buffer::Share;
use super::fault::{AgentProblem, Fault, cause};
use super::record::Record;
use crate::a2a::call::Ids;
use crate::a2a::envelope::Envelope;
use crate::a2a::protocol::Protocol;
use crate::a2a::reply::Reply;
use crate::a2a::sse::{self, Events};
use crate::a2a::translate::Crossing;

/// Reads from the agent only when the caller is ready for more, which is the back-pressure.
/// A caller who leaves drops it, and with it the agent's connection.
pub struct Stream {
    /// None once the agent has finished or failed.
    source: Option<Source>,
    crossing: Option<Crossing>,
    /// Events that are ready for the caller.
    ready: VecDeque<Bytes>,
    answered: bool,
}

impl Stream {
    pub fn new(source: Source) -> Self {
        Self { source: Some(source), crossing: None, ready: VecDeque::new(), answered: false }
    }

    pub fn translated(self, crossing: Crossing, opening: Vec<Bytes>) -> Self {
        Self {
            crossing: Some(crossing),
            answered: !opening.is_empty(),
            ready: opening.into(),
            ..self
        }
    }

    pub fn into_body(self, envelope: Envelope, record: Record) -> Body {
        let state = (self, envelope, record);
        Body::from_stream(futures_util::stream::unfold(
            state,
            |(mut stream, envelope, mut record)| async move {
                // Only whole events have gone out, so the caller can still be told of a fault.
                let event = stream.next(&mut record).await.unwrap_or_else(|fault| {
                    record.fail(&fault);
                    Some(sse::event(&envelope.error(fault.error()).1, true))
                });
                if event.is_none() {
                    record.end();
                }
                record.save().await;
                Some((Ok::<_, Infallible>(event?), (stream, envelope, record)))
            },
        ))
    }

    /// The next event, in the caller's protocol. After a fault there is none.
    pub async fn next(&mut self, record: &mut Record) -> Result<Option<Bytes>, Fault> {
        while self.ready.is_empty()
            && let Some(mut source) = self.source.take()
        {
            match self.read(&mut source, record).await? {
                true => self.source = Some(source),
                false => self.ready.extend(self.crossing.as_mut().and_then(Crossing::closing)),
            }
        }
        Ok(self.ready.pop_front())
    }

    /// The ids in the agent's first event, which stays to be read.
    pub async fn peek_ids(&mut self) -> Result<Ids, Fault> {
        let Some(source) = &mut self.source else { return Ok(Ids::default()) };
        source.peeked = source.next().await.map_err(|problem| source.agent.fault(problem))?;
        let reply =
            source.peeked.as_ref().and_then(|it| Reply::parse(&sse::data(it)?, source.protocol));
        Ok(reply.unwrap_or_default().ids)
    }

    /// The events that have been read and not yet taken.
    pub fn into_ready(self) -> impl Iterator<Item = Bytes> {
        self.ready.into_iter()
    }

    /// Takes in one of the agent's events, and says whether more may come.
    async fn read(&mut self, source: &mut Source, record: &mut Record) -> Result<bool, Fault> {
        let event = match source.next().await {
            Ok(None) if !self.answered => {
                Err(AgentProblem::NotA2a { status: StatusCode::OK, content: "a stream".into() })
            }
            event => event,
        };
        let Some(event) = event.map_err(|problem| source.agent.fault(problem))? else {
            return Ok(false);
        };
        let data = sse::data(&event);
        if let Some(reply) = data.as_ref().and_then(|data| Reply::parse(data, source.protocol)) {
            self.answered = true;
            record.observe(reply, event.len());
        }
        match (&mut self.crossing, data.filter(|data| !data.trim_ascii().is_empty())) {
            (Some(crossing), Some(data)) => {
                self.ready.extend(crossing.event(&data).map_err(|loss| Fault::lost(loss, &data))?);
                Ok(!crossing.is_over())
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
    body: Incoming,
    events: Events,
    /// For the event that is being gathered, or is on its way to the caller.
    share: Share,
    peeked: Option<Bytes>,
    /// The limit on one event.
    most: ByteSize,
}

impl Source {
    pub fn new(agent: Arc<Agent>, protocol: Protocol, body: Incoming, most: ByteSize) -> Self {
        Self {
            agent,
            protocol,
            body,
            events: Events::default(),
            share: Share::default(),
            peeked: None,
            most,
        }
    }

    async fn next(&mut self) -> Result<Option<Bytes>, AgentProblem> {
        loop {
            self.share.resize(self.events.pending());
            if let Some(event) = self.peeked.take().or_else(|| self.events.pop()) {
                return Ok(Some(event));
            }
            if self.events.pending() as u64 > self.most.0 {
                return Err(AgentProblem::TooLarge(self.most));
            }
            let patience = self.agent.config.timeout;
            match timeout(patience, self.body.frame())
                .await
                .map_err(|_| AgentProblem::Timeout(patience))?
            {
                Some(Ok(frame)) => self.events.push(frame.data_ref().map_or(&[], |data| data)),
                Some(Err(error)) => return Err(AgentProblem::BrokeOff(cause(error))),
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
