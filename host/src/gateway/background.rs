//! What each replica does in the background: follow stops and pushes, watch guardrails, expire records
//! and release memory.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::state::Gateway;
use crate::experiment::guardrail;
use crate::net::buffer;
use crate::store;

/// A stop reaches every replica within this.
pub const STOP_POLL: Duration = Duration::from_millis(250);

/// The guardrail rests at least this long between looks, and this many times a look's duration.
const GUARDRAIL_PAUSE: Duration = Duration::from_millis(500);
const GUARDRAIL_REST: u32 = 20;

const LONGEST_SWEEP_PAUSE: Duration = Duration::from_secs(600);

/// How long the proxy must go without a request for its spare memory to be released.
const QUIET: Duration = Duration::from_secs(4);

/// First reads the store's stops. A store that is down is logged, and tried again later.
pub async fn start(gateway: &Arc<Gateway>) {
    let _ = gateway.stops.read(&gateway.store).await;
    tokio::spawn(gateway.pushed.clone().follow());
    tokio::spawn(follow_stops(gateway.clone()));
    tokio::spawn(watch_guardrails(gateway.clone()));
    tokio::spawn(expire(gateway.clone()));
    tokio::spawn(release_memory(gateway.clone()));
}

async fn release_memory(gateway: Arc<Gateway>) {
    loop {
        if !gateway.is_in_use.swap(false, Ordering::Relaxed) {
            buffer::release();
        }
        sleep(QUIET).await;
    }
}

/// Sleeps for as long as there is no experiment.
async fn until_experimenting(gateway: &Gateway) {
    loop {
        let reloaded = gateway.reloaded.notified();
        if !gateway.snapshot().designs.is_empty() {
            return;
        }
        reloaded.await;
    }
}

async fn follow_stops(gateway: Arc<Gateway>) {
    loop {
        until_experimenting(&gateway).await;
        let _ = gateway.stops.read(&gateway.store).await;
        sleep(STOP_POLL).await;
    }
}

async fn watch_guardrails(gateway: Arc<Gateway>) {
    let mut judged = 0;
    loop {
        until_experimenting(&gateway).await;
        let (bindings, started) = (gateway.units.bindings(), Instant::now());
        let mut rest = GUARDRAIL_PAUSE;
        if bindings != judged && stop_breaches(&gateway).await.is_ok() {
            (judged, rest) = (bindings, rest.max(started.elapsed() * GUARDRAIL_REST));
        }
        sleep(rest).await;
    }
}

async fn stop_breaches(gateway: &Gateway) -> Result<(), store::Error> {
    let store = &gateway.store;
    store.committer.flush().await;
    let stops = gateway.stops.read(store).await?;
    for design in gateway.snapshot().designs.values().filter(|design| design.guardrail) {
        let is_stopped =
            |arm: &String| stops.get(&design.name).is_some_and(|it| it.arms.contains_key(arm));
        for (arm, reason) in guardrail::breaches(design, &store.error_rates(design).await?) {
            if !is_stopped(&arm) {
                store.database.stop(&design.name, Some(&arm), &reason).await?;
                gateway.stops.read(store).await?;
                tracing::error!(
                    experiment = design.name,
                    arm,
                    reason,
                    "arm stopped; its traffic goes to the control"
                );
            }
        }
    }
    Ok(())
}

/// Also runs at each reload, so that a new experiment is marked as running at once.
async fn expire(gateway: Arc<Gateway>) {
    loop {
        let reloaded = gateway.reloaded.notified();
        let (store, snapshot) = (&gateway.store, gateway.snapshot());
        let retention = snapshot.config.store.retention;
        let swept = async {
            store.keep(snapshot.designs.keys(), retention).await?;
            store.sweep(retention).await
        };
        if let Err(error) = swept.await {
            tracing::warn!(%error, "cannot expire old records");
        }
        drop(snapshot);
        let _ = tokio::time::timeout((retention / 4).min(LONGEST_SWEEP_PAUSE), reloaded).await;
    }
}
