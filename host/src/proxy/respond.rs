//! Passes an agent's reply, or the proxy's error, to the caller.

use std::convert::Infallible;

use axum::body::Body;
use bytes::Bytes;
use futures_util::TryStreamExt;
use futures_util::stream::unfold;
use http::header::RETRY_AFTER;

use super::call_log::CallLog;
use super::error::ProxyError;
use super::guard::{GuardedStream, ReplyGuards, with_keep_alives};
use crate::a2a::envelope::Envelope;
use crate::a2a::protocol::{Dialect, Protocol};
use crate::a2a::sse;
use crate::a2a::translate::fasta2a;
use crate::net::offload::Movable;
use crate::net::{Response, buffer, headers};
use crate::upstream::headers::content_type;
use crate::upstream::{Content, EventStream, Local, UpstreamResponse};

/// Whatever a reply or an event reveals is saved before the caller gets it. The guards are for a stream.
pub async fn respond(
    ran: Result<(UpstreamResponse, Option<Box<ReplyGuards>>), ProxyError>,
    envelope: Envelope,
    mut log: CallLog,
) -> Response {
    // An agent of 0.3 answers a lax caller of 0.3 as it always has.
    let dialect = envelope
        .dialect
        .filter(|it| *it == Dialect::Message || log.agent_protocol() != Some(Protocol::V03));
    let mut response = match ran {
        Ok((UpstreamResponse { head, content: Content::Whole(mut bytes, reply) }, _)) => {
            log.replied(reply, bytes.len());
            if let Some(dialect) = dialect {
                bytes = buffer::counted(fasta2a::reply(
                    bytes,
                    content_type(&head.headers) == sse::MEDIA_TYPE,
                    dialect,
                ));
            }
            relayed(head, bytes.into())
        }
        Ok((UpstreamResponse { head, content: Content::Stream(events) }, guards)) => {
            log.stream_opened(events.is_translated());
            log.save().await;
            let is_ndjson = sse::is_ndjson(&content_type(&head.headers));
            let mut response = relayed(head, Body::empty());
            log.add_headers(response.headers_mut());
            let guarded = guards.map(|guards| Box::new(GuardedStream::new(guards)));
            *response.body_mut() =
                Relay { events, guarded, envelope, log }.into_body(dialect, is_ndjson);
            return response;
        }
        Ok((UpstreamResponse { head, content: Content::Unusable(error, reply) }, _)) => {
            reply.into_iter().for_each(|reply| log.replied(reply, 0));
            let mut response = refusal(&error.into(), &envelope, &mut log);
            if let Some(pause) = head.headers.get(RETRY_AFTER) {
                response.headers_mut().insert(RETRY_AFTER, pause.clone());
            }
            response
        }
        Err(error) => refusal(&error, &envelope, &mut log),
    };
    log.answered();
    log.save().await;
    log.add_headers(response.headers_mut());
    response
}

fn relayed(head: http::response::Parts, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = head.status;
    *response.headers_mut() = headers::end_to_end(&head.headers);
    if head.extensions.get::<Local>().is_some() {
        response.extensions_mut().insert(Local);
    }
    response
}

fn refusal(error: &ProxyError, envelope: &Envelope, log: &mut CallLog) -> Response {
    log.failed(error);
    error.response(envelope)
}

/// A stream on its way to the caller. A caller who leaves drops it, and with it the call's log.
struct Relay {
    events: Box<EventStream>,
    guarded: Option<Box<GuardedStream>>,
    envelope: Envelope,
    log: CallLog,
}

impl Relay {
    fn into_body(self, dialect: Option<Dialect>, is_ndjson: bool) -> Body {
        let is_guarded = self.guarded.is_some();
        let write = move |mut event: Bytes| {
            if let Some(dialect) = dialect {
                event = buffer::counted(fasta2a::event(event, dialect));
            }
            if is_ndjson { buffer::counted(sse::to_line(&event)) } else { event }
        };
        let events = unfold(Box::new(self), |relay| Movable::new(relay.next()));
        if is_guarded {
            Body::from_stream(with_keep_alives(events).map_ok(write))
        } else {
            Body::from_stream(events.map_ok(write))
        }
    }

    async fn next(mut self: Box<Self>) -> Option<(Result<Bytes, Infallible>, Box<Self>)> {
        let Self { events, guarded, envelope, log } = &mut *self;
        let event = match guarded {
            Some(guarded) => Box::pin(guarded.next(events, log)).await,
            None => events.next(|reply, bytes| log.replied(reply, bytes)).await.map_err(Into::into),
        };
        // Only whole events have gone out, so the caller can still be told of an error.
        let event = event.unwrap_or_else(|error| {
            log.failed(&error);
            Some(sse::event(&envelope.error(error.error()).1, true))
        });
        if event.is_none() {
            log.answered();
        }
        log.save().await;
        Some((Ok(event?), self))
    }
}
