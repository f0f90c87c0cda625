//! Visits a step's points in rounds, until the time is up or each is precise.
//!
//! Every rank takes the same decisions, from figures that all have agreed on.

use itertools::Itertools;

use super::measurement::Measurement;
use super::pass::{Pass, Purpose};
use super::tail;
use super::visit::{Resources, Visit};
use crate::Result;
use crate::stats::MIN_ROUNDS;

const MOST_ROUNDS: usize = 64;
/// Visits grow after this many, since so many mean that the point is noisy.
const EVEN_ROUNDS: usize = 12;
/// Samples are reported at least this often, in seconds and in number.
const LONGEST_PASS: f64 = 0.25;
const MOST_SAMPLES_IN_PASS: u64 = 512;
/// A guess at evicting the caches, so that the budget is not overrun by orders of magnitude.
const EVICTION: f64 = 5e-3;

/// The time that the points share.
#[derive(Clone, Copy)]
struct Budget {
    /// On the step's clock.
    end: f64,
    /// The seconds of each point, if all take the same.
    share: f64,
    /// What each point's samples can take in this round, if the fewest rounds are to fill the time.
    in_round: f64,
}

impl Budget {
    /// Plans the next round from one that took `seconds` for so many points.
    fn after_round(&mut self, round: usize, seconds: f64, points: usize, clock: f64) {
        // The first also calibrates, which takes about as long as its other overheads.
        let overhead =
            (seconds / points as f64 - self.in_round) / if round == 0 { 2.0 } else { 1.0 };
        let visits_left = MIN_ROUNDS.saturating_sub(round + 1).max(1) * points;
        self.in_round =
            ((self.end - clock) / visits_left as f64 - overhead.max(0.0)).max(self.share / 24.0);
    }
}

pub(super) fn run(
    resources: &mut Resources,
    points: &mut [&mut Measurement],
    seconds: f64,
) -> Result<()> {
    let count = points.len();
    let share = seconds / count as f64;
    let mut budget = Budget { end: resources.clock + seconds, share, in_round: share / 12.0 };
    for round in 0..MOST_ROUNDS {
        let is_any_open = points.iter().any(|point| is_open(point));
        let (mut visits, start) = (0, resources.clock);
        for (index, point) in points.iter_mut().enumerate() {
            if !wants_visit(point, budget, resources.clock, is_any_open) {
                continue;
            }
            let place = format!("round {}, point {} of {count}", round + 1, index + 1);
            resources.progress(point.scope, &place);
            if round == 0 {
                point.verify_first(resources)?;
                point.choose_window(resources)?;
            } else {
                point.verify_briefly(resources, visit_seconds(point, budget) / 32.0)?;
            }
            let shape = point.timed_shape();
            point
                .visit(resources, shape, |point, visit| take_round(point, visit, budget, &place))?;
            visits += 1;
        }
        if visits == 0 {
            break;
        }
        budget.after_round(round, resources.clock - start, visits, resources.clock);
    }
    points.iter_mut().try_for_each(|point| {
        if point.has_time() {
            point.verify_last(resources)
        } else {
            point.verify_briefly(resources, 0.0)
        }?;
        point.publish(None)
    })
}

fn sample_seconds(point: &Measurement) -> f64 {
    point.pace.iteration_seconds * point.pace.batch as f64 + eviction(point)
}

fn eviction(point: &Measurement) -> f64 {
    if point.scope.step.flush_cache { EVICTION } else { 0.0 }
}

/// How much longer a limit needs the point to be timed.
fn unwatched(point: &Measurement) -> f64 {
    let watched =
        point.evidence.timed_seconds + point.evidence.rounds.samples() as f64 * eviction(point);
    point.scope.step.watch(point.spec) - watched
}

fn has_room_for_visit(point: &Measurement) -> bool {
    point.time_left() > sample_seconds(point)
}

/// Whether more samples would be of use, and can be had.
fn is_open(point: &Measurement) -> bool {
    point.spec.reps.is_none()
        && has_room_for_visit(point)
        && !point.evidence.rounds.is_precise(point.scope.step.sampling.precision)
}

fn wants_visit(point: &Measurement, budget: Budget, clock: f64, is_any_open: bool) -> bool {
    if let Some(reps) = point.spec.reps {
        return point.evidence.rounds.samples() < reps;
    }
    let is_owed = point.evidence.rounds.medians().len() < MIN_ROUNDS
        || unwatched(point) > 0.0
        || tail::is_owed(point);
    let has_own_time = point.scope.step.sampling.max_time.is_some();
    // The budget goes to the imprecise points; once there are none, to all, to watch for stalls.
    let is_wanted = match clock < budget.end {
        true => !is_any_open || is_open(point) || point.spent < budget.share / 2.0,
        false => has_own_time && is_open(point),
    };
    point.evidence.rounds.samples() == 0 || (has_room_for_visit(point) && (is_owed || is_wanted))
}

/// How long the next visit's samples should take.
fn visit_seconds(point: &Measurement, budget: Budget) -> f64 {
    /// With a smaller share, further rounds would be mostly checking and warming up.
    const ROOM_FOR_MORE_ROUNDS: f64 = 0.05;
    let rounds = point.evidence.rounds.medians().len();
    let share = budget.share.max(point.scope.step.watch(point.spec)).min(point.allowance);
    let seconds = match share < ROOM_FOR_MORE_ROUNDS {
        true => budget.in_round.min(share / MIN_ROUNDS as f64),
        false => share / (MIN_ROUNDS + 3) as f64,
    };
    // Visits of one length could lock onto something periodic, and never time it.
    let jitter = 0.75 + 0.5 * (rounds as f64 * 0.618).fract();
    (seconds * jitter * 1.3f64.powi(rounds.saturating_sub(EVEN_ROUNDS) as i32))
        .min(point.time_left())
}

fn take_round(
    point: &mut Measurement,
    visit: &mut Visit,
    budget: Budget,
    place: &str,
) -> Result<()> {
    let (rounds, before) = (point.evidence.rounds.medians().len(), point.evidence.rounds.samples());
    let seconds = visit_seconds(point, budget);
    let (mut wanted, mut deadline) = (None, f64::INFINITY);
    loop {
        if point.pace.batch == 0 {
            point.choose_batch(visit)?;
        }
        let samples = *wanted.get_or_insert_with(|| match point.spec.reps {
            Some(reps) => (reps - before).div_ceil((MIN_ROUNDS - rounds) as u64),
            None => {
                ((seconds / sample_seconds(point)).round() as u64).max(tail::fewest_samples(point))
            }
        });
        if point.spec.reps.is_none() && deadline.is_infinite() {
            allow_for_rounds(point);
            // Stalls may stretch a visit, since they must be timed like anything else.
            deadline = point.spent
                + 4.0 * seconds.max(sample_seconds(point))
                + LONGEST_PASS
                + tail::room(point);
        }
        let left = deadline.min(point.allowance) - point.spent;
        let taken = point.evidence.rounds.samples() - before;
        let in_time =
            ((LONGEST_PASS / sample_seconds(point)) as u64).clamp(1, MOST_SAMPLES_IN_PASS);
        take_samples(point, visit, (samples - taken).min(in_time) as usize, left, taken == 0)?;
        let taken = point.evidence.rounds.samples() - before;
        let is_late = point.spec.reps.is_none() && point.spent >= deadline.min(point.allowance);
        let is_over = taken == samples || (is_late && point.evidence.rounds.samples() > 0);
        if is_over && !is_late && point.pace.batch > 0 {
            take_details(point, visit, seconds, samples, left)?;
        }
        if taken > 0 {
            point.publish(None)?;
        }
        visit.resources.progress(point.scope, place);
        if is_over {
            point.evidence.rounds.end_round();
            return Ok(());
        }
    }
}

/// Without `--max-time`, a point may take what its rounds need at the speed that it had at first.
fn allow_for_rounds(point: &mut Measurement) {
    const SPARE: f64 = 2.0;
    if point.allowance.is_infinite() {
        let rounds = 2.0 * MIN_ROUNDS as f64 * point.spent;
        point.allowance =
            SPARE + 4.0 * point.scope.step.watch(point.spec) + rounds + tail::room(point);
    }
}

fn take_samples(
    point: &mut Measurement,
    visit: &mut Visit,
    count: usize,
    seconds: f64,
    is_due: bool,
) -> Result<()> {
    // A pass that is late ends after any batch, so one that owes a sample starts with it.
    let warm_up = point.pace.warm_up;
    if is_due && seconds <= warm_up as f64 * point.pace.iteration_seconds {
        point.pace.warm_up = 0;
    }
    let time_limit = if point.spec.reps.is_some() { f64::INFINITY } else { seconds };
    let samples = point.sample(visit, count, time_limit)?;
    point.pace.warm_up = warm_up;
    point.evidence.add_to_round(&samples.job);
    point.own.extend(&samples.own);
    let spans = samples.job.iter().map(|sample| sample.span).collect_vec();
    point.follow(visit, &spans, samples.flow_spans);
    Ok(())
}

/// Times single iterations, or profiles the kernels, in batches that are no longer than samples, so that this
/// too can end in time.
fn take_details(
    point: &mut Measurement,
    visit: &mut Visit,
    seconds: f64,
    samples: u64,
    time_limit: f64,
) -> Result<()> {
    const FEWEST_IN_BATCH: u64 = 16;
    let (batch, is_profiled) = (point.pace.batch, point.spec.variant.is_profiled);
    let (purpose, count, samples) = if is_profiled {
        (Purpose::Profile, batch.min(64 * point.pace.window as u64), 1)
    } else {
        let needs_pass = !point.is_rate() && !point.samples_give_tail();
        let Some(all) = tail::iterations(point, seconds, samples).filter(|_| needs_pass) else {
            return Ok(());
        };
        let batches = all.div_ceil(batch.max(FEWEST_IN_BATCH));
        // A batch's first iteration is not recorded.
        (Purpose::Tail, all.div_ceil(batches) + 1, batches as usize)
    };
    let warm_up = point.pace.warm_up.min(count.div_ceil(8));
    let taken = point.pass(visit, Pass { warm_up, count, samples, purpose, time_limit })?;
    if is_profiled {
        point.evidence.profiled += taken.job.iter().map(|sample| sample.tally).sum();
    }
    Ok(())
}
