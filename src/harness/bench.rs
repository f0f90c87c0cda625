//! One step from start to end: its transports, its plans, and what its visits share.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::plan::{self, Plan};
use super::session::Session;
use super::track::Track;
use super::{Phase, Site, Spec, Step, crew, survey, sweep};
use crate::host::clock;
use crate::memory::{Buffer, Domains};
use crate::pattern::Visit;
use crate::record::Check;
use crate::transport::Transport;
use crate::transport::mpi::Scope;
use crate::{Result, report};

pub(crate) struct Bench<'a> {
    pub(super) site: &'a Site<'a>,
    pub(super) step: &'a Step,
    /// The step's index in the record.
    pub(super) index: usize,
    /// An optional step goes on without those that failed to start.
    pub(super) transports: RefCell<Vec<Result<Box<dyn Transport>>>>,
    plans: Vec<Result<Plan, Box<str>>>,
    /// Read from end to end to evict the caches.
    pub(super) evictor: RefCell<Option<Buffer>>,
    visits: Cell<u64>,
    started: Cell<u64>,
    /// Seconds since the step started, as all ranks last agreed. Decisions go by this.
    pub(super) clock: Cell<f64>,
    next_progress: Cell<Instant>,
}

impl<'a> Bench<'a> {
    /// Starts the step's transports and checks every point.
    pub fn prepare(site: &'a Site<'a>, step: &'a Step, index: usize) -> Result<Self> {
        let mut transports = vec![];
        for (kind, options) in &step.transports {
            match site.control.agree_here((kind.start)(options)) {
                Err(error) if !step.is_optional => return Err(step.locate(error)),
                started => transports.push(started),
            }
        }
        Ok(Self {
            site,
            step,
            index,
            plans: plan::plan(site, step, &transports).map_err(|error| step.locate(error))?,
            transports: transports.into(),
            evictor: None.into(),
            visits: 0.into(),
            started: 0.into(),
            clock: 0.0.into(),
            next_progress: Instant::now().into(),
        })
    }

    /// Measures every point into the record, and applies the step's limits.
    pub fn run(self) -> Result<()> {
        let Self { site, step, index, .. } = self;
        self.started.set(clock::now());
        self.next_progress.set(Instant::now() + Duration::from_secs(2));
        if step.flush_cache {
            let evictor = Buffer::new(crew::evictor_len(), &Domains::none());
            self.evictor.replace(Some(site.control.agree_here(evictor)?));
        }
        let points = step.points.iter().zip(&self.plans);
        let mut tracks: Vec<_> = points
            .clone()
            .filter_map(|(spec, plan)| Some(Track::new(&self, spec, plan.as_ref().ok()?)))
            .collect();
        let (surveys, mut sweeps): (Vec<_>, Vec<_>) =
            tracks.iter_mut().partition(|track| track.spec.variant.survey.is_some());
        let share = step.sampling.budget / (surveys.len() + sweeps.len()) as f64;
        let seconds = share * sweeps.len() as f64;
        sweep::run(&self, &mut sweeps, seconds)?;
        let misses = self.measure_misses_again(sweeps)?;
        let suspects: Vec<_> = surveys
            .into_iter()
            .map(|track| survey::run(&self, track, share))
            .flatten_ok()
            .try_collect()?;
        site.record(|record| {
            let skipped = points.filter_map(|(spec, plan)| {
                let skipped = Some(plan.as_ref().err()?.to_string());
                Some(crate::record::Outcome { skipped, step: index, ..step.outcome(spec) })
            });
            record.results.extend(skipped);
            record.suspects.extend(suspects);
            let was_measured = !tracks.is_empty();
            if was_measured && !step.limits.is_empty() {
                let mut checks = report::limits::check(record, index, &step.limits)?;
                for check in &mut checks {
                    let is_same =
                        |miss: &&Check| (miss.result, &miss.limit) == (check.result, &check.limit);
                    check.first_worst = misses.iter().find(is_same).map(|miss| miss.worst.clone());
                }
                record.checks.extend(checks);
            }
            record.run.steps[index].complete = true;
            Ok(())
        })
    }

    /// Replaces the points that miss a limit by new measurements. Gives, at rank 0, the misses.
    fn measure_misses_again(&self, mut tracks: Vec<&mut Track>) -> Result<Vec<Check>> {
        let check = |record: &_| report::limits::check(record, self.index, &self.step.limits);
        // A limit that matches nothing is reported when the step ends.
        let checks = self.site.journal.as_ref().and_then(|journal| journal.read(check).ok());
        let misses = checks.into_iter().flatten().filter(|check| !check.passed).collect_vec();
        let has_missed =
            |track: &&mut Track| misses.iter().any(|it| Some(it.result) == track.position);
        let missed = self.site.control.broadcast(0, || tracks.iter().map(has_missed).collect_vec());
        let mut missed = missed.into_iter();
        tracks.retain(|_| missed.next() == Some(true));
        tracks.iter_mut().for_each(|track| track.start_again());
        sweep::run(self, &mut tracks, 0.0).map(|()| misses)
    }

    /// Whether this rank could make a visit that is wider than those that were planned.
    pub(super) fn admits(&self, spec: &Spec, plan: &Plan, visit: Visit) -> bool {
        let transport = &self.transports.borrow()[spec.transport];
        transport.as_deref().is_ok_and(|transport| plan.admits(self.site, spec, transport, visit))
    }

    /// Connects a point, lets `work` run passes on it, and checks the accounts.
    pub(super) fn visit<T>(
        &self,
        spec: &Spec,
        plan: &Plan,
        visit: Visit,
        work: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        /// The slowest that a machine is taken to fault in, fill and check memory.
        const BYTES_PER_SECOND: f64 = 100e6;
        let label = self.step.outcome(spec).label();
        let grace = Duration::from_secs_f64(plan.footprint as f64 / BYTES_PER_SECOND);
        self.site.watchdog.enter(Phase::Working(label.clone()), grace);
        self.site.control.set_yielding(plan.oversubscribed);
        self.visits.set(self.visits.get() + 1);
        let mut session = Session::open(self, spec, plan, visit, self.visits.get())?;
        let result = work(&mut session).and_then(|result| session.close().map(|()| result));
        result.map_err(|error| error.at(label))
    }

    /// This rank's nanoseconds since the step started.
    pub(super) fn elapsed(&self) -> u64 {
        clock::now() - self.started.get()
    }

    /// The seconds that it takes to start all ranks together.
    pub(super) fn barrier_cost(&self) -> f64 {
        let once = |_| {
            let start = clock::now();
            self.site.control.barrier(|| ());
            clock::now() - start
        };
        let mut nanos: Vec<_> = (0..5).map(once).collect();
        self.site.control.max(Scope::Job, &mut nanos);
        nanos.sort_unstable();
        clock::seconds(nanos[nanos.len() / 2])
    }

    /// Says where a long run is: whole lines, ever further apart, since this may be a batch log.
    pub(super) fn progress(&self, place: impl FnOnce() -> String) {
        let (now, elapsed) = (Instant::now(), Duration::from_nanos(self.elapsed()));
        if self.site.journal.is_some() && now >= self.next_progress.get() {
            self.next_progress
                .set(now + (elapsed / 4).clamp(Duration::from_secs(3), Duration::from_secs(60)));
            report::say(&format!("{}: {} s, {}", self.step.about.name, elapsed.as_secs(), place()));
        }
    }
}
