//! Posts relayed notifications to callers' webhooks: in order, at least once, and from one replica at a time.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::header::CONTENT_TYPE;
use tokio::time::sleep;

use super::state::Gateway;
use crate::a2a::push::Webhook;
use crate::net::headers::JSON;
use crate::net::{buffer, outbound};
use crate::store::{self, Delivery};

const AT_ONCE: usize = 128;
const TIMEOUT: Duration = Duration::from_secs(10);

/// For this long, no other replica takes up a notification that one is sending.
const LEASE: Duration = Duration::from_secs(15);

/// A failed notification is tried again after as long as it has waited so far, within these bounds.
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(300)];

/// How often the store is asked for what is due: while something waits, and else for what another replica has left.
const BUSY_POLL: Duration = Duration::from_millis(500);
const IDLE_POLL: Duration = Duration::from_secs(10);

pub async fn deliver(gateway: Arc<Gateway>) {
    let (Gateway { outbox, store, .. }, mut counted_at) = (&*gateway, None::<Instant>);
    let (mut sending, mut busy) = (FuturesUnordered::new(), HashSet::new());
    loop {
        if counted_at.is_none_or(|it| it.elapsed() >= BUSY_POLL) {
            let bytes = store::with_timeout(store.database.waiting_bytes()).await;
            bytes.into_iter().for_each(|it| outbox.count(it));
            counted_at = Some(Instant::now());
        }
        let is_busy = outbox.may_have_any();
        if is_busy {
            let due = store::with_timeout(store.database.due_webhooks(AT_ONCE - busy.len())).await;
            for id in due.unwrap_or_default().into_iter().filter(|id| busy.insert(id.clone())) {
                let gateway = gateway.clone();
                sending.push(tokio::spawn(async move {
                    if let Err(error) = send_next(&gateway, &id).await {
                        tracing::warn!(%error, "a notification waits for the store");
                        sleep(BUSY_POLL).await;
                    }
                    id
                }));
            }
        }
        tokio::select! {
            Some(Ok(id)) = sending.next() => drop(busy.take(&id)),
            () = outbox.addition() => {}
            () = sleep(if is_busy { BUSY_POLL } else { IDLE_POLL }) => {}
        }
    }
}

async fn send_next(gateway: &Gateway, id: &str) -> Result<(), store::Error> {
    let (database, after) =
        (&gateway.store.database, |pause: Duration| store::now() + pause.as_micros() as i64);
    let Some(mut delivery) = store::with_timeout(database.take_up(id, after(LEASE))).await? else {
        return Ok(());
    };
    let Some((registration, body)) = delivery.content.take() else {
        tracing::error!("a notification is lost, since it was encrypted with another store.key");
        return store::with_timeout(database.settle(&delivery, None)).await;
    };
    let posted = post(gateway, &delivery, &registration.webhook, body).await;
    let age = Duration::from_micros((store::now() - delivery.at).max(0) as u64);
    let result = match posted {
        Ok(200..300) => "delivered",
        Ok(status) if outbound::is_refusal(status) => "refused",
        _ if age >= gateway.snapshot().config.limits.notification_retry => "expired",
        _ => "retried",
    };
    gateway.metrics.notified(&registration.route, result, 1);
    if matches!(result, "refused" | "expired") || (result == "retried" && age < PAUSES[0]) {
        let error =
            posted.map_or_else(|cause| cause, |status| format!("it answered HTTP {status}"));
        tracing::warn!(
            agent = registration.route,
            error,
            result,
            "a caller's webhook did not take a notification"
        );
    }
    let again = (result == "retried").then(|| after(age.clamp(PAUSES[0], PAUSES[1])));
    store::with_timeout(database.settle(&delivery, again)).await
}

/// Gives the status. The error leaves out the URL, which may be a secret.
async fn post(
    gateway: &Gateway,
    delivery: &Delivery,
    webhook: &Webhook,
    body: Vec<u8>,
) -> Result<u16, String> {
    let (Webhook { url, token, schemes, credentials }, client) =
        (webhook, gateway.snapshot().webhook_client.clone());
    let url = url.parse().map_err(|error| format!("its URL is malformed: {error}"))?;
    let mut request = client.for_url(&url).await?.post(url).header(CONTENT_TYPE, JSON);
    request = request.header(
        "modalgate-notification-id",
        format!("{:.32}-{}", delivery.webhook, delivery.position),
    );
    if let Some(token) = token {
        request = request.header("x-a2a-notification-token", token);
    }
    if let Some(credentials) = credentials {
        let scheme = schemes.first().map_or("Bearer", String::as_str);
        request = request.header("authorization", format!("{scheme} {credentials}"));
    }
    let sent = request.timeout(TIMEOUT).body(buffer::counted(body.into())).send().await;
    sent.map(|reply| reply.status().as_u16()).map_err(outbound::cause)
}
