//! One step from start to end: its transports, its groups, and its limits.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::admission::{self, Admission};
use super::connections::Connections;
use super::group::{self, Duty};
use super::measurement::Measurement;
use super::scope::{Job, Scope};
use super::stall::Phase;
use super::step::{Spec, Step};
use super::visit::Resources;
use super::{driven, load, pass, sweep};
use crate::Result;
use crate::record::{Check, Outcome, Record};
use crate::report::limits;
use crate::transport::abort::or_end_job;
use crate::transport::clock;

pub(crate) struct Runner<'a> {
    /// Of the whole job.
    scope: Scope<'a>,
    admissions: Vec<Result<Admission, Box<str>>>,
    resources: Resources,
}

type Admitted<'a> = (&'a Spec, &'a Admission);

impl<'a> Runner<'a> {
    /// Starts the step's transports and checks every point.
    pub fn prepare(job: &'a Job<'a>, step: &'a Step, index: usize) -> Result<Self> {
        let (scope, mut transports) = (Scope { job, group: &job.all, step, index }, vec![]);
        for (kind, options) in &step.transports {
            match (kind.start)(job.all.control, options) {
                Err(error) if !step.is_optional => return Err(step.locate(error)),
                started => transports.push(started),
            }
        }
        let admissions =
            admission::admit(scope, &transports).map_err(|error| step.locate(error))?;
        Ok(Self {
            scope,
            admissions,
            resources: Resources::new(Connections::new(&job.all, transports)),
        })
    }

    /// Lists every point as skipped.
    pub fn skipping(self, why: &str) -> Self {
        Self { admissions: vec![Err(why.into()); self.admissions.len()], ..self }
    }

    /// Measures every point into the record, and applies the step's limits.
    pub fn run(self) -> Result<()> {
        let Self { scope: scope @ Scope { step, index, .. }, admissions, mut resources } = self;
        resources.started = scope.group.control.now();
        resources.evictor = step.flush_cache.then(|| Arc::new(vec![1; pass::evictor_len()]));
        let points = step.points.iter().zip(&admissions);
        let mut admitted =
            points.clone().filter_map(|(spec, it)| Some((spec, it.as_ref().ok()?))).collect_vec();
        let (was_measured, share) =
            (!admitted.is_empty(), step.sampling.budget / admitted.len() as f64);
        // At rank 0, of points that were then measured again.
        let mut misses = vec![];
        while let Some(&(first, _)) = admitted.first() {
            let together =
                admitted.extract_if(.., |(spec, _)| have_same_groups(first, spec)).collect_vec();
            in_groups(scope, &mut resources, together[0], |scope, resources| {
                measure(scope, resources, &together, share, &mut misses)
            })?;
        }
        scope.record(|record| {
            let skipped = points.filter_map(|(spec, admission)| {
                let skipped = Some(admission.as_ref().err()?.to_string());
                Some(Outcome { skipped, step: index, ..step.outcome(spec) })
            });
            record.results.extend(skipped);
            if was_measured && !step.limits.is_empty() {
                for mut check in limits::check(record, index, &step.limits)? {
                    let is_same =
                        |miss: &&Check| (miss.result, &miss.limit) == (check.result, &check.limit);
                    check.first_worst = misses.iter().find(is_same).map(|miss| miss.worst.clone());
                    record.checks.push(check);
                }
            }
            record.run.steps[index].complete = true;
            record.run.steps[index].seconds =
                Some(clock::seconds(scope.group.control.now() - resources.started));
            Ok(())
        })
    }
}

/// A load runs on its point's transport and settings.
fn have_same_groups(a: &Spec, b: &Spec) -> bool {
    let load = |it: &Spec| {
        it.variant.load.as_ref().map(|load| (Rc::as_ptr(load), it.transport, it.settings.clone()))
    };
    a.variant.first_ranks == b.variant.first_ranks && load(a) == load(b)
}

/// Lets the ranks that are timed at this point `work`, while the others do their duty.
fn in_groups(
    whole: Scope,
    resources: &mut Resources,
    (spec, admission): Admitted,
    work: impl FnOnce(Scope, &mut Resources) -> Result<()>,
) -> Result<()> {
    let (job, control) = (whole.job, whole.group.control);
    let result = job.all.divide(group::duties(&spec.variant, &job.all.world, job.seed)?, |group| {
        let (scope, mut result) = (Scope { group, ..whole }, Ok(()));
        let meet = || group.duties.iter().take(1).for_each(|_| load::sleep_until_all_meet(job));
        match (group.duties.get(control.rank), spec.load()) {
            (Some(Duty::Load), Some(load)) => {
                or_end_job(load::run(resources, &mut Measurement::new(scope, &load, admission)));
            }
            (duty, _) => {
                meet();
                if duty != Some(&Duty::Asleep) {
                    result = work(scope, resources);
                }
                // The ranks that wake up may have to share this one's CPU.
                control.set_yielding(true);
                meet();
            }
        }
        resources.connections.leave_group(result.is_err());
        result
    });
    job.watchdog
        .enter(Phase::Working(format!("the end of {}", whole.step.about.name)), Duration::ZERO);
    // The groups have made different numbers of visits, and have read different clocks.
    (resources.visits, resources.clock) =
        control.broadcast(0, || (resources.visits, resources.clock));
    control.agree(result)
}

/// Each point has a `share` of seconds.
fn measure(
    scope: Scope,
    resources: &mut Resources,
    points: &[Admitted],
    share: f64,
    misses: &mut Vec<Check>,
) -> Result<()> {
    let mut points =
        points.iter().map(|&(spec, it)| Measurement::new(scope, spec, it)).collect_vec();
    let mut swept = points.iter_mut().filter(|it| it.spec.variant.driver.is_none()).collect_vec();
    let seconds = share * swept.len() as f64;
    sweep::run(resources, &mut swept, seconds)?;
    misses.extend(measure_misses_again(scope, resources, swept)?);
    for point in &mut points {
        if let Some(driver) = point.spec.variant.driver.as_deref() {
            driven::run(driver, resources, point, share)?;
        }
    }
    Ok(())
}

/// Replaces the points that miss a limit by new measurements. Gives, at rank 0, the misses.
fn measure_misses_again(
    scope: Scope,
    resources: &mut Resources,
    mut points: Vec<&mut Measurement>,
) -> Result<Vec<Check>> {
    let check = |record: &Record| limits::check(record, scope.index, &scope.step.limits);
    // A limit that matches nothing is reported when the step ends.
    let checks = scope.job.journal.as_ref().and_then(|journal| journal.read(check).ok());
    let is_miss =
        |it: &Check| !it.passed && points.iter().any(|point| point.position == Some(it.result));
    let misses = checks.into_iter().flatten().filter(is_miss).collect_vec();
    let has_missed =
        |point: &&mut Measurement| misses.iter().any(|it| Some(it.result) == point.position);
    let missed = scope.group.control.broadcast(0, || points.iter().map(has_missed).collect_vec());
    let mut missed = missed.into_iter();
    points.retain(|_| missed.next() == Some(true));
    points.iter_mut().for_each(|point| point.start_again());
    sweep::run(resources, &mut points, 0.0).map(|()| misses)
}
