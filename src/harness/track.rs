//! One point over all its visits: what was chosen for it, and its samples so far.

use serde_json::json;

use super::calibrate::Pace;
use super::crew::{Pass, Purpose};
use super::plan::Plan;
use super::reduce::{self, Findings, RankReport, Role};
use super::sample::{Own, Samples};
use super::session::Session;
use super::{Bench, Spec};
use crate::Result;
use crate::host::cpus::Usage;
use crate::pattern::{Headline, Part, Totals, Visit};
use crate::record::{Outcome, Params, Time, figure, flag};
use crate::schedule::Partner;
use crate::stats::{self, Rounds, Series};
use crate::transport::Tally;
use crate::transport::mpi::Scope;

/// How many samples a rank keeps in all: the memory of a run, however long.
const KEPT_SAMPLES: usize = 1 << 18;

pub(super) struct Track<'a> {
    pub bench: &'a Bench<'a>,
    pub spec: &'a Spec,
    pub plan: &'a Plan,
    /// In the current pairing of a survey.
    pub partner: Option<Partner>,
    pub pace: Pace,
    pub crosses_hosts: bool,
    /// Whether the samples are of several senders whose work is balanced.
    has_rivals: bool,
    /// The seconds that the point may take, that its past visits took, and when this one began.
    pub allowance: f64,
    spent: f64,
    visit_start: Option<f64>,
    pub rounds: Rounds,
    means: Series,
    pub own: OwnSamples,
    /// Of the timed samples.
    pub timed: Tally,
    pub timed_seconds: f64,
    /// Of all passes.
    total: Tally,
    pub role: Role,
    resolved: Params,
    /// This rank's since it last reported, and at rank 0 those of all ranks.
    pub findings: Findings,
    merged: Findings,
    usage: Usage,
    /// Where rank 0 has the point in the record.
    pub position: Option<usize>,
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

impl<'a> Track<'a> {
    pub fn new(bench: &'a Bench<'a>, spec: &'a Spec, plan: &'a Plan) -> Self {
        let capacity = (KEPT_SAMPLES / bench.step.points.len()).min(4096);
        Self {
            bench,
            spec,
            plan,
            partner: None,
            pace: Pace::default(),
            crosses_hosts: false,
            has_rivals: false,
            allowance: bench.step.sampling.max_time.map_or(f64::INFINITY, |it| it.as_secs_f64()),
            spent: 0.0,
            visit_start: None,
            rounds: Rounds::new(capacity),
            means: Series::new(capacity),
            own: OwnSamples::new(capacity),
            timed: Tally::default(),
            timed_seconds: 0.0,
            total: Tally::default(),
            role: Role::default(),
            resolved: Params::new(),
            findings: Findings::default(),
            merged: Findings::default(),
            usage: Usage::default(),
            position: None,
        }
    }

    /// Forgets the samples and the choices, and keeps the point's place in the record.
    pub fn start_again(&mut self) {
        let (total, position) = (self.total, self.position);
        *self = Self { total, position, ..Self::new(self.bench, self.spec, self.plan) };
    }

    pub fn spent(&self) -> f64 {
        self.spent + self.visit_start.map_or(0.0, |start| self.bench.clock.get() - start)
    }

    pub fn time_left(&self) -> f64 {
        self.allowance - self.spent()
    }

    pub fn has_time(&self) -> bool {
        self.time_left() > 0.0
    }

    pub fn is_idle_in_survey(&self) -> bool {
        self.spec.is_pairwise() && self.partner.is_none()
    }

    pub fn timed_visit(&self) -> Visit {
        let (size, checking) = (self.spec.size as usize, self.bench.step.verifies_all);
        Visit { size, window: self.pace.window, checking, assigned: self.partner }
    }

    pub fn visit<T>(
        &mut self,
        visit: Visit,
        work: impl FnOnce(&mut Self, &mut Session) -> Result<T>,
    ) -> Result<T> {
        let bench = self.bench;
        self.visit_start = Some(bench.clock.get());
        let result = bench.visit(self.spec, self.plan, visit, |session| {
            session.step_seconds = self.pace.step_seconds;
            let result = work(self, session);
            self.total += std::mem::take(&mut session.total);
            result
        });
        (self.spent, self.visit_start) = (self.spent(), None);
        if let (Err(_), Some(journal), Some(position)) =
            (&result, &bench.site.journal, self.position)
        {
            journal.amend(|record| record.results[position].verified = false);
        }
        result
    }

    /// Takes timed samples after a warm-up, and counts them for the job. They are not yet in the
    /// headline, nor in the rank's own figures.
    pub fn sample(
        &mut self,
        session: &mut Session,
        samples: usize,
        time_limit: f64,
    ) -> Result<Samples> {
        let Pace { warm_up, batch: count, step_seconds, .. } = self.pace;
        session.step_seconds = step_seconds;
        self.has_rivals = session.has_rivals && self.spec.variant.survey.is_none();
        session.set_quotas(&self.pace.balance.quotas);
        let pass = Pass { warm_up, count, samples, purpose: Purpose::Timed, time_limit };
        let samples = session.pass(pass, &mut self.findings)?;
        for sample in &samples.job {
            self.timed += sample.tally;
            self.timed_seconds += sample.span;
            if self.spec.variant.headline == Headline::SlowestRank {
                self.means.push(sample.mean);
            }
        }
        self.total += std::mem::take(&mut session.total);
        if session.role.name != Part::IDLE || self.role.name.is_empty() {
            self.role = session.role.clone();
            self.resolved.extend(session.resolved.clone());
            self.resolved.insert("batch".into(), json!(count));
        }
        Ok(samples)
    }

    pub fn is_precise(&self) -> bool {
        self.rounds.is_precise(self.bench.step.sampling.precision)
    }

    pub fn is_rate(&self) -> bool {
        self.spec.variant.headline == Headline::Rate
    }

    /// The most messages that a link has in flight: a batch may be shorter than the window.
    pub fn used_window(&self) -> usize {
        self.pace.window.min(self.spec.messages.map_or(usize::MAX, |count| count as usize))
    }

    /// Puts the point into rank 0's record as it stands, with `time` as its headline. `finish` has
    /// the last word on it.
    pub fn publish(&mut self, time: Option<Time>, finish: impl FnOnce(&mut Outcome)) -> Result<()> {
        let (site, findings) = (self.bench.site, std::mem::take(&mut self.findings));
        self.usage.add(findings.usage);
        let report = RankReport {
            role: self.role.clone(),
            messages: self.own.messages,
            time: self.own.times.summary(),
            sustained: self.own.sustained().filter(|_| self.is_rate()),
            usage: self.usage,
            findings,
        };
        let reports = site.control.gather(Scope::Job, &report);
        site.record(|record| {
            let (mut outcome, bytes) = (self.outcome(time), self.bytes_per_message());
            reduce::ranks(&mut outcome, reports, &site.world.hosts, bytes, &mut self.merged);
            if self.has_rivals {
                reduce::leave_out_idle_time(&mut outcome, bytes);
            }
            self.merged.describe(&mut outcome, self.spec.variant.legs(), self.timed_seconds);
            if let Some(annotate) = &self.spec.variant.annotate {
                annotate(&mut outcome, &Totals { timed: self.timed, ranks: site.world.size() });
            }
            finish(&mut outcome);
            match self.position {
                Some(position) => record.results[position] = outcome,
                None => {
                    self.position = Some(record.results.len());
                    record.results.push(outcome);
                }
            }
            Ok(())
        })
    }

    pub fn bytes_per_message(&self) -> f64 {
        self.timed.sent_bytes as f64 / self.timed.sent as f64
    }

    fn outcome(&self, time: Option<Time>) -> Outcome {
        let mut resolved = self.resolved.clone();
        resolved.insert("untimed_messages".into(), json!(self.total.sent - self.timed.sent));
        if self.is_rate() {
            resolved.insert("window".into(), json!(self.used_window()));
        }
        let sustained = self.is_rate().then(|| self.timed.sent as f64 / self.timed_seconds);
        // The spread of a survey is its result, not a doubt about it.
        let is_survey = self.spec.variant.survey.is_some();
        let is_imprecise =
            if is_survey { time.is_none_or(|it| it.ci95.is_none()) } else { !self.is_precise() };
        let stalls =
            |time: Time| stats::has_stalls(sustained.map_or(time.mean, f64::recip), time.median);
        let flags = [
            (flag::STALLS, !is_survey && time.is_some_and(stalls)),
            (flag::UNSTABLE, self.rounds.is_unstable()),
            (flag::IMPRECISE, is_imprecise),
            (flag::OVERSUBSCRIBED, self.plan.oversubscribed),
            (flag::SHARED_CORE, self.plan.shares_core),
        ];
        Outcome {
            step: self.bench.index,
            resolved,
            time,
            messages_per_second: time.map(|time| 1.0 / time.median),
            bytes_per_second: time.map(|time| self.bytes_per_message() / time.median),
            sustained_messages_per_second: sustained,
            sustained_bytes_per_second: sustained.map(|rate| rate * self.bytes_per_message()),
            samples: self.rounds.samples(),
            messages: self.timed.sent,
            verified: self.total.verified > 0,
            verified_messages: Some(self.total.verified),
            flags: flags
                .into_iter()
                .filter(|&(_, is_set)| is_set)
                .map(|(word, _)| word.into())
                .collect(),
            round_medians: self.rounds.medians().to_vec(),
            figures: self
                .means
                .summary()
                .map(|means| (figure::RANK_MEAN_SECONDS.into(), means.median))
                .into_iter()
                .collect(),
            ..self.bench.step.outcome(self.spec)
        }
    }
}
