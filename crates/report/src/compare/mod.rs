//! Whether the points of new launches are slower than those of old ones.

mod caveats;
mod chance;
mod comparison;
mod display;
mod estimate;
mod figures;
mod fit;
mod launches;

pub use self::caveats::Difference;
pub use self::comparison::{Comparison, FigureChange, Point, Verdict};
use self::estimate::{allowance, estimate, verdict};
use self::launches::{Launches, Matched};
use crate::points::{self, Quantity, grouped, point_label};
use crate::record::Record;
use crate::{Result, refused};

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
        figures: figures::changes(&shared, launches, tolerance),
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
    let all = sides.iter().flatten().enumerate().flat_map(|(number, &record)| {
        let side = usize::from(number >= sides[0].len());
        points::visits(record)
            .map(move |(visit, it)| ((point_label(it), visit), side, (number, it)))
    });
    let points = grouped(all, |(key, ..)| key.clone()).into_iter().map(|((label, _), found)| {
        let on = |side| found.iter().filter(|entry| entry.1 == side).map(|entry| entry.2).collect();
        (label, [0, 1].map(on))
    });
    points.collect()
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
        verdict: verdict(&estimate, tolerance),
        curve: points::curve_label(first),
        shown: [0, 1].map(|side| Quantity::of(first).show(outcomes[side][0].1, seconds[side])),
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
