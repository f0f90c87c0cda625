//! A point's samples by round. Those of one round share its connections, its buffers and the
//! machine's mood, so it is the rounds that are independent.

use super::series::{MIN_SAMPLES, Series, median, median_interval};
use crate::record::Time;

/// The fewest rounds that give an interval.
pub const MIN_ROUNDS: usize = MIN_SAMPLES as usize;

/// A run may stop at the first round after which the interval is narrow, and each such look is
/// another chance to be wrong. So each takes this one, as soon as there are rounds enough.
const CHANCE_OF_A_LOOK: f64 = 0.01;
/// A round whose median is off by more than this makes the point unstable.
const STEADY: f64 = 1.15;
const KEPT_IN_ROUND: usize = 1024;

#[derive(Clone)]
pub struct Rounds {
    all: Series,
    current: Series,
    medians: Vec<f64>,
}

impl Rounds {
    /// As for a [`Series`].
    pub fn new(capacity: usize) -> Self {
        Self { all: Series::new(capacity), current: Series::new(KEPT_IN_ROUND), medians: vec![] }
    }

    /// Adds samples to the current round.
    pub fn extend(&mut self, samples: impl IntoIterator<Item = f64>) {
        if self.current.count() > 0 {
            self.medians.pop();
        }
        for sample in samples {
            self.all.push(sample);
            self.current.push(sample);
        }
        self.medians.extend(self.current.summary().map(|time| time.median));
    }

    pub fn end_round(&mut self) {
        self.current = Series::new(KEPT_IN_ROUND);
    }

    pub fn samples(&self) -> u64 {
        self.all.count()
    }

    /// The median of each round, in order.
    pub fn medians(&self) -> &[f64] {
        &self.medians
    }

    /// The interval is that of the rounds' medians, or that of the samples where it is wider.
    pub fn summary(&self) -> Option<Time> {
        let (time, mut sorted) = (self.all.summary()?, self.medians.clone());
        sorted.sort_unstable_by(f64::total_cmp);
        let range = || (sorted.len() >= MIN_ROUNDS).then(|| [sorted[0], sorted[sorted.len() - 1]]);
        let of_rounds = median_interval(&sorted, CHANCE_OF_A_LOOK).or_else(range);
        let ci95 = of_rounds.zip(time.ci95).map(|(a, b)| [a[0].min(b[0]), a[1].max(b[1])]);
        Some(Time { ci95, ..time })
    }

    /// Whether the interval reaches no further than this fraction of the median, on average.
    pub fn is_precise(&self, precision: f64) -> bool {
        let width = |time: Time| time.ci95.map(|[low, high]| (high - low) / 2.0 / time.median);
        self.summary().and_then(width).is_some_and(|width| width <= precision)
    }

    pub fn is_unstable(&self) -> bool {
        let Some(middle) = median(&self.medians) else { return false };
        self.medians.iter().any(|&round| round > middle * STEADY || round < middle / STEADY)
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use rand_distr::StandardNormal;

    use super::*;

    /// Samples as a sweep does at its hastiest: until the point is precise, or has `most` rounds.
    fn is_covered(random: &mut rand_mt::Mt64, between: f64, most: usize) -> bool {
        let mut noise =
            |deviation: f64| (deviation * random.sample::<f64, _>(StandardNormal)).exp();
        let mut rounds = Rounds::new(4096);
        while rounds.medians().len() < most && !rounds.is_precise(0.02) {
            let level = noise(between);
            rounds.extend((0..10).map(|_| level * noise(0.005)));
            rounds.end_round();
        }
        let [low, high] = rounds.summary().unwrap().ci95.unwrap();
        (low..=high).contains(&1.0)
    }

    #[test]
    fn the_interval_covers_the_truth_when_rounds_differ_and_runs_stop_early() {
        let mut random = rand_mt::Mt64::new(1);
        for (between, most) in itertools::iproduct!([0.0, 0.01, 0.02, 0.03, 0.1], [6, 9, 32]) {
            let covered = (0..1000).filter(|_| is_covered(&mut random, between, most)).count();
            println!("{between} between rounds, at most {most}: {covered} of 1000");
            assert!(covered >= 940, "{covered} of 1000 at {between}, {most} rounds");
        }
    }

    #[test]
    fn many_samples_in_few_rounds_give_no_interval() {
        let mut rounds = Rounds::new(4096);
        for round in 1..=MIN_ROUNDS {
            rounds.extend([1.0; 50]);
            rounds.extend([1.0; 50]);
            rounds.end_round();
            assert_eq!((rounds.medians().len(), rounds.is_precise(0.02)), (round, round == 6));
        }
    }
}
