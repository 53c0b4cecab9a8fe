//! Notices when a way's outcomes have changed, by a CUSUM test, and then starts it afresh under a new label.
//!
//! The way that is rarely tried may have values that span 50,000 messages, so their mean alone would be slow to tell.

use serde::{Deserialize, Serialize};

use crate::modalgate::policy::host::{self, Tally};

/// The logarithm of the likelihood ratio at which a change is certain enough.
const CERTAIN: f64 = 8.0;

/// Fewer values are soon outweighed by new ones.
const LEAST_VALUES: u32 = 8;

/// The most values that a tally covers. From then on its count no longer shows what is new.
const FULL: u32 = 1000;

/// What is kept of one way, for one topic.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub round: u32,
    /// The evidence of a change so far.
    pub suspicion: f64,
    /// Its tally at the last look.
    count: u32,
    mean: f64,
}

pub fn read(topic: &str) -> [Watch; 2] {
    host::state_get(topic).and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default()
}

pub fn write(topic: &str, watches: [Watch; 2]) {
    let json = serde_json::to_string(&watches).expect("it is numbers");
    // The host reports a full state, and the tallies alone still decide.
    let _ = host::state_set(topic, Some(&json), u32::MAX);
}

impl Watch {
    /// After the values that are new in `tally`. `shift` is the change of their mean that would matter.
    pub fn after(self, tally: Tally, shift: f64, variance: f64, is_worse: bool) -> Self {
        let new = f64::from(tally.count.saturating_sub(self.count));
        let excess = (tally.mean - self.mean) * f64::from(tally.count);
        let evidence = shift * (excess - new * shift / 2.0) / variance.max(tally.variance);
        let counts = new > 0.0 && self.count >= LEAST_VALUES;
        let suspicion = (self.suspicion + if counts { evidence } else { 0.0 }).max(0.0);
        match tally.count {
            _ if suspicion > CERTAIN => Self { round: self.round + 1, ..Self::default() },
            FULL.. if is_worse => Self { round: self.round + 1, ..Self::default() },
            FULL.. => Self { count: FULL, suspicion: 0.0, ..self },
            count => Self { round: self.round, suspicion, count, mean: tally.mean },
        }
    }
}
