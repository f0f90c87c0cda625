//! One visit to a point: its connections, and passes whose figures all ranks agree on.

use itertools::Itertools;

use super::crew::{Crew, Pass, Purpose};
use super::plan::Plan;
use super::reduce::{Findings, Role};
use super::sample::{self, Sample};
use super::{Bench, Spec};
use crate::host::counters;
use crate::kernel::Worker;
use crate::pattern::{Part, Point, Visit};
use crate::record::Params;
use crate::transport::content::Checker;
use crate::transport::mpi::Scope;
use crate::{Result, failed};

pub(super) struct Session<'a> {
    bench: &'a Bench<'a>,
    spec: &'a Spec,
    plan: &'a Plan,
    workers: Vec<Box<dyn Worker>>,
    cpus: Vec<usize>,
    checker: Option<std::sync::Arc<dyn Checker>>,
    pub role: Role,
    /// What the transport and the kernel chose.
    pub resolved: Params,
    /// A batch should be a multiple of this.
    pub granule: u64,
    /// The steps of the pass that verifies.
    pub checked_steps: u64,
    /// The seconds that a step takes, as far as is known.
    pub step_seconds: f64,
    /// The messages of all passes and all ranks.
    pub messages: u64,
}

impl<'a> Session<'a> {
    pub fn open(
        bench: &'a Bench<'a>,
        spec: &'a Spec,
        plan: &'a Plan,
        visit: Visit,
        number: u64,
    ) -> Result<Self> {
        let (site, control) = (bench.site, bench.site.control);
        let point = Point::new(&site.world, &spec.variant, visit, site.seed, number);
        let Part { role, mut wiring, staff, keeps_time, competes, granule } =
            control.agree((spec.variant.cast)(&point))?;
        let peers = wiring.peer_ranks();
        wiring.first_on_host = plan.placement.first_on_host;
        wiring.cpus = match plan.oversubscribed {
            true => {
                site.cpus_among_working(if role == Part::IDLE { 0 } else { wiring.threads.len() })
            }
            false => plan.placement.cpus.clone(),
        };
        let mut transports = bench.transports.borrow_mut();
        let mut connected = transports[spec.transport]
            .as_mut()
            .map_err(|it| it.clone())?
            .connect(control, &wiring)?;
        let mut resolved = std::mem::take(&mut connected.resolved);
        let mut workers = control.agree_here(staff(connected, &mut resolved))?;
        site.watchdog.follow(workers.iter_mut().flat_map(|worker| worker.pulses()).collect());
        let mut granule = [granule.next_multiple_of(visit.window as u64)];
        control.max(Scope::Job, &mut granule);
        Ok(Self {
            bench,
            spec,
            plan,
            workers,
            cpus: wiring.cpus,
            checker: wiring.checker,
            role: Role { name: role.into(), peers, keeps_time, competes },
            resolved,
            granule: granule[0],
            checked_steps: point.checked_steps(),
            step_seconds: 0.0,
            messages: 0,
        })
    }

    /// Runs a pass, and adds what it found besides the samples to `findings`.
    pub fn pass(&mut self, pass: Pass, findings: &mut Findings) -> Result<Vec<Sample>> {
        let (site, step) = (self.bench.site, self.bench.step);
        site.watchdog.expect(self.step_seconds * pass.count.max(pass.warm_up) as f64);
        let mut evictor = self.bench.evictor.borrow_mut();
        let evictor = evictor.as_mut().and_then(|buffer| buffer.as_mut_slice());
        let crew = Crew {
            pass,
            cpus: &self.cpus,
            yielding: self.plan.oversubscribed,
            is_idle: self.role.name == Part::IDLE,
            evictor: evictor.as_deref().filter(|_| pass.purpose != Purpose::Untimed),
            counters: step.counters.as_ref(),
            reads_host_counters: site.world.hosts[site.world.rank] as usize == site.world.rank,
        };
        let logs = crew.run(site.control, &mut self.workers);
        let mut samples = sample::reduce(self.bench, self.spec, &self.role, &logs, pass)?;
        self.messages += samples.iter().map(|sample| sample.tally.sent).sum::<u64>();
        samples.drain(..samples.len() - pass.samples);
        for log in logs {
            counters::merge(&mut findings.readings, log.readings);
            if let Some(details) = log.details.filter(|_| self.role.keeps_time) {
                findings.add_details(&details, log.laps.last().map_or(0, |lap| lap.tally.sent));
            }
        }
        let least = samples.iter().map(|sample| sample.span).fold(f64::MAX, f64::min);
        self.step_seconds = least / pass.count as f64;
        Ok(samples)
    }

    /// Checks what can be checked only when all ranks are done.
    pub fn close(mut self) -> Result<()> {
        let control = self.bench.site.control;
        let balance =
            self.workers.iter_mut().map(|worker| worker.close()).fold_ok(0, i64::wrapping_add);
        let finished = self.checker.as_ref().map_or(Ok(()), |checker| checker.finish());
        let mut balance = [control.agree_here(finished.and(balance))? as u64];
        control.sum(Scope::Job, &mut balance);
        match balance[0] as i64 {
            0 => Ok(()),
            off => Err(failed!(
                "verification failed: the successful atomics and the targets' counters differ by \
                 {off}. Check the adapter and the library"
            )),
        }
    }
}
