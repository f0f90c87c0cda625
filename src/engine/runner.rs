//! One step from start to end: its transports, its groups, and its limits.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::admission::{self, Admission};
use super::connections::Connections;
use super::duties::Duty;
use super::impact::Baselines;
use super::measurement::Measurement;
use super::scope::{Job, Scope};
use super::stall::Phase;
use super::step::{Spec, Step};
use super::visit::Resources;
use super::{driven, load, pass, sweep, timed};
use crate::record::{Check, Figure, Outcome, Record};
use crate::report::limits;
use crate::transport::abort::or_end_job;
use crate::transport::clock;
use crate::{Error, Result};

pub(crate) struct Runner<'a> {
    job: &'a Job<'a>,
    step: &'a Step,
    index: usize,
    admissions: Vec<Result<Admission, Box<str>>>,
    resources: Resources,
}

type Admitted<'a> = (&'a Spec, &'a Admission);

impl<'a> Runner<'a> {
    /// Starts the step's transports and checks every point.
    pub fn prepare(job: &'a Job<'a>, step: &'a Step, index: usize) -> Result<Self> {
        let (baselines, mut transports) = (&Baselines::default(), vec![]);
        let scope = Scope { job, group: &job.all, step, index, baselines };
        for (kind, options) in &step.transports {
            match (kind.start)(job.all.control, options) {
                Err(error) if !step.is_optional => return Err(step.locate(error)),
                started => transports.push(started),
            }
        }
        let admissions =
            admission::admit(scope, &transports).map_err(|error| step.locate(error))?;
        Ok(Self {
            job,
            step,
            index,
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
        let Self { job, step, index, admissions, mut resources } = self;
        let scope = Scope { job, group: &job.all, step, index, baselines: &Baselines::default() };
        resources.started = scope.group.control.now();
        resources.evictor = step.flush_cache.then(|| Arc::new(vec![1; pass::evictor_len()]));
        let points = step.points.iter().zip(&admissions);
        let mut admitted =
            points.clone().filter_map(|(spec, it)| Some((spec, it.as_ref().ok()?))).collect_vec();
        let (was_measured, share) =
            (!admitted.is_empty(), step.sampling.budget / admitted.len() as f64);
        let skipped = points.filter_map(|(spec, it)| Some((spec, it.as_ref().err()?.clone())));
        let mut skipped = skipped.collect_vec();
        // At rank 0, of points that were then measured again.
        let mut misses = vec![];
        while let Some(&(first, _)) = admitted.first() {
            let together =
                admitted.extract_if(.., |(spec, _)| have_same_groups(first, spec)).collect_vec();
            let lacking = in_groups(scope, &mut resources, together[0], |scope, resources| {
                measure(scope, resources, &together, share, &mut misses)
            })?;
            skipped.extend(together.iter().filter_map(|&(spec, _)| Some((spec, lacking.clone()?))));
        }
        scope.record(|record| {
            let skipped = skipped.into_iter().map(|(spec, why)| Outcome {
                skipped: Some(why.into()),
                step: index,
                ..step.outcome(spec)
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

/// Lets the ranks that are timed at this point `work`, while the others do their duty. In an optional
/// step, gives the reason if the load cannot be made.
fn in_groups(
    whole: Scope,
    resources: &mut Resources,
    (spec, admission): Admitted,
    work: impl FnOnce(Scope, &mut Resources) -> Result<()>,
) -> Result<Option<Box<str>>> {
    let (job, control) = (whole.job, whole.group.control);
    let duties = job.all.duties_at(spec, job.seed)?;
    let (duty, has_load) =
        (duties.get(control.rank).copied(), duties.iter().any(|it| it.makes_load()));
    let before = job.journal.as_ref().map_or(0, |it| it.read(|record| record.results.len()));
    let load = match duty {
        Some(Duty::Load { ranks, kind, .. }) => Some(spec.load(kind, ranks).0),
        _ => None,
    };
    let (mut is_ready, mut load_rate) = (Ok(()), [0]);
    let result = job.all.divide(duties, |group| {
        let (scope, mut result) = (Scope { group, ..whole }, Ok(()));
        let meet = || duty.iter().for_each(|_| load::sleep_until_all_meet(job));
        let mut load = load.as_ref().map(|load| Measurement::new(scope, load, admission));
        if has_load {
            let checked = load.as_mut().map_or(Ok(()), |load| load.verify_first(resources));
            meet();
            is_ready = control.agree(checked.map_err(|error| error.at("the load")));
        }
        match &mut load {
            _ if is_ready.is_err() => {}
            Some(load) => {
                load_rate = [or_end_job(load::run(resources, load)) as u64];
            }
            None => {
                meet();
                if duty != Some(Duty::Asleep) {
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
    match control.agree(is_ready.and(result)) {
        Err(Error::Refused(why)) if has_load && whole.step.is_optional => return Ok(Some(why)),
        result => result?,
    }
    if has_load {
        control.sum(&mut load_rate);
        whole.record(|record| {
            for outcome in &mut record.results[before..] {
                outcome.figures.insert(Figure::LOAD_RATE.key.into(), load_rate[0] as f64);
                outcome.description.figures.push(Figure::LOAD_RATE);
            }
            Ok(())
        })?;
    }
    Ok(None)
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
    if let Some(period) = scope.step.period {
        swept.into_iter().try_for_each(|point| timed::run(resources, point, period))?;
    } else {
        let seconds = share * swept.len() as f64;
        sweep::run(resources, &mut swept, seconds)?;
        misses.extend(measure_misses_again(scope, resources, swept)?);
    }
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
    let is_miss = |it: &Check| {
        !it.passed
            && it.worst != limits::NOT_MEASURED
            && points.iter().any(|point| point.position == Some(it.result))
    };
    let misses = checks.into_iter().flatten().filter(is_miss).collect_vec();
    let has_missed =
        |point: &&mut Measurement| misses.iter().any(|it| Some(it.result) == point.position);
    let missed = scope.group.control.broadcast(0, || points.iter().map(has_missed).collect_vec());
    let mut missed = missed.into_iter();
    points.retain(|_| missed.next() == Some(true));
    points.iter_mut().for_each(|point| point.start_again());
    sweep::run(resources, &mut points, 0.0).map(|()| misses)
}
