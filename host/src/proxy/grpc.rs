//! Serves a gRPC caller. Its call takes the way of one in JSON-RPC 1.0, and its answer is turned back.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use bytes::Bytes;
use futures_util::stream;
use http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;

use super::error::ProxyError;
use super::target::route_named;
use crate::a2a::envelope;
use crate::a2a::error::{INTERNAL_ERROR, INVALID_AGENT_RESPONSE, Invalid, RpcError, excerpt};
use crate::a2a::json::Object;
use crate::a2a::protocol::{Method, Protocol};
use crate::a2a::sse::{self, Events};
use crate::gateway::{Route, Snapshot};
use crate::grpc::{self, Frames, Side};
use crate::net::{Response, buffer, offload};
use crate::upstream::headers::content_type;

/// The request with the headers that a JSON-RPC caller would send, and the method that its path names.
pub fn as_json_rpc(
    mut request: http::Request<Incoming>,
) -> (http::Request<Incoming>, Result<Method, ProxyError>) {
    let name = request.uri().path().trim_start_matches(grpc::SERVICE);
    let method = match Method::parse(name) {
        _ if request.method() != http::Method::POST => Err(ProxyError::WrongVerb("POST")),
        _ if !grpc::is_grpc(&content_type(request.headers())) => {
            Err(ProxyError::NotPlainJson("this path takes Content-Type: application/grpc"))
        }
        Some((method, Protocol::V1)) => Ok(method),
        _ => Err(Invalid::Method(excerpt(name, 80)).into()),
    };
    grpc::remove_own_headers(request.headers_mut());
    request
        .headers_mut()
        .insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    (request, method)
}

/// The route that the message's `tenant` names, and the message as a JSON-RPC request.
pub async fn read(
    snapshot: &Snapshot,
    method: Method,
    body: &[u8],
) -> Result<(Arc<Route>, Bytes), ProxyError> {
    if body.len() as u64 > buffer::SMALL {
        offload::leave_worker().await;
    }
    let message = Frames::only(body).map_err(|why| Invalid::Request(why.into()))?;
    let unreadable = |why: String| Invalid::Params(format!("the message cannot be read: {why}"));
    let params = grpc::to_json(method, Side::Request, message).map_err(unreadable)?;
    let mut params = Object::parse(&params).map_err(|it| unreadable(it.to_string()))?;
    let tenant =
        params.take_string("tenant").ok().flatten().or_else(|| snapshot.config.default.clone());
    let nameless =
        || Invalid::Params("name the agent in `tenant`, as its card's gRPC interface does".into());
    let route = route_named(snapshot, &tenant.ok_or_else(nameless)?)?;
    let mut request =
        Object::of([("jsonrpc", "2.0".into()), ("id", Bytes::from_static(b"1").into())]);
    request.put("method", method.name());
    request.put("params", params);
    Ok((route, buffer::counted(request.into_bytes())))
}

/// `method` is none if the path named none.
pub fn response(json_rpc: Response, method: Option<Method>) -> Response {
    let (mut head, body) = json_rpc.into_parts();
    let media_type = content_type(&head.headers).into_owned();
    let is_stream = media_type == sse::MEDIA_TYPE || sse::is_ndjson(&media_type);
    let events = is_stream.then(|| Events::new(sse::is_ndjson(&media_type)));
    let status = std::mem::replace(&mut head.status, StatusCode::OK).as_u16();
    grpc::remove_own_headers(&mut head.headers);
    head.headers.remove(CONTENT_LENGTH);
    head.headers.insert(CONTENT_TYPE, grpc::MEDIA_TYPE);
    let answer = Answer { body, events, status, method, has_ended: false };
    let frames = stream::unfold(Some(Box::new(answer)), |answer| {
        offload::Movable::new(async move {
            let mut answer = answer?;
            let (frame, rest) = match answer.next().await {
                Ok(Some(message)) => (Frame::data(message), Some(answer)),
                end => (Frame::trailers(grpc::trailers(end.err())), None),
            };
            Some((Ok::<_, Infallible>(frame), rest))
        })
    });
    Response::from_parts(head, Body::new(StreamBody::new(frames)))
}

struct Answer {
    body: Body,
    /// None for a reply that is whole.
    events: Option<Events>,
    status: u16,
    method: Option<Method>,
    has_ended: bool,
}

impl Answer {
    async fn next(&mut self) -> Result<Option<Bytes>, RpcError> {
        let Some(json) = self.next_json().await else { return Ok(None) };
        if json.len() as u64 > buffer::SMALL {
            offload::leave_worker().await;
        }
        let opened = envelope::open(Protocol::V1, self.status, &json);
        let (result, method) = match (opened, self.method) {
            (Ok(Err(error)), _) if self.status == 404 => return Err(error.with_status(404)),
            (Ok(Err(error)), _) => return Err(error),
            (Ok(Ok(result)), Some(method)) if self.status < 300 => (result, method),
            // An agent's verdict on credentials may take any form.
            _ => {
                let message = format!("the agent answered HTTP {}", self.status);
                return Err(RpcError::new(self.status, INTERNAL_ERROR, "AGENT_ERROR", message));
            }
        };
        let message =
            grpc::from_json(method, Side::Response, &result.into_bytes()).map_err(|error| {
                tracing::warn!(method = method.name(), error, "a reply cannot be written in gRPC");
                let message = format!("the agent's reply cannot be written in gRPC: {error}");
                RpcError::new(200, INVALID_AGENT_RESPONSE, "UNTRANSLATABLE", message)
            })?;
        Ok(Some(buffer::counted(grpc::framed(&message))))
    }

    /// The proxy's own bodies do not fail, and a whole reply is one piece.
    async fn next_json(&mut self) -> Option<Bytes> {
        let Some(events) = &mut self.events else {
            let is_first = !std::mem::replace(&mut self.has_ended, true);
            let whole = std::mem::take(&mut self.body).collect().await;
            return whole.ok().filter(|_| is_first).map(|it| it.to_bytes());
        };
        loop {
            let mut data = std::iter::from_fn(|| events.pop()).filter_map(|it| sse::data(&it));
            if let Some(json) = data.find(|it| it.trim_ascii_start().starts_with(b"{")) {
                return Some(json);
            }
            events.push(self.body.frame().await?.ok()?.data_ref()?);
        }
    }
}
