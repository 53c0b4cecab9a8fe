//! What a topic's outcomes and its neighbours' say of each way, by Gaussian process regression.

use crate::modalgate::policy::host::Tally;
use crate::topics::Topic;

/// How far topics' means lie apart, as a share of the variance of all values.
const SPREAD: f64 = 0.4;

/// Two topics' means are a third as alike for each such step of the cosine.
const REACH: f64 = 1.5;

pub struct Belief {
    /// The mean natively, minus that as text, and its standard error.
    pub gain: f64,
    pub error: f64,
    /// Of a single value.
    pub variance: f64,
}

impl Belief {
    /// About the first of the `topics`. Each has a tally as text, and one natively.
    pub fn of(topics: &[Topic], tallies: &[[Tally; 2]]) -> Self {
        let sum = |term: &dyn Fn(f64, &Tally) -> f64| {
            let tallies = tallies.iter().flatten().filter(|it| it.count > 0);
            tallies.map(|it| term(it.count.into(), it)).sum::<f64>()
        };
        let (count, squares) = (sum(&|n, _| n).max(1.0), sum(&|n, it| (n - 1.0) * it.variance));
        let mean = sum(&|n, it| n * it.mean) / count;
        let variance = ((squares + sum(&|n, it| n * (it.mean - mean).powi(2))) / count).max(1e-18);
        // A run of equal values says too little of its own noise.
        let noise = (squares + 2.0 * variance) / (sum(&|n, _| n - 1.0) + 2.0);

        let shared = |a: &Topic, b: &Topic| SPREAD * variance * ((a.cosine(b) - 1.0) / REACH).exp();
        let prior = Vec::from_iter(
            topics.iter().map(|a| Vec::from_iter(topics.iter().map(|b| shared(a, b)))),
        );
        let [text, native] = [0, 1].map(|way| {
            let (mut means, mut covariance) = (vec![mean; topics.len()], prior.clone());
            // Each tally is one noisy look at its topic's mean, as in a Kalman filter.
            for (seen, tally) in
                tallies.iter().map(|it| it[way]).enumerate().filter(|it| it.1.count > 0)
            {
                let (row, surprise) = (covariance[seen].clone(), tally.mean - means[seen]);
                let total = row[seen] + noise / f64::from(tally.count);
                for (at, own) in covariance.iter_mut().enumerate() {
                    means[at] += row[at] / total * surprise;
                    own.iter_mut().zip(&row).for_each(|(it, other)| *it -= row[at] / total * other);
                }
            }
            (means[0], covariance[0][0].max(1e-30))
        });
        Self { gain: native.0 - text.0, error: (text.1 + native.1).sqrt(), variance }
    }
}
