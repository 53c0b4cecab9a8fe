//! A second policy decides beside the live one. Its answer is compared, recorded and not acted on.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use super::Gateway;
use super::routing::Answer;
use super::snapshot::Installed;
use crate::policy::{Failure, Gist, Question, Urgency};
use crate::store::{self, Shadow};

/// Each waiting shadow holds its message in memory. Beyond this many, shadows are skipped.
static WAITING: Semaphore = Semaphore::const_new(256);

/// So few run at once that even a looping shadow leaves the live policies their processors.
static RUNNING: Semaphore = Semaphore::const_new(2);

pub struct Shadowing {
    policy: String,
    /// Either is none if it was skipped.
    difference: Option<JoinHandle<Option<String>>>,
}

pub fn start(shadow: &Installed, question: &Arc<Question>, live: &Answer) -> Shadowing {
    let difference = WAITING.try_acquire().ok().map(|place| {
        let Installed { version, at } = shadow.clone();
        let (question, live) = (question.clone(), Gist::of(question, live, true));
        shadow.version.spawn_aside(async move {
            let (_place, _turn) = (place, RUNNING.acquire().await);
            let answer =
                version.route(&question, &at, Urgency::Shadow).await.logged(&version.label);
            if matches!(answer, Err(Failure::Unanswered(_) | Failure::Busy(_))) {
                return None;
            }
            let changes =
                live.changes(&Gist::of(&question, &answer, true), &question.message.parts);
            let changes = changes.into_iter().map(|(modality, change)| match modality {
                Some(modality) => format!("{modality}: {change}"),
                None => change,
            });
            Some(changes.collect::<Vec<_>>().join("; "))
        })
    });
    Shadowing { policy: shadow.version.label.clone(), difference }
}

impl Shadowing {
    pub fn log_when_decided(self, mut decision: store::Decision, gateway: Arc<Gateway>) {
        decision.shadow = Some(Shadow { policy: self.policy, difference: None });
        let mut entry = Entry(decision, gateway);
        tokio::spawn(async move {
            if let Some(difference) = self.difference {
                entry.note(difference.await.ok().flatten());
            }
            drop(entry);
        });
    }
}

/// Logged when it is dropped, so that a shutdown loses only the shadow's part of it.
struct Entry(store::Decision, Arc<Gateway>);

impl Entry {
    fn note(&mut self, difference: Option<String>) {
        if let Some(shadow) = &mut self.0.shadow {
            shadow.difference = difference;
        }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.1.store.decisions.append(std::mem::take(&mut self.0));
    }
}
