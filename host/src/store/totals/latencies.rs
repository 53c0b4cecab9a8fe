//! Every measured latency, indexed by the bucket of the histogram that it is in, for exact percentiles.

use sqlx::AnyConnection;

use super::ledger::Prefix;
use crate::experiment::latency::{self, Rank};
use crate::store::error::Result;
use crate::store::log::index::{self, Entry, Field, Key};

pub const LOG: &str = "latencies";

/// An index only grows, so a latency that has been replaced is taken out by a second entry, with its lowest bit set.
pub fn entry(phase: Prefix, arm: usize, latency_us: i64, is_removal: bool) -> Entry {
    (key(phase, arm, latency_us), latency_us << 1 | i64::from(is_removal))
}

fn key(phase: Prefix, arm: usize, latency_us: i64) -> Key {
    let numbers = [phase.number(), arm as i64, latency::bucket(latency_us)];
    Key::of(Field::Latency, numbers.map(i64::to_be_bytes).as_flattened())
}

/// The latency of this rank, in microseconds.
pub async fn find(
    connection: &mut AnyConnection,
    phase: Prefix,
    arm: usize,
    rank: &Rank,
) -> Result<i64> {
    let values = index::find(connection, LOG, key(phase, arm, rank.low)).await?;
    let mut before = 0;
    for equal in values.chunk_by(|a, b| a >> 1 == b >> 1) {
        let latency = equal[0] >> 1;
        if (rank.low..=rank.high).contains(&latency) {
            before += equal.iter().map(|it| 1 - 2 * (it & 1)).sum::<i64>();
            if before > rank.offset {
                return Ok(latency);
            }
        }
    }
    Ok(rank.high)
}
