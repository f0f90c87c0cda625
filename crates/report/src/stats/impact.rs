//! How much longer things take under load, and how sure that is.

use std::collections::BTreeMap;

use statrs::distribution::{ContinuousCDF, StudentsT};

/// Times in bins of 0.4%, by round. As for any interval, it is the rounds that are independent.
#[derive(Clone, Default)]
pub struct Times(BTreeMap<usize, Round>);

#[derive(Clone, Default)]
struct Round {
    seconds: f64,
    messages: f64,
    /// By the leading bits of the time, which are in its order.
    bins: BTreeMap<u64, u64>,
}

const DROPPED_BITS: u32 = 44;

/// Loaded over idle.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    pub value: f64,
    /// The 95% interval reaches this factor to each side; none with too few rounds.
    pub doubt: Option<f64>,
}

impl Times {
    /// Adds so many readings of `seconds` a message, each of which was over `messages`.
    pub fn add(&mut self, round: usize, seconds: f64, readings: u64, messages: f64) {
        let round = self.0.entry(round).or_default();
        round.messages += readings as f64 * messages;
        round.seconds += readings as f64 * messages * seconds;
        *round.bins.entry(seconds.to_bits() >> DROPPED_BITS).or_default() += readings;
    }

    pub fn readings(&self) -> u64 {
        self.0.values().flat_map(|round| round.bins.values()).sum()
    }

    /// The ratio of the means.
    pub fn mean_over(&self, idle: &Self) -> Option<Ratio> {
        ratio([self, idle].map(|it| {
            let sum = |of: fn(&Round) -> f64| it.0.values().map(of).sum::<f64>();
            let (seconds, messages) = (sum(|it| it.seconds), sum(|it| it.messages));
            it.jackknife(|left| (seconds - left.seconds) / (messages - left.messages))
        }))
    }

    /// The ratio of one quantile of each.
    pub fn quantile_over(&self, idle: &Self, quantile: f64) -> Option<Ratio> {
        ratio([self, idle].map(|it| {
            let mut all = BTreeMap::<u64, u64>::new();
            for (&bin, count) in it.0.values().flat_map(|round| &round.bins) {
                *all.entry(bin).or_default() += count;
            }
            it.jackknife(|left| {
                let count = it.readings() - left.bins.values().sum::<u64>();
                let mut above = ((1.0 - quantile) * count as f64 + 1e-9) as u64;
                let holds_it = |&(bin, count): &(&u64, &u64)| {
                    let rest = above.checked_sub(count - left.bins.get(bin).unwrap_or(&0));
                    rest.map(|rest| above = rest).is_none()
                };
                let bin = all.iter().rev().find(holds_it);
                bin.map_or(f64::NAN, |(bin, _)| f64::from_bits(bin << DROPPED_BITS))
            })
        }))
    }

    /// A figure, the variance of its logarithm, and the degrees of freedom of that. `without` gives
    /// the figure if a round is left out.
    fn jackknife(&self, without: impl Fn(&Round) -> f64) -> [f64; 3] {
        let logs: Vec<_> = self.0.values().map(|round| without(round).ln()).collect();
        let count = logs.len() as f64;
        let mean = logs.iter().sum::<f64>() / count;
        let squares = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>();
        [without(&Round::default()), squares * (count - 1.0) / count, count - 1.0]
    }
}

fn ratio([loaded, idle]: [[f64; 3]; 2]) -> Option<Ratio> {
    let (value, freedom) = (loaded[0] / idle[0], loaded[2].min(idle[2]));
    let student = StudentsT::new(0.0, 1.0, freedom).ok().filter(|_| freedom >= 2.0);
    let doubt = student.map(|it| (it.inverse_cdf(0.975) * (loaded[1] + idle[1]).sqrt()).exp());
    value.is_normal().then_some(Ratio { value, doubt: doubt.filter(|it| it.is_finite()) })
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use rand_distr::StandardNormal;

    use super::*;

    /// Six rounds that differ by 5%, of times whose logarithms have this spread.
    fn times(random: &mut rand_mt::Mt64, median: f64, spread: f64) -> Times {
        let mut noise = |spread: f64| (spread * random.sample::<f64, _>(StandardNormal)).exp();
        let mut times = Times::default();
        for round in 0..6 {
            let level = median * noise(0.05);
            (0..300).for_each(|_| times.add(round, level * noise(spread), 1, 1.0));
        }
        times
    }

    #[test]
    fn the_intervals_cover_the_true_ratios() {
        let (mut random, mut covered) = (rand_mt::Mt64::new(1), [0; 2]);
        let [loaded, idle] = [0.5f64, 0.1].map(|spread| spread.hypot(0.05));
        let truths = [(loaded.powi(2) - idle.powi(2)) / 2.0, 2.326 * (loaded - idle)];
        for _ in 0..200 {
            let (loaded, idle) = (times(&mut random, 3e-6, 0.5), times(&mut random, 1e-6, 0.1));
            let ratios = [loaded.mean_over(&idle), loaded.quantile_over(&idle, 0.99)];
            for (covered, (ratio, truth)) in covered.iter_mut().zip(ratios.iter().zip(truths)) {
                let (Ratio { value, doubt }, truth) = (ratio.unwrap(), 3.0 * truth.exp());
                assert!(doubt.unwrap() < 1.6);
                *covered += u32::from((value / truth).ln().abs() <= doubt.unwrap().ln());
            }
        }
        assert!(covered.iter().all(|&count| count >= 184), "{covered:?} of 200");
    }
}
