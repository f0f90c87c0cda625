//! Runs a point for a set time, and ends an interval every so often.
//!
//! Every rank takes the same decisions, by the clock that all have agreed on.

use itertools::Itertools;

use super::measurement::Measurement;
use super::sample::Sample;
use super::visit::{Resources, Visit};
use crate::Result;
use crate::pattern::{Lapse, Period, RankFigure};
use crate::transport::clock;

/// A batch is this part of an interval, and no longer than the second: barriers then cost nothing,
/// and a tenfold slowdown still ends its interval in time.
const BATCHES_IN_INTERVAL: f64 = 20.0;
const LONGEST_BATCH: f64 = 0.1;
const MOST_SAMPLES_IN_PASS: usize = 1024;
const ROUNDS: f64 = 12.0;
/// The share of the time that may go to checks with seeded content.
const CHECKING: f64 = 0.002;

struct Run {
    period: Period,
    batch_seconds: f64,
    /// On the step's clock: when the point began, and when its last interval ended.
    start: f64,
    last_end: f64,
    /// What the last check with seeded content took, and when the next may come.
    check_seconds: f64,
    next_check: f64,
    /// In this interval: time that this rank has spent on the record, or may have on a check.
    excused_seconds: f64,
    round: u64,
}

/// Messages or iterations, and their seconds.
#[derive(Default)]
struct Sum(f64, f64);

impl Sum {
    fn add(&mut self, count: u64, seconds_each: f64) {
        *self = Self(self.0 + count as f64, self.1 + count as f64 * seconds_each);
    }

    fn rate(&self) -> Option<f64> {
        (self.0 > 0.0).then(|| self.0 / self.1)
    }
}

pub(super) fn run(
    resources: &mut Resources,
    point: &mut Measurement,
    period: Period,
) -> Result<()> {
    let before = resources.clock;
    point.verify_first(resources)?;
    let check_seconds = resources.clock - before;
    point.choose_window(resources)?;
    let batch_seconds = LONGEST_BATCH.min(period.interval / BATCHES_IN_INTERVAL);
    point.visit(resources, point.timed_shape(), |point, visit| {
        point.choose_batch(visit)?;
        point.resize_batch(visit, batch_seconds);
        Ok(())
    })?;
    point.start_series();
    let (start, next_check) = (resources.clock, resources.clock + check_seconds / CHECKING);
    let mut run = Run {
        period,
        batch_seconds,
        start,
        last_end: start,
        check_seconds,
        next_check,
        excused_seconds: 4.0 * check_seconds,
        round: 0,
    };
    while point
        .visit(resources, point.timed_shape(), |point, visit| run.until_check(point, visit))?
    {
        let before = resources.clock;
        point.verify_briefly(resources, run.batch_seconds / 100.0)?;
        run.excused_seconds += 4.0 * run.check_seconds;
        // Going back to the samples takes about as long again.
        run.check_seconds = 2.0 * (resources.clock - before);
        run.next_check = resources.clock + run.check_seconds / CHECKING;
    }
    point.verify_last(resources)?;
    point.publish(None)
}

impl Run {
    fn next_end(&self) -> Option<f64> {
        Some(
            self.start
                + self
                    .period
                    .end_of_interval(self.last_end - self.start, 2.0 * self.batch_seconds)?,
        )
    }

    /// Says whether the point goes on after the check.
    fn until_check(&mut self, point: &mut Measurement, visit: &mut Visit) -> Result<bool> {
        // A library may connect with a link's first message.
        point.pace.warm_up = u64::from(point.pace.iteration_seconds < self.batch_seconds);
        while let Some(end) = self.next_end() {
            self.interval(point, visit, end)?;
            if self.last_end >= self.next_check {
                return Ok(self.next_end().is_some());
            }
        }
        Ok(false)
    }

    fn interval(&mut self, point: &mut Measurement, visit: &mut Visit, end: f64) -> Result<()> {
        let (mut job, mut own, before) =
            (Sum::default(), Sum::default(), point.evidence.timed_seconds);
        let (control, end) = (point.scope.group.control, end - self.batch_seconds / 2.0);
        while visit.resources.clock < end || job.rate().is_none() {
            let left = end - visit.resources.clock;
            let samples = point.sample(visit, MOST_SAMPLES_IN_PASS, left)?;
            samples.job.iter().for_each(|it| job.add(it.tally.sent, it.headline));
            samples
                .own
                .iter()
                .for_each(|it| it.time.iter().for_each(|&time| own.add(it.messages, time)));
            point.own.extend(&samples.own);
            self.add_to_rounds(point, &samples.job, visit.resources.clock);
            point.keep_batch_near(visit, self.batch_seconds, samples);
            point.pace.warm_up = 0;
        }
        let began = control.now();
        let (rank, peer) = (control.rank, point.role.peers.iter().copied().exactly_one().ok());
        let figure = own.rate().map(|rate| RankFigure {
            rank,
            peer,
            class: rank,
            rate,
            tail: point.extremes(),
            is_sound: false,
        });
        let lapse = Lapse {
            seconds: visit.resources.clock - self.last_end,
            timed_seconds: point.evidence.timed_seconds - before,
            excused_seconds: self.excused_seconds,
            rate: job.rate().expect("it has a sample"),
            ranks: control.gather(&figure).into_iter().flatten().collect(),
        };
        point.end_interval(lapse, None)?;
        (self.last_end, self.excused_seconds) =
            (visit.resources.clock, clock::seconds(control.now() - began));
        Ok(())
    }

    /// Rounds are equal parts of the time. The last of `samples` ended at about `now`.
    fn add_to_rounds(&mut self, point: &mut Measurement, samples: &[Sample], now: f64) {
        let mut start = now - self.start - samples.iter().map(|it| it.span).sum::<f64>();
        let round_of = |sample: &&Sample| {
            start += sample.span;
            ((start - sample.span) / self.period.seconds * ROUNDS).min(ROUNDS - 1.0) as u64
        };
        for (round, samples) in &samples.iter().chunk_by(round_of) {
            if round > self.round {
                point.evidence.rounds.end_round();
                self.round = round;
            }
            point.evidence.add_to_round(&samples.copied().collect_vec());
        }
    }
}
