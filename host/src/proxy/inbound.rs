//! A caller's HTTP request, and how it becomes a call: its body is read, and then indexed.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use bytesize::ByteSize;
use http::header::{CONTENT_ENCODING, HeaderMap, ORIGIN};
use http_body::Body;
use hyper::body::Incoming;

use super::context::{RequestContext, Sender};
use super::error::ProxyError;
use super::failure_capture::FailureCapture;
use super::request_id::RequestId;
use super::session::{Role, Session};
use super::version;
use crate::a2a::call::Call;
use crate::a2a::envelope::Envelope;
use crate::a2a::rest::Resource;
use crate::a2a::scanner::is_dense;
use crate::config::Limits;
use crate::gateway::{Gateway, Route, Snapshot};
use crate::net::body::{self, ReadError, Room};
use crate::net::{Peer, offload};
use crate::policy::Caller;
use crate::telemetry::Span;
use crate::upstream::headers::content_type;

pub struct Inbound {
    pub gateway: Arc<Gateway>,
    pub snapshot: Arc<Snapshot>,
    /// An error here is given only to a caller who has been let in.
    pub target: Result<Target, ProxyError>,
    pub request: http::Request<Incoming>,
    pub peer: Peer,
}

/// What a request's path asks for.
pub struct Target {
    pub route: Arc<Route>,
    /// None for JSON-RPC.
    pub resource: Option<Resource>,
    /// The path under the route's own.
    pub path: String,
}

impl Inbound {
    pub fn session(&self) -> Box<Session> {
        let (id, span) = (RequestId::new(SystemTime::now()), Span::of_call(self.request.headers()));
        Session::new(self.gateway.clone(), id, span, Role::Caller)
    }

    /// Reads the call and finds where each part lies. It sets the envelope in which the call is answered.
    pub async fn read(
        self,
        caller: Option<Arc<Caller>>,
        envelope: &mut Envelope,
        session: &mut Session,
    ) -> Result<(Arc<RequestContext>, Call), ProxyError> {
        let Self { gateway, snapshot, target, request, peer } = self;
        let ((head, body), config) = (request.into_parts(), &*snapshot.config);
        let body = read_body(&head.headers, body, config.limits.body, &config.limits).await?;
        if is_dense(&body) {
            offload::leave_worker().await;
        }
        // Even where nothing is served, the error repeats the call's id.
        let Target { route, resource, path } = target.inspect_err(|_| {
            if !body.is_empty() && !envelope.is_bare() {
                *envelope = Call::parse(body.clone(), 0).0;
            }
        })?;
        if let Some(folder) = &config.failures {
            let keeps_reply = !snapshot.guards_replies(&route);
            let capture = FailureCapture::new(folder, &route, &head, &path, &body, keeps_reply);
            session.failure_capture = Some(capture.into());
        }

        let mut call = match resource {
            Some(resource) => resource.call(head.uri.query(), body, config.limits.parts)?,
            None => {
                let call;
                (*envelope, call) = Call::parse(body, config.limits.parts);
                call?
            }
        };
        call.protocol = version::protocol_of(&call, &head.headers, &config.protocols)?;
        envelope.protocol = call.protocol;
        call = call.without_tenant()?;
        if route.protection.masks_fields {
            call = call.without_extras()?;
        }
        let (id, headers) = (session.id.clone(), head.headers.into());
        let context = RequestContext {
            caller,
            peer: Some(peer),
            query: head.uri.query().map(String::from),
            ..RequestContext::new(gateway, snapshot, route, id, headers, Sender::Caller, &call)
        };
        Ok((context.into(), call))
    }
}

/// Reads a caller's JSON body, of at most `most` bytes.
pub async fn read_body(
    headers: &HeaderMap,
    mut body: Incoming,
    most: ByteSize,
    limits: &Limits,
) -> Result<Bytes, ProxyError> {
    if let Err(error) = check_plain_json(headers, &body) {
        body::discard(headers, body);
        return Err(error);
    }
    let declared = body.size_hint().exact();
    let error =
        match body::read(&mut body, most.0, Room::Refuse(limits.buffered().0), limits.read_timeout)
            .await
        {
            Ok(bytes) => return Ok(bytes),
            Err(ReadError::TooLarge) => ProxyError::TooLarge(most),
            Err(ReadError::NoRoom) => ProxyError::NoRoom(limits.buffered()),
            Err(ReadError::Stalled | ReadError::Broken(_)) => return Err(ProxyError::Incomplete),
        };
    // A caller that waits to be asked for its body has been asked, once any of it has been read.
    let is_begun = declared.is_none() || body.size_hint().exact() != declared;
    if is_begun {
        body::drain(body)
    } else {
        body::discard(headers, body)
    }
    Err(error)
}

fn check_plain_json(headers: &HeaderMap, body: &Incoming) -> Result<(), ProxyError> {
    if headers.get_all(CONTENT_ENCODING).iter().any(|coding| coding != "identity") {
        Err(ProxyError::NotPlainJson(
            "a body with a Content-Encoding is not accepted; send it uncompressed",
        ))
    } else if headers.contains_key(ORIGIN)
        && !body.is_end_stream()
        && !content_type(headers).ends_with("json")
    {
        // Any web page may post a form or plain text without the browser asking us first.
        Err(ProxyError::NotPlainJson("a browser must send Content-Type: application/json"))
    } else {
        Ok(())
    }
}
