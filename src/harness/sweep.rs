//! Visits a step's points in rounds, until the time is up or each is precise.
//!
//! Every rank takes the same decisions, from figures that all have agreed on.

use itertools::Itertools;

use super::Bench;
use super::crew::{Pass, Purpose};
use super::session::Session;
use super::track::Track;
use crate::Result;
use crate::pattern::Detail;
use crate::stats::{MIN_ROUNDS, MIN_TAIL_OPERATIONS};

const MOST_ROUNDS: usize = 64;
/// Visits grow after this many, since so many mean that the point is noisy.
const EVEN_ROUNDS: usize = 12;
/// Samples are reported at least this often, in seconds and in number.
const LONGEST_PASS: f64 = 0.25;
const MOST_SAMPLES_IN_PASS: u64 = 512;
/// The default budget stretches by up to this for a point, if that buys it a 99th percentile.
const TAIL_STRETCH: f64 = 0.05;
/// A guess at evicting the caches, so that the budget is not overrun by orders of magnitude.
const EVICTION: f64 = 5e-3;

/// The time that the points share.
#[derive(Clone, Copy)]
struct Budget {
    /// On the step's clock.
    end: f64,
    /// The seconds of each point, if all take the same.
    share: f64,
}

pub(super) fn run(bench: &Bench, tracks: &mut [&mut Track], seconds: f64) -> Result<()> {
    let points = tracks.len();
    let budget = Budget { end: bench.clock.get() + seconds, share: seconds / points as f64 };
    for round in 0..MOST_ROUNDS {
        let is_any_open = tracks.iter().any(|track| is_open(track));
        let mut visits = 0;
        for (index, track) in tracks.iter_mut().enumerate() {
            if !wants_visit(track, budget, is_any_open) {
                continue;
            }
            let progress = || {
                bench.progress(|| format!("round {}, point {} of {points}", round + 1, index + 1))
            };
            progress();
            if round == 0 {
                track.verify_first()?;
                track.choose_window()?;
            } else {
                track.verify_briefly(visit_seconds(track, budget) / 32.0)?;
            }
            track.visit(track.timed_visit(), |track, session| {
                visit(track, session, budget, progress)
            })?;
            visits += 1;
        }
        if visits == 0 {
            break;
        }
    }
    tracks.iter_mut().try_for_each(|track| {
        if track.has_time() { track.verify_last() } else { track.verify_briefly(0.0) }?;
        track.publish(track.rounds.summary(), |_| ())
    })
}

fn sample_seconds(track: &Track) -> f64 {
    track.pace.step_seconds * track.pace.batch as f64 + eviction(track)
}

fn eviction(track: &Track) -> f64 {
    if track.bench.step.flush_cache { EVICTION } else { 0.0 }
}

/// How much longer a limit needs the point to be timed.
fn unwatched(track: &Track) -> f64 {
    let watched = track.timed_seconds + track.rounds.samples() as f64 * eviction(track);
    track.bench.step.watch(track.spec) - watched
}

fn has_room_for_visit(track: &Track) -> bool {
    track.time_left() > sample_seconds(track)
}

/// Whether more samples would be of use, and can be had.
fn is_open(track: &Track) -> bool {
    track.spec.reps.is_none() && has_room_for_visit(track) && !track.is_precise()
}

fn wants_visit(track: &Track, budget: Budget, is_any_open: bool) -> bool {
    if let Some(reps) = track.spec.reps {
        return track.rounds.samples() < reps;
    }
    let is_owed = track.rounds.medians().len() < MIN_ROUNDS || unwatched(track) > 0.0;
    let has_own_time = track.bench.step.sampling.max_time.is_some();
    // The budget goes to the imprecise points; once there are none, to all, to watch for stalls.
    let is_wanted = match track.bench.clock.get() < budget.end {
        true => !is_any_open || is_open(track) || track.spent() < budget.share / 2.0,
        false => has_own_time && is_open(track),
    };
    track.rounds.samples() == 0 || (has_room_for_visit(track) && (is_owed || is_wanted))
}

/// How long the next visit's samples should take.
fn visit_seconds(track: &Track, budget: Budget) -> f64 {
    /// What a visit spends on connecting, checking and warming up, at a guess.
    const OVERHEAD: f64 = 2e-3;
    let rounds = track.rounds.medians().len();
    let share = budget.share.max(track.bench.step.watch(track.spec)).min(track.allowance);
    let seconds = (share / (MIN_ROUNDS + 2) as f64 - OVERHEAD).max(share / 24.0);
    // Visits of one length could fall in step with something periodic, and never time it.
    let jitter = 0.75 + 0.5 * (rounds as f64 * 0.618).fract();
    (seconds * jitter * 1.3f64.powi(rounds.saturating_sub(EVEN_ROUNDS) as i32))
        .min(track.time_left())
}

fn visit(
    track: &mut Track,
    session: &mut Session,
    budget: Budget,
    progress: impl Fn(),
) -> Result<()> {
    let (rounds, before) = (track.rounds.medians().len(), track.rounds.samples());
    let seconds = visit_seconds(track, budget);
    let (mut wanted, mut deadline) = (None, f64::INFINITY);
    loop {
        if track.pace.batch == 0 {
            track.choose_batch(session)?;
        }
        let samples = *wanted.get_or_insert_with(|| match track.spec.reps {
            Some(reps) => (reps - before).div_ceil((MIN_ROUNDS - rounds) as u64),
            None => ((seconds / sample_seconds(track)) as u64).max(1),
        });
        if track.spec.reps.is_none() && deadline.is_infinite() {
            allow_for_rounds(track);
            // Stalls may stretch a visit, since they must be timed like anything else.
            deadline = track.spent() + 4.0 * seconds.max(sample_seconds(track)) + LONGEST_PASS;
        }
        let left = deadline.min(track.allowance) - track.spent();
        let taken = track.rounds.samples() - before;
        let in_time =
            ((LONGEST_PASS / sample_seconds(track)) as u64).clamp(1, MOST_SAMPLES_IN_PASS);
        take_samples(track, session, (samples - taken).min(in_time) as usize, left, taken == 0)?;
        let taken = track.rounds.samples() - before;
        let is_late = track.spec.reps.is_none() && track.spent() >= deadline.min(track.allowance);
        let is_over = taken == samples || (is_late && track.rounds.samples() > 0);
        if is_over && !is_late && track.pace.batch > 0 {
            take_details(track, session, seconds, samples, left)?;
        }
        if taken > 0 {
            track.publish(track.rounds.summary(), |_| ())?;
        }
        progress();
        if is_over {
            track.rounds.end_round();
            return Ok(());
        }
    }
}

/// Without `--max-time`, a point may take what its rounds need at the speed that it had at first.
fn allow_for_rounds(track: &mut Track) {
    const SPARE: f64 = 2.0;
    if track.allowance.is_infinite() {
        let rounds = 2.0 * MIN_ROUNDS as f64 * track.spent();
        track.allowance = SPARE + 4.0 * track.bench.step.watch(track.spec) + rounds;
    }
}

fn take_samples(
    track: &mut Track,
    session: &mut Session,
    count: usize,
    seconds: f64,
    is_due: bool,
) -> Result<()> {
    // A pass that is late ends after any batch, so one that owes a sample starts with it.
    let warm_up = track.pace.warm_up;
    if is_due && seconds <= warm_up as f64 * track.pace.step_seconds {
        track.pace.warm_up = 0;
    }
    let time_limit = if track.spec.reps.is_some() { f64::INFINITY } else { seconds };
    let samples = track.sample(session, count, time_limit)?;
    track.pace.warm_up = warm_up;
    track.rounds.extend(samples.job.iter().map(|sample| sample.headline));
    track.own.extend(&samples.own);
    let spans = samples.job.iter().map(|sample| sample.span).collect_vec();
    track.follow(session, &spans, samples.flow_spans);
    Ok(())
}

/// Times single steps or their phases, in batches that are no longer than samples, so that this
/// too can end in time.
fn take_details(
    track: &mut Track,
    session: &mut Session,
    seconds: f64,
    samples: u64,
    time_limit: f64,
) -> Result<()> {
    const FEWEST_IN_BATCH: u64 = 16;
    let Some(detail) = track.spec.variant.detail else { return Ok(()) };
    let (batch, purpose) = (track.pace.batch, Purpose::Detail(detail));
    let (count, samples) = match detail {
        Detail::Phases => (batch.min(64 * track.pace.window as u64), 1),
        Detail::Tail => {
            let Some(steps) = tail_steps(track, seconds, samples) else { return Ok(()) };
            let batches = steps.div_ceil(batch.max(FEWEST_IN_BATCH));
            // A batch's first step is not recorded.
            (steps.div_ceil(batches) + 1, batches as usize)
        }
    };
    let warm_up = track.pace.warm_up.min(count.div_ceil(8));
    session
        .pass(Pass { warm_up, count, samples, purpose, time_limit }, &mut track.findings)
        .map(drop)
}

/// How many steps to time singly in this visit; none if they would be too few for a tail.
fn tail_steps(track: &Track, seconds: f64, samples: u64) -> Option<u64> {
    let (spec, sampling, step) = (track.spec, track.bench.step.sampling, track.pace.step_seconds);
    let (most, rounds) = (4 * MIN_TAIL_OPERATIONS, MIN_ROUNDS as u64);
    if let (Some(messages), Some(reps)) = (spec.messages, spec.reps) {
        let steps = messages.saturating_mul(samples);
        return (messages.saturating_mul(reps) >= MIN_TAIL_OPERATIONS).then_some(steps.min(most));
    }
    // With a limit on its time, a point may not get all its rounds.
    let visits = spec.reps.unwrap_or(rounds / 2).min(rounds / 2);
    let (needed, fitting) = (MIN_TAIL_OPERATIONS.div_ceil(visits), (seconds / 2.0 / step) as u64);
    let stretch = sampling.max_time.map_or(TAIL_STRETCH, |time| time.as_secs_f64() / 2.0);
    let is_affordable = MIN_TAIL_OPERATIONS as f64 * step <= stretch;
    let is_early = (track.rounds.medians().len() as u64) <= visits;
    is_affordable.then_some(fitting.clamp(if is_early { needed } else { 1 }, most))
}
