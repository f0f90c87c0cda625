//! Whether the points of new launches are slower than those of old ones.

mod caveats;
mod chance;
mod display;
mod estimate;
mod fit;
mod launches;

use std::collections::HashMap;

use serde::Serialize;

pub use self::caveats::Difference;
use self::estimate::{ENOUGH_LAUNCHES, Estimate, estimate};
use self::launches::{Launches, Matched};
use super::points::{self, Quantity, grouped, point_label};
use crate::record::{Measure, Params, Record, flag};
use crate::{Result, refused};

/// What changed between two sets of launches.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// The fraction by which a time may change and still be the same.
    pub tolerance: f64,
    /// The numbers of old and new launches.
    pub launches: [usize; 2],
    pub points: Vec<Point>,
    /// The points that only one side measured.
    pub only_old: Vec<String>,
    pub only_new: Vec<String>,
    pub setup: Vec<Difference>,
    /// Whether the launches of one side all started before those of the other, so that a change
    /// in the machine's speed between them looks like one between the sides.
    pub one_after_the_other: bool,
    /// Reasons to distrust the records.
    pub warnings: Vec<String>,
    /// About how many launches a side would decide the typical undecided point.
    pub launches_needed: Option<usize>,
}

/// One point that both sides measured. Ratios are of times, new over old: above 1 is slower.
#[derive(Clone, Debug, Serialize)]
pub struct Point {
    pub pattern: String,
    pub transport: String,
    pub size: u64,
    pub measure: Measure,
    pub params: Params,
    /// The numbers of old and new launches that have this point.
    pub launches: [usize; 2],
    /// The old and new time per message in a typical launch: sustained for a rate.
    pub seconds: [f64; 2],
    pub ratio: f64,
    /// 95% for this point alone. Under three launches a side, an assumed range.
    pub interval: [f64; 2],
    /// Widened for the number of points; `slower` and `faster` need it to exclude 1.
    pub sweep_interval: [f64; 2],
    /// The machine ran at two speeds, and like was compared with like.
    pub two_speeds: bool,
    pub verdict: Verdict,
    #[serde(skip)]
    curve: String,
    /// `seconds` in the units that people quote.
    #[serde(skip)]
    figures: [String; 2],
}

/// What the launches show about one point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Faster,
    Slower,
    Same,
    CannotTell,
}

impl Comparison {
    /// Whether any point is slower beyond the tolerance.
    pub fn regressed(&self) -> bool {
        self.count(Verdict::Slower) > 0
    }

    /// The number of points with `verdict`.
    pub fn count(&self, verdict: Verdict) -> usize {
        self.points.iter().filter(|point| point.verdict == verdict).count()
    }
}

/// Compares two sets of launches. `tolerance` is a fraction: 0.05 for 5%.
pub fn compare(old: &[Record], new: &[Record], tolerance: f64) -> Result<Comparison> {
    if !(tolerance.is_finite() && tolerance >= 0.0) {
        return Err(refused!("the tolerance must be zero or more, such as 5%"));
    }
    let sides = [old, new].map(without_copies);
    let (mut shared, mut only_old, mut only_new) = (Vec::new(), Vec::new(), Vec::new());
    for (label, outcomes) in matched(&sides) {
        match &outcomes {
            [_, new] if new.is_empty() => only_old.push(label),
            [old, _] if old.is_empty() => only_new.push(label),
            _ => shared.push(outcomes),
        }
    }
    if shared.is_empty() {
        let [old, new] = [&only_old, &only_new].map(|only| only.first().map_or("nothing", |l| l));
        return Err(refused!(
            "the two sides have no point in common: the old starts with {old}, the new with \
             {new}; run the same pattern, transport, sizes and options on both"
        ));
    }
    let launches = sides.each_ref().map(Vec::len);
    let times = Vec::from_iter(shared.iter().map(Launches::new));
    let critical = chance::critical_scores(&times, launches);
    let points = shared.iter().zip(&times);
    let points =
        Vec::from_iter(points.map(|(both, times)| judge(both, times, critical, tolerance)));
    Ok(Comparison {
        tolerance,
        launches,
        launches_needed: launches_needed(&points, tolerance),
        points,
        only_old,
        only_new,
        setup: caveats::differences(&sides, &shared),
        one_after_the_other: caveats::one_after_the_other(&sides),
        warnings: [("old", old, &sides[0]), ("new", new, &sides[1])]
            .into_iter()
            .flat_map(|(side, given, kept)| caveats::warnings(side, kept, given.len() - kept.len()))
            .collect(),
    })
}

/// A copy of a record is no second launch, and would pass for perfect agreement.
fn without_copies(records: &[Record]) -> Vec<&Record> {
    let firsts = records.iter().enumerate().filter(|(at, record)| !records[..*at].contains(record));
    firsts.map(|(_, record)| record).collect()
}

fn matched<'a>(sides: &[Vec<&'a Record>; 2]) -> Vec<(String, Matched<'a>)> {
    let mut all = Vec::new();
    for (number, record) in sides.iter().flatten().enumerate() {
        let side = usize::from(number >= sides[0].len());
        // A plan may visit a point twice; the second visit matches the second.
        let mut visits = HashMap::<String, usize>::new();
        for outcome in &record.results {
            let label = point_label(outcome);
            let visit = *visits.entry(label.clone()).and_modify(|n| *n += 1).or_default();
            all.extend(points::median(outcome).map(|_| ((label, visit), side, (number, outcome))));
        }
    }
    let points = grouped(all, |(key, ..)| key.clone()).into_iter().map(|((label, _), found)| {
        let on = |side| found.iter().filter(|entry| entry.1 == side).map(|entry| entry.2).collect();
        (label, [0, 1].map(on))
    });
    points.collect()
}

/// The factor by which launches are assumed to differ at most, whatever their number. Within a
/// host, speed depends on where the ranks' cores lie and on what shares them: under a hypervisor,
/// 4.4 times has been seen for small messages and 2.5 times for large ones.
fn allowance(outcomes: &Matched) -> f64 {
    const LARGEST_IN_CACHE: u64 = 512 << 10;
    let mut flags = outcomes.iter().flatten().flat_map(|(_, outcome)| &outcome.flags);
    match flags.any(|word| word == flag::SAME_HOST) {
        true if outcomes[0][0].1.size <= LARGEST_IN_CACHE => 5.0,
        true => 2.5,
        false => 1.5,
    }
}

fn judge(outcomes: &Matched, times: &Launches, critical: [f64; 2], tolerance: f64) -> Point {
    let first = outcomes[0][0].1;
    let estimate = estimate(times, critical, allowance(outcomes).ln());
    let seconds = estimate.times.map(f64::exp);
    Point {
        pattern: first.pattern.clone(),
        transport: first.transport.clone(),
        size: first.size,
        measure: first.measure,
        params: first.params.clone(),
        launches: times.sides.each_ref().map(Vec::len),
        seconds,
        ratio: estimate.change.exp(),
        interval: estimate.interval.map(f64::exp),
        sweep_interval: estimate.sweep_interval.map(f64::exp),
        two_speeds: estimate.two_speeds,
        verdict: verdict(&estimate, tolerance.ln_1p()),
        curve: points::curve_label(first),
        figures: [0, 1].map(|side| Quantity::of(first).show(outcomes[side][0].1, seconds[side])),
    }
}

/// A change must lie beyond the tolerance, and beyond the luck of the whole sweep. `Same` needs no
/// allowance for the sweep, which is the same only if every point is.
fn verdict(estimate: &Estimate, margin: f64) -> Verdict {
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

impl Point {
    fn has_enough_launches(&self) -> bool {
        self.launches.iter().all(|&launches| launches >= ENOUGH_LAUNCHES)
    }
}

/// An interval shrinks with the root of the launches, and decides once it no longer reaches
/// from the ratio to the edge of the tolerance.
fn launches_needed(points: &[Point], tolerance: f64) -> Option<usize> {
    const FOR_A_START: usize = 5;
    let margin = tolerance.ln_1p();
    let for_point = |point: &Point| {
        if !point.has_enough_launches() {
            return FOR_A_START;
        }
        let change = point.ratio.ln().abs();
        let reach = |[low, high]: [f64; 2]| (high / low).ln() / 2.0;
        let for_sweep = if change > margin { reach(point.sweep_interval) / change } else { 0.0 };
        let shortfall = for_sweep.max(reach(point.interval) / (change - margin).abs());
        let launches = point.launches[0].min(point.launches[1]);
        ((launches as f64 * shortfall.powi(2)).ceil() as usize).max(launches + 1)
    };
    let undecided = points.iter().filter(|point| point.verdict == Verdict::CannotTell);
    let mut needed: Vec<_> = undecided.map(for_point).collect();
    needed.sort_unstable();
    needed.get(needed.len() / 2).copied()
}
