//! Policies that come from registries: each source is polled, and its last good version kept in the store.

use std::collections::BTreeMap;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::config::{Policies, Reference};
use crate::policy::{Build, Hint, Origin, Policy, PolicySet, Pulled, Sandbox};
use crate::registry::{self, Layer, Repository};
use crate::store::{self, Store};

/// The longest pause after a failed poll, in polls.
const MAX_BACKOFF: u32 = 32;

pub struct Sources {
    shared: Arc<Shared>,
    runtime: Handle,
    /// Those of the configuration that serves, and of a newer one that waits.
    followed: Mutex<Vec<Arc<Source>>>,
}

struct Shared {
    store: Arc<Store>,
    sandbox: Arc<Sandbox>,
    hints: Sender<Hint>,
}

struct Source {
    name: String,
    reference: Reference,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    poll: Duration,
    /// Whether the registry has been asked yet.
    is_asked: bool,
    newest: Option<Version>,
    /// The one that the store holds.
    last_good: Option<Version>,
    /// Why the last poll failed.
    error: Option<String>,
}

#[derive(Clone)]
struct Version {
    sha256: String,
    build: Build,
    /// Until the store has them.
    bytes: Option<Bytes>,
}

impl Sources {
    pub(super) fn new(store: Arc<Store>, sandbox: Arc<Sandbox>, hints: Sender<Hint>) -> Arc<Self> {
        let shared = Arc::new(Shared { store, sandbox, hints });
        Arc::new(Self { shared, runtime: Handle::current(), followed: Mutex::default() })
    }

    /// Starts polling the sources of these configurations, and stops polling all others.
    pub(super) fn follow<'a>(&self, configs: impl Iterator<Item = &'a Policies>) {
        let mut followed = self.followed();
        let before = std::mem::take(&mut *followed);
        for config in configs {
            for (name, reference) in &config.sources {
                let known =
                    followed.iter().chain(&before).find(|it| it.is(name, reference)).cloned();
                let source = known.unwrap_or_else(|| {
                    let (name, reference) = (name.clone(), reference.clone());
                    let state = watch::Sender::new(State { poll: config.poll, ..State::default() });
                    let source = Arc::new(Source { name, reference, state });
                    self.runtime.spawn(poll(Arc::downgrade(&source), self.shared.clone()));
                    source
                });
                source.state.send_modify(|state| state.poll = config.poll);
                if !followed.iter().any(|it| Arc::ptr_eq(it, &source)) {
                    followed.push(source);
                }
            }
        }
    }

    /// Blocks until each registry has been asked once, and what came of it is compiled.
    pub(super) fn wait(&self) {
        for source in self.followed().clone() {
            tracing::info!(policy = source.name, "asking the policy's registry");
            let mut state = source.state.subscribe();
            let _ = self.runtime.block_on(state.wait_for(|state| state.is_asked));
            source.pulled().builds.iter().for_each(|build| _ = build.wait());
        }
    }

    /// By name, for a configuration that is [followed](Self::follow).
    pub(super) fn select(&self, config: &Policies) -> BTreeMap<String, Pulled> {
        let followed = self.followed();
        let own = followed.iter().filter(|it| config.sources.get(&it.name) == Some(&it.reference));
        own.map(|source| (source.name.clone(), source.pulled())).collect()
    }

    /// Saves each newly pulled version that serves, which shows that it is good.
    pub(super) async fn save(&self, policies: &PolicySet) -> Result<(), store::Error> {
        let followed = self.followed().clone();
        for source in followed {
            let serving = policies.get(&source.name).and_then(|status| status.serving.as_ref());
            let newest = source.state.borrow().newest.clone();
            if let Some(Version { sha256, build, bytes: Some(bytes) }) = newest
                && serving.is_some_and(|it| it.origin == Origin::Registry && it.sha256 == sha256)
            {
                self.shared.store.save_pulled(&source.name, &source.reference, &bytes).await?;
                source.state.send_modify(|state| {
                    state
                        .newest
                        .iter_mut()
                        .filter(|it| it.sha256 == sha256)
                        .for_each(|it| it.bytes = None);
                    state.last_good = Some(Version { sha256, build, bytes: None });
                });
            }
        }
        Ok(())
    }

    fn followed(&self) -> MutexGuard<'_, Vec<Arc<Source>>> {
        self.followed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Source {
    fn is(&self, name: &str, reference: &Reference) -> bool {
        self.name == name && self.reference == *reference
    }

    fn pulled(&self) -> Pulled {
        let state = self.state.borrow();
        let versions = state.newest.iter().chain(&state.last_good).map(|it| it.build.clone());
        Pulled {
            builds: if state.is_asked { versions.collect() } else { vec![Build::pending()] },
            error: state.error.clone(),
        }
    }

    fn compile(&self, bytes: Bytes, shared: &Shared) -> Version {
        let (sha256, name) = (hex::encode(Sha256::digest(&bytes)), self.name.clone());
        let (sandbox, component) = (shared.sandbox.clone(), bytes.clone());
        let build = Build::start(self.reference.to_string(), &shared.hints, move || {
            Policy::compile(&sandbox, &name, &component, Origin::Registry).map(Arc::new)
        });
        Version { sha256, build, bytes: Some(bytes) }
    }

    /// Says whether the store answered.
    async fn restore(&self, shared: &Shared) -> bool {
        let Ok(saved) = shared.store.pulled(&self.name).await else { return false };
        // A digest stands for one artifact, for which no other may stand in.
        let digest = self.reference.digest.as_deref().unwrap_or_default();
        let saved = saved.filter(|(reference, _)| reference.ends_with(digest));
        let saved =
            saved.map(|(_, bytes)| Version { bytes: None, ..self.compile(bytes.into(), shared) });
        self.state.send_modify(|state| state.last_good = state.last_good.take().or(saved));
        true
    }

    /// `known` is what the last poll found.
    async fn pull(
        &self,
        repository: &mut Repository,
        known: &mut Option<Layer>,
        shared: &Shared,
    ) -> Result<Version> {
        let layer = registry::resolve(repository, self.reference.version(), known.as_ref()).await?;
        let layer = known.insert(layer);
        let loaded = {
            let state = self.state.borrow();
            state
                .newest
                .iter()
                .chain(&state.last_good)
                .find(|it| it.sha256 == layer.sha256)
                .cloned()
        };
        match loaded {
            Some(version) => Ok(version),
            None => Ok(self.compile(layer.pull(repository).await?, shared)),
        }
    }
}

/// Ends once no configuration has the source.
async fn poll(source: Weak<Source>, shared: Arc<Shared>) {
    let (mut open, mut known, mut is_restored, mut backoff) = (None, None, false, 1);
    while let Some(source) = source.upgrade() {
        if !is_restored && source.state.borrow().last_good.is_none() {
            is_restored = source.restore(&shared).await;
        }
        let pulled = async {
            let repository = match &mut open {
                Some(repository) => repository,
                None => open.insert(Repository::open(&source.reference).await?),
            };
            source.pull(repository, &mut known, &shared).await
        };
        let pulled = pulled.await;
        // Registries ration downloads and lock accounts, so a failure that counts there is repeated ever less often.
        let was_costly = open.as_mut().is_some_and(|it| std::mem::take(&mut it.has_used_quota));
        backoff = if pulled.is_err() && was_costly { MAX_BACKOFF.min(backoff * 2) } else { 1 };
        let failed = open.take_if(|_| pulled.is_err()).filter(|_| was_costly);
        let pulled = pulled.with_context(|| format!("cannot pull {}", source.reference));
        let error = pulled.as_ref().err().map(|error| format!("{error:#}"));
        let is_news = source.state.send_if_modified(|state| {
            let is_new =
                |it: &Version| state.newest.as_ref().is_none_or(|old| old.sha256 != it.sha256);
            let (newer, policy) = (pulled.ok().filter(is_new), &source.name);
            match (&state.error, &error) {
                (None, Some(error)) => tracing::warn!(policy, error, "the policy's registry fails"),
                (Some(_), None) => tracing::info!(policy, "the policy's registry answers again"),
                _ => {}
            }
            let is_news = !state.is_asked || newer.is_some() || state.error != error;
            (state.is_asked, state.error, state.newest) =
                (true, error, newer.or(state.newest.take()));
            is_news
        });
        if is_news {
            let _ = shared.hints.send(Hint::Wake);
        }
        let pause = source.state.borrow().poll;
        drop(source);
        match failed {
            Some(repository) => back_off(&repository, pause, backoff).await,
            None => sleep(pause).await,
        }
    }
}

/// Waits for this many `polls`, or until the registry's credentials have been changed.
async fn back_off(repository: &Repository, pause: Duration, polls: u32) {
    let tried = repository.credentials_digest().await;
    for _ in 0..polls {
        sleep(pause).await;
        if repository.credentials_digest().await != tried {
            return;
        }
    }
}
