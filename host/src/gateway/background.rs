//! What each replica does in the background: follow stops and pushes, share state, watch guardrails,
//! expire records and release memory.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_util::future::OptionFuture;
use tokio::time::{sleep, timeout};

use super::state::Gateway;
use crate::experiment::guardrail;
use crate::net::buffer;
use crate::store;

/// A stop reaches every replica within this.
pub const STOP_POLL: Duration = Duration::from_millis(250);

/// The guardrail rests at least this long between looks, and this many times a look's duration.
const GUARDRAIL_PAUSE: Duration = Duration::from_millis(500);
const GUARDRAIL_REST: u32 = 20;

/// A change of state takes up to this long to reach the store, and as long again to reach another replica.
const STATE_POLL: Duration = Duration::from_millis(100);
const STATE_SWEEP_PAUSE: Duration = Duration::from_secs(30);

/// How soon a store that has failed is tried again, and a label's outcomes are saved if no policy reads them.
const SLOW_STATE_POLL: Duration = Duration::from_secs(1);

const STATE_FUNCTIONS: [&str; 4] = ["state-get", "state-set", "count", "outcomes"];

const LONGEST_SWEEP_PAUSE: Duration = Duration::from_secs(600);

/// How long the proxy must go without a request for its spare memory to be released.
const QUIET: Duration = Duration::from_secs(4);

/// First reads the store's stops and state. A store that is down is logged, and tried again later.
pub async fn start(gateway: &Arc<Gateway>) {
    let state = OptionFuture::from(
        gateway.snapshot().imports(&STATE_FUNCTIONS).then(|| gateway.state.sync()),
    );
    let _ = tokio::join!(gateway.stops.read(&gateway.store), state);
    tokio::spawn(share_state(gateway.clone()));
    tokio::spawn(expire_state(gateway.clone()));
    tokio::spawn(gateway.pushed.clone().follow());
    tokio::spawn(follow_stops(gateway.clone()));
    tokio::spawn(watch_guardrails(gateway.clone()));
    tokio::spawn(expire(gateway.clone()));
    tokio::spawn(release_memory(gateway.clone()));
}

async fn share_state(gateway: Arc<Gateway>) {
    let state = &gateway.state;
    loop {
        let in_use = gateway.snapshot_where(|snapshot| snapshot.imports(&STATE_FUNCTIONS));
        if timeout(SLOW_STATE_POLL, in_use).await.is_ok()
            || state.has_changes()
            || state.is_failing()
        {
            sleep(if state.sync().await.is_ok() { STATE_POLL } else { SLOW_STATE_POLL }).await;
        }
    }
}

async fn expire_state(gateway: Arc<Gateway>) {
    loop {
        let retention = gateway.snapshot().config.store.retention;
        sleep(STATE_SWEEP_PAUSE).await;
        let scopes = gateway.state.local.scopes();
        scopes.iter().for_each(|scope| scope.purge(retention));
        if !scopes.is_empty()
            && !gateway.state.is_failing()
            && let Err(error) = gateway.store.database.sweep_state(retention).await
        {
            tracing::warn!(%error, "cannot expire old records");
        }
    }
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
        let _ = timeout((retention / 4).min(LONGEST_SWEEP_PAUSE), reloaded).await;
    }
}
