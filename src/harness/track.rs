//! One point over all its visits: what was chosen for it, and its samples so far.

use serde_json::json;

use super::crew::{Pass, Purpose};
use super::plan::Plan;
use super::reduce::{self, Findings, RankReport, Role};
use super::sample::Sample;
use super::session::Session;
use super::{Bench, Spec};
use crate::Result;
use crate::pattern::{Headline, Totals, Visit};
use crate::record::{Outcome, Params, Time, figure, flag};
use crate::schedule::Partner;
use crate::stats::Series;
use crate::transport::Tally;
use crate::transport::mpi::Scope;

/// How many samples a rank keeps in all: the memory of a run, however long.
const KEPT_SAMPLES: usize = 1 << 18;
/// A round whose median is off by more than this makes the point unstable.
const STEADY: f64 = 1.15;

pub(super) struct Track<'a> {
    pub bench: &'a Bench<'a>,
    pub spec: &'a Spec,
    pub plan: &'a Plan,
    pub window: usize,
    /// Steps in a sample; zero until it has been chosen.
    pub batch: u64,
    pub warm_up: u64,
    pub step_seconds: f64,
    /// The seconds that all visits took.
    pub spent: f64,
    pub headlines: Series,
    pub round_medians: Vec<f64>,
    means: Series,
    own: Series,
    own_messages: u64,
    timed: Tally,
    timed_seconds: f64,
    all_messages: u64,
    pub role: Role,
    resolved: Params,
    /// This rank's since it last reported, and at rank 0 those of all ranks.
    pub findings: Findings,
    merged: Findings,
    /// Where rank 0 has the point in the record.
    position: Option<usize>,
}

impl<'a> Track<'a> {
    pub fn new(bench: &'a Bench<'a>, spec: &'a Spec, plan: &'a Plan) -> Self {
        let series = Series::new((KEPT_SAMPLES / bench.step.points.len()).min(4096));
        Self {
            bench,
            spec,
            plan,
            window: 1,
            batch: 0,
            warm_up: 0,
            step_seconds: 0.0,
            spent: 0.0,
            headlines: series.clone(),
            round_medians: vec![],
            means: series.clone(),
            own: series,
            own_messages: 0,
            timed: Tally::default(),
            timed_seconds: 0.0,
            all_messages: 0,
            role: Role::default(),
            resolved: Params::new(),
            findings: Findings::default(),
            merged: Findings::default(),
            position: None,
        }
    }

    pub fn timed_visit(&self, assigned: Option<Partner>) -> Visit {
        Visit { size: self.spec.size as usize, window: self.window, checking: false, assigned }
    }

    pub fn visit<T>(
        &mut self,
        visit: Visit,
        work: impl FnOnce(&mut Self, &mut Session) -> Result<T>,
    ) -> Result<T> {
        let (bench, before) = (self.bench, self.bench.clock.get());
        let result = bench.visit(self.spec, self.plan, visit, |session| {
            session.step_seconds = self.step_seconds;
            let result = work(self, session);
            self.absorb(session);
            result
        });
        self.spent += bench.clock.get() - before;
        result
    }

    /// Takes over what the session has learnt so far.
    pub fn absorb(&mut self, session: &mut Session) {
        self.all_messages += std::mem::take(&mut session.messages);
        if session.role.name != crate::pattern::Part::IDLE || self.role.name.is_empty() {
            self.role = session.role.clone();
        }
        self.resolved.extend(session.resolved.clone());
    }

    /// Takes timed samples after a warm-up, and counts them. They are not yet in the headline.
    pub fn sample(&mut self, session: &mut Session, samples: usize) -> Result<Vec<Sample>> {
        let pass =
            Pass { warm_up: self.warm_up, count: self.batch, samples, purpose: Purpose::Timed };
        let samples = session.pass(pass, &mut self.findings)?;
        self.step_seconds = session.step_seconds;
        for sample in &samples {
            self.timed += sample.tally;
            self.timed_seconds += sample.span;
            self.own_messages += sample.own_messages;
            self.own.extend(sample.own);
            if self.spec.variant.headline == Headline::SlowestRank {
                self.means.push(sample.mean);
            }
        }
        Ok(samples)
    }

    fn is_unstable(&self, median: f64) -> bool {
        self.round_medians.iter().any(|&round| round > median * STEADY || round < median / STEADY)
    }

    /// Samples within a round are not independent, so rounds that disagree widen the interval.
    fn time(&self) -> Option<Time> {
        let mut time = self.headlines.summary()?;
        if let Some([low, high]) = time.ci95.as_mut().filter(|_| self.is_unstable(time.median)) {
            self.round_medians
                .iter()
                .for_each(|&round| (*low, *high) = (low.min(round), high.max(round)));
        }
        Some(time)
    }

    pub fn is_precise(&self) -> bool {
        let width = |time: Time| time.ci95.map(|[low, high]| (high - low) / 2.0 / time.median);
        self.time().and_then(width).is_some_and(|width| width <= self.bench.step.sampling.precision)
    }

    /// Puts the point into rank 0's record as it stands. `finish` has the last word on it.
    pub fn publish(&mut self, finish: impl FnOnce(&mut Outcome)) -> Result<()> {
        let (site, findings) = (self.bench.site, std::mem::take(&mut self.findings));
        let report = RankReport {
            role: self.role.clone(),
            messages: self.own_messages,
            time: self.own.summary(),
            findings,
        };
        let reports = site.control.gather(Scope::Job, &report);
        site.record(|record| {
            let mut outcome = self.outcome();
            reduce::ranks(&mut outcome, reports, &site.world.hosts, &mut self.merged);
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

    fn outcome(&self) -> Outcome {
        let (time, variant) = (self.time(), &self.spec.variant);
        let mut resolved = self.resolved.clone();
        resolved.insert("batch".into(), json!(self.batch));
        resolved.insert("untimed_messages".into(), json!(self.all_messages - self.timed.sent));
        if variant.headline == Headline::Rate {
            resolved.insert("window".into(), json!(self.window));
        }
        // The spread of a survey is its result, not a doubt about it.
        let is_imprecise = if variant.survey.is_some() {
            time.is_none_or(|it| it.ci95.is_none())
        } else {
            !self.is_precise()
        };
        let flags = [
            (flag::UNSTABLE, time.is_some_and(|time| self.is_unstable(time.median))),
            (flag::IMPRECISE, is_imprecise),
            (flag::OVERSUBSCRIBED, self.plan.oversubscribed),
        ];
        Outcome {
            step: self.bench.index,
            resolved,
            time,
            messages_per_second: time.map(|time| 1.0 / time.median),
            bytes_per_second: time.map(|time| self.bytes_per_message() / time.median),
            samples: self.headlines.count(),
            messages: self.timed.sent,
            verified: variant.has_data,
            flags: flags
                .into_iter()
                .filter(|&(_, is_set)| is_set)
                .map(|(word, _)| word.into())
                .collect(),
            round_medians: self.round_medians.clone(),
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
