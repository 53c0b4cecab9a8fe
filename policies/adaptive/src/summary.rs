//! Tells operators, in a sentence for each topic, which way it takes and why.

use crate::modalgate::policy::host;

pub fn of(is_native: bool, gain: f64, error: f64, cost: f64, metric: &str) -> String {
    let way = if is_native { "natively" } else { "as text" };
    let relation = match (is_native, gain >= cost) {
        (true, true) => "above",
        (true, false) => "not clearly below",
        (false, true) => "not clearly above",
        (false, false) => "below",
    };
    // Digits that the error drowns would only change with every message.
    let finest = if cost == 0.0 { error } else { error.min(cost.abs()) };
    let decimals = (1.0 - finest.log10().floor()).clamp(0.0, 6.0) as usize;
    format!(
        "Most go {way}, since native's gain in {metric}, {gain:.decimals$} ± {error:.decimals$}, is {relation} its cost of {cost:.decimals$}."
    )
}

/// The dashboard shows the keys that end so.
pub fn key(topic: &str) -> String {
    format!("{topic}/summary")
}

pub fn keep(topic: &str, summary: &str) {
    if host::state_get(&key(topic)).as_deref() != Some(summary) {
        // The host reports a full state, and no decision depends on this.
        let _ = host::state_set(&key(topic), Some(summary), u32::MAX);
    }
}
