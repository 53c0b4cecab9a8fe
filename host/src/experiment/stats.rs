//! Intervals that hold however often one looks, and the tests behind the warnings.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ChiSquared, ContinuousCDF};

/// With fewer units in either arm, the normal approximation is not to be trusted.
pub const LEAST_UNITS: u64 = 30;

/// The count, mean and spread of a sample.
#[derive(Debug, Clone, Copy, Default)]
pub struct Moments {
    pub n: u64,
    pub mean: f64,
    /// The sum of squared deviations from the mean.
    pub squares: f64,
}

/// An arm's mean minus the control's, with its bounds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    pub difference: f64,
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// None until both arms have enough units.
    pub fn between(control: Moments, arm: Moments, planned: u64, alpha: f64) -> Option<Self> {
        (control.n.min(arm.n) >= LEAST_UNITS).then(|| {
            let (difference, error) = (arm.mean - control.mean, standard_error(control, arm));
            // Equal values, such as a fixed price, have no spread to hide the rounding of their means.
            let is_rounding = difference.abs() <= 1e-14 * arm.mean.abs().max(control.mean.abs());
            let difference = if is_rounding { 0.0 } else { difference };
            let half = half_width(error, control.n + arm.n, planned, alpha);
            Self { difference, low: difference - half, high: difference + half }
        })
    }

    pub fn negated(self) -> Self {
        Self { difference: -self.difference, low: -self.high, high: -self.low }
    }
}

/// The larger of the unpooled error and the one from both arms' values taken together. A small arm
/// that has yet to see a rare event has no spread of its own, and would look certain.
fn standard_error(a: Moments, b: Moments) -> f64 {
    let (n1, n2) = (a.n as f64, b.n as f64);
    let unpooled = a.squares / (n1 - 1.0) / n1 + b.squares / (n2 - 1.0) / n2;
    let squares = a.squares + b.squares + (a.mean - b.mean).powi(2) * n1 * n2 / (n1 + n2);
    let together = squares / (n1 + n2 - 1.0) * (1.0 / n1 + 1.0 / n2);
    unpooled.max(together).sqrt()
}

/// An asymptotic confidence sequence, tuned to be tightest near `planned` units.
pub(super) fn half_width(standard_error: f64, units: u64, planned: u64, alpha: f64) -> f64 {
    let rho_squared = (-2.0 * alpha.ln() + (1.0 - 2.0 * alpha.ln()).ln()) / planned as f64;
    let scaled = units as f64 * rho_squared;
    let u = scaled + 1.0;
    standard_error * (2.0 * u / scaled * (u.sqrt() / alpha).ln()).sqrt()
}

/// The p-value of these `(count, weight)` pairs, if counts should follow weights.
pub fn ratio_p(arms: &[(u64, f64)]) -> Option<f64> {
    let (total, weights) =
        arms.iter().fold((0.0, 0.0), |sum, arm| (sum.0 + arm.0 as f64, sum.1 + arm.1));
    let cells = arms.iter().map(|&(count, weight)| (count as f64, total * weight / weights));
    chi_squared_p(cells, arms.len())
}

/// The p-value of these `(hits, trials)` pairs, if all share one rate.
pub fn same_rate_p(arms: &[(u64, u64)]) -> Option<f64> {
    let (hits, trials) = arms.iter().fold((0, 0), |sum, arm| (sum.0 + arm.0, sum.1 + arm.1));
    let rate = hits as f64 / trials as f64;
    let cells = arms.iter().flat_map(|&(hits, trials)| {
        [
            (hits as f64, trials as f64 * rate),
            ((trials - hits) as f64, trials as f64 * (1.0 - rate)),
        ]
    });
    chi_squared_p(cells, arms.len())
}

/// Takes `(observed, expected)` cells. None while any is expected to hold fewer than five.
fn chi_squared_p(cells: impl Iterator<Item = (f64, f64)>, arms: usize) -> Option<f64> {
    let terms = cells
        .map(|(seen, expected)| (expected >= 5.0).then(|| (seen - expected).powi(2) / expected));
    let statistic = terms.sum::<Option<f64>>()?;
    Some(ChiSquared::new(arms as f64 - 1.0).ok()?.sf(statistic))
}
