//! Which arms fail so much more often than the control that they must stop.

use std::collections::BTreeMap;

use super::design::Design;
use super::stats::{Interval, Moments};

/// Takes each arm's error rates by unit, and gives the arms to stop, each with the reason.
pub fn breaches(design: &Design, error_rates: &BTreeMap<String, Moments>) -> Vec<(String, String)> {
    let of = |index: usize| error_rates.get(&design.arms[index].name).copied().unwrap_or_default();
    let worse =
        |index: &usize| Interval::between(of(0), of(*index), design).is_some_and(|it| it.low > 0.0);
    let breach = |index: usize| {
        let (rate, control) = (of(index).mean * 100.0, of(0).mean * 100.0);
        let reason = format!(
            "the guardrail found an error rate of {rate:.1}% against the control's {control:.1}%"
        );
        (design.arms[index].name.clone(), reason)
    };
    design.challengers().map(|(index, _)| index).filter(worse).map(breach).collect()
}
