//! Takes what an agent posts to its webhook at the proxy, and answers once that is queued for the caller.

use std::pin::pin;
use std::sync::Arc;
use std::time::SystemTime;

use futures_util::future::BoxFuture;
use hyper::body::Incoming;

use crate::a2a::call::without_mark;
use crate::a2a::envelope::Envelope;
use crate::a2a::error::Invalid;
use crate::a2a::protocol::Protocol;
use crate::a2a::scanner::{self, Scanner};
use crate::gateway::{Gateway, Snapshot};
use crate::net::{Response, offload};
use crate::proxy::consultation::Consultation;
use crate::proxy::error::{ProxyError, json_response};
use crate::proxy::finish::OpenSession;
use crate::proxy::request_body::read_body;
use crate::proxy::request_id::RequestId;
use crate::proxy::session::{Role, Session};
use crate::proxy::{relay, webhooks};
use crate::telemetry::Span;

pub async fn receive(
    gateway: Arc<Gateway>,
    snapshot: Arc<Snapshot>,
    secret: &str,
    request: http::Request<Incoming>,
    consult: fn(Consultation) -> BoxFuture<'static, ()>,
) -> Response {
    let (id, span) = (RequestId::new(SystemTime::now()), Span::of_call(request.headers()));
    let mut open =
        OpenSession::new(Session::new(gateway, id, span, Role::Caller), &snapshot, consult);
    let (session, id) = (&mut *open.session, webhooks::id_of(secret));
    let taken = open.consultations.run_beside(pin!(take(&snapshot, &id, request, session))).await;
    relay::conclude(&mut open.session, &taken).await;
    // Agents go by the status alone, which REST's errors have.
    match taken {
        Ok(()) => json_response(http::StatusCode::OK, "{}"),
        Err(error) => error.response(&Envelope::new(Protocol::Rest)),
    }
}

async fn take(
    snapshot: &Arc<Snapshot>,
    id: &str,
    request: http::Request<Incoming>,
    session: &mut Session,
) -> Result<(), ProxyError> {
    let (limits, (head, body)) = (&snapshot.config.limits, request.into_parts());
    let webhook = relay::look_up(&session.gateway, id).await?;
    if head.method != http::Method::POST {
        return Err(ProxyError::WrongVerb("POST"));
    }
    let body = without_mark(read_body(&head.headers, body, limits.reply, limits).await?);
    if scanner::is_dense(&body) {
        offload::leave_worker().await;
    }
    let mut scanner = Scanner::new(&body);
    scanner.skip().and_then(|()| scanner.end()).map_err(Invalid::from)?;
    relay::accept(snapshot, id, webhook, &body, relay::Source::Agent, session).await
}
