//! Passes an agent's reply, or the proxy's error, to the caller.

use std::convert::Infallible;
use std::pin::pin;

use axum::body::Body;
use bytes::Bytes;
use futures_util::TryStreamExt;
use futures_util::stream::unfold;
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderValue};

use super::forward::Answer;
use crate::a2a::envelope::Envelope;
use crate::a2a::protocol::{Dialect, Protocol};
use crate::a2a::sse;
use crate::a2a::translate::fasta2a;
use crate::net::offload::Movable;
use crate::net::{Response, buffer, headers};
use crate::proxy::error::ProxyError;
use crate::proxy::finish::OpenSession;
use crate::proxy::guard::{GuardedStream, with_keep_alives};
use crate::proxy::headers::{ACTIONS, AGENT, ARM, POLICY};
use crate::proxy::session::Session;
use crate::proxy::{persist, quota};
use crate::store::GuardResult;
use crate::upstream::headers::{REQUEST_ID, content_type};
use crate::upstream::{Content, EventStream, UpstreamResponse};

/// Puts a whole reply before its guards. A stream's events are left for [`respond`].
pub async fn judge(answer: &mut Answer, session: &mut Session) -> Result<(), ProxyError> {
    if let (Some(judgement), Content::Whole(bytes, _)) =
        (&mut session.judgement, &answer.response.content)
    {
        judgement.hear_agent(bytes, answer.response.is_events());
    }
    match &mut answer.guards {
        Some(guards) => Box::pin(guards.judge(&mut answer.response, session)).await,
        None => Ok(()),
    }
}

/// Whatever a reply or an event reveals is committed before the caller gets it.
pub async fn respond(
    answer: Result<Answer, ProxyError>,
    envelope: Envelope,
    mut open: OpenSession,
) -> Response {
    let session = &mut *open.session;
    // A 0.3 agent's reply is not reshaped for its caller's dialect, unless that is `Dialect::Message`.
    let dialect = envelope
        .dialect
        .filter(|it| *it == Dialect::Message || session.attempt.protocol != Some(Protocol::V03));
    let mut response = match answer {
        Ok(Answer { response: UpstreamResponse { head, content }, guards }) => match content {
            Content::Whole(mut bytes, reply) => {
                session.on_reply(reply, bytes.len());
                let is_events = || content_type(&head.headers) == sse::MEDIA_TYPE;
                if let Some(judgement) = &mut session.judgement {
                    judgement.hear_proxy(&bytes, is_events());
                }
                if let Some(dialect) = dialect {
                    bytes = buffer::counted(fasta2a::reply(bytes, is_events(), dialect));
                }
                relayed(head, bytes.into())
            }
            Content::Stream(events) => {
                let guarded = guards.map(|guards| Box::new(GuardedStream::new(guards)));
                return Box::pin(
                    Box::new(Relay { events, guarded, envelope, open }).open(head, dialect),
                )
                .await;
            }
            Content::Unusable(error, reply) => {
                if let Some(reply) = reply {
                    session.on_reply(reply, 0);
                }
                let mut response = refusal(&error.into(), &envelope, session);
                if let Some(pause) = head.headers.get(RETRY_AFTER) {
                    response.headers_mut().insert(RETRY_AFTER, pause.clone());
                }
                response
            }
        },
        Err(error) => refusal(&error, &envelope, session),
    };
    session.complete();
    persist::commit(session, true).await;
    add_headers(session, response.headers_mut());
    response
}

fn relayed(mut head: http::response::Parts, body: Body) -> Response {
    headers::remove_hop_by_hop(&mut head.headers);
    // The agent's version of HTTP and its own words for the status are about its connection too.
    head.version = http::Version::default();
    head.extensions.remove::<hyper::ext::ReasonPhrase>();
    Response::from_parts(head, body)
}

fn refusal(error: &ProxyError, envelope: &Envelope, session: &mut Session) -> Response {
    session.fail(error);
    error.response(envelope)
}

/// Tells the caller what was decided.
fn add_headers(
    Session { id, attempt, on_request, parts, assignment, .. }: &Session,
    reply: &mut HeaderMap,
) {
    if let Some(own) = &attempt.effects.reply_headers {
        quota::merge_headers(reply, HeaderMap::clone(own));
    }
    reply.insert(REQUEST_ID, id.header().clone());
    let mut guards = on_request.guards.iter().chain(&attempt.effects.guards);
    match (
        guards.find(|guard| guard.is_enforced && guard.result >= GuardResult::Answer),
        &attempt.policy,
    ) {
        (Some(ender), _) => headers::set(reply, POLICY, &ender.policy),
        (None, Some((_, policy))) => _ = reply.insert(POLICY, policy.clone()),
        (None, None) => {}
    }
    if let Some(member) = &attempt.member {
        headers::set(reply, AGENT, member);
    }
    let mut actions = parts.iter().filter_map(|part| Some(part.action?.name()));
    match (parts.len(), actions.clone().next()) {
        (_, None) => {}
        (1, Some(only)) => _ = reply.insert(ACTIONS, HeaderValue::from_static(only)),
        _ => headers::set(reply, ACTIONS, &Vec::from_iter(&mut actions).join(",")),
    }
    if let Some(assignment) = assignment {
        headers::set(
            reply,
            ARM,
            &compact_str::format_compact!("{}/{}", assignment.design.name, assignment.arm()),
        );
    }
}

/// A stream on its way to the caller. A caller who leaves drops it, and so ends the session.
struct Relay {
    events: Box<EventStream>,
    guarded: Option<Box<GuardedStream>>,
    envelope: Envelope,
    open: OpenSession,
}

impl Relay {
    async fn open(
        mut self: Box<Self>,
        head: http::response::Parts,
        dialect: Option<Dialect>,
    ) -> Response {
        let session = &mut *self.open.session;
        // A stream may stay open for hours, so it lets go of its request.
        let capture = session.failure_capture.take().filter(|_| self.events.is_translated());
        session.failure_capture = capture.map(|capture| capture.detached().into());
        persist::commit(session, false).await;
        let is_ndjson = sse::is_ndjson(&content_type(&head.headers));
        let mut response = relayed(head, Body::empty());
        add_headers(session, response.headers_mut());

        let is_guarded = self.guarded.is_some();
        let write = move |mut event: Bytes| {
            if let Some(dialect) = dialect {
                event = buffer::counted(fasta2a::event(event, dialect));
            }
            if is_ndjson { buffer::counted(sse::to_line(&event)) } else { event }
        };
        let events = unfold(self, |relay| Movable::new(relay.next()));
        *response.body_mut() = match is_guarded {
            true => Body::from_stream(with_keep_alives(events).map_ok(write)),
            false => Body::from_stream(events.map_ok(write)),
        };
        response
    }

    async fn next(mut self: Box<Self>) -> Option<(Result<Bytes, Infallible>, Box<Self>)> {
        let Self { events, guarded, envelope, open } = &mut *self;
        let session = &mut *open.session;
        let event = match guarded {
            Some(guarded) => {
                let next = Box::pin(guarded.next(events, session));
                open.consultations.run_beside(pin!(next)).await
            }
            None => {
                events.next(|reply, bytes| session.on_reply(reply, bytes)).await.map_err(Into::into)
            }
        };
        // Only whole events have gone out, so the caller can still be told of an error.
        let event = event.unwrap_or_else(|error| {
            session.fail(&error);
            Some(sse::event(&envelope.error(error.error()).1, true))
        });
        match (&event, &mut session.judgement) {
            (None, _) => session.complete(),
            (Some(event), Some(judgement)) => judgement.hear_proxy(event, true),
            _ => {}
        }
        persist::commit(session, false).await;
        Some((Ok(event?), self))
    }
}
