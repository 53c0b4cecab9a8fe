//! This replica's view of pushed policies: their history, and the versions it keeps compiled.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use arc_swap::ArcSwap;
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::overrides::Overrides;
use crate::config::{self, PolicyUse};
use crate::policy::{Build, Change, Event, Hint, History, Origin, Policy, Sandbox};
use crate::store::{self, Store};

/// A push reaches every replica within this, and its compile time.
const POLL: Duration = Duration::from_secs(1);

/// How long a component may take to come from the store.
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

/// A policy's name, and a SHA-256.
type Version = (String, String);

pub struct Pushed {
    store: Arc<Store>,
    sandbox: Arc<Sandbox>,
    hints: Sender<Hint>,
    runtime: Handle,
    history: ArcSwap<History>,
    /// Whether the store has answered since the start.
    is_read: AtomicBool,
    pub overrides: Overrides,
    /// Held while the history is read, so that no event is appended twice.
    reading: tokio::sync::Mutex<()>,
    builds: Mutex<HashMap<Version, Build>>,
    /// Versions that failed only because the store did not give them.
    unfetched: Arc<Mutex<Vec<Version>>>,
}

impl Pushed {
    pub(super) fn new(store: Arc<Store>, sandbox: Arc<Sandbox>, hints: Sender<Hint>) -> Arc<Self> {
        Arc::new(Self {
            overrides: Overrides::new(store.clone(), sandbox.clone(), hints.clone()),
            is_read: AtomicBool::new(false),
            store,
            sandbox,
            hints,
            runtime: Handle::current(),
            history: ArcSwap::default(),
            reading: tokio::sync::Mutex::new(()),
            builds: Mutex::default(),
            unfetched: Arc::default(),
        })
    }

    pub fn history(&self) -> Arc<History> {
        self.history.load_full()
    }

    pub fn is_read(&self) -> bool {
        self.is_read.load(Ordering::Acquire)
    }

    /// Reads what has been pushed since, and has it put in force.
    pub async fn catch_up(&self) -> Result<Arc<History>, store::Error> {
        let _reading = self.reading.lock().await;
        let known = self.history();
        let events = self.store.policy_events(known.0.len()).await?;
        let is_first = !self.is_read();
        if is_first {
            self.overrides.restore().await?;
        }
        for removal in events.iter().filter(|it| it.change == Change::Remove && !is_first) {
            self.overrides.forget(&removal.name);
        }
        let unfetched = std::mem::take(&mut *lock(&self.unfetched));
        lock(&self.builds).retain(|version, _| !unfetched.contains(version));
        if is_first || !events.is_empty() || !unfetched.is_empty() {
            self.history.store(History([known.0.clone(), events].concat()).into());
            self.is_read.store(true, Ordering::Release);
            let _ = self.hints.send(Hint::Wake);
        }
        Ok(self.history())
    }

    /// Deletes the compiled code that nothing can return to. A store that is down cannot say which that is.
    pub(super) async fn free_code(&self) -> Result<(), store::Error> {
        let (kept, compiler) =
            (self.catch_up().await?.all_versions(), self.sandbox.compiler.clone());
        let _ = tokio::task::spawn_blocking(move || compiler.free_code(kept)).await;
        Ok(())
    }

    pub(super) async fn follow(self: Arc<Self>) {
        let mut failing = false;
        loop {
            tokio::time::sleep(POLL).await;
            let read = self.catch_up().await;
            if let Some(error) = read.as_ref().err().filter(|_| !failing) {
                tracing::warn!(%error, "pushes and rollbacks will not arrive until the store is back");
            }
            failing = read.is_err();
        }
    }

    /// The pushed versions that are active or that `uses` pin, by the name that each goes under.
    /// It starts compiling those that are new, and frees the rest.
    pub(super) fn select(&self, history: &History, uses: &[PolicyUse]) -> BTreeMap<String, Build> {
        let (mut selected, mut kept) = (BTreeMap::new(), BTreeSet::new());
        for name in history.names() {
            let stack = history.stack(name);
            selected.extend(stack.last().map(|active| (name.clone(), self.build(name, active))));
            // The version before stays compiled, so that a rollback takes no time.
            for version in stack.iter().rev().take(2) {
                self.build(name, version);
                kept.insert((name.clone(), version.to_string()));
            }
        }
        for at in uses {
            if let (name, Some(pin)) = config::unpinned(&at.policy)
                && let Some(version) = history.find(name, pin)
            {
                selected.insert(at.policy.clone(), self.build(name, version));
                kept.insert((name.to_owned(), version.to_owned()));
            }
        }
        lock(&self.builds).retain(|version, build| kept.contains(version) || build.is_awaited());
        selected
    }

    /// Compiles an upload. It stays compiled for at least as long as the build is held.
    pub fn build_upload(&self, name: &str, bytes: bytes::Bytes) -> Build {
        let (sha256, sandbox, owned) =
            (hex::encode(Sha256::digest(&bytes)), self.sandbox.clone(), name.to_owned());
        let mut builds = lock(&self.builds);
        builds.retain(|(_, other), build| *other != sha256 || !build.has_failed());
        let build = builds.entry((name.to_owned(), sha256)).or_insert_with(|| {
            Build::start(name.to_owned(), &self.hints, move || {
                Policy::compile(&sandbox, &owned, &bytes, Origin::Pushed).map(Arc::new)
            })
        });
        build.clone()
    }

    /// Compiles a version from the store, unless that has been done.
    pub fn build(&self, name: &str, sha256: &str) -> Build {
        let version = (name.to_owned(), sha256.to_owned());
        let mut builds = lock(&self.builds);
        let build = builds.entry(version.clone()).or_insert_with(|| {
            let (store, sandbox) = (self.store.clone(), self.sandbox.clone());
            let (runtime, unfetched) = (self.runtime.clone(), self.unfetched.clone());
            Build::start(format!("{name}@{}", &sha256[..12]), &self.hints, move || {
                let fetch = async {
                    anyhow::Ok(timeout(FETCH_TIMEOUT, store.component(&version.1)).await??)
                };
                let bytes = runtime
                    .block_on(fetch)
                    .inspect_err(|_| lock(&unfetched).push(version.clone()))?;
                Policy::compile(&sandbox, &version.0, &bytes, Origin::Pushed).map(Arc::new)
            })
        });
        build.clone()
    }

    /// Appends to `history`. False means that it is out of date, and nothing was changed.
    pub async fn record(&self, history: &History, event: &Event) -> Result<bool, store::Error> {
        let added = self.store.add_policy_event(history.0.len(), event).await?;
        // The event is durable whether or not this reading succeeds.
        let _ = self.catch_up().await;
        Ok(added)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
