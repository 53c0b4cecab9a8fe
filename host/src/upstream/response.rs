//! An agent's answer: read as far as it must be before the caller hears anything.

use bytes::Bytes;
use http::StatusCode;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, ETAG, HeaderValue};
use http::response::Parts;
use serde_json::Value;

use super::agent::Agent;
use super::error::{AgentProblem, UpstreamError, is_about_credentials};
use super::headers;
use super::reader::Reader;
use super::stream::{EventStream, Source};
use crate::a2a::VERSION_HEADER;
use crate::a2a::call::Call;
use crate::a2a::card::{self, Card};
use crate::a2a::envelope::{self, Envelope};
use crate::a2a::error::excerpt;
use crate::a2a::ids::Ids;
use crate::a2a::json::{Json, Object};
use crate::a2a::part::Part;
use crate::a2a::protocol::{Method, Protocol};
use crate::a2a::reply::Reply;
use crate::a2a::scanner::is_dense;
use crate::a2a::sse::{self, Events, MEDIA_TYPE as EVENT_STREAM};
use crate::a2a::translate::Translator;
use crate::a2a::usage::Usage;
use crate::net::body::{self, ReadError, Room};
use crate::net::client::ReplyBody;
use crate::net::{buffer, offload};

/// Among the extensions of a response that the proxy has made itself.
#[derive(Clone)]
pub struct Local;

pub struct UpstreamResponse {
    pub head: Parts,
    pub content: Content,
}

pub enum Content {
    /// What the caller gets, and what the agent said in it.
    Whole(Bytes, Reply),
    Stream(Box<EventStream>),
    /// The head is kept for its `Retry-After`, and the reply for the ids in it.
    Unusable(UpstreamError, Option<Reply>),
}

impl UpstreamResponse {
    /// A result that the proxy gives in an agent's place.
    pub fn own(envelope: &Envelope, result: Json) -> Self {
        let content = Content::Whole(envelope.result(result), Reply::default());
        let mut head = http::Response::new(()).into_parts().0;
        head.headers.insert(CONTENT_TYPE, headers::json_type(envelope.protocol));
        head.extensions.insert(Local);
        Self { head, content }
    }

    /// A message that a policy gives as `agent`'s, in the caller's protocol.
    pub fn answer(agent: &Agent, call: &Call, envelope: &Envelope, parts: &[Part]) -> Self {
        let new_id = || uuid::Uuid::new_v4().to_string();
        // The caller may come back with it, and some agents take no context that they did not name.
        let context =
            call.ids.context.clone().or_else(|| (!agent.config.own_contexts).then(new_id));
        let parts = parts.iter().map(|part| Json::from(part.written().1));
        let mut message = Object::of([
            ("messageId", new_id().into()),
            ("role", "ROLE_AGENT".into()),
            ("parts", Json::Array(parts.collect())),
        ]);
        message.set("contextId", context.clone().map(Json::from));
        let mut response =
            Self::own(&Envelope::own(), Object::of([("message", message.into())]).into());
        let ids = Ids { task: None, context };
        if let Content::Whole(_, reply) = &mut response.content {
            reply.ids = ids.clone();
        }
        let translator = Translator::new(call, envelope, Protocol::V1, &ids, None);
        response.translated(translator, call, Protocol::V1, Vec::new())
    }

    /// A task that `agent` has posted in the protocol `from`, as the answer to a `GetTask` call.
    pub fn of_task(agent: &Agent, from: Protocol, task: Object, call: &Call, ids: &Ids) -> Self {
        let mut response = Self::own(&Envelope::own(), task.into());
        if let Content::Whole(json, reply) = &mut response.content {
            *reply = Reply::parse(json, from).unwrap_or_default();
            reply.usage =
                agent.config.reported_prices().and_then(|prices| Usage::read(json, prices));
        }
        match from == call.protocol {
            true => response,
            false => {
                let translator =
                    Translator::new(call, &Envelope::new(call.protocol), from, ids, None);
                response.translated(translator, call, from, Vec::new())
            }
        }
    }

    /// Whether it is the agent's verdict on the credentials that it got.
    pub fn is_about_credentials(&self) -> bool {
        is_about_credentials(self.head.status)
    }

    /// Whether its content is events, even if they came whole.
    pub fn is_events(&self) -> bool {
        self.head.status.is_success() && headers::content_type(&self.head.headers) == EVENT_STREAM
    }

    pub(super) async fn receive(
        response: http::Response<ReplyBody>,
        reader: Reader,
        method: Method,
    ) -> Result<Self, AgentProblem> {
        let (head, mut body) = response.into_parts();
        let (content_type, status) = (headers::content_type(&head.headers), head.status);
        let is_ndjson = method.streams() && sse::is_ndjson(&content_type);
        if (content_type == EVENT_STREAM || is_ndjson) && status.is_success() {
            let stream = EventStream::new(Source::new(reader, body, Events::new(is_ndjson)));
            return Ok(Self { head, content: Content::Stream(stream.into()) });
        }
        let Reader { agent, limits, .. } = &reader;
        let mut bytes =
            body::read(&mut body, limits.most.0, Room::Wait(limits.room), agent.config.timeout)
                .await
                .map_err(|error| match error {
                    ReadError::TooLarge | ReadError::NoRoom => AgentProblem::TooLarge(limits.most),
                    ReadError::Stalled => AgentProblem::Timeout(agent.config.timeout),
                    ReadError::Broken(cause) => AgentProblem::BrokeOff(cause),
                })?;
        if is_dense(&bytes) {
            offload::leave_worker().await;
        }
        let content = match reader.read(status, &mut bytes)? {
            // The agent's verdict on the caller's credentials is relayed in whatever form it takes.
            _ if is_about_credentials(status) => {
                Content::Whole(bytes, Reply { is_error: true, ..Reply::default() })
            }
            Some(reply) if !status.is_redirection() => Content::Whole(bytes, reply),
            _ if matches!(status, StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED) => {
                Content::Unusable(agent.error(AgentProblem::NoEndpoint(status)), None)
            }
            _ => {
                let content = match &*content_type {
                    _ if bytes.is_empty() => "an empty body".into(),
                    "" => "a body of no type".into(),
                    "text/html" => "an HTML page (text/html)".into(),
                    other => format!("a body of type {}", excerpt(other, 80)),
                };
                Content::Unusable(agent.error(AgentProblem::NotA2a { status, content }), None)
            }
        };
        Ok(Self { head, content })
    }

    /// The answer in the protocol of `call`. `opening` are events that go before the agent's.
    pub(super) fn translated(
        self,
        mut translator: Translator,
        call: &Call,
        from: Protocol,
        opening: Vec<Bytes>,
    ) -> Self {
        let Self { mut head, content } = self;
        head.headers.remove(ETAG);
        head.headers.remove(VERSION_HEADER);
        headers::rename_extensions(&mut head.headers, from, call.protocol);
        let content = match content {
            Content::Stream(stream) => {
                head.headers.insert(CONTENT_TYPE, HeaderValue::from_static(EVENT_STREAM));
                Content::Stream(stream.translated(translator, opening).into())
            }
            // An agent may answer a request for a stream all at once.
            Content::Whole(bytes, reply) if call.method.streams() && !reply.is_error => {
                match translator.whole_stream(&bytes) {
                    Ok(events) => {
                        head.headers.insert(CONTENT_TYPE, HeaderValue::from_static(EVENT_STREAM));
                        Content::Whole(
                            buffer::counted([opening, events].concat().concat().into()),
                            reply,
                        )
                    }
                    Err(error) => {
                        Content::Unusable(UpstreamError::in_reply(error, &bytes), Some(reply))
                    }
                }
            }
            Content::Whole(bytes, reply) if !is_about_credentials(head.status) => {
                match translator.reply(head.status.as_u16(), &bytes) {
                    Ok((status, translated)) => {
                        head.status = StatusCode::from_u16(status).unwrap_or(head.status);
                        head.headers.insert(CONTENT_TYPE, headers::json_type(call.protocol));
                        Content::Whole(buffer::counted(translated), reply)
                    }
                    Err(error) => {
                        Content::Unusable(UpstreamError::in_reply(error, &bytes), Some(reply))
                    }
                }
            }
            other => other,
        };
        Self { head, content }
    }

    /// Leaves no header by which a caller would read the content otherwise than the proxy does.
    pub fn normalize_head(&mut self, protocol: Protocol) {
        let content_type = match (self.is_events(), &self.content) {
            (true, _) => HeaderValue::from_static(EVENT_STREAM),
            (_, Content::Stream(_)) => HeaderValue::from_static("application/x-ndjson"),
            _ => headers::json_type(protocol),
        };
        self.head.headers.insert(CONTENT_TYPE, content_type);
        for name in [CONTENT_ENCODING, ETAG] {
            self.head.headers.remove(name);
        }
    }

    /// Replaces the card that is this answer's result.
    pub fn with_card(
        mut self,
        envelope: &Envelope,
        served: impl FnOnce(&Card) -> Value,
    ) -> Result<Self, AgentProblem> {
        match &mut self.content {
            Content::Whole(bytes, _) if bytes.len() as u64 > card::MAX_BYTES => {
                return Err(AgentProblem::Card("it is larger than 1 MiB".into()));
            }
            Content::Whole(bytes, Reply { is_error: false, .. }) => {
                let result =
                    envelope::open(envelope.protocol, 200, bytes).ok().and_then(Result::ok);
                let card = Card::from_value(result.and_then(|it| it.read()).unwrap_or_default());
                *bytes = envelope.result(served(&card.map_err(AgentProblem::Card)?).into());
                self.head.headers.remove(ETAG);
            }
            Content::Stream(_) => return Err(AgentProblem::Card("it came as a stream".into())),
            Content::Whole(..) | Content::Unusable(..) => {}
        }
        Ok(self)
    }
}
