//! What a policy that never served would have achieved, from messages whose plans were drawn at random.
//!
//! It is a stratified, self-normalised importance-sampling estimate. A stratum holds the messages of one
//! kind for which the candidate has one plan, within one phase. Each arm is a random sample of it, so the
//! arms that have that plan too stand for all of it, and no arm's policy has to be run again.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// The share that must support an estimate: of the random traffic, and of the part of it that the candidate changes.
const LEAST_SUPPORT: f64 = 0.9;

/// Effective sample sizes: for a stratum to count, and for an estimate.
const LEAST_IN_STRATUM: f64 = 5.0;
pub const LEAST_UNITS: f64 = 30.0;

/// One recorded message that has a value, or that a judge has failed to give one.
pub struct Sample {
    pub unit: String,
    /// Its experiment's phase or, outside one, its agent's policy.
    pub source: String,
    /// Given if that was drawn for it.
    pub arm: Option<String>,
    /// The chance of its plan, as its policy has given it.
    pub probability: Option<f64>,
    /// Its modalities, and the candidate's plan for it. None if that is unknown.
    pub kind: Option<String>,
    /// Whether the candidate's plan is the one that it had.
    pub agrees: bool,
    /// Without one, its `kind` is none.
    pub value: Option<f64>,
}

#[derive(Debug, Default, Serialize)]
pub struct Estimate {
    /// With its 95% interval. None where too little supports it.
    pub value: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// What the random traffic did achieve.
    pub live: Option<f64>,
    /// The share of the messages with a value that supports it.
    pub coverage: f64,
    /// Those with a value, and those of them that were routed at random.
    pub messages: usize,
    pub random_messages: usize,
    /// How many units of equal weight would say as much.
    pub effective_units: f64,
    /// Of the random messages whose plan the candidate changes or may change, the share that supports it.
    pub coverage_of_changes: f64,
}

impl Sample {
    fn value(&self) -> f64 {
        self.value.unwrap_or(0.0)
    }

    fn weight(&self) -> f64 {
        f64::from(self.agrees) / self.probability.unwrap_or(1.0)
    }
}

struct Stratum<'a> {
    all: Vec<&'a Sample>,
    /// The share of `all` that is like those which agree with the candidate.
    support: f64,
    /// By unit, the sum of the weights and that of the weighted values, in the arms that stand for it.
    units: HashMap<&'a str, (f64, f64)>,
    weight: f64,
    mean: f64,
}

impl<'a> Stratum<'a> {
    fn new(all: Vec<&'a Sample>) -> Option<Self> {
        let mut arms = BTreeMap::<_, Vec<_>>::new();
        all.iter().for_each(|it| arms.entry(&it.arm).or_default().push(*it));
        let arms = Vec::from_iter(arms.into_values().map(|it| (support_in(&it), it)));
        let support = arms.iter().map(|(support, _)| *support).fold(0.0, f64::max);
        // Two arms that each agree in part may agree on the same messages, so only one of them counts.
        let best = arms.iter().filter(|it| it.0 == support).take(if support < 1.0 {
            1
        } else {
            usize::MAX
        });
        let mut units = HashMap::<_, (f64, f64)>::new();
        for sample in best.flat_map(|(_, samples)| samples).filter(|it| it.agrees) {
            let sums = units.entry(&*sample.unit).or_default();
            *sums = (sums.0 + sample.weight(), sums.1 + sample.weight() * sample.value());
        }
        let (weight, sum) = units.values().fold((0.0, 0.0), |all, it| (all.0 + it.0, all.1 + it.1));
        let is_enough = effective_size(units.values().map(|it| it.0)) >= LEAST_IN_STRATUM;
        is_enough.then_some(Self { all, support, units, weight, mean: sum / weight })
    }

    /// How many messages it supports.
    fn size(&self) -> f64 {
        self.all.len() as f64 * self.support
    }
}

/// The mean weight is that share. Where plans are drawn it is noisy, and counts as 1 unless it is clearly less.
fn support_in(arm: &[&Sample]) -> f64 {
    let count = arm.len() as f64;
    let mean = arm.iter().map(|it| it.weight()).sum::<f64>() / count;
    let error = arm.iter().map(|it| (it.weight() - mean).powi(2)).sum::<f64>().sqrt() / count;
    let may_be_whole = arm.iter().all(|it| it.agrees || it.probability.is_some_and(|it| it < 1.0));
    if may_be_whole && mean + 4.0 * error >= 1.0 { 1.0 } else { mean.min(1.0) }
}

/// Kish's.
fn effective_size(weights: impl Iterator<Item = f64>) -> f64 {
    let (sum, squares) = weights.fold((0.0, 0.0), |all, it| (all.0 + it, all.1 + it * it));
    if squares > 0.0 { sum * sum / squares } else { 0.0 }
}

impl Estimate {
    pub fn of(samples: &[Sample]) -> Self {
        let draws = |it: &&Sample| it.arm.is_some() || it.probability.is_some_and(|it| it < 1.0);
        let drawing = HashSet::<_>::from_iter(samples.iter().filter(draws).map(|it| &it.source));
        let random = Vec::from_iter(samples.iter().filter(|it| drawing.contains(&it.source)));
        let mut strata = BTreeMap::<_, Vec<_>>::new();
        for sample in random.iter().filter(|it| it.kind.is_some()) {
            strata.entry((&sample.source, &sample.kind)).or_default().push(*sample);
        }
        let strata = Vec::from_iter(strata.into_values().filter_map(Stratum::new));
        let size = strata.iter().fold(0.0, |sum, it| sum + it.size());
        let value = strata.iter().map(|it| it.size() * it.mean).sum::<f64>() / size;

        // By unit, its share of the estimate and how far it moves that.
        let mut units = HashMap::<&str, (f64, f64)>::new();
        for stratum in &strata {
            for sample in &stratum.all {
                units.entry(&sample.unit).or_default().1 +=
                    stratum.support * (stratum.mean - value) / size;
            }
            for (unit, (weight, sum)) in &stratum.units {
                let (unit, share) = (units.entry(unit).or_default(), stratum.size() / size);
                // As if it were left out, since a heavy unit draws the mean towards itself.
                let pull = (sum - weight * stratum.mean) / (stratum.weight - weight);
                *unit = (unit.0 + share * weight / stratum.weight, unit.1 + share * pull);
            }
        }
        let effective_units = effective_size(units.values().map(|it| it.0));
        let squares = || units.values().map(|it| it.1 * it.1);
        let quantile = StudentsT::new(0.0, 1.0, effective_size(squares()).max(2.0));
        let margin =
            quantile.map_or(0.0, |it| it.inverse_cdf(0.975)) * squares().sum::<f64>().sqrt();

        let changes = |samples: &[&Sample]| samples.iter().filter(|it| !it.agrees).count() as f64;
        let unsupported =
            strata.iter().map(|it| it.all.len() as f64 - it.size() - changes(&it.all));
        let unsupported = unsupported.sum::<f64>() + changes(&random);
        let coverage_of_changes = (1.0 - unsupported / changes(&random).max(1.0)).clamp(0.0, 1.0);
        let is_supported = size >= LEAST_SUPPORT * random.len() as f64
            && coverage_of_changes >= LEAST_SUPPORT
            && effective_units >= LEAST_UNITS;
        let value = is_supported.then_some(value);
        // Beside an estimate, it is about the same messages.
        let live = match is_supported {
            true => Vec::from_iter(strata.iter().flat_map(|it| &it.all).filter_map(|it| it.value)),
            false => Vec::from_iter(random.iter().filter_map(|it| it.value)),
        };
        Self {
            value,
            low: value.map(|it| it - margin),
            high: value.map(|it| it + margin),
            live: (!live.is_empty()).then(|| live.iter().sum::<f64>() / live.len() as f64),
            coverage_of_changes,
            coverage: size / samples.len().max(1) as f64,
            messages: samples.len(),
            random_messages: random.len(),
            effective_units,
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// The chance of a right answer as text and natively, for sounds, for speech and for a message with no file.
    const ACCURACY: [[f64; 2]; 3] = [[0.3, 0.85], [0.9, 0.8], [0.6, 0.6]];

    /// The candidate sends only sounds natively.
    const TRUTH: f64 = (0.85 + 0.9 + 0.6) / 3.0;

    /// `route` gives a message's arm, whether it goes natively, and the chance of that, from its unit's lot and its kind.
    fn traffic(
        random: &mut Rng,
        route: impl Fn(f64, usize, &mut Rng) -> (Option<&'static str>, bool, Option<f64>),
    ) -> Vec<Sample> {
        let mut samples = Vec::new();
        for unit in 0..300 {
            // A unit's messages share their luck half of the time.
            let (lot, luck) = (random.f64(), random.f64());
            for _ in 0..random.usize(1..8) {
                let kind = random.usize(..3);
                let (arm, is_native, probability) = route(lot, kind, random);
                let draw = if random.bool() { luck } else { random.f64() };
                samples.push(Sample {
                    unit: unit.to_string(),
                    source: "phase".into(),
                    arm: arm.map(String::from),
                    probability,
                    kind: Some(["native", "text", "no file"][kind].into()),
                    agrees: kind == 2 || is_native == (kind == 0),
                    value: Some((draw < ACCURACY[kind][usize::from(is_native)]).into()),
                });
            }
        }
        samples
    }

    fn in_experiment(lot: f64, _: usize, _: &mut Rng) -> (Option<&'static str>, bool, Option<f64>) {
        (Some(if lot < 0.2 { "native" } else { "text" }), lot < 0.2, None)
    }

    fn exploring(
        _: f64,
        kind: usize,
        random: &mut Rng,
    ) -> (Option<&'static str>, bool, Option<f64>) {
        let is_native = random.f64() < 0.1;
        (None, is_native, (kind < 2).then_some(if is_native { 0.1 } else { 0.9 }))
    }

    #[test]
    fn the_interval_covers_the_truth_in_at_least_93_runs_of_100() {
        for route in [in_experiment, exploring] {
            let (mut random, mut covered, mut width) = (Rng::with_seed(26), 0, 0.0);
            for _ in 0..400 {
                let Estimate { low, high, .. } = Estimate::of(&traffic(&mut random, route));
                let (low, high) = low.zip(high).expect("the traffic supports it");
                covered += usize::from((low..=high).contains(&TRUTH));
                width += (high - low) / 400.0;
            }
            println!("{covered} of 400, {width:.3} wide");
            assert!(covered >= 372 && width < 0.14, "{covered} of 400, {width} wide");
        }
    }

    #[test]
    fn there_is_none_for_a_plan_that_no_arm_tried_or_from_traffic_that_was_not_random() {
        let random = &mut Rng::with_seed(26);
        let untried = Estimate::of(&traffic(random, |lot, _, _| {
            (Some(["a", "b"][usize::from(lot < 0.5)]), false, None)
        }));
        assert!(untried.value.is_none() && (0.6..0.73).contains(&untried.coverage), "{untried:?}");
        // The few messages that the candidate changes are all that an estimate would be about.
        let mut rare = traffic(random, in_experiment);
        rare.retain(|it| it.kind.as_deref() == Some("no file"));
        rare.iter_mut()
            .step_by(20)
            .for_each(|it| (it.kind, it.agrees) = (Some("native".into()), false));
        let rare = Estimate::of(&rare);
        assert!(
            rare.value.is_none() && rare.coverage > 0.9 && rare.coverage_of_changes == 0.0,
            "{rare:?}"
        );
        let fixed = Estimate::of(&traffic(random, |_, kind, _| (None, kind == 0, None)));
        assert_eq!((fixed.value, fixed.live, fixed.coverage), (None, None, 0.0));
    }
}
