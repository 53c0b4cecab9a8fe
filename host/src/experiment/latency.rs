//! A histogram of latencies, which tells the store where to look for an exact percentile.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A bucket's values agree in this many leading bits, so it is about 1% wide.
const LEADING_BITS: u32 = 7;

/// By its start, each bucket's count, and the least and the greatest value that it has held.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Histogram(BTreeMap<i64, [i64; 3]>);

/// A value that has `offset` others before it, among those from `low` to `high`.
pub struct Rank {
    pub low: i64,
    pub high: i64,
    pub offset: i64,
}

/// `value` with all but its leading `bits` cleared.
pub fn leading(value: i64, bits: u32) -> i64 {
    let dropped = (i64::BITS - value.max(0).leading_zeros()).saturating_sub(bits);
    value >> dropped << dropped
}

/// The start of the bucket that `value` is in. The store indexes latencies by it.
pub fn bucket(value: i64) -> i64 {
    leading(value, LEADING_BITS)
}

impl Histogram {
    pub fn count(&mut self, value: i64, sign: i64) {
        let [count, low, high] = self.0.entry(bucket(value)).or_insert([0, value, value]);
        (*count, *low, *high) = (*count + sign, value.min(*low), value.max(*high));
    }

    /// By nearest rank. None if it is empty.
    pub fn percentile(&self, percent: i64) -> Option<Rank> {
        let total: i64 = self.0.values().map(|[count, ..]| count).sum();
        let mut offset = (total * percent + 99) / 100 - 1;
        self.0.values().filter(|_| total > 0).find_map(|&[count, low, high]| {
            offset -= count;
            (offset < 0).then_some(Rank { low, high, offset: offset + count })
        })
    }
}
