//! One figure for each launch of a point, from all of its rounds.
//!
//! Times here are natural logarithms, so that a difference is a ratio.

use itertools::Itertools;
use statrs::statistics::Statistics;

use super::fit::SPEED_GAP;
use crate::points;
use crate::record::Outcome;

/// With fewer launches a side, their spread says too little about the next one.
pub const ENOUGH_LAUNCHES: usize = 3;

/// One point's outcomes in the old and the new launches, with the number of each launch.
pub type Matched<'a> = [Vec<(usize, &'a Outcome)>; 2];

/// One point in one launch.
pub struct Launch {
    /// Counts through the old launches and then the new.
    pub number: usize,
    pub time: f64,
    /// Quickest first.
    pub rounds: Vec<f64>,
}

pub struct Launches {
    pub sides: [Vec<Launch>; 2],
    /// Whether the machine changed its speed between rounds. Times are then as at the higher one.
    pub two_speeds: bool,
}

impl Launches {
    /// A rate goes by its sustained figure, unless a record has none.
    pub fn new(outcomes: &Matched) -> Self {
        let mut rates = outcomes.iter().flatten().map(|(_, it)| it.sustained_messages_per_second);
        let is_sustained = rates.all(|rate| rate.is_some_and(|rate| rate > 0.0));
        let launch = |&(number, outcome): &(usize, &Outcome)| {
            let rounds = Vec::from_iter(points::rounds(outcome).into_iter().map(f64::ln));
            let time = points::judged_time(outcome).filter(|_| is_sustained).map(f64::ln);
            Launch { number, time: time.unwrap_or_else(|| typical(&rounds)), rounds }
        };
        let mut sides = outcomes.each_ref().map(|side| side.iter().map(launch).collect_vec());
        let speeds = Speeds::find(&sides);
        if let Some(Speeds { border, gap }) = speeds {
            let figure = if is_sustained { of_mean_rate } else { typical };
            for Launch { time, rounds, .. } in sides.iter_mut().flatten() {
                *time -= figure(rounds);
                rounds.iter_mut().filter(|round| **round >= border).for_each(|round| *round -= gap);
                rounds.sort_by(f64::total_cmp);
                *time += figure(rounds);
            }
        }
        Self { sides, two_speeds: speeds.is_some() }
    }
}

/// The mean without the quickest and the slowest sixth. Leaving out as many at both ends favours
/// neither noise nor a greater number of rounds.
fn typical(rounds: &[f64]) -> f64 {
    rounds[rounds.len() / 6..rounds.len() - rounds.len() / 6].mean()
}

/// What rounds of one length would sustain without stalls.
fn of_mean_rate(rounds: &[f64]) -> f64 {
    -rounds.iter().map(|round| (-round).exp()).mean().ln()
}

/// Rounds from `border` up ran at the machine's lower speed, which adds `gap`.
#[derive(Clone, Copy)]
struct Speeds {
    border: f64,
    gap: f64,
}

impl Speeds {
    /// Two speeds are the machine's if a clear gap parts them and both sides often ran at each.
    fn find(sides: &[Vec<Launch>; 2]) -> Option<Self> {
        if sides.iter().any(|side| side.len() < ENOUGH_LAUNCHES) {
            return None;
        }
        let sorted = |launches: &[Vec<Launch>]| {
            let rounds = launches.iter().flatten().flat_map(|launch| &launch.rounds);
            rounds.copied().sorted_by(f64::total_cmp).collect_vec()
        };
        let all = sorted(sides);
        let (fast, slow) = all.split_at(best_split(&all));
        // A few disturbed rounds may lie between the two.
        let valley = slow[slow.len() / 10] - fast[fast.len() - 1 - fast.len() / 10];
        let (border, middle) = (slow[0], |rounds: &[f64]| rounds[rounds.len() / 2]);
        let [old, new] = [0, 1].map(|side| {
            let rounds = sorted(&sides[side..=side]);
            let (fast, slow) = rounds.split_at(rounds.partition_point(|&round| round < border));
            (10 * fast.len().min(slow.len()) >= rounds.len()).then(|| middle(slow) - middle(fast))
        });
        let speeds = Self { border, gap: (old? + new?) / 2.0 };
        (valley > SPEED_GAP.ln() && !speeds.tell_apart(sides)).then_some(speeds)
    }

    /// Whether every launch of one side was slow more often than every launch of the other. That
    /// is the side's doing, not the machine's.
    fn tell_apart(self, sides: &[Vec<Launch>; 2]) -> bool {
        let [old, new] = sides.each_ref().map(|side| {
            let is_slow = |&round: &f64| f64::from(round >= self.border);
            side.iter().map(|launch| launch.rounds.iter().map(is_slow).mean()).collect_vec()
        });
        let exceeds = |more: &[f64], less: &[f64]| Statistics::min(more) > Statistics::max(less);
        exceeds(&old, &new) || exceeds(&new, &old)
    }
}

/// Where two groups of sorted times explain most of their variance.
fn best_split(times: &[f64]) -> usize {
    let (count, mean, mut below) = (times.len(), times.mean(), 0.0);
    let explained = (1..count).map(|at| {
        below += times[at - 1] - mean;
        below * below / (at * (count - at)) as f64
    });
    1 + explained.position_max_by(f64::total_cmp).expect("there are several launches")
}
