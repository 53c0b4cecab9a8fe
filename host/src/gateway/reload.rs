//! Builds the first snapshot, and a new one whenever files change. The last good one keeps serving.
//!
//! This runs on a thread of its own, where reading files and waiting hold up no request.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime::Handle;
use tracing::{error, info, warn};

use super::background;
use super::pushed::Pushed;
use super::snapshot::Snapshot;
use super::sources::Sources;
use super::state::Gateway;
use crate::config::{Config, Source};
use crate::net::connector::Connector;
use crate::policy::{
    Catalog, Elsewhere, Hint, Listing, Origin, PolicySet, PolicyStatus, Sandbox, Tiers, Unusable,
    Watcher,
};
use crate::store::{Purpose, Store};

/// How often a configuration that does not load is tried again: what it lacks, such as a secret's
/// file, may be out of the watcher's sight.
const RETRY: Duration = Duration::from_millis(500);

/// A policy that ran out of time in `validate` is tried again after a pause that doubles up to this.
const LONGEST_RETRY: Duration = Duration::from_secs(8);

pub struct Reloader {
    source: Source,
    runtime: Handle,
    connector: Connector,
    catalog: Catalog,
    pushed: Arc<Pushed>,
    sources: Arc<Sources>,
    watcher: Watcher,
    /// The configuration's files as they were when it was last read.
    read_from: Listing,
    /// What that reading gave, which may not be what serves.
    newest: Result<Arc<Config>, String>,
    /// The keys in it that only a restart applies.
    needs_restart: Vec<&'static str>,
    /// Whether the store's pushes were known at the start, as they are when there is no store yet.
    knows_pushes: bool,
    /// The pause before the next try, while a policy lacks only the time to validate.
    retry_in: Option<Duration>,
}

pub struct Loaded {
    pub snapshot: Snapshot,
    pub reloader: Reloader,
    pub store: Arc<Store>,
    pub pushed: Arc<Pushed>,
    /// Why pushed policies are missing from the snapshot.
    pub store_error: Option<String>,
}

impl Reloader {
    /// Loads the configuration and compiles every policy.
    pub async fn load(source: Source, purpose: Purpose) -> Result<Loaded> {
        let tiers = if purpose == Purpose::Serve { Tiers::Both } else { Tiers::Baseline };
        Self::load_changed(source, purpose, tiers, std::convert::identity).await
    }

    /// As [`Self::load`], with a `change` to the configuration that lasts until the next reload.
    pub async fn load_changed(
        source: Source,
        purpose: Purpose,
        tiers: Tiers,
        change: impl FnOnce(Config) -> Config + Send + 'static,
    ) -> Result<Loaded> {
        let runtime = Handle::current();
        tokio::task::spawn_blocking(move || {
            let mut watcher = Watcher::new();
            // Watched before it is read, so that no edit falls between the two.
            watcher.watch(config_file(&source).into_iter().collect(), Default::default());
            let config = Arc::new(change(source.load()?));
            let cache = (purpose == Purpose::Serve).then_some(&*config.policies.cache);
            let sandbox = Sandbox::new(tiers, cache)?;
            let store = Arc::new(Store::open(&config.store, purpose)?);
            let pushed = Pushed::new(store.clone(), sandbox.clone(), watcher.hints());
            let mut caught_up = runtime.block_on(pushed.catch_up());
            while caught_up.is_err() && store.database.is_migrating() {
                info!("waiting for the store's migration");
                caught_up = runtime.block_on(pushed.catch_up());
            }
            let store_error =
                caught_up.err().map(|error| format!("pushed policies are unknown, since {error}"));
            let store_error = store_error
                .filter(|_| purpose == Purpose::Serve || !config.store.location.is_unmade());
            let mut reloader = Self {
                source,
                runtime,
                connector: Connector::new(None)?,
                sources: Sources::new(store.clone(), sandbox.clone(), watcher.hints()),
                catalog: Catalog::new(sandbox, watcher.hints())?,
                pushed: pushed.clone(),
                watcher,
                read_from: Listing::new(),
                newest: Ok(config.clone()),
                needs_restart: Vec::new(),
                knows_pushes: store_error.is_none() || config.store.location.is_unmade(),
                retry_in: None,
            };
            reloader.watch(&config);
            reloader.read_from = reloader.config_files(&config);
            reloader.catalog.wait_for_compilations();
            reloader.sources.wait();
            let selected = pushed.select(&pushed.history(), &config.policy_uses());
            selected
                .values()
                .chain(pushed.overrides.builds().values())
                .for_each(|it| _ = it.wait());
            let snapshot = match &store_error {
                Some(error) => reloader.snapshot(&config, None).context(error.clone())?,
                None => reloader.snapshot(&config, None)?,
            };
            Ok(Loaded { snapshot, reloader, store, pushed, store_error })
        })
        .await?
    }

    /// Keeps `gateway` current for the life of the process.
    pub fn spawn(mut self, gateway: Arc<Gateway>) -> std::io::Result<Sender<Hint>> {
        let hints = self.watcher.hints();
        self.runtime.spawn(background::tidy_policies(gateway.clone(), self.sources.clone()));
        log_policies(&PolicySet::new(), &gateway.snapshot().policies);
        log_hidden_policies(&[], &gateway.snapshot());
        log_missing_programs(&[], &gateway.snapshot());
        std::thread::Builder::new().name("reloader".into()).spawn(move || {
            loop {
                let retry_in = if self.newest.is_err() { Some(RETRY) } else { self.retry_in };
                let everything = self.watcher.wait(retry_in.unwrap_or(Duration::MAX));
                let before = gateway.snapshot();
                let after = catch_unwind(AssertUnwindSafe(|| self.reload(&before, everything)))
                    .unwrap_or_else(|_| Snapshot {
                        config_error: Some("the reload crashed; see the log".into()),
                        ..Snapshot::clone(&before)
                    });
                gateway.replace(after);
                log_changes(&before, &gateway.snapshot());
            }
        })?;
        Ok(hints)
    }

    fn reload(&mut self, serving: &Snapshot, everything: bool) -> Snapshot {
        if everything {
            self.catalog.forget_failures();
        }
        let files = self.config_files(&serving.config);
        let changed = everything || files != self.read_from || self.newest.is_err();
        // A file that is changing again will be back here once it has come to rest.
        let reread = changed && files.keys().all(|file| self.watcher.is_at_rest(file));
        if reread {
            self.newest = self.read_config(&serving.config).map_err(|error| format!("{error:#}"));
        }
        self.watch(&serving.config);
        if reread {
            self.read_from = self.config_files(&serving.config);
        }

        let (snapshot, is_transient) = self.next_snapshot(serving);
        let is_transient = is_transient || snapshot.policies.values().any(|it| it.is_transient);
        let pause = self.retry_in.map_or(RETRY, |last| LONGEST_RETRY.min(last * 2));
        self.retry_in = is_transient.then_some(pause);
        snapshot
    }

    /// Also says whether a configuration was held back by something that may pass by itself.
    fn next_snapshot(&self, serving: &Snapshot) -> (Snapshot, bool) {
        let may_pass = |error: &anyhow::Error| {
            matches!(error.downcast_ref(), Some(Unusable::Refused { is_transient: true, .. }))
        };
        let (mut config_error, mut is_transient) = (self.newest.as_ref().err().cloned(), false);
        if let Ok(newest) = &self.newest {
            match self.snapshot(newest, Some(serving)) {
                Ok(snapshot) => {
                    return (Snapshot { config_error: self.restart_notice(), ..snapshot }, false);
                }
                Err(error) if matches!(error.downcast_ref(), Some(Unusable::Compiling(_))) => {}
                Err(error) => {
                    (config_error, is_transient) = (Some(format!("{error:#}")), may_pass(&error))
                }
            }
        }
        // Policies still reload under the configuration that serves.
        let snapshot = self.snapshot(&serving.config, Some(serving)).unwrap_or_else(|error| {
            is_transient |= may_pass(&error);
            serving.clone().with_current_tokens()
        });
        (Snapshot { config_error, pending: self.newest.clone().ok(), ..snapshot }, is_transient)
    }

    fn read_config(&mut self, serving: &Config) -> Result<Arc<Config>> {
        let mut config = self.source.load()?;
        self.needs_restart = config.keep_fixed_keys(serving);
        config.check_admin()?;
        Ok(Arc::new(config))
    }

    fn restart_notice(&self) -> Option<String> {
        let keys = self.needs_restart.join(", ");
        (!keys.is_empty())
            .then(|| format!("a restart is needed to change {keys}; the rest is applied"))
    }

    fn snapshot(&self, config: &Arc<Config>, serving: Option<&Snapshot>) -> Result<Snapshot> {
        let (none, uses) = (PolicySet::new(), config.policy_uses());
        // New settings are often meant for a new version that arrives with them.
        let patient = serving.is_none_or(|serving| !Arc::ptr_eq(&serving.config, config));
        // The newest configuration's pins stay compiled while it waits.
        let newest = self.newest.iter().flat_map(|newest| newest.policy_uses());
        // Read first, since the history is in place by the time that this is set.
        let knows_pushes = self.knows_pushes || self.pushed.is_read();
        let history = self.pushed.history();
        let mut pushed = self.pushed.select(&history, &Vec::from_iter(newest.chain(uses.clone())));
        pushed.retain(|name, _| !name.contains('@') || uses.iter().any(|at| at.policy == *name));
        self.runtime.block_on(async {
            let current = serving.map_or(&none, |serving| &serving.policies);
            let (pulled, kept) =
                (self.sources.select(&config.policies), self.pushed.overrides.builds());
            let elsewhere = Elsewhere { pushed, knows_pushes, pulled, kept };
            let policies = self
                .catalog
                .select(&elsewhere, &config.policies.dir, &uses, current, patient)
                .await?;
            self.pushed.overrides.keep(&policies);
            Snapshot::new(config.clone(), policies, history, &self.connector, serving)
        })
    }

    /// Watches the files and registries of both the serving and the newest configuration, and compiles new ones.
    fn watch(&mut self, serving: &Config) {
        let configs = [serving].into_iter().chain(self.newest.as_deref().ok());
        self.sources.follow(configs.clone().map(|config| &config.policies));
        let folders = configs.map(|config| config.policies.dir.clone()).collect();
        self.watcher.watch(self.config_paths(serving).collect(), folders);
        self.catalog.update(self.watcher.settled());
    }

    fn config_paths(&self, serving: &Config) -> impl Iterator<Item = PathBuf> + use<> {
        let configs = [serving].into_iter().chain(self.newest.as_deref().ok());
        let secrets: Vec<PathBuf> =
            configs.flat_map(Config::watched_files).map(PathBuf::from).collect();
        config_file(&self.source).into_iter().chain(secrets)
    }

    fn config_files(&self, serving: &Config) -> Listing {
        let stamped = |path: PathBuf| self.watcher.settled().get(&path).map(|stamp| (path, *stamp));
        self.config_paths(serving).filter_map(stamped).collect()
    }
}

fn config_file(source: &Source) -> Option<PathBuf> {
    std::path::absolute(source.file.as_ref()?).ok()
}

fn log_changes(before: &Snapshot, after: &Snapshot) {
    if !Arc::ptr_eq(&before.config, &after.config) {
        log_hidden_policies(&before.hidden_policies(), after);
        log_missing_programs(&before.transcoders.missing_programs(), after);
        info!("configuration reloaded");
    }
    if let Some(error) =
        after.config_error.as_ref().filter(|_| before.config_error != after.config_error)
    {
        error!(error, "the configuration on disk is not in force");
    }
    log_policies(&before.policies, &after.policies);
}

fn log_hidden_policies(known: &[String], snapshot: &Snapshot) {
    for warning in snapshot.hidden_policies().iter().filter(|it| !known.contains(it)) {
        warn!(warning, "a policy does not run for every message");
    }
}

fn log_missing_programs(known: &[String], snapshot: &Snapshot) {
    for detail in snapshot.transcoders.missing_programs().iter().filter(|it| !known.contains(it)) {
        info!(detail, "a program for some kinds of file is missing");
    }
}

fn log_policies(before: &PolicySet, after: &PolicySet) {
    let label = |status: &PolicyStatus| status.serving.as_ref().map(|policy| policy.label.clone());
    for (name, status) in after {
        let before = before.get(name).cloned().unwrap_or_default();
        if let Some(policy) = label(status).filter(|now| Some(now) != label(&before).as_ref()) {
            info!(policy, "policy loaded");
        }
        let hidden = |status: &PolicyStatus| {
            status
                .overrides
                .as_ref()
                .filter(|it| it.origin == Origin::Folder)
                .map(|it| it.label.clone())
        };
        if let Some(file) = hidden(status).filter(|now| Some(now) != hidden(&before).as_ref()) {
            warn!(
                file,
                serving = label(status),
                "the pushed version decides, not the one in the folder"
            );
        }
        if let Some(error) = status.error.as_ref().filter(|_| before.error != status.error) {
            error!(policy = name, error, serving = label(status), "policy not loaded");
        }
    }
    for policy in before.keys().filter(|name| !after.contains_key(*name)) {
        info!(policy, "policy removed");
    }
}
