//! Visits a step's points in rounds, until each is precise or the time is up.
//!
//! Every rank takes the same decisions, from figures that all have agreed on.

use super::crew::{Pass, Purpose};
use super::session::Session;
use super::track::Track;
use super::{Bench, Sampling};
use crate::Result;
use crate::pattern::Detail;
use crate::stats::{MIN_SAMPLES, MIN_TAIL_OPERATIONS, Series};

/// The rounds that a point gets if there is time, and those that the default budget stretches to.
const ROUNDS: usize = 5;
const FEWEST_ROUNDS: usize = 3;
const MOST_ROUNDS: usize = 32;
/// The longest of a point's first visits. Later ones double, since they mean that it is noisy.
const FIRST_VISIT: f64 = 0.01;
/// Samples are reported at least this often, in seconds and in number.
const LONGEST_PASS: f64 = 0.25;
const MOST_SAMPLES_IN_PASS: u64 = 256;
/// The default budget stretches by up to this for a point, if that buys it a 99th percentile.
const TAIL_STRETCH: f64 = 0.05;

pub(super) fn run(bench: &Bench, mut tracks: Vec<&mut Track>) -> Result<()> {
    let (points, Sampling { budget, max_time, .. }) = (tracks.len(), bench.step.sampling);
    let share = max_time.map_or(budget / points as f64, |time| time.as_secs_f64());
    for round in 0..MOST_ROUNDS {
        for (index, track) in tracks.iter_mut().enumerate() {
            if !wants_visit(track, share) {
                continue;
            }
            let progress = || {
                bench.progress(|| format!("round {}, point {} of {points}", round + 1, index + 1))
            };
            progress();
            if round == 0 {
                track.choose_window(None)?;
            }
            if round == 0 && track.spec.variant.has_data {
                track.verify(track.timed_visit(None))?;
            }
            track.visit(track.timed_visit(None), |track, session| {
                visit(track, session, share, progress)
            })?;
        }
    }
    Ok(())
}

fn wants_visit(track: &Track, share: f64) -> bool {
    let (samples, rounds) = (track.headlines.count(), track.round_medians.len());
    let is_open = || rounds < ROUNDS || !track.is_precise();
    match (track.spec.reps, track.bench.step.sampling.max_time) {
        (Some(reps), _) => samples < reps,
        (None, Some(_)) => {
            samples == 0 || (track.spent + 2.0 * sample_seconds(track) <= share && is_open())
        }
        (None, None) if samples < MIN_SAMPLES || rounds < FEWEST_ROUNDS => true,
        // What quick points leave of the budget goes to the others.
        (None, None) => {
            (track.bench.clock.get() < track.bench.step.sampling.budget
                || (rounds < ROUNDS && track.spent < share))
                && is_open()
        }
    }
}

fn sample_seconds(track: &Track) -> f64 {
    /// A guess at evicting the caches, so that the budget is not overrun by orders of magnitude.
    const EVICTION: f64 = 5e-3;
    track.step_seconds * track.batch as f64
        + if track.bench.step.flush_cache { EVICTION } else { 0.0 }
}

fn visit(track: &mut Track, session: &mut Session, share: f64, progress: impl Fn()) -> Result<()> {
    if track.batch == 0 {
        track.choose_batch(session)?;
        track.step_seconds = session.step_seconds;
    }
    let rounds = track.round_medians.len();
    let seconds = (share / (2 * ROUNDS) as f64)
        .min(FIRST_VISIT * 2f64.powi((rounds + 1).saturating_sub(ROUNDS) as i32));
    let fitting = (seconds / sample_seconds(track)) as u64;
    let samples = match (track.spec.reps, track.bench.step.sampling.max_time) {
        (Some(reps), _) => (reps - track.headlines.count()).div_ceil((ROUNDS - rounds) as u64),
        (None, Some(_)) => {
            fitting.max(if 4.0 * sample_seconds(track) < share / ROUNDS as f64 { 2 } else { 1 })
        }
        (None, None) => fitting.max(MIN_SAMPLES / FEWEST_ROUNDS as u64),
    };
    let mut round = Series::new(1024);
    while round.count() < samples {
        let in_time =
            ((LONGEST_PASS / sample_seconds(track)) as u64).clamp(1, MOST_SAMPLES_IN_PASS);
        let taken = track.sample(session, (samples - round.count()).min(in_time) as usize)?;
        for series in [&mut track.headlines, &mut round] {
            series.extend(taken.iter().map(|sample| sample.headline));
        }
        track.round_medians.truncate(rounds);
        track.round_medians.extend(round.summary().map(|time| time.median));
        let detail = track.spec.variant.detail.filter(|_| round.count() == samples);
        if let Some((detail, count)) =
            detail.and_then(|it| Some((it, detail_steps(track, it, seconds, samples)?)))
        {
            let warm_up = track.warm_up.min(count.div_ceil(8));
            session.pass(
                Pass { warm_up, count, samples: 1, purpose: Purpose::Detail(detail) },
                &mut track.findings,
            )?;
        }
        track.absorb(session);
        track.publish(|_| ())?;
        progress();
    }
    Ok(())
}

/// How many steps to time singly in this visit; none if they would be too few for a tail.
fn detail_steps(track: &Track, detail: Detail, seconds: f64, samples: u64) -> Option<u64> {
    if detail == Detail::Phases {
        return Some(track.batch.min(64 * track.window as u64));
    }
    let (spec, sampling) = (track.spec, track.bench.step.sampling);
    let most = 4 * MIN_TAIL_OPERATIONS;
    if let (Some(messages), Some(reps)) = (spec.messages, spec.reps) {
        let steps = if reps < ROUNDS as u64 { messages } else { messages.saturating_mul(samples) };
        return (messages.saturating_mul(reps) >= MIN_TAIL_OPERATIONS).then_some(steps.min(most));
    }
    let visits = spec.reps.map_or(FEWEST_ROUNDS as u64, |reps| reps.min(FEWEST_ROUNDS as u64));
    let (needed, fitting) =
        (MIN_TAIL_OPERATIONS.div_ceil(visits), (seconds / 2.0 / track.step_seconds) as u64);
    let stretch = sampling.max_time.map_or(TAIL_STRETCH, |time| time.as_secs_f64() / 2.0);
    let is_affordable = MIN_TAIL_OPERATIONS as f64 * track.step_seconds <= stretch;
    let is_early = (track.round_medians.len() as u64) <= visits;
    is_affordable.then_some(fitting.clamp(if is_early { needed } else { 1 }, most))
}
