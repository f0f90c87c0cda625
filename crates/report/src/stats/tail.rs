//! Quantiles of individually timed operations.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::record::Tail;

/// A quantile is given only when ten operations lie beyond it.
pub const MIN_TAIL_OPERATIONS: u64 = 1000;

/// Takes nanoseconds, to within 1%, without allocating.
pub struct Recorder(Histogram<u32>);

/// The non-empty buckets of recorders: small enough to send and to keep for every point.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TailCounts(BTreeMap<u64, u64>);

fn histogram<C: hdrhistogram::Counter>() -> Histogram<C> {
    const HOUR: u64 = 3_600_000_000_000;
    Histogram::new_with_max(HOUR, 2).expect("constant bounds")
}

impl Default for Recorder {
    fn default() -> Self {
        Self(histogram())
    }
}

impl Recorder {
    #[inline]
    pub fn record(&mut self, nanos: u64) {
        self.0.saturating_record(nanos);
    }

    pub fn counts(&self) -> TailCounts {
        let buckets = self.0.iter_recorded();
        TailCounts(buckets.map(|it| (it.value_iterated_to(), it.count_at_value().into())).collect())
    }
}

impl TailCounts {
    pub fn merge(&mut self, other: Self) {
        for (nanos, count) in other.0 {
            *self.0.entry(nanos).or_default() += count;
        }
    }

    /// The quantiles in seconds, where each recorded time covered `legs` operations.
    pub fn summary(&self, legs: u64) -> Option<Tail> {
        let operations = self.0.values().sum();
        if operations < MIN_TAIL_OPERATIONS {
            return None;
        }
        let mut all = histogram::<u64>();
        self.0.iter().for_each(|(&nanos, &count)| all.saturating_record_n(nanos, count));
        let at = |quantile| all.value_at_quantile(quantile) as f64 / 1e9 / legs as f64;
        let p999 = (operations >= 10 * MIN_TAIL_OPERATIONS).then(|| at(0.999));
        Some(Tail { operations, p50: at(0.5), p99: at(0.99), p999, max: at(1.0) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(nanos: std::ops::RangeInclusive<u64>) -> TailCounts {
        let mut recorder = Recorder::default();
        nanos.for_each(|nanos| recorder.record(nanos));
        recorder.counts()
    }

    #[test]
    fn merged_halves_give_the_quantiles_of_the_whole() {
        let mut all = counts(1..=5000);
        all.merge(counts(5001..=10_000));
        let tail = all.summary(2).unwrap();
        for (got, want) in [(tail.p50, 2500e-9), (tail.p99, 4950e-9), (tail.max, 5000e-9)] {
            assert!((got / want - 1.0).abs() < 0.01, "{got} for {want}");
        }
        assert!(tail.p999.is_some());
    }

    #[test]
    fn too_few_operations_give_no_quantile() {
        assert!(counts(1..=999).summary(1).is_none());
        assert!(counts(1..=9999).summary(1).unwrap().p999.is_none());
    }
}
