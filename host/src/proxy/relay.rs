//! Queues an agent's notifications for its caller, and makes up for those that never reached the proxy.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::error::ProxyError;
use super::finish::OpenSession;
use super::notification::Relay;
use super::request_id::RequestId;
use super::session::{Role, Session};
use super::{persist, pipeline};
use crate::a2a::protocol::Method;
use crate::a2a::task_state::TaskState;
use crate::gateway::{Gateway, Snapshot};
use crate::store::{self, Registered};
use crate::telemetry::Span;

/// Of the notifications that wait for one webhook, the oldest make way beyond this.
const MAX_WAITING_BYTES: u64 = 64 << 20;

/// How often a notification starts again because another for the same webhook has been saved first.
const MAX_RACES: usize = 64;

const CHECKS_AT_ONCE: usize = 16;
const CHECK_TIMEOUT: Duration = Duration::from_secs(10);
const CHECK_POLL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Agent,
    /// It has fetched the task in place of a post that was lost.
    Proxy,
}

pub async fn look_up(gateway: &Gateway, id: &str) -> Result<Registered, ProxyError> {
    let found = store::with_timeout(gateway.store.database.webhook(id)).await;
    found.map_err(|_| ProxyError::StoreUnavailable)?.ok_or(ProxyError::UnknownPath)
}

pub async fn accept(
    snapshot: &Arc<Snapshot>,
    id: &str,
    mut webhook: Registered,
    body: &Bytes,
    source: Source,
    session: &mut Session,
) -> Result<(), ProxyError> {
    let (gateway, limits) = (session.gateway.clone(), &snapshot.config.limits);
    let database = &gateway.store.database;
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
    for race in 0..MAX_RACES {
        if webhook.registration.is_closed || (source == Source::Proxy && race > 0) {
            return Ok(());
        }
        let bodies = Relay::new(snapshot, &webhook.registration, session)?
            .relay(id, &mut webhook, body, session)
            .await?;
        webhook.registration.is_closed = source == Source::Proxy
            && webhook.registration.state.is_some_and(TaskState::is_terminal);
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
        webhook = look_up(&gateway, id).await?;
    }
    Err(ProxyError::StoreUnavailable)
}

/// Agents post each notification once, even while no replica or no store is up. So the proxy asks about every open
/// task when it starts, and later about those that are silent.
pub async fn find_lost_posts(gateway: Arc<Gateway>) {
    let database = &gateway.store.database;
    while store::with_timeout(database.hasten_checks()).await.is_err() {
        sleep(CHECK_POLL).await;
    }
    loop {
        let due =
            store::with_timeout(database.take_checks(CHECKS_AT_ONCE)).await.unwrap_or_default();
        for checked in join_all(due.iter().map(|id| check(&gateway, id))).await {
            if let Err(error) = checked {
                tracing::debug!(%error, "a silent task was not checked");
            }
        }
        if due.is_empty() {
            sleep(CHECK_POLL).await;
        }
    }
}

async fn check(gateway: &Arc<Gateway>, id: &str) -> Result<(), ProxyError> {
    let (snapshot, call) = (gateway.snapshot(), RequestId::new(SystemTime::now()));
    let mut session = Session::new(gateway.clone(), call, Span::default(), Role::Caller);
    let webhook = look_up(gateway, id).await?;
    let relay = Relay::new(&snapshot, &webhook.registration, &mut session)?;
    let Ok(Some(task)) = timeout(CHECK_TIMEOUT, relay.lost_post(id, &webhook.registration)).await
    else {
        return Ok(());
    };
    let mut open = OpenSession::new(session, &snapshot, pipeline::consult);
    let session = &mut *open.session;
    let taken = open
        .consultations
        .run_beside(pin!(accept(&snapshot, id, webhook, &task, Source::Proxy, session)))
        .await;
    conclude(&mut open.session, &taken).await;
    taken
}

pub async fn conclude(session: &mut Session, taken: &Result<(), ProxyError>) {
    session.call.method = Some(Method::Notification);
    session.conclude(taken);
    persist::commit(session, true).await;
}
