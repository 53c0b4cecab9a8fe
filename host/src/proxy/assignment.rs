//! Finds a message's unit and gives it its arm, the same one on every replica.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use http::HeaderMap;
use lru::LruCache;

use super::headers;
use crate::experiment::{Design, Enrolment, Stops};
use crate::store::{self, Binding, Decision, Id, Store};

const REMEMBERED_IDS: NonZero<usize> = NonZero::new(100_000).expect("not zero");
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

type Units = LruCache<(String, Id, String), String>;

pub struct Assignment {
    pub design: Arc<Design>,
    /// An index into the design's arms.
    pub index: usize,
    /// None when the store could not say, which leaves the request unrecorded.
    pub unit: Option<String>,
    pub enrolment: Enrolment,
}

impl Assignment {
    pub fn arm(&self) -> &str {
        &self.design.arms[self.index].name
    }
}

pub struct Assigner {
    /// By agent and id. A binding never changes its unit, so an entry cannot go stale.
    units: Mutex<Units>,
    /// None until the store has been read once.
    stops: ArcSwapOption<BTreeMap<String, Stops>>,
    /// Held while stops are read, so that an older reading cannot replace a newer one.
    reading: tokio::sync::Mutex<()>,
    unreadable: AtomicBool,
    /// Counts bindings, so that the guardrail looks only when there is something new.
    bindings: AtomicU64,
}

impl Assigner {
    pub fn new() -> Self {
        // Resized, since `new` would take all its memory at once.
        let mut units = LruCache::unbounded();
        units.resize(REMEMBERED_IDS);
        Self {
            units: Mutex::new(units),
            stops: ArcSwapOption::empty(),
            reading: tokio::sync::Mutex::new(()),
            unreadable: AtomicBool::new(false),
            bindings: AtomicU64::new(0),
        }
    }

    pub(super) async fn assign(
        &self,
        store: &Store,
        design: &Arc<Design>,
        message: &Decision,
        caller: &HeaderMap,
    ) -> Assignment {
        let named = headers::text(caller, headers::UNIT).filter(|unit| !unit.is_empty());
        let own = || {
            message.context_id.as_ref().or(message.task_id.as_ref()).unwrap_or(&message.request_id)
        };
        let unit = match named {
            Some(unit) => Some(store::key(&unit)),
            None => self
                .bound_unit(store, message)
                .await
                .map(|bound| bound.unwrap_or_else(|| own().clone())),
        };
        let (unit, (index, enrolment)) = match self.stops.load().as_deref() {
            Some(stops) => {
                let none = Stops::default();
                let assigned = design.assign(
                    unit.as_ref().unwrap_or_else(own),
                    stops.get(&design.name).unwrap_or(&none),
                );
                (unit, assigned)
            }
            // Any arm but the control may have been stopped.
            None => (None, (0, Enrolment::Diverted)),
        };
        if unit.is_none() {
            store.committer.lose(design);
        }
        Assignment { design: design.clone(), index, unit, enrolment }
    }

    /// The outer none means that the store could not be asked.
    async fn bound_unit(&self, store: &Store, message: &Decision) -> Option<Option<String>> {
        let ids = [(Id::Context, &message.context_id), (Id::Task, &message.task_id)];
        for (kind, id) in ids.into_iter().filter_map(|(kind, id)| Some((kind, id.as_ref()?))) {
            if let Some(unit) = self.units().get(&(message.agent.clone(), kind, id.clone())) {
                return Some(Some(unit.clone()));
            }
            if self.is_unreadable() {
                return None;
            }
            match tokio::time::timeout(LOOKUP_TIMEOUT, store.unit_of(&message.agent, kind, id))
                .await
            {
                Ok(Ok(None)) => {}
                Ok(Ok(unit)) => return Some(unit),
                Ok(Err(_)) | Err(_) => {
                    self.unreadable.store(true, Ordering::Relaxed);
                    return None;
                }
            }
        }
        Some(None)
    }

    pub(super) fn remember(&self, binding: &Binding) {
        self.bindings.fetch_add(1, Ordering::Relaxed);
        let mut units = self.units();
        for (kind, id) in [(Id::Context, &binding.context), (Id::Task, &binding.task)] {
            if let Some(id) = id {
                units.get_or_insert((binding.agent.clone(), kind, id.clone()), || {
                    binding.unit.clone()
                });
            }
        }
    }

    pub(super) fn bindings(&self) -> u64 {
        self.bindings.load(Ordering::Relaxed)
    }

    pub fn is_unreadable(&self) -> bool {
        self.unreadable.load(Ordering::Relaxed)
    }

    /// Puts the store's stops in force here. While it is down, the last ones read stay.
    pub async fn read_stops(
        &self,
        store: &Store,
    ) -> Result<Arc<BTreeMap<String, Stops>>, store::Error> {
        let _reading = self.reading.lock().await;
        let stops = store.stops().await.map(Arc::new);
        let was_unreadable = self.unreadable.swap(stops.is_err(), Ordering::Relaxed);
        match &stops {
            Ok(stops) => self.stops.store(Some(stops.clone())),
            Err(error) if !was_unreadable => {
                tracing::error!(%error, "cannot read experiments' stops")
            }
            Err(_) => {}
        }
        stops
    }

    fn units(&self) -> MutexGuard<'_, Units> {
        self.units.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
