//! How much one point changed, from the launches of both sides.
//!
//! The launch is the unit of evidence. Times here are natural logarithms, so that a difference is
//! a ratio.

use statrs::statistics::Statistics;

use super::comparison::Verdict;
use super::fit::{Readings, SPEED_GAP};
use super::launches::{ENOUGH_LAUNCHES, Launch, Launches, Matched};
use crate::record::flag;

/// The change of a point, as new minus old.
pub struct Estimate {
    pub times: [f64; 2],
    pub change: f64,
    /// 95% for this point alone.
    pub interval: [f64; 2],
    /// Allows for all the points of the sweep.
    pub sweep_interval: [f64; 2],
    pub two_speeds: bool,
}

/// Estimates a point whose launches may differ by `allowance` for no reason, in a sweep with
/// these critical scores.
pub fn estimate(launches: &Launches, critical: [f64; 2], allowance: f64) -> Estimate {
    let sides = &launches.sides;
    let [old, new] = sides.each_ref().map(|side| {
        let mut times = Vec::from_iter(side.iter().map(|launch| launch.time));
        times.sort_by(f64::total_cmp);
        times
    });
    let gross = [new[0] - old[old.len() - 1] - allowance, new[new.len() - 1] - old[0] + allowance];
    let mut estimate = if old.len().min(new.len()) < ENOUGH_LAUNCHES {
        let times = [old.mean(), new.mean()];
        let change = times[1] - times[0];
        Estimate { times, change, interval: gross, sweep_interval: gross, two_speeds: false }
    } else {
        // However noisy the launches, they must not hide what a single pair of them would show.
        let bounded = |[low, high]: [f64; 2]| [low.max(gross[0]), high.min(gross[1])];
        let readings = Readings::new(&old, &new);
        Estimate {
            times: readings.likeliest.times,
            change: readings.likeliest.change,
            interval: bounded(readings.interval([0.0; 2])),
            sweep_interval: bounded(readings.interval(critical)),
            two_speeds: readings.two_speeds,
        }
    };
    let slower = usize::from(estimate.change > 0.0);
    let is_jump = !estimate.two_speeds && estimate.change.abs() > SPEED_GAP.ln();
    if is_jump && often_ran_at(&sides[1 - slower], estimate.times[slower]) {
        for interval in [&mut estimate.interval, &mut estimate.sweep_interval] {
            *interval = [interval[0].min(0.0), interval[1].max(0.0)];
        }
        estimate.two_speeds = true;
    }
    estimate.two_speeds |= launches.two_speeds;
    estimate
}

/// Whether a fifth of the rounds took about `time`, which is then a speed of the machine's own.
fn often_ran_at(launches: &[Launch], time: f64) -> bool {
    let rounds = || launches.iter().flat_map(|launch| &launch.rounds);
    let near = rounds().filter(|&round| (round - time).abs() < SPEED_GAP.ln() / 2.0);
    near.count() * 5 >= rounds().count()
}

/// The factor by which launches are assumed to differ at most, whatever their number. Within a
/// host, speed depends on where the ranks' cores lie and on what shares them: under a hypervisor,
/// 4.4 times has been seen for small messages and 2.5 times for large ones.
pub fn allowance(outcomes: &Matched) -> f64 {
    const LARGEST_IN_CACHE: u64 = 512 << 10;
    match outcomes.iter().flatten().any(|(_, outcome)| outcome.has_flag(flag::SAME_HOST)) {
        true if outcomes[0][0].1.size <= LARGEST_IN_CACHE => 5.0,
        true => 2.5,
        false => 1.5,
    }
}

/// A change must lie beyond the tolerance, and beyond the luck of the whole sweep. `Same` needs no
/// allowance for the sweep, which is the same only if every point is.
pub fn verdict(estimate: &Estimate, tolerance: f64) -> Verdict {
    let margin = tolerance.ln_1p();
    let ([low, high], [sweep_low, sweep_high]) = (estimate.interval, estimate.sweep_interval);
    if low > margin && sweep_low > 0.0 {
        Verdict::Slower
    } else if high < -margin && sweep_high < 0.0 {
        Verdict::Faster
    } else if -margin <= low && high <= margin {
        Verdict::Same
    } else {
        Verdict::CannotTell
    }
}
