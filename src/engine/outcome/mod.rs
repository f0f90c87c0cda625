//! The one place that builds a measured point's outcome, at rank 0. Pure.

mod links;
mod ranks;

use serde_json::json;

use super::admission::Admission;
use super::duties::Duty;
use super::findings::{Findings, RankReport};
use super::group::Group;
use super::impact::Timings;
use super::sample::Sample;
use super::scope::Scope;
use super::step::Spec;
use crate::host::counters::Reading;
use crate::pattern::{Summary, Totals};
use crate::record::{
    Counter, Figure, IDLE, LOAD, Measure, Outcome, Params, RankOutcome, Time, flag,
};
use crate::stats::{self, Rounds, Series};
use crate::transport::Tally;

/// What the group has found at a point so far.
pub(super) struct Evidence {
    pub rounds: Rounds,
    /// Where the headline is the slowest rank's time: each sample's mean over the ranks.
    pub means: Series,
    /// Of the timed samples.
    pub timed: Tally,
    pub timed_seconds: f64,
    /// A large job sends more in a week than a tally holds.
    pub timed_bytes: u128,
    pub profiled: Tally,
    /// Of all passes.
    pub total: Tally,
    pub resolved: Params,
    /// Whether the samples are of several senders whose work is balanced.
    pub has_rivals: bool,
    /// At rank 0, those of all ranks.
    findings: Findings,
    /// At rank 0, where load is to be weighed.
    pub timings: Option<Timings>,
}

impl Evidence {
    pub fn new(capacity: usize, timings: Option<Timings>) -> Self {
        let (timed, timed_seconds, profiled, total, resolved, has_rivals, findings) =
            Default::default();
        let (rounds, means) = (Rounds::new(capacity), Series::new(capacity));
        Self {
            rounds,
            means,
            timed,
            timed_seconds,
            timed_bytes: 0,
            timings,
            profiled,
            total,
            resolved,
            has_rivals,
            findings,
        }
    }

    pub fn count(&mut self, samples: &[Sample]) {
        self.timed += samples.iter().map(|sample| sample.tally).sum();
        self.timed_bytes += samples.iter().map(|it| u128::from(it.tally.sent_bytes)).sum::<u128>();
        self.timed_seconds += samples.iter().map(|sample| sample.span).sum::<f64>();
    }

    /// Adds a sweep's samples to its current round.
    pub fn add_to_round(&mut self, samples: &[Sample]) {
        self.rounds.extend(samples.iter().map(|sample| sample.headline));
        let round = self.rounds.medians().len();
        if let Some(timings) = &mut self.timings {
            samples
                .iter()
                .for_each(|it| timings.samples.add(round, it.headline, 1, it.tally.sent as f64));
        }
    }

    /// A driver's times take the place of samples and of rounds.
    fn take_times(&mut self, reports: &[RankReport], found: Option<&Summary>, legs: u64) {
        const MOST_ROUNDS: usize = 64;
        let Some(Timings { samples, operations }) = &mut self.timings else { return };
        for (seconds, count) in reports.iter().flat_map(|it| it.findings.tail.buckets(legs)) {
            operations.add(self.rounds.medians().len(), seconds, count, 1.0);
        }
        if let Some(found) = found {
            *samples = Default::default();
            let times = found.times.iter().enumerate();
            times.for_each(|(at, &time)| samples.add(at % MOST_ROUNDS, time, 1, 1.0));
        }
    }

    pub fn bytes_per_message(&self) -> f64 {
        self.timed_bytes as f64 / self.timed.sent as f64
    }

    /// The headline is that of the rounds, or else of what a driver has `found`.
    pub fn outcome(
        &mut self,
        scope: Scope,
        spec: &Spec,
        admission: &Admission,
        reports: Vec<RankReport>,
        found: Option<&Summary>,
    ) -> Outcome {
        let (variant, world, bytes) = (&spec.variant, &scope.group.world, self.bytes_per_message());
        let mut outcome = self.headline(scope, spec, found);
        let placed = [
            (flag::OVERSUBSCRIBED, admission.oversubscribed),
            (flag::SHARED_CORE, admission.shares_core),
        ];
        outcome.flags.extend(raised(placed));
        outcome.description.figures.clear();
        self.take_times(&reports, found, variant.legs());
        ranks::ranks(&mut outcome, reports, &world.hosts, bytes, &mut self.findings);
        if self.has_rivals {
            ranks::leave_out_idle_time(&mut outcome, bytes);
        }
        found.into_iter().for_each(|found| links::links(&mut outcome, found));
        outcome.tail = self.findings.tail.summary(variant.legs());
        outcome.histogram = self.findings.tail.histogram(variant.legs());
        outcome.counters = self.findings.readings.iter().map(|it| self.counter(it)).collect();

        let totals = Totals {
            outcome: &outcome,
            timed: self.timed,
            profiled: self.profiled,
            ranks: world.size(),
        };
        let own =
            variant.figures.iter().filter_map(|(figure, of)| Some((figure.clone(), of(&totals)?)));
        let mean = self.means.summary().map(|means| (Figure::RANK_MEAN, means.median));
        let figures =
            mean.into_iter().chain(own).chain(found.into_iter().flat_map(|it| it.figures.clone()));
        for (figure, value) in figures.filter(|(_, value)| value.is_finite()).collect::<Vec<_>>() {
            outcome.figures.insert(figure.key.to_string(), value);
            outcome.description.figures.push(figure);
        }
        self.timings.iter().for_each(|timings| scope.baselines.weigh(&mut outcome, timings));
        let Outcome { description, params, resolved, .. } = &mut outcome;
        description.sizes.retain(|name| params.contains_key(name) || resolved.contains_key(name));
        description.osu =
            variant.osu.iter().rfind(|osu| osu.0 <= world.size()).map(|osu| osu.1.clone());
        number_within_job(&mut outcome, scope.group);
        outcome
    }

    fn headline(&self, scope: Scope, spec: &Spec, found: Option<&Summary>) -> Outcome {
        let (time, samples) =
            found.map_or((self.rounds.summary(), self.rounds.samples()), |found| {
                let mut series = Series::new(found.times.len());
                series.extend(found.times.iter().copied());
                (series.summary(), series.count())
            });
        let mut resolved = self.resolved.clone();
        resolved.insert("untimed_messages".into(), json!(self.total.sent - self.timed.sent));
        let (is_rate, bytes) = (spec.variant.measure() == Measure::Rate, self.bytes_per_message());
        let sustained =
            (is_rate && time.is_some()).then(|| self.timed.sent as f64 / self.timed_seconds);
        // The spread of a driver's times is its result, not a doubt about it.
        let is_precise = match found {
            Some(_) => time.is_some_and(|time| time.ci95.is_some()),
            None => self.rounds.is_precise(scope.step.sampling.precision),
        };
        let stalls =
            |time: Time| stats::has_stalls(sustained.map_or(time.mean, f64::recip), time.median);
        let flags = [
            (flag::STALLS, time.is_some_and(stalls)),
            (flag::UNSTABLE, self.rounds.is_unstable()),
            (flag::IMPRECISE, !is_precise),
        ];
        Outcome {
            step: scope.index,
            resolved,
            time,
            messages_per_second: time.map(|time| 1.0 / time.median),
            bytes_per_second: time.map(|time| bytes / time.median),
            sustained_messages_per_second: sustained,
            sustained_bytes_per_second: sustained.map(|rate| rate * bytes),
            samples,
            timed_seconds: Some(self.timed_seconds),
            messages: self.timed.sent,
            verified: self.total.verified > 0,
            verified_messages: Some(self.total.verified),
            flags: raised(flags).collect(),
            round_medians: self.rounds.medians().to_vec(),
            ..scope.step.outcome(spec)
        }
    }

    fn counter(&self, reading: &Reading) -> Counter {
        let total = reading.total.as_ref().ok().copied();
        Counter {
            name: reading.name.clone(),
            unit: reading.unit.clone(),
            total,
            per_message: total.map(|total| total / self.timed.sent as f64),
            per_second: total.map(|total| total / self.timed_seconds),
            unavailable: reading.total.clone().err(),
        }
    }
}

fn raised<const N: usize>(flags: [(&'static str, bool); N]) -> impl Iterator<Item = String> {
    flags.into_iter().filter(|&(_, is_set)| is_set).map(|(word, _)| word.into())
}

/// Gives the group's ranks their numbers in the job, and lists the job's other ranks.
fn number_within_job(outcome: &mut Outcome, group: &Group) {
    let ranks =
        outcome.per_rank.iter_mut().flat_map(|it| it.peers.iter_mut().chain([&mut it.rank]));
    let ends = outcome.links.iter_mut().flat_map(|link| [&mut link.from, &mut link.to]);
    ranks
        .chain(ends)
        .chain(&mut outcome.slowest_rank)
        .for_each(|it| *it = group.control.job_rank(*it));
    for (rank, &duty) in group.duties.iter().enumerate().filter(|(_, duty)| **duty != Duty::Timed) {
        let role = if duty.makes_load() { LOAD } else { IDLE }.into();
        outcome.per_rank.push(RankOutcome { rank, role, ..RankOutcome::default() });
    }
    outcome.per_rank.sort_by_key(|it| it.rank);
}
