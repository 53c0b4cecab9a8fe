//! What each replica does in the background: follow stops and pushes, share state, steer experiments,
//! expire records and release memory.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::time::{sleep, timeout};

use super::sources::Sources;
use super::state::Gateway;
use super::{notifications, webhooks};
use crate::net::buffer;
use crate::store::Store;

/// A stop reaches every replica within this.
pub const STOP_POLL: Duration = Duration::from_millis(250);

/// Between two counts of what is new in experiments. The guardrail and the rollouts look after each.
const LOOK_PAUSE: Duration = Duration::from_millis(500);

/// A change of state takes up to this long to reach the store, and as long again to reach another replica.
const STATE_POLL: Duration = Duration::from_millis(100);
const STATE_SWEEP_PAUSE: Duration = Duration::from_secs(30);

/// How soon a store that has failed is tried again, and a label's outcomes are saved if no policy reads them.
const SLOW_STATE_POLL: Duration = Duration::from_secs(1);

const STATE_FUNCTIONS: [&str; 4] = ["state-get", "state-set", "count", "outcomes"];

/// A policy with none of these, such as `redact`, may well keep nothing.
const WRITING_FUNCTIONS: [&str; 3] = ["state-set", "count", "outcomes"];

const USAGE_PAUSE: Duration = Duration::from_millis(200);

const TIDY_PAUSE: Duration = Duration::from_millis(500);

const LONGEST_SWEEP_PAUSE: Duration = Duration::from_secs(600);

/// How long the proxy must go without a request for its spare memory to be released.
const QUIET: Duration = Duration::from_secs(4);

/// First reads the store's stops and state. A store that is down is logged, and tried again later.
pub async fn start(gateway: &Arc<Gateway>) {
    let state = OptionFuture::from(
        gateway.snapshot().imports(&STATE_FUNCTIONS).then(|| gateway.state.sync()),
    );
    let _ = tokio::join!(gateway.read_experiments(), state);
    tokio::spawn(share_state(gateway.clone()));
    tokio::spawn(expire_state(gateway.clone()));
    tokio::spawn(gateway.pushed.clone().follow());
    tokio::spawn(follow_stops(gateway.clone()));
    tokio::spawn(steer_experiments(gateway.clone()));
    tokio::spawn(send_events(gateway.clone()));
    tokio::spawn(notifications::deliver(gateway.clone()));
    tokio::spawn(expire_files(gateway.clone()));
    tokio::spawn(write_usage(gateway.clone()));
    tokio::spawn(finish_migration(gateway.clone()));
    tokio::spawn(expire(gateway.clone()));
    tokio::spawn(release_memory(gateway.clone()));
}

/// After each reload, saves the pulled and overriding versions that serve, and frees code that nothing can return to.
pub(super) async fn tidy_policies(gateway: Arc<Gateway>, sources: Arc<Sources>) {
    let (mut seen, mut was_failing) = (Weak::new(), false);
    loop {
        let snapshot =
            gateway.snapshot_where(|it| was_failing || !std::ptr::eq(it, seen.as_ptr())).await;
        let overrides = gateway.pushed.overrides.save(&snapshot.config.policies.dir).await;
        let saved = sources.save(&snapshot.policies).await.and(overrides);
        if let Some(error) = saved.as_ref().err().filter(|_| !was_failing) {
            tracing::warn!(%error, "a policy will not outlast a restart until it is saved");
        }
        seen = Arc::downgrade(&snapshot);
        drop(snapshot);
        // By then, most calls that began under the last snapshot have let go of its versions.
        sleep(TIDY_PAUSE).await;
        was_failing = saved.and(gateway.pushed.free_code().await).is_err();
    }
}

async fn share_state(gateway: Arc<Gateway>) {
    let (state, mut was_failing) = (&gateway.state, false);
    loop {
        let in_use = gateway.snapshot_where(|snapshot| snapshot.imports(&STATE_FUNCTIONS));
        if timeout(SLOW_STATE_POLL, in_use).await.is_err() && !state.has_changes() && !was_failing {
            continue;
        }
        let synced = state.sync().await;
        match (&synced, was_failing) {
            (Err(error), false) => tracing::error!(%error, "policies' state is not being shared"),
            (Ok(()), true) => tracing::info!("policies' state is shared again"),
            _ => {}
        }
        was_failing = synced.is_err();
        let is_unused =
            !gateway.snapshot().imports(&WRITING_FUNCTIONS) && state.local.scopes().is_empty();
        sleep(if was_failing || is_unused { SLOW_STATE_POLL } else { STATE_POLL }).await;
    }
}

async fn expire_state(gateway: Arc<Gateway>) {
    loop {
        let retention = gateway.snapshot().config.store.retention;
        sleep(STATE_SWEEP_PAUSE).await;
        let scopes = gateway.state.local.scopes();
        scopes.iter().for_each(|scope| scope.purge(retention));
        if !scopes.is_empty()
            && gateway.store.database.health.is_up()
            && let Err(error) = gateway.store.database.sweep_state(retention).await
        {
            tracing::warn!(%error, "cannot expire old records");
        }
    }
}

/// A call that began before the prices were taken away may still add to it.
async fn write_usage(gateway: Arc<Gateway>) {
    let Store { usage, database, .. } = &*gateway.store;
    gateway.snapshot_where(|it| it.has_prices).await;
    loop {
        sleep(USAGE_PAUSE).await;
        let _ = usage.write(database).await;
    }
}

async fn expire_files(gateway: Arc<Gateway>) {
    loop {
        let files = gateway.snapshot_where(|it| it.files.is_some()).await.files.clone();
        let Some(files) = files else { continue };
        if let Err(error) = files.sweep().await {
            tracing::warn!(%error, "cannot delete files whose time has passed");
        }
        sleep((files.config.ttl / 4).min(STATE_SWEEP_PAUSE)).await;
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
        let _ = gateway.read_experiments().await;
        sleep(STOP_POLL).await;
    }
}

async fn steer_experiments(gateway: Arc<Gateway>) {
    let mut was_failing = false;
    loop {
        until_experimenting(&gateway).await;
        let looked = async {
            gateway.store.fold_journal().await?;
            gateway.look_at_experiments().await
        };
        let failure = looked.await.err();
        if let Some(error) = failure.as_ref().filter(|_| !was_failing) {
            tracing::error!(%error, "the guardrail and rollouts cannot act");
        }
        was_failing = failure.is_some();
        sleep(LOOK_PAUSE).await;
    }
}

async fn send_events(gateway: Arc<Gateway>) {
    loop {
        gateway
            .snapshot_where(|it| it.config.experiments.values().any(|it| it.webhook.is_some()))
            .await;
        let _ = webhooks::send_due(&gateway).await;
        sleep(STOP_POLL).await;
    }
}

/// Moves an upgraded store's old rows now, and not when a report or a search first needs them.
async fn finish_migration(gateway: Arc<Gateway>) {
    let store = &gateway.store;
    while store.fold_journal().await.and(store.database.upgrade_decisions().await).is_err() {
        sleep(STATE_SWEEP_PAUSE).await;
    }
}

/// Also runs at each reload, so that a new experiment is marked as running at once.
async fn expire(gateway: Arc<Gateway>) {
    loop {
        let reloaded = gateway.reloaded.notified();
        let (store, snapshot) = (&gateway.store, gateway.snapshot());
        let retention = snapshot.config.store.retention;
        let swept = async {
            for (name, experiment) in &snapshot.config.experiments {
                store.keep(name, experiment.keep_decisions, retention).await?;
            }
            store.sweep(retention).await
        };
        if let Err(error) = swept.await {
            tracing::warn!(%error, "cannot expire old records");
        }
        drop(snapshot);
        let _ = timeout((retention / 4).min(LONGEST_SWEEP_PAUSE), reloaded).await;
    }
}
