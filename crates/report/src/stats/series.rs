//! A point's samples, in bounded memory.

use statrs::distribution::{Binomial, DiscreteCDF};
use statrs::statistics::{Data, Median};

use crate::record::Time;

/// The fewest samples whose extremes bound the median with 95% confidence.
pub(super) const MIN_SAMPLES: u64 = 6;

/// Samples in order of time. Mean, min and max cover all of them; when there are more than fit,
/// the median and its interval come from an evenly spaced part.
#[derive(Clone, Debug)]
pub struct Series {
    kept: Vec<f64>,
    capacity: usize,
    stride: u64,
    count: u64,
    sum: f64,
    min: f64,
    max: f64,
}

impl Series {
    pub fn new(capacity: usize) -> Self {
        let capacity = capacity.max(2 * MIN_SAMPLES as usize).next_multiple_of(2);
        Self { kept: vec![], capacity, stride: 1, count: 0, sum: 0.0, min: f64::MAX, max: f64::MIN }
    }

    pub fn push(&mut self, sample: f64) {
        if self.count.is_multiple_of(self.stride) {
            if self.kept.len() == self.capacity {
                self.kept = self.kept.iter().copied().step_by(2).collect();
                self.stride *= 2;
            }
            self.kept.push(sample);
        }
        self.count += 1;
        self.sum += sample;
        (self.min, self.max) = (self.min.min(sample), self.max.max(sample));
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// None without samples.
    pub fn summary(&self) -> Option<Time> {
        let mut sorted = self.kept.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        Some(Time {
            median: median(&sorted)?,
            mean: (self.sum / self.count as f64).clamp(self.min, self.max),
            min: self.min,
            max: self.max,
            ci95: median_interval(&sorted, 0.05),
        })
    }
}

impl Extend<f64> for Series {
    fn extend<I: IntoIterator<Item = f64>>(&mut self, samples: I) {
        samples.into_iter().for_each(|sample| self.push(sample));
    }
}

/// None without values.
pub fn median(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| Data::new(values.to_vec()).median())
}

/// The narrowest symmetric pair of order statistics that misses the median of independent values
/// with at most this chance, which is 5% or less.
pub(super) fn median_interval(sorted: &[f64], chance: f64) -> Option<[f64; 2]> {
    let count = sorted.len() as u64;
    let below_median = Binomial::new(0.5, count).ok()?;
    // The normal approximation is at most a step or two too far in.
    let start = (count as f64 / 2.0 - 0.98 * (count as f64).sqrt()).max(0.0) as u64 + 1;
    let outside =
        (0..=start).rev().find(|&outside| below_median.cdf(outside) <= chance / 2.0)? as usize;
    Some([sorted[outside], sorted[sorted.len() - 1 - outside]])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn summary(capacity: usize, samples: impl IntoIterator<Item = f64>) -> Time {
        let mut series = Series::new(capacity);
        series.extend(samples);
        assert!(series.kept.len() <= series.capacity);
        series.summary().unwrap()
    }

    #[test]
    fn intervals_match_the_sign_test_table() {
        let interval = |count: u32| summary(2000, (1..=count).map(f64::from)).ci95;
        assert_eq!(interval(5), None);
        let table =
            [(6, 1, 6), (9, 2, 8), (10, 2, 9), (20, 6, 15), (100, 40, 61), (1000, 469, 532)];
        for (count, low, high) in table {
            assert_eq!(interval(count), Some([low, high].map(f64::from)), "{count} samples");
        }
    }

    #[test]
    fn known_values() {
        let time = summary(100, [4.0, 1.0, 10.0, 2.0]);
        assert_eq!((time.mean, time.median, time.min, time.max), (4.25, 3.0, 1.0, 10.0));
        assert!(Series::new(100).summary().is_none());
    }

    #[test]
    fn a_long_run_is_thinned_evenly() {
        let time = summary(1000, (0..1_000_000).map(f64::from));
        assert_eq!((time.mean, time.max), (499_999.5, 999_999.0));
        assert!((time.median - 500_000.0).abs() < 2000.0, "{time:?}");
    }

    #[test]
    fn the_interval_holds_the_median_of_a_skewed_distribution() {
        let mut random = rand_mt::Mt64::new(1);
        let mut exponential = || -(random.next_u64() as f64 / u64::MAX as f64).ln();
        let held = (0..2000).filter(|_| {
            let [low, high] = summary(100, (0..30).map(|_| exponential())).ci95.unwrap();
            (low..=high).contains(&std::f64::consts::LN_2)
        });
        assert!((1880..1950).contains(&held.count()));
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(200))]

        #[test]
        fn summaries_are_ordered(samples in prop::collection::vec(1e-9..1e3, 1..200)) {
            let time = summary(32, samples.iter().copied());
            let [low, high] = time.ci95.unwrap_or([time.min, time.max]);
            prop_assert!([time.min, low, time.median, high, time.max].is_sorted());
            prop_assert!([time.min, time.mean, time.max].is_sorted());
            prop_assert_eq!(time.ci95.is_some(), samples.len() as u64 >= MIN_SAMPLES);
        }
    }
}
