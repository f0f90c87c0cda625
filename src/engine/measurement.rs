//! One point over all its visits: what was chosen for it, and its samples so far.

use std::time::Duration;

use serde_json::json;

use super::admission::Admission;
use super::findings::{Findings, RankReport, Role};
use super::outcome::Evidence;
use super::pace::Pace;
use super::pass::{Pass, Purpose};
use super::sample::{Own, Samples};
use super::scope::Scope;
use super::step::{Shape, Spec};
use super::timeline::Timeline;
use super::visit::{Resources, Visit};
use crate::host::cpus::Usage;
use crate::host::ports::Counts;
use crate::pattern::{Headline, Lapse, Part, Summary};
use crate::record::Extremes;
use crate::report::series;
use crate::stats::Series;
use crate::transport::clock;
use crate::world::Partner;
use crate::{Error, Result};

/// How many samples a rank keeps in all: the memory of a run, however long.
const KEPT_SAMPLES: usize = 1 << 18;
/// An iteration that lasts this many readings of the clock is timed singly within its sample.
const READINGS_PER_ITERATION: f64 = 200.0;

pub(super) struct Measurement<'a> {
    pub scope: Scope<'a>,
    pub spec: &'a Spec,
    pub admission: &'a Admission,
    /// From the driver's current request.
    pub partner: Option<Partner>,
    pub timeout: Option<Duration>,
    pub pace: Pace,
    pub crosses_hosts: bool,
    /// The seconds that the point may take, and that its visits have taken.
    pub allowance: f64,
    pub spent: f64,
    /// The iterations that have been timed singly, as all ranks count them.
    pub timed_singly: u64,
    pub evidence: Evidence,
    pub own: OwnSamples,
    pub role: Role,
    /// This rank's since it last reported.
    findings: Findings,
    usage: Usage,
    /// Where rank 0 has the point in the record.
    pub position: Option<usize>,
    /// In a timed run: rank 0's series, and the counters of each host's first rank.
    timeline: Option<Timeline>,
    ports: Option<Counts>,
}

/// The samples of one rank, or of one link.
#[derive(Clone)]
pub(super) struct OwnSamples {
    pub times: Series,
    messages: u64,
    pub seconds: f64,
}

impl OwnSamples {
    pub fn new(capacity: usize) -> Self {
        Self { times: Series::new(capacity), messages: 0, seconds: 0.0 }
    }

    pub fn extend(&mut self, samples: &[Own]) {
        for own in samples {
            self.times.extend(own.time);
            (self.messages, self.seconds) =
                (self.messages + own.messages, self.seconds + own.seconds);
        }
    }

    /// All messages over all seconds, where time was kept.
    pub fn sustained(&self) -> Option<f64> {
        (self.times.count() > 0).then(|| self.messages as f64 / self.seconds)
    }
}

impl<'a> Measurement<'a> {
    pub fn new(scope: Scope<'a>, spec: &'a Spec, admission: &'a Admission) -> Self {
        let capacity = (KEPT_SAMPLES / scope.step.points.len()).min(4096);
        let is_weighed = spec.variant.load.is_some() && scope.job.journal.is_some();
        Self {
            scope,
            spec,
            admission,
            partner: None,
            timeout: None,
            pace: Pace::default(),
            crosses_hosts: false,
            allowance: scope.step.sampling.max_time.map_or(f64::INFINITY, |it| it.as_secs_f64()),
            spent: 0.0,
            timed_singly: 0,
            evidence: Evidence::new(capacity, is_weighed.then(Default::default)),
            own: OwnSamples::new(capacity),
            role: Role::default(),
            findings: Findings::default(),
            usage: Usage::default(),
            position: None,
            timeline: None,
            ports: None,
        }
    }

    /// Forgets the samples and the choices, and keeps the point's place in the record.
    pub fn start_again(&mut self) {
        let before = std::mem::replace(self, Self::new(self.scope, self.spec, self.admission));
        (self.evidence.total, self.position) = (before.evidence.total, before.position);
    }

    pub fn time_left(&self) -> f64 {
        self.allowance - self.spent
    }

    pub fn has_time(&self) -> bool {
        self.time_left() > 0.0
    }

    /// Whether this rank sits out a pairing in which each pair goes at its own pace.
    pub fn has_no_partner(&self) -> bool {
        self.spec.is_pairwise() && self.partner.is_none()
    }

    pub fn timed_shape(&self) -> Shape {
        let (size, checking) = (self.spec.size as usize, self.scope.step.verifies_all);
        let (window, assigned, timeout) = (self.pace.window, self.partner, self.timeout);
        Shape {
            size,
            window,
            checking,
            assigned,
            timeout,
            adapter: None,
            recurs: self.spec.variant.driver.is_none(),
        }
    }

    /// Connects the point, lets `work` run passes on it, and checks the counts.
    pub fn visit<T>(
        &mut self,
        resources: &mut Resources,
        shape: Shape,
        work: impl FnOnce(&mut Self, &mut Visit) -> Result<T>,
    ) -> Result<T> {
        let mut visit = Visit::open(self.scope, resources, self.spec, self.admission, shape)?;
        visit.iteration_seconds = self.pace.iteration_seconds;
        let result = work(self, &mut visit).and_then(|result| visit.close().map(|()| result));
        result.map_err(|error| self.failure(error))
    }

    /// The error with this point's name. Unless only a link has failed, the point is not verified.
    pub fn failure(&self, error: Error) -> Error {
        let is_spoiled = !matches!(error, Error::Link(_));
        if let Some((journal, position)) =
            self.scope.job.journal.as_ref().zip(self.position).filter(|_| is_spoiled)
        {
            journal.amend(|record| record.results[position].verified = false);
        }
        error.at(self.scope.step.outcome(self.spec).label())
    }

    pub fn pass(&mut self, visit: &mut Visit, pass: Pass) -> Result<Samples> {
        let before = visit.resources.clock;
        let (samples, findings) = visit.pass(pass)?;
        self.spent += samples.clock - before;
        if matches!(pass.purpose, Purpose::Tail | Purpose::TimedWithTail) {
            // A batch's first iteration may not be recorded.
            self.timed_singly += samples.job.len() as u64 * (pass.count.max(2) - 1);
        }
        self.evidence.total += samples.total;
        self.findings.merge(findings);
        Ok(samples)
    }

    /// Whether the samples can give the tail, at no cost to them.
    pub fn samples_give_tail(&self) -> bool {
        let (variant, pace) = (&self.spec.variant, &self.pace);
        let is_long = pace.iteration_seconds >= READINGS_PER_ITERATION * pace.clock_seconds;
        // The impact on a tail is worth a few times that are off, since a loaded one is too slow for
        // a pass of its own.
        let has_enough = pace.batch >= 4 || variant.load.is_some();
        let can_hide_clock = is_long && pace.clock_seconds > 0.0 && has_enough;
        self.spec.can_have_tail() && (variant.is_self_timed || can_hide_clock)
    }

    /// A timed run must see every stall of a latency, with no pass of its own for that.
    fn purpose(&self) -> Purpose {
        let Pace { clock_seconds, iteration_seconds, .. } = self.pace;
        let chunk =
            (2.0 * READINGS_PER_ITERATION * clock_seconds / iteration_seconds).ceil() as u64;
        match self.scope.step.period.is_some() && self.spec.can_have_tail() {
            true if chunk > 1 && !self.spec.variant.is_self_timed => Purpose::TimedInChunks(chunk),
            true => Purpose::TimedWithTail,
            false if self.samples_give_tail() => Purpose::TimedWithTail,
            false => Purpose::Timed,
        }
    }

    /// Takes timed samples after a warm-up, and counts them for the group. They are not yet in the
    /// headline, nor in the rank's own figures.
    pub fn sample(
        &mut self,
        visit: &mut Visit,
        samples: usize,
        time_limit: f64,
    ) -> Result<Samples> {
        let Pace { warm_up, batch: count, iteration_seconds, .. } = self.pace;
        visit.iteration_seconds = iteration_seconds;
        visit.workers.set_quotas(&self.pace.balance.quotas);
        let purpose = self.purpose();
        let samples = self.pass(visit, Pass { warm_up, count, samples, purpose, time_limit })?;
        let (window, evidence) = (self.used_window(), &mut self.evidence);
        evidence.has_rivals = visit.has_rivals && self.spec.variant.driver.is_none();
        evidence.count(&samples.job);
        if self.spec.variant.headline == Headline::SlowestRank {
            evidence.means.extend(samples.job.iter().map(|sample| sample.mean));
        }
        if visit.workers.role.name != Part::IDLE || self.role.name.is_empty() {
            self.role = visit.workers.role.clone();
            evidence.resolved.extend(visit.resolved.clone());
            evidence.resolved.insert("batch".into(), json!(count));
            evidence.resolved.extend(window.map(|window| ("window".into(), json!(window))));
        }
        Ok(samples)
    }

    pub fn is_rate(&self) -> bool {
        self.spec.variant.headline == Headline::Rate
    }

    /// Of a rate, the most messages that a link has in flight: a batch may be shorter than the window.
    pub fn used_window(&self) -> Option<usize> {
        let most = self.spec.messages.map_or(usize::MAX, |count| count as usize);
        self.is_rate().then_some(self.pace.window.min(most))
    }

    /// This rank's slowest operations since the point was last published.
    pub fn extremes(&self) -> Option<Extremes> {
        let (Findings { tail, longest, .. }, legs) = (&self.findings, self.spec.variant.legs());
        let longest = clock::seconds(*longest) / legs as f64;
        tail.extremes(legs).map(|it| Extremes { max: it.max.max(longest), ..it })
    }

    pub fn start_series(&mut self) {
        let Scope { group, job, step, .. } = self.scope;
        self.ports = group.world.is_first_on_host(group.world.rank).then(Counts::read);
        self.timeline =
            job.journal.as_ref().map(|_| Timeline::new(group.ranks.clone(), step.points.len()));
    }

    /// Adds rank 0's `lapse` to the series, with what every host's ports have counted, and publishes.
    pub fn end_interval(&mut self, lapse: Lapse, found: Option<&Summary>) -> Result<()> {
        let (control, mut point) = (self.scope.group.control, self.scope.step.outcome(self.spec));
        let rises = self.ports.as_mut().map(|counts| {
            let before = std::mem::replace(counts, Counts::read());
            counts.since(&before, &control.host)
        });
        let counters = control.gather(&rises.unwrap_or_default()).concat();
        let bytes =
            if found.is_some() { self.spec.size as f64 } else { self.evidence.bytes_per_message() };
        let is_rate = self.is_rate();
        if let Some(timeline) = &mut self.timeline {
            (point.messages_per_second, point.bytes_per_second) = (Some(1.0), Some(bytes));
            let interval = timeline.add(
                lapse,
                is_rate.then_some(bytes),
                counters,
                std::time::SystemTime::now(),
            );
            if interval.offset == 0.0 {
                rankbench_common::say(&crate::report::text::printable(&point.label()));
            }
            rankbench_common::say(&series::line(&point, interval));
        }
        self.publish(found)
    }

    /// Puts the point into rank 0's record as it stands, with what its driver has `found`.
    pub fn publish(&mut self, found: Option<&Summary>) -> Result<()> {
        let (scope, findings) = (self.scope, std::mem::take(&mut self.findings));
        self.usage.add(findings.usage);
        let reports = scope.group.control.gather(&RankReport {
            role: self.role.clone(),
            messages: self.own.messages,
            time: self.own.times.summary(),
            sustained: self.own.sustained().filter(|_| self.is_rate()),
            usage: self.usage,
            findings,
        });
        scope.record(|record| {
            let mut outcome =
                self.evidence.outcome(scope, self.spec, self.admission, reports, found);
            self.timeline.iter().for_each(|timeline| timeline.fill(&mut outcome));
            // Under load a sound part is slow too.
            let suspects = found.filter(|_| !outcome.is_loaded()).map(|found| &found.suspects);
            match self.position {
                Some(position) => record.results[position] = outcome,
                None => {
                    self.position = Some(record.results.len());
                    record.results.push(outcome);
                }
            }
            suspects.iter().for_each(|suspects| record.blame(self.position, suspects));
            Ok(())
        })
    }
}
