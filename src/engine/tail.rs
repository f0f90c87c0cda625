//! How much of a latency is timed singly, for its quantiles and its histogram.

use super::measurement::Measurement;
use crate::stats::{MIN_ROUNDS, MIN_TAIL_OPERATIONS};

/// The seconds that a point may take for a 99th percentile, beyond its part of the budget: if the
/// user has asked for histograms, at a sweep's smallest size, at its other small ones, and where
/// the tail would mostly show the scheduler.
const ASKED_FOR: f64 = 20.0;
const SMALLEST: f64 = 5.0;
const SMALL: f64 = 1.0;
const CROWDED: f64 = 0.05;
/// A larger message's time is mostly its bandwidth.
const LARGEST_SMALL: usize = 32 << 10;

fn needed_seconds(point: &Measurement) -> f64 {
    MIN_TAIL_OPERATIONS as f64 * point.pace.iteration_seconds
}

fn is_affordable(point: &Measurement) -> bool {
    let (step, admission) = (point.scope.step, point.admission);
    let seconds = match step.sampling.max_time {
        _ if !point.spec.can_have_tail() => return false,
        Some(time) => time.as_secs_f64() / 2.0,
        None if point.scope.job.wants_histograms => ASKED_FOR,
        None if admission.message > LARGEST_SMALL => 0.0,
        None if admission.oversubscribed => CROWDED,
        None if step.points.iter().all(|it| it.size >= point.spec.size) => SMALLEST,
        None => SMALL,
    };
    needed_seconds(point) <= seconds
}

/// The seconds to allow for it, with some to spare.
pub(super) fn room(point: &Measurement) -> f64 {
    if is_affordable(point) { 2.0 * needed_seconds(point) } else { 0.0 }
}

/// Whether a tail is affordable and still lacks iterations. A round may time fewer than were planned,
/// if the link changes its speed meanwhile.
pub(super) fn is_owed(point: &Measurement) -> bool {
    let can_be_had = !point.spec.variant.is_profiled || point.samples_give_tail();
    can_be_had && point.timed_singly < MIN_TAIL_OPERATIONS && is_affordable(point)
}

/// The fewest samples of a round, so that the rounds give a tail if that is affordable.
pub(super) fn fewest_samples(point: &Measurement) -> u64 {
    let in_round = MIN_TAIL_OPERATIONS.div_ceil(MIN_ROUNDS as u64);
    match point.samples_give_tail() && is_owed(point) {
        true => in_round.div_ceil(point.pace.batch.max(2) - 1),
        false => 1,
    }
}

/// How many iterations to time singly in this visit; none if they would be too few for a tail.
pub(super) fn iterations(point: &Measurement, seconds: f64, samples: u64) -> Option<u64> {
    let (spec, each) = (point.spec, point.pace.iteration_seconds);
    let (most, rounds) = (4 * MIN_TAIL_OPERATIONS, MIN_ROUNDS as u64);
    if let (Some(messages), Some(reps)) = (spec.messages, spec.reps) {
        let is_enough = messages.saturating_mul(reps) >= MIN_TAIL_OPERATIONS;
        return (is_enough || point.scope.job.wants_histograms)
            .then_some(messages.saturating_mul(samples).min(most));
    }
    // With a limit on its time, a point may not get all its rounds.
    let visits = spec.reps.unwrap_or(rounds / 2).min(rounds / 2);
    let (needed, fitting) = (MIN_TAIL_OPERATIONS.div_ceil(visits), (seconds / 6.0 / each) as u64);
    let is_early = (point.evidence.rounds.medians().len() as u64) <= visits || is_owed(point);
    is_affordable(point).then_some(fitting.clamp(if is_early { needed } else { 1 }, most))
}
