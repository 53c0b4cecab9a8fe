//! Sends experiments' events to their webhooks: in order, at least once, and from one replica at a time.

use std::time::Duration;

use futures_util::future::try_join_all;
use serde_json::json;

use super::state::Gateway;
use crate::net::outbound;
use crate::store::{self, Unsent};

const TIMEOUT: Duration = Duration::from_secs(10);

/// For this long, no other replica takes up an event that one is sending.
const LEASE: Duration = Duration::from_secs(15);

/// A failed event is tried again after as long as it has waited so far, within these bounds.
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(300)];
const GIVE_UP_AFTER: Duration = Duration::from_secs(24 * 3600);

pub async fn send_due(gateway: &Gateway) -> Result<(), store::Error> {
    let unsent = gateway.store.database.unsent().await?;
    try_join_all(unsent.iter().map(|it| send(gateway, it))).await.map(drop)
}

async fn send(gateway: &Gateway, unsent: &Unsent) -> Result<(), store::Error> {
    let (Unsent { experiment, event, .. }, database) = (unsent, &gateway.store.database);
    let config = gateway.snapshot().config.clone();
    let Some(url) = config.experiments.get(experiment).and_then(|it| it.webhook.as_ref()) else {
        return Ok(());
    };
    let after = |pause: Duration| store::now() + pause.as_micros() as i64;
    let leased = after(LEASE);
    if !database.reschedule(unsent, unsent.send_at, Some(leased)).await? {
        return Ok(());
    }

    let mut body = json!(event.told());
    (body["experiment"], body["id"]) =
        (json!(experiment), json!(format!("{experiment}/{}/{}", event.at_ms, unsent.position)));
    body["text"] = format!("{experiment}: {}", event.told()).into();
    let post = async {
        let client = outbound::client().timeout(TIMEOUT).build()?;
        match client.post(url.expose()).json(&body).send().await? {
            // Google Chat refuses a field that it does not know.
            reply if reply.status() == 400 => {
                client.post(url.expose()).json(&json!({ "text": body["text"] })).send().await
            }
            reply => Ok(reply),
        }
    };
    let posted: reqwest::Result<_> = post.await;
    let is_refused = posted.as_ref().is_ok_and(|it| outbound::is_refusal(it.status().as_u16()));
    let failure = match posted {
        Ok(reply) => {
            (!reply.status().is_success()).then(|| format!("it answered HTTP {}", reply.status()))
        }
        // The URL may be a secret.
        Err(error) => Some(format!("{:#}", anyhow::Error::from(error.without_url()))),
    };
    let age = Duration::from_millis((store::now() / 1000 - event.at_ms).max(0) as u64);
    let again = failure.and_then(|error| {
        let is_given_up = is_refused || age > GIVE_UP_AFTER;
        tracing::warn!(experiment, error, is_given_up, "the webhook did not take an event");
        (!is_given_up).then(|| after(age.clamp(PAUSES[0], PAUSES[1])))
    });
    database.reschedule(unsent, leased, again).await.map(drop)
}
