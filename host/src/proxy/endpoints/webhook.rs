//! Takes what an agent posts to its webhook at the proxy, and answers once that is queued for the caller.

use std::pin::pin;
use std::sync::Arc;
use std::time::SystemTime;

use futures_util::future::BoxFuture;
use hyper::body::Incoming;

use crate::a2a::call::without_mark;
use crate::a2a::envelope::Envelope;
use crate::a2a::error::Invalid;
use crate::a2a::protocol::{Method, Protocol};
use crate::a2a::scanner::{self, Scanner};
use crate::gateway::{Gateway, Snapshot};
use crate::net::{Response, offload};
use crate::proxy::consultation::Consultation;
use crate::proxy::error::{ProxyError, json_response};
use crate::proxy::finish::OpenSession;
use crate::proxy::notification::Relay;
use crate::proxy::request_body::read_body;
use crate::proxy::request_id::RequestId;
use crate::proxy::session::{Role, Session};
use crate::proxy::{persist, webhooks};
use crate::store;
use crate::telemetry::Span;

/// Of the notifications that wait for one webhook, the oldest make way beyond this.
const MAX_WAITING_BYTES: u64 = 64 << 20;

/// How often a notification starts again because another for the same webhook has been saved first.
const MAX_RACES: usize = 64;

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
    let session = &mut *open.session;
    session.call.method = Some(Method::Notification);
    // Agents go by the status alone, which REST's errors have.
    let response = match &taken {
        Ok(()) => json_response(http::StatusCode::OK, "{}"),
        Err(error) => error.response(&Envelope::new(Protocol::Rest)),
    };
    session.conclude(&taken);
    persist::commit(session, true).await;
    response
}

async fn take(
    snapshot: &Arc<Snapshot>,
    id: &str,
    request: http::Request<Incoming>,
    session: &mut Session,
) -> Result<(), ProxyError> {
    let (gateway, limits, (head, body)) =
        (session.gateway.clone(), &snapshot.config.limits, request.into_parts());
    let database = &gateway.store.database;
    let look_up = async || {
        let found = store::with_timeout(database.webhook(id)).await;
        found.map_err(|_| ProxyError::StoreUnavailable)?.ok_or(ProxyError::UnknownPath)
    };
    let mut webhook = look_up().await?;
    if head.method != http::Method::POST {
        return Err(ProxyError::WrongVerb("POST"));
    }
    let body = without_mark(read_body(&head.headers, body, limits.reply, limits).await?);
    if scanner::is_dense(&body) {
        offload::leave_worker().await;
    }
    let mut scanner = Scanner::new(&body);
    scanner.skip().and_then(|()| scanner.end()).map_err(Invalid::from)?;
    let route = webhook.registration.route.clone();
    let note_drop = |route: &str, dropped: u64| {
        gateway.metrics.notified(route, "dropped", dropped);
        tracing::warn!(
            agent = route,
            dropped,
            "too much waits for a caller's webhook, so the oldest is dropped"
        );
    };
    if gateway.outbox.waiting_bytes() > limits.notifications.0 {
        let routes = store::with_timeout(database.shorten_queues(limits.notifications.0)).await;
        routes.map_err(|_| ProxyError::StoreUnavailable)?.iter().for_each(|it| note_drop(it, 1));
    }
    for _ in 0..MAX_RACES {
        let bodies = Relay::new(snapshot, &webhook.registration, session)?
            .relay(&mut webhook, &body, session)
            .await?;
        // The caller may ask for the task as soon as it hears of it.
        persist::commit(session, false).await;
        let queued =
            store::with_timeout(database.enqueue(id, &webhook, &bodies, MAX_WAITING_BYTES)).await;
        if let Some(dropped) = queued.map_err(|_| ProxyError::StoreUnavailable)? {
            if dropped > 0 {
                note_drop(&route, dropped);
            }
            gateway.outbox.add(bodies.iter().map(String::len).sum());
            return Ok(());
        }
        webhook = look_up().await?;
    }
    Err(ProxyError::StoreUnavailable)
}
