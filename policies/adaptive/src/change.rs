//! Notices when the way that is rarely tried has changed, and then starts afresh under new labels.
//!
//! That way's latest 1,000 values may span 20,000 messages, so their mean alone would be slow to tell.

use serde::{Deserialize, Serialize};

use crate::modalgate::policy::host::{self, Tally};

/// How many values are compared with those before them.
const BLOCK: u32 = 16;

/// In standard errors.
const THRESHOLD: f64 = 3.5;

/// The most values that a tally covers.
const FULL: u32 = 1000;

/// What is kept for one kind of message.
#[derive(Default, Serialize, Deserialize)]
pub struct Memory {
    round: u32,
    /// The label that is watched, and its tally when the block began.
    label: String,
    count: u32,
    mean: f64,
    /// The messages that have had that label since.
    sent: u32,
}

impl Memory {
    pub fn of(kind: &str) -> Self {
        host::state_get(kind).and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default()
    }

    pub fn label(&self, kind: &str, way: &str) -> String {
        format!("{kind}/{way}/{}", self.round)
    }

    /// Notes that one more message gets `label`, whose outcomes are now `tally`.
    pub fn watch(mut self, kind: &str, label: &str, tally: Tally, variance: f64) {
        // In a full tally each new value pushes an old one out, so only the messages can be counted.
        let values =
            if tally.count < FULL { tally.count.saturating_sub(self.count) } else { self.sent };
        self.sent += 1;
        if self.label != label || values >= BLOCK {
            let shift = (tally.mean - self.mean) * f64::from(tally.count) / f64::from(values);
            let error = (variance / f64::from(values) + variance / f64::from(self.count)).sqrt();
            let round =
                self.round + u32::from(self.label == label && shift.abs() > THRESHOLD * error);
            self =
                Self { round, label: label.into(), count: tally.count, mean: tally.mean, sent: 1 };
        }
        let json = serde_json::to_string(&self).expect("it is numbers and text");
        // The host reports a full state, and the tallies alone still decide.
        let _ = host::state_set(kind, Some(&json), u32::MAX);
    }
}
