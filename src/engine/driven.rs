//! The engine as a pattern's driver sees it.

use super::findings::Role;
use super::measurement::{Measurement, OwnSamples};
use super::outcome::Evidence;
use super::pass::{Pass, Purpose};
use super::step::{Shape, Spec};
use super::visit::{Resources, Visit};
use crate::pattern::{
    Brief, Driver, Engine, Lapse, Measured, Part, Request, Summary, Trial, Variant,
};
use crate::record::LinkOutcome;
use crate::stats::Series;
use crate::transport::Adapter;
use crate::{Error, Result};

/// The fewest samples of each link, unless `--reps` says otherwise or they take `LONG_ENOUGH`.
const SAMPLES: u64 = 3;
const LONG_ENOUGH: f64 = 3.0;
const MOST_SAMPLES_IN_PASS: u64 = 512;

struct Driven<'a, 'b> {
    point: &'b mut Measurement<'a>,
    resources: &'b mut Resources,
    budget: f64,
    /// When the point was last put into the record.
    saved: Option<f64>,
}

pub(super) fn run(
    driver: &dyn Driver,
    resources: &mut Resources,
    point: &mut Measurement,
    budget: f64,
) -> Result<()> {
    if point.scope.step.period.is_some() {
        point.start_series();
    }
    let mut engine = Driven { point, resources, budget, saved: None };
    let found = driver.drive(&mut engine)?;
    engine.save_now(&found)
}

impl<'a> Engine<'a> for Driven<'a, '_> {
    fn brief(&self) -> Brief<'a> {
        let Measurement { scope, spec, .. } = *self.point;
        Brief {
            control: scope.group.control,
            world: &scope.group.world,
            ranks: &scope.group.ranks,
            seed: scope.job.seed,
            measure: spec.variant.measure(),
            size: spec.size as usize,
            window: spec.variant.window,
            is_work_fixed: spec.messages.or(spec.reps).is_some(),
            timeout: scope.job.watchdog.timeout(),
            shares_control: scope.step.kind(spec).calls_mpi,
            budget: self.budget,
            watch: scope.step.watch(spec),
            period: scope.step.period,
        }
    }

    fn measure(&mut self, request: Request) -> Result<Measured> {
        (self.point.partner, self.point.timeout) = (request.partner, request.timeout);
        let measured = self.measure_until_sure(request.seconds);
        let mut measured = self.disconnect(measured)?;
        let own = measured.links.pop().map(Wire::of);
        let links = self.brief().control.gather(&own).into_iter().flatten().map(Wire::link);
        Ok(Measured { links: links.collect(), ..measured })
    }

    fn try_out(&mut self, trial: Trial) -> Result<()> {
        let Trial { cast, size, window, adapter, is_checked, is_timed, timeout, seconds } = trial;
        let Measurement { scope, spec, admission, .. } = *self.point;
        let spec = Spec { variant: Variant { cast, ..spec.variant.clone() }, ..spec.clone() };
        let checking = is_checked || scope.step.verifies_all;
        let shape =
            Shape { size, window, checking, adapter, timeout: Some(timeout), ..Shape::default() };
        let tried =
            Visit::open(scope, self.resources, &spec, admission, shape).and_then(|mut visit| {
                visit.iteration_seconds = seconds;
                let purpose = if is_timed { Purpose::Timed } else { Purpose::Untimed };
                let samples =
                    self.point.pass(&mut visit, Pass { purpose, ..Pass::untimed(1, 1) })?;
                if is_timed {
                    self.point.evidence.count(&samples.job);
                }
                visit.close()
            });
        self.disconnect(tried).map_err(|error| self.point.failure(error))
    }

    fn adapters(&mut self) -> Result<Vec<Adapter>> {
        let transport = self.resources.connections.transports[self.point.spec.transport].as_mut();
        let adapters = transport.map_err(|error| error.clone()).and_then(|it| it.adapters());
        self.point.scope.group.control.agree_here(adapters)
    }

    fn limits(&self) -> Box<dyn Fn(f64) -> bool + 'a> {
        let Measurement { scope, spec, .. } = *self.point;
        let limits = scope.step.limits_of(spec);
        Box::new(move |rate| {
            let link = LinkOutcome {
                time: rate.recip(),
                bytes_per_second: rate * spec.size as f64,
                ..LinkOutcome::default()
            };
            limits.iter().all(|limit| limit.admits_link(&link))
        })
    }

    fn progress(&mut self, place: &str) {
        self.resources.progress(self.point.scope, place);
    }

    /// Rank 0 copies all links each time, so a long run saves less and less often.
    fn save(&mut self, summary: &Summary) -> Result<()> {
        let now = self.resources.clock;
        if self.saved.is_some_and(|then| now - then <= (now / 20.0).max(1.0)) {
            return Ok(());
        }
        self.saved = Some(now);
        self.save_now(summary)
    }

    fn save_now(&mut self, summary: &Summary) -> Result<()> {
        self.become_member();
        self.point.publish(Some(summary))
    }

    fn end_interval(&mut self, summary: &Summary, lapse: Lapse) -> Result<()> {
        self.become_member();
        self.point.end_interval(lapse, Some(summary))
    }
}

impl Driven<'_, '_> {
    fn become_member(&mut self) {
        if self.point.role.name != Part::IDLE {
            self.point.role = Role { name: "member".into(), keeps_time: true, ..Role::default() };
        }
    }

    fn disconnect<T>(&mut self, result: Result<T>) -> Result<T> {
        match result {
            Err(Error::Link(_)) => self.resources.connections.leave_group(true),
            _ => self.resources.connections.release(),
        }
        result
    }

    /// A pairing in which a link misses a limit takes the figures of a second measurement.
    fn measure_until_sure(&mut self, seconds: f64) -> Result<Measured> {
        let (&Measurement { scope, spec, .. }, Brief { control, watch, .. }) =
            (&*self.point, self.brief());
        let (limits, first) = (scope.step.limits_of(spec), self.measure_once(seconds, false)?);
        let misses = first.links.iter().any(|link| limits.iter().any(|it| !it.admits_link(link)));
        if spec.is_pairwise() || limits.is_empty() || !control.any(misses, || ()) {
            return Ok(first);
        }
        self.measure_once(seconds.max(watch), true)
    }

    /// The links are only this rank's own.
    fn measure_once(&mut self, seconds: f64, is_retest: bool) -> Result<Measured> {
        let (point, resources) = (&mut *self.point, &mut *self.resources);
        let Evidence { timed, timed_bytes, timed_seconds, .. } = point.evidence;
        let before = (timed, timed_bytes, timed_seconds, point.own.clone());
        point.verify_first(resources)?;
        point.choose_window(resources)?;
        let measured = point.visit(resources, point.timed_shape(), |point, visit| {
            point.choose_batch(visit)?;
            sample(point, visit, seconds)
        })?;
        point.verify_briefly(resources, 0.0)?;
        if is_retest {
            let evidence = &mut point.evidence;
            (evidence.timed, evidence.timed_bytes, evidence.timed_seconds, point.own) = before;
        }
        Ok(measured)
    }
}

fn sample(point: &mut Measurement, visit: &mut Visit, least_seconds: f64) -> Result<Measured> {
    let (mut headlines, mut own) = (Series::new(1024), OwnSamples::new(1024));
    let (mut messages, mut seconds, mut taken) = (0, 0.0, 0);
    let each = point.pace.iteration_seconds * point.pace.batch as f64;
    let fewest = SAMPLES.min((LONG_ENOUGH / each).ceil() as u64);
    let enough = fewest.max((least_seconds / each).ceil() as u64);
    let wanted = point.spec.reps.unwrap_or(if point.has_no_partner() { 1 } else { enough });
    let sends = point.partner.is_some_and(|it| it.leads) || visit.workers.role.timed_by.is_some();
    while point.for_any_pair(taken < wanted) {
        let count = wanted.saturating_sub(taken).min(MOST_SAMPLES_IN_PASS);
        let samples = point.sample(visit, count as usize, f64::INFINITY)?;
        taken += samples.own.len() as u64;
        for sample in &samples.job {
            headlines.push(sample.headline);
            (messages, seconds) = (messages + sample.tally.sent, seconds + sample.span);
        }
        own.extend(&samples.own);
        // A rank's rate is that of what it sends, or a slow partner's would be held against it.
        if !point.is_rate() || sends {
            point.own.extend(&samples.own);
        }
    }
    let (bytes, is_rate) = (point.evidence.bytes_per_message(), point.is_rate());
    let sustained = own.sustained().filter(|_| is_rate);
    let link = point.partner.filter(|_| sends).zip(own.times.summary());
    let link = link.map(|(partner, time)| LinkOutcome {
        from: point.scope.group.world.rank,
        to: partner.rank,
        time: time.median,
        bytes_per_second: bytes / time.median,
        best_time: is_rate.then_some(time.min),
        sustained_messages_per_second: sustained,
        sustained_bytes_per_second: sustained.map(|rate| rate * bytes),
        window: point.used_window().map(|window| window as u32),
        ..LinkOutcome::default()
    });
    let median = headlines.summary().map_or(0.0, |time| time.median);
    Ok(Measured { median, sustained: seconds / messages as f64, links: link.into_iter().collect() })
}

/// A link with all its fields, which the record's form leaves out where they are absent.
#[derive(serde::Serialize, serde::Deserialize)]
struct Wire([usize; 2], [f64; 2], [Option<f64>; 3], Option<u32>);

impl Wire {
    fn of(it: LinkOutcome) -> Self {
        let rates = [it.best_time, it.sustained_messages_per_second, it.sustained_bytes_per_second];
        Self([it.from, it.to], [it.time, it.bytes_per_second], rates, it.window)
    }

    fn link(self) -> LinkOutcome {
        let Self([from, to], [time, bytes_per_second], [best_time, messages, bytes], window) = self;
        LinkOutcome {
            from,
            to,
            time,
            bytes_per_second,
            best_time,
            sustained_messages_per_second: messages,
            sustained_bytes_per_second: bytes,
            window,
            ..LinkOutcome::default()
        }
    }
}
