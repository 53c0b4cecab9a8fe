//! One policy's share of the sandbox's pool.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::run::Failure;
use super::scheduler::Urgency;
use crate::config::{PolicyUse, Stage};

/// How long a decision waits for an instance, before it is refused as overload. A reply waits for as long as
/// it takes, since the agent has done its work.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

const FOR_SHADOWS: usize = 2;
const SPARES: usize = 8;

/// The right to one instance. A spare comes with its place's turn.
pub(super) struct Reserved {
    _instance: OwnedSemaphorePermit,
    _turn: Option<OwnedSemaphorePermit>,
}

pub(super) struct Instances {
    count: usize,
    live: Arc<Semaphore>,
    shadows: Arc<Semaphore>,
    /// Each place may take one of these at a time, so that calls which are stuck in one place do not
    /// shut the policy out of the others.
    spares: Arc<Semaphore>,
    places: Mutex<HashMap<String, Arc<Semaphore>>>,
}

impl Instances {
    pub fn new(count: usize) -> Self {
        let [live, shadows, spares] =
            [count, FOR_SHADOWS, SPARES].map(|it| Semaphore::new(it).into());
        Self { count, live, shadows, spares, places: Mutex::default() }
    }

    pub async fn reserve(&self, at: &PolicyUse, urgency: Urgency) -> Result<Reserved, Failure> {
        let (usual, count) = match urgency {
            Urgency::Live => (&self.live, self.count),
            Urgency::Shadow => (&self.shadows, FOR_SHADOWS),
        };
        if let Ok(instance) = usual.clone().try_acquire_owned() {
            return Ok(Reserved { _instance: instance, _turn: None });
        }
        let wait = async {
            tokio::select! {
                Ok(instance) = usual.clone().acquire_owned() => Some(Reserved { _instance: instance, _turn: None }),
                Some(spare) = self.spare(&at.place), if urgency == Urgency::Live => Some(spare),
                () = tokio::time::sleep(LONGEST_WAIT), if at.stage != Stage::Reply => None,
            }
        };
        Box::pin(wait)
            .await
            .ok_or_else(|| Failure::Busy(format!("all {count} of its instances are in use")))
    }

    async fn spare(&self, place: &str) -> Option<Reserved> {
        let turn = {
            let mut places = self.places.lock().unwrap_or_else(PoisonError::into_inner);
            places.entry(place.into()).or_insert_with(|| Semaphore::new(1).into()).clone()
        };
        let turn = turn.acquire_owned().await.ok()?;
        Some(Reserved {
            _instance: self.spares.clone().acquire_owned().await.ok()?,
            _turn: Some(turn),
        })
    }
}
