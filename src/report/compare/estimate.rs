//! How much one point changed, from the launches of both sides.
//!
//! The launch is the unit of evidence, and its figure is its fastest round. All times here are
//! natural logarithms, so that a difference is a ratio.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

/// With fewer launches a side, their spread says too little about the next one.
pub const ENOUGH_LAUNCHES: usize = 3;
/// Launches this many times apart, with none between, found the machine at different speeds.
const SPEED_GAP: f64 = 1.5;
/// Launches that happen to agree better than this are not taken to promise it.
const LEAST_DEVIATION: f64 = 0.005;
const ERROR_RATE: f64 = 0.05;

/// The rounds of one launch, fastest first. Never empty.
pub type Launch = Vec<f64>;

/// The change of a point, as new minus old.
pub struct Estimate {
    /// The typical old and new times, at the speed with most launches.
    pub times: [f64; 2],
    pub change: f64,
    /// 95% for this point alone.
    pub interval: [f64; 2],
    /// 95% for all the points together.
    pub sweep_interval: [f64; 2],
    pub two_speeds: bool,
}

/// Estimates one of `points` points, whose launches may differ by `allowance` for no reason.
pub fn estimate(old: &[Launch], new: &[Launch], points: usize, allowance: f64) -> Estimate {
    let (old_best, new_best) = (fastest_rounds(old), fastest_rounds(new));
    let gross = [
        new_best[0] - old_best[old.len() - 1] - allowance,
        new_best[new.len() - 1] - old_best[0] + allowance,
    ];
    let mut estimate = if old.len().min(new.len()) < ENOUGH_LAUNCHES {
        let times = [old_best.mean(), new_best.mean()];
        let change = times[1] - times[0];
        Estimate { times, change, interval: gross, sweep_interval: gross, two_speeds: false }
    } else {
        like_with_like(&old_best, &new_best, points)
    };
    // Three launches of a large sweep have intervals so wide that they would hide a gross change.
    for interval in [&mut estimate.interval, &mut estimate.sweep_interval] {
        *interval = [interval[0].max(gross[0]), interval[1].min(gross[1])];
    }
    let (faster_side, slower_time) =
        if estimate.change > 0.0 { (old, estimate.times[1]) } else { (new, estimate.times[0]) };
    let is_jump = !estimate.two_speeds && estimate.change.abs() > SPEED_GAP.ln();
    if is_jump && often_ran_at(faster_side, slower_time) {
        estimate.admit([0.0, 0.0]);
        estimate.two_speeds = true;
    }
    estimate
}

impl Estimate {
    /// Widens the intervals to cover another reading of the launches.
    fn admit(&mut self, other: [f64; 2]) {
        for interval in [&mut self.interval, &mut self.sweep_interval] {
            *interval = [interval[0].min(other[0]), interval[1].max(other[1])];
        }
    }
}

fn fastest_rounds(launches: &[Launch]) -> Vec<f64> {
    let mut fastest: Vec<_> = launches.iter().map(|rounds| rounds[0]).collect();
    fastest.sort_by(f64::total_cmp);
    fastest
}

/// Whether a fifth of the rounds took about `time`, which is then a speed of the machine's own.
fn often_ran_at(launches: &[Launch], time: f64) -> bool {
    let rounds = launches.concat();
    let near = rounds.iter().filter(|&round| (round - time).abs() < SPEED_GAP.ln() / 3.0);
    near.count() * 5 >= rounds.len()
}

/// Sorted times, split at their widest gap if that parts two speeds.
fn two_speeds(times: &[f64]) -> Option<[&[f64]; 2]> {
    let gaps = times.windows(2).map(|pair| pair[1] - pair[0]).enumerate();
    let (before, gap) = gaps.max_by(|a, b| a.1.total_cmp(&b.1))?;
    (gap > SPEED_GAP.ln()).then(|| times.split_at(before + 1).into())
}

/// Compares fast launches with fast ones and slow with slow, so that the luck of the mixture
/// neither looks like a change nor hides one.
fn like_with_like(old: &[f64], new: &[f64], points: usize) -> Estimate {
    let readings = match (two_speeds(old), two_speeds(new)) {
        (None, None) => return fit(&[[old, new]], points),
        (Some(old), Some(new)) => {
            let fitted = fit(&[[old[0], new[0]], [old[1], new[1]]], points);
            return Estimate { two_speeds: true, ..fitted };
        }
        (Some(speeds), None) => speeds.map(|old| (old.len(), fit(&[[old, new]], points))),
        (None, Some(speeds)) => speeds.map(|new| (new.len(), fit(&[[old, new]], points))),
    };
    // One side ran at a single speed: presumably the nearer one, but if the other side seldom
    // ran at that, the farther one is as likely.
    let [mut near, mut far] = readings;
    if far.1.change.abs() < near.1.change.abs() {
        std::mem::swap(&mut near, &mut far);
    }
    if near.0 < far.0 {
        near.1.admit(far.1.interval);
    }
    Estimate { two_speeds: true, ..near.1 }
}

/// Least squares for one change common to the groups of old and new times, with Student's t and
/// Bonferroni's correction. Groups that disagree about the change widen the interval.
fn fit(groups: &[[&[f64]; 2]], points: usize) -> Estimate {
    let weight = |[old, new]: &[&[f64]; 2]| 1.0 / (1.0 / old.len() as f64 + 1.0 / new.len() as f64);
    let difference = |[old, new]: &[&[f64]; 2]| new.mean() - old.mean();
    let total_weight: f64 = groups.iter().map(weight).sum();
    let change = groups.iter().map(|g| weight(g) * difference(g)).sum::<f64>() / total_weight;

    let cells = || groups.iter().flatten();
    let within: f64 = cells().map(|cell| cell.population_variance() * cell.len() as f64).sum();
    let between: f64 = groups.iter().map(|g| weight(g) * (difference(g) - change).powi(2)).sum();
    let freedom = (cells().map(|cell| cell.len()).sum::<usize>() - groups.len() - 1) as f64;
    let error = ((within + between) / freedom).sqrt().max(LEAST_DEVIATION) / total_weight.sqrt();

    let student = StudentsT::new(0.0, 1.0, freedom).expect("one side has three launches");
    let interval = |tests: usize| {
        let reach = error * student.inverse_cdf(1.0 - ERROR_RATE / 2.0 / tests as f64);
        [change - reach, change + reach]
    };
    let heaviest = groups.iter().max_by(|a, b| weight(a).total_cmp(&weight(b)));
    Estimate {
        times: heaviest.expect("there is a group").map(Statistics::mean),
        change,
        interval: interval(1),
        sweep_interval: interval(points),
        two_speeds: false,
    }
}
