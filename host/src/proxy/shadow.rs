//! A second policy decides beside the live one. Its answer is compared, recorded and not acted on.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::task::JoinHandle;

use super::context::RequestContext;
use crate::gateway::{BoundPolicy, Gateway};
use crate::net::buffer;
use crate::policy::{Decision, DecisionSummary, Failure, PolicyInput, Urgency};
use crate::store::{Event, Shadow};

/// The bytes of the messages that shadows keep in memory.
static HELD: AtomicU64 = AtomicU64::new(0);

/// Shadows hold at most one part in this many of `limits.buffered`, so that they cost callers no room.
const SHARE_OF_BUFFERED: u64 = 8;

pub struct ShadowRun {
    policy: String,
    /// Either is none if it was skipped.
    difference: Option<JoinHandle<Option<String>>>,
}

impl ShadowRun {
    pub fn start(
        context: &RequestContext,
        shadow: &BoundPolicy,
        input: &Arc<PolicyInput>,
        live: &Result<Decision, Failure>,
    ) -> Box<Self> {
        let difference = Held::try_new(context).map(|held| {
            let BoundPolicy { version, at, .. } = shadow.clone();
            let (input, live) = (input.clone(), DecisionSummary::of(input, live, true));
            tokio::spawn(async move {
                let _held = held;
                let run = version.route(&input, &at, Urgency::Shadow).await;
                version.failures.note(&run);
                let decision = run.logged(&version.label);
                if decision.as_ref().is_err_and(|it| !it.is_own()) {
                    return None;
                }
                let changes = live
                    .changes(&DecisionSummary::of(&input, &decision, true), &input.message.parts);
                let changes = changes.into_iter().map(|(modality, change)| match modality {
                    Some(modality) => format!("{modality}: {change}"),
                    None => change,
                });
                Some(changes.collect::<Vec<_>>().join("; "))
            })
        });
        Box::new(Self { policy: shadow.version.label.clone(), difference })
    }

    pub fn log_when_decided(self, mut event: Event, gateway: Arc<Gateway>) {
        event.decision.shadow = Some(Shadow { policy: self.policy, difference: None });
        let mut entry = Entry(event.into(), gateway);
        tokio::spawn(async move {
            if let Some(difference) = self.difference {
                entry.note(difference.await.ok().flatten());
            }
            drop(entry);
        });
    }
}

/// One message's part of [`HELD`].
struct Held(u64);

impl Held {
    /// A shadow is never skipped while no other holds anything, however large its message.
    fn try_new(context: &RequestContext) -> Option<Self> {
        let held = Self(buffer::SMALL.max(context.texts.request_bytes as u64));
        let before = HELD.fetch_add(held.0, Ordering::Relaxed);
        let room = context.snapshot.config.limits.buffered().0 / SHARE_OF_BUFFERED;
        (before == 0 || before + held.0 <= room).then_some(held)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        HELD.fetch_sub(self.0, Ordering::Relaxed);
    }
}

/// Logged when it is dropped, so that a shutdown loses only the shadow's part of it.
struct Entry(Box<Event>, Arc<Gateway>);

impl Entry {
    fn note(&mut self, difference: Option<String>) {
        if let Some(shadow) = &mut self.0.decision.shadow {
            shadow.difference = difference;
        }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.1.store.decisions.append(&mut self.0);
    }
}
