//! Quantiles of individually timed operations.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::record::{Bin, Extremes, Tail};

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

    /// Each bucket's seconds for one of `legs` operations, and its count.
    pub fn buckets(&self, legs: u64) -> impl DoubleEndedIterator<Item = (f64, u64)> {
        self.0.iter().map(move |(&nanos, &count)| (nanos as f64 / 1e9 / legs as f64, count))
    }

    /// However few there are: of under a hundred, the 99th percentile is the slowest.
    pub fn extremes(&self, legs: u64) -> Option<Extremes> {
        let count: u64 = self.0.values().sum();
        let beyond = |mut above: u64| {
            let mut buckets = self.buckets(legs).rev();
            let found = buckets.find(|it| above.checked_sub(it.1).map(|it| above = it).is_none());
            found.map(|(seconds, _)| seconds)
        };
        Some(Extremes { p99: beyond(count / 100)?, p999: beyond(count / 1000)?, max: beyond(0)? })
    }

    /// Sixteen bins for each doubling, each made of whole buckets.
    pub fn histogram(&self, legs: u64) -> Vec<Bin> {
        let seconds = |nanos: u64| nanos as f64 / (1e9 * legs as f64);
        let bins = self.0.iter().map(|(&nanos, &operations)| {
            let width = 1 << nanos.max(16).ilog2() >> 4;
            let from = nanos / width * width;
            Bin { from: seconds(from), to: seconds(from + width), operations }
        });
        let join = |a: Bin, b: Bin| match a.from == b.from {
            true => Ok(Bin { operations: a.operations + b.operations, ..a }),
            false => Err((a, b)),
        };
        bins.coalesce(join).collect()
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
    fn a_histogram_has_each_operation_in_the_bin_of_its_time() {
        let bins = counts(1000..=99_999).histogram(2);
        assert_eq!(bins.iter().map(|bin| bin.operations).sum::<u64>(), 99_000);
        for (bin, next) in bins[1..].iter().tuple_windows() {
            assert_eq!(((bin.to - bin.from) * 2e9).round(), bin.operations as f64);
            assert!(bin.to == next.from && (1.03..1.07).contains(&(bin.to / bin.from)));
        }
    }

    #[test]
    fn too_few_operations_give_no_quantile() {
        assert!(counts(1..=999).summary(1).is_none());
        assert!(counts(1..=9999).summary(1).unwrap().p999.is_none());
    }
}
