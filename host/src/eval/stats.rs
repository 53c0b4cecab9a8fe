//! Tests and intervals for a fixed set of paired tasks, looked at once.

use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, StudentsT};

/// With the usual 10,000, a bound of the interval for 50 tasks can move a step with the seed.
const RESAMPLES: usize = 100_000;

/// Large sets get fewer resamples, down to the least here, so that a comparison takes about a second.
const DRAWS: usize = 400_000_000;
const LEAST_RESAMPLES: usize = 2000;

/// The two-sided p-value of McNemar's exact test, from the tasks that only one side got right.
pub fn mcnemar(only_a: usize, only_b: usize) -> f64 {
    let coin = Binomial::new(0.5, (only_a + only_b) as u64).expect("0.5 is a probability");
    (2.0 * coin.cdf(only_a.min(only_b) as u64)).min(1.0)
}

pub fn resamples(tasks: usize) -> usize {
    (DRAWS / tasks).clamp(LEAST_RESAMPLES, RESAMPLES)
}

/// The 95% percentile interval of A's accuracy minus B's, from resampling the tasks.
pub fn bootstrap(tasks: usize, only_a: usize, only_b: usize, seed: u64) -> (f64, f64) {
    let mut random = fastrand::Rng::with_seed(seed);
    // Only the counts matter, so the tasks are taken as sorted: A's own, then B's own, then ties.
    let mut draw = || match random.u64(..tasks as u64) as usize {
        task if task < only_a => 1,
        task => -i64::from(task < only_a + only_b),
    };
    let mut sums =
        Vec::from_iter((0..resamples(tasks)).map(|_| (0..tasks).map(|_| draw()).sum::<i64>()));
    sums.sort_unstable();
    let tail = sums.len() / 40;
    (sums[tail] as f64 / tasks as f64, sums[sums.len() - 1 - tail] as f64 / tasks as f64)
}

/// The t statistic of paired differences, and its two-sided p-value. None where it is undefined:
/// for one pair, or differences that are all the same but not zero.
pub fn paired_t(differences: &[f64]) -> Option<(f64, f64)> {
    let (n, mean) = (differences.len() as f64, mean(differences.iter().copied()));
    let student = StudentsT::new(0.0, 1.0, n - 1.0).ok()?;
    let squares: f64 = differences.iter().map(|it| (it - mean).powi(2)).sum();
    let error = (squares / (n - 1.0) / n).sqrt();
    // What is left below this is rounding.
    if error <= mean.abs() * 1e-9 {
        return (mean == 0.0).then_some((0.0, 1.0));
    }
    Some((mean / error, 2.0 * student.sf((mean / error).abs())))
}

/// Wilson's 95% interval for one accuracy.
pub fn wilson(correct: usize, tasks: usize) -> (f64, f64) {
    const Z: f64 = 1.959_964;
    let (hits, n) = (correct as f64, tasks as f64);
    let (centre, half) = (hits + Z * Z / 2.0, Z * (hits * (n - hits) / n + Z * Z / 4.0).sqrt());
    (((centre - half) / (n + Z * Z)).max(0.0), ((centre + half) / (n + Z * Z)).min(1.0))
}

pub fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mcnemar_is_twice_the_binomial_tail_and_at_most_one() {
        for (only_a, only_b, p) in
            [(11, 1, 26.0 / 4096.0), (0, 5, 2.0 / 32.0), (3, 3, 1.0), (0, 0, 1.0)]
        {
            assert!((mcnemar(only_a, only_b) - p).abs() < 1e-12, "{only_a} and {only_b}");
        }
    }

    #[test]
    fn the_interval_for_fifty_tasks_does_not_hang_on_the_seed() {
        for seed in 0..3 {
            assert_eq!(bootstrap(50, 11, 1, seed), (0.08, 0.32));
        }
        assert_eq!(bootstrap(5, 0, 0, 0), (0.0, 0.0));
    }

    #[test]
    fn t_is_the_mean_over_its_standard_error_where_there_is_one() {
        // With two degrees of freedom, the p-value is 1 - t / sqrt(2 + t²).
        let (t, p) = paired_t(&[1.0, 2.0, 3.0]).unwrap();
        assert!((t - 12f64.sqrt()).abs() < 1e-9 && (p - (1.0 - t / 14f64.sqrt())).abs() < 1e-9);
        assert_eq!(paired_t(&[0.0, 0.0]), Some((0.0, 1.0)));
        assert_eq!(paired_t(&[0.3 - 0.2, 0.2 - 0.1, 0.1]), None);
        assert_eq!(paired_t(&[1.0]), None);
    }

    #[test]
    fn wilsons_interval_stays_within_bounds() {
        let (low, high) = wilson(0, 10);
        assert!(low < 1e-9 && (high - 0.2775).abs() < 1e-4);
    }
}
