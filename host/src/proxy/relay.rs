//! Passes an agent's reply to the caller: a plain one whole, a stream event by event.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use bytes::Bytes;
use bytesize::ByteSize;
use http::StatusCode;
use http::header::{ETAG, RETRY_AFTER};
use http::response::Parts;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::Value;
use tokio::time::timeout;

use super::agent::Agent;
use super::body::{self, ReadError};
use super::fault::{AgentProblem, Fault, cause};
use super::record::Record;
use super::{Response, headers};
use crate::a2a::card::Card;
use crate::a2a::error::{RpcId, excerpt};
use crate::a2a::reply::Reply;
use crate::a2a::sse::{self, Events};

pub struct Answer {
    head: Parts,
    content: Content,
}

enum Content {
    Whole(Bytes, Reply),
    Stream(Source),
    /// Not JSON-RPC. The head is kept for its `Retry-After`.
    Unusable(Fault),
}

struct Source {
    agent: Arc<Agent>,
    body: Incoming,
    /// The limit on one event.
    most: ByteSize,
}

pub async fn receive(
    response: http::Response<Incoming>,
    agent: &Arc<Agent>,
    most: ByteSize,
) -> Result<Answer, AgentProblem> {
    let (head, mut body) = response.into_parts();
    let content_type = headers::content_type(&head.headers);
    if content_type == "text/event-stream" && head.status.is_success() {
        return Ok(Answer {
            head,
            content: Content::Stream(Source { agent: agent.clone(), body, most }),
        });
    }
    let bytes =
        body::read(&mut body, most.0, agent.config.timeout).await.map_err(|error| match error {
            ReadError::TooLarge => AgentProblem::TooLarge(most),
            ReadError::Stalled => AgentProblem::Timeout(agent.config.timeout),
            ReadError::Broken(error) => AgentProblem::BrokeOff(cause(error)),
        })?;
    let content = match (Reply::parse(&bytes), head.status) {
        // The agent's verdict on the caller's credentials is relayed in whatever form it takes.
        (_, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            Content::Whole(bytes, Reply { is_error: true, ..Reply::default() })
        }
        (Some(reply), status) if !status.is_redirection() => Content::Whole(bytes, reply),
        (_, status) => {
            let content = match content_type.as_str() {
                _ if bytes.is_empty() => "an empty body".into(),
                "" => "a body of no type".into(),
                "text/html" => "an HTML page (text/html)".into(),
                other => format!("a body of type {}", excerpt(other, 80)),
            };
            Content::Unusable(agent.fault(AgentProblem::NotJsonRpc { status, content }))
        }
    };
    Ok(Answer { head, content })
}

impl Answer {
    /// Replaces the card that is this answer's result.
    pub fn with_card(mut self, served: impl FnOnce(&Card) -> Value) -> Result<Self, AgentProblem> {
        if let Content::Whole(bytes, Reply { is_error: false, .. }) = &mut self.content {
            let mut response: Value =
                serde_json::from_slice(bytes).map_err(|it| AgentProblem::Card(it.to_string()))?;
            response["result"] =
                served(&Card::from_value(response["result"].take()).map_err(AgentProblem::Card)?);
            *bytes = response.to_string().into();
            self.head.headers.remove(ETAG);
        }
        Ok(self)
    }
}

pub async fn respond(answer: Result<Answer, Fault>, id: RpcId, mut record: Record) -> Response {
    let (head, content) = match answer {
        Ok(Answer { head, content }) => (head, content),
        Err(fault) => (http::Response::new(()).into_parts().0, Content::Unusable(fault)),
    };
    let mut response = Response::default();
    *response.status_mut() = head.status;
    *response.headers_mut() = headers::end_to_end(&head.headers);
    match content {
        Content::Whole(bytes, reply) => {
            record.observe(reply, bytes.len());
            *response.body_mut() = bytes.into();
        }
        Content::Unusable(fault) => {
            record.fail(&fault);
            response = fault.response(&id);
            if let Some(pause) = head.headers.get(RETRY_AFTER) {
                response.headers_mut().insert(RETRY_AFTER, pause.clone());
            }
        }
        Content::Stream(source) => {
            record.save().await;
            record.stamp(response.headers_mut());
            *response.body_mut() = Stream {
                source: Some(source),
                events: Events::default(),
                answered: false,
                id,
                record,
            }
            .into_body();
            return response;
        }
    }
    record.end();
    record.save().await;
    record.stamp(response.headers_mut());
    response
}

/// Reads from the agent only when the caller is ready for more, which is the back-pressure.
/// A caller who leaves drops it, and with it the agent's connection.
struct Stream {
    /// None once the agent has finished or failed.
    source: Option<Source>,
    events: Events,
    answered: bool,
    id: RpcId,
    record: Record,
}

impl Stream {
    fn into_body(self) -> Body {
        Body::from_stream(futures_util::stream::unfold(self, |mut stream| async move {
            let event = stream.next().await;
            if event.is_none() {
                stream.record.end();
            }
            stream.record.save().await;
            Some((Ok::<_, Infallible>(event?), stream))
        }))
    }

    async fn next(&mut self) -> Option<Bytes> {
        let mut source = self.source.take()?;
        let event = match source.next_event(&mut self.events).await {
            Ok(None) if !self.answered => {
                Err(AgentProblem::NotJsonRpc { status: StatusCode::OK, content: "a stream".into() })
            }
            event => event,
        };
        match event {
            Ok(event) => {
                let event = event?;
                if let Some(reply) = sse::data(&event).as_ref().and_then(Reply::parse) {
                    self.answered = true;
                    self.record.observe(reply, event.len());
                }
                self.source = Some(source);
                Some(event)
            }
            // Only whole events have gone out, so the caller can still be told why.
            Err(problem) => {
                let fault = source.agent.fault(problem);
                self.record.fail(&fault);
                Some(format!("event: error\ndata: {}\n\n", fault.json_rpc(&self.id)).into())
            }
        }
    }
}

impl Source {
    async fn next_event(&mut self, events: &mut Events) -> Result<Option<Bytes>, AgentProblem> {
        loop {
            if let Some(event) = events.pop() {
                return Ok(Some(event));
            }
            if events.pending() as u64 > self.most.0 {
                return Err(AgentProblem::TooLarge(self.most));
            }
            let patience = self.agent.config.timeout;
            match timeout(patience, self.body.frame())
                .await
                .map_err(|_| AgentProblem::Timeout(patience))?
            {
                Some(Ok(frame)) => events.push(frame.data_ref().map_or(&[], |data| data)),
                Some(Err(error)) => return Err(AgentProblem::BrokeOff(cause(error))),
                None => return last_event(events.take_rest()),
            }
        }
    }
}

/// A last event that lacks only its blank line is completed, since clients would discard it.
fn last_event(rest: Bytes) -> Result<Option<Bytes>, AgentProblem> {
    match sse::data(&rest).map(|data| Reply::parse(&data)) {
        None => Ok(None),
        Some(Some(_)) => Ok(Some([&rest[..], b"\n\n"].concat().into())),
        Some(None) => Err(AgentProblem::BrokeOff("the stream ended inside an event".into())),
    }
}
