//! Which arms fail so much more often than the control that they must stop.

use super::design::Design;
use super::stats::Moments;

/// How its reasons start.
pub(super) const REASON: &str = "the guardrail found";

/// Takes each arm's error rates by unit, and gives the indexes of the arms to stop, each with the reason.
pub(super) fn breaches(design: &Design, error_rates: &[Moments]) -> Vec<(usize, String)> {
    let worse = |index: &usize| {
        design.guardrail
            && design
                .plain_interval(error_rates[0], error_rates[*index], 1)
                .is_some_and(|it| it.low > 0.0)
    };
    let breach = |index: usize| {
        let (rate, control) = (error_rates[index].mean * 100.0, error_rates[0].mean * 100.0);
        (index, format!("{REASON} an error rate of {rate:.1}% against the control's {control:.1}%"))
    };
    design.challengers().map(|(index, _)| index).filter(worse).map(breach).collect()
}
