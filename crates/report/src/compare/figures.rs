//! The further figures of points, judged as times are. They are a sweep of their own, so that they
//! neither raise the headlines' false alarms nor blunt their verdicts.

use itertools::Itertools;

use super::chance::critical_scores;
use super::comparison::{FigureChange, Verdict};
use super::estimate::{allowance, estimate, verdict};
use super::launches::{Launch, Launches, Matched};
use crate::record::{Better, Figure};
use crate::{figures, stats};

/// A figure's old and new values, with the number of each launch.
type Values = [Vec<(usize, f64)>; 2];

pub fn changes(shared: &[Matched], launches: [usize; 2], tolerance: f64) -> Vec<FigureChange> {
    let mut found = Vec::new();
    for (point, outcomes) in shared.iter().enumerate() {
        let new_first = outcomes.iter().rev().flatten().map(|it| it.1).collect_vec();
        for scaled in figures::measured(&new_first) {
            let values: Values = outcomes.each_ref().map(|side| {
                side.iter().filter_map(|it| Some((it.0, it.1.figure(scaled.figure)?))).collect()
            });
            if !values.iter().any(Vec::is_empty) {
                found.push((as_times(scaled.figure, &values), point, scaled, values));
            }
        }
    }
    let is_judged = |figure: &Figure| figure.better != Better::Neither;
    let judged = found.iter().filter(|(_, _, scaled, _)| is_judged(scaled.figure));
    let critical = critical_scores(judged.flat_map(|(times, ..)| times), launches);
    let changes = found.into_iter().map(|(times, point, scaled, values)| {
        let estimate = times.map(|it| estimate(&it, critical, allowance(&shared[point]).ln()));
        let verdict = match estimate.as_ref().map(|estimate| verdict(estimate, tolerance)) {
            Some(Verdict::Faster) => Verdict::Better,
            Some(Verdict::Slower) => Verdict::Worse,
            other => other.unwrap_or(Verdict::CannotTell),
        };
        let value = |time: f64| (time * sign(scaled.figure)).exp();
        let median = |side: Vec<(_, f64)>| stats::median(&side.iter().map(|it| it.1).collect_vec());
        let medians = values.map(|side| median(side).expect("both sides have the figure"));
        let values = estimate.as_ref().map_or(medians, |it| it.times.map(value));
        let ends = estimate.as_ref().map(|it| it.interval.map(value));
        FigureChange {
            point,
            figure: scaled.figure.clone(),
            values,
            ratio: estimate.as_ref().map(|it| value(it.change)),
            interval: ends.map(|[a, b]| [a.min(b), a.max(b)]),
            two_speeds: estimate.is_some_and(|it| it.two_speeds),
            verdict: is_judged(scaled.figure).then_some(verdict),
            shown: values.map(|value| scaled.show(value)),
        }
    });
    changes.collect()
}

/// Turns a figure's logarithm so that more is worse, as of a time, and back.
fn sign(figure: &Figure) -> f64 {
    if figure.better == Better::Higher { -1.0 } else { 1.0 }
}

/// None if a value has no logarithm: leaving that launch out would hide the worst or the best.
fn as_times(figure: &Figure, values: &Values) -> Option<Launches> {
    let launch = |&(number, value): &(usize, f64)| {
        let time = value.ln() * sign(figure);
        (value > 0.0).then(|| Launch { number, time, rounds: vec![time] })
    };
    let [old, new] = values.each_ref().map(|side| side.iter().map(launch).collect::<Option<_>>());
    Some(Launches { sides: [old?, new?], two_speeds: false })
}
