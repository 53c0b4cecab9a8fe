//! Sums from which a value can be taken out again with no trace, however large it was.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::stats::Moments;

/// A sum with no rounding error, as floats that do not overlap, the smallest first (Shewchuk, 1997).
/// They are kept as bits, which survive JSON.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sum(SmallVec<[u64; 2]>);

impl Sum {
    pub fn add(&mut self, mut value: f64) {
        self.0.retain_mut(|bits| {
            let term = f64::from_bits(*bits);
            let sum = value + term;
            let from_term = sum - value;
            let error = (value - (sum - from_term)) + (term - from_term);
            (value, *bits) = (sum, error.to_bits());
            error != 0.0
        });
        self.0.extend((value != 0.0).then(|| value.to_bits()));
    }

    fn add_product(&mut self, a: f64, b: f64) {
        self.add(a * b);
        self.add(a.mul_add(b, -(a * b)));
    }

    fn terms(&self) -> impl Iterator<Item = f64> {
        self.0.iter().copied().map(f64::from_bits)
    }

    pub fn value(&self) -> f64 {
        self.terms().fold(0.0, |sum, term| sum + term)
    }
}

/// A sample's size, its sum and the sum of its squares.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sample(i64, Sum, Sum);

impl Sample {
    /// With a `sign` of -1, it takes the value out.
    pub fn count(&mut self, value: f64, sign: i64) {
        self.0 += sign;
        self.1.add(value * sign as f64);
        self.2.add_product(value * sign as f64, value);
    }

    pub fn size(&self) -> u64 {
        self.0 as u64
    }

    pub fn merge(&mut self, other: &Self) {
        self.0 += other.0;
        other.1.terms().for_each(|term| self.1.add(term));
        other.2.terms().for_each(|term| self.2.add(term));
    }

    pub fn moments(&self) -> Moments {
        let (Self(n, sum, squares), mut spread) = (self, Sum::default());
        squares.terms().for_each(|term| spread.add_product(*n as f64, term));
        sum.terms().for_each(|a| sum.terms().for_each(|b| spread.add_product(-a, b)));
        let divisor = (*n).max(1) as f64;
        Moments {
            n: self.size(),
            mean: sum.value() / divisor,
            squares: spread.value().max(0.0) / divisor,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn huge_values_that_are_taken_out_leave_no_trace() {
        let (mut random, mut sample) = (fastrand::Rng::with_seed(16), Sample::default());
        let huge =
            Vec::from_iter((0..500).map(|_| (random.f64() - 0.5) * 10f64.powi(random.i32(-9..16))));
        huge.iter().for_each(|value| sample.count(*value, 1));
        [1e9 + 1.0, 1e9 + 2.0, 1e9 + 3.0].into_iter().for_each(|value| sample.count(value, 1));
        let mut sample: Sample =
            serde_json::from_str(&serde_json::json!(sample).to_string()).unwrap();
        huge.iter().for_each(|value| sample.count(*value, -1));
        let Moments { n, mean, squares } = sample.moments();
        assert_eq!((n, mean, squares), (3, 1e9 + 2.0, 2.0));
    }
}
