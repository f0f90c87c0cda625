//! One visit to a point: its endpoints, and passes whose figures all ranks agree on.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::admission::Admission;
use super::connections::Connections;
use super::findings::{Findings, Role};
use super::pass::{Conditions, Log, Pass, Purpose};
use super::sample::{self, Samples};
use super::scope::Scope;
use super::stall::Phase;
use super::step::{Shape, Spec};
use super::threads::Threads;
use super::workers::Workers;
use crate::pattern::{Content, Flow, Headline, Part, Task, Worker};
use crate::record::Params;
use crate::transport::affinity;
use crate::transport::content::{Checker, Sequenced};
use crate::transport::{Connected, Wiring};
use crate::{Error, LinkError, Result, failed, seed};

/// What the visits of a step hand on to each other.
pub(super) struct Resources {
    pub connections: Connections,
    threads: Threads,
    /// Read from end to end to evict the caches.
    pub evictor: Option<Arc<Vec<u8>>>,
    /// How many the group has made.
    pub visits: u64,
    /// When the step started, on this rank's clock.
    pub started: u64,
    /// The seconds since then, as all ranks last agreed. Decisions go by this.
    pub clock: f64,
    next_progress: f64,
}

impl Resources {
    pub fn new(connections: Connections) -> Self {
        let (threads, evictor, visits, started, clock) = Default::default();
        Self { connections, threads, evictor, visits, started, clock, next_progress: 2.0 }
    }

    /// Says where a long run is: whole lines, ever further apart, since this may be a batch log.
    pub fn progress(&mut self, scope: Scope, place: &str) {
        if scope.job.journal.is_some() && self.clock >= self.next_progress {
            self.next_progress = self.clock + (self.clock / 4.0).clamp(3.0, 60.0);
            rankbench_common::say(&format!(
                "{}: {} s, {place}",
                scope.step.about.name, self.clock as u64
            ));
        }
    }
}

pub(super) struct Visit<'a> {
    scope: Scope<'a>,
    spec: &'a Spec,
    pub resources: &'a mut Resources,
    pub workers: Workers,
    wiring: Wiring,
    /// Where the endpoints are kept afterwards, with what the transport chose.
    kept: Option<(usize, Params)>,
    checker: Option<Arc<dyn Checker>>,
    filling: Option<u8>,
    /// What the transport and the kernels chose.
    pub resolved: Params,
    /// A batch should be a multiple of this.
    pub granule: u64,
    /// The most links that a sender deals its messages over.
    pub links: u64,
    /// Whether the group has several flows, and nothing else, so that their work can be balanced.
    pub has_rivals: bool,
    /// Whether some link of the group joins two hosts.
    pub crosses_hosts: bool,
    /// The seconds that an iteration takes, as far as is known.
    pub iteration_seconds: f64,
}

impl<'a> Visit<'a> {
    pub fn open(
        scope: Scope<'a>,
        resources: &'a mut Resources,
        spec: &'a Spec,
        admission: &Admission,
        shape: Shape,
    ) -> Result<Self> {
        /// The slowest that a machine is taken to fault in, fill and check memory.
        const BYTES_PER_SECOND: f64 = 100e6;
        let (Scope { job, group, step, .. }, control) = (scope, scope.group.control);
        let grace = Duration::from_secs_f64(admission.footprint as f64 / BYTES_PER_SECOND);
        job.watchdog.enter(Phase::Working(step.outcome(spec).label()), grace);
        control.set_yielding(admission.oversubscribed);
        resources.visits += 1;
        let part = spec.part(&group.world, shape, job.seed, resources.visits);
        let Part { role, mut wiring, tasks, content, keeps_time, competes, granule } =
            control.agree(part.and_then(|part| admission.allow(part)))?;
        (wiring.members, wiring.yielding) = (control.members.clone(), admission.oversubscribed);
        wiring.first_on_host = admission.placement.first_on_host;
        // CPUs may differ in speed, and a driver would blame a rank that always got the slow one.
        let from_last = spec.variant.driver.is_some() && seed::derive([resources.visits]) % 2 == 1;
        let working = if role == Part::IDLE { 0 } else { tasks.len() };
        wiring.cpus = match admission.oversubscribed {
            true => group.cpus_among_working(working, from_last),
            false => admission.placement.cpus.clone(),
        };
        let checker = wiring.checking.then(|| match content {
            Content::Checker(checker) => checker,
            _ => Arc::new(Sequenced::new(&wiring, seed::derive([job.seed, resources.visits]))),
        });
        let (Connected { endpoints, mut resolved }, place) =
            resources.connections.connect(group, spec.transport, wiring.clone(), shape.recurs)?;
        let kept = place.map(|place| (place, resolved.clone()));
        let worker = |(task, endpoint): (Task, _)| (task.worker)(endpoint);
        let mut each = tasks.into_iter().zip(endpoints).map(worker).collect_vec();
        control.agree_here(each.iter_mut().try_for_each(|worker| {
            checker.iter().for_each(|checker| worker.ledger().set_checker(checker.clone()));
            worker.open(&mut resolved)
        }))?;
        job.watchdog
            .follow(each.iter_mut().flat_map(|it| it.ledger().pulses().collect_vec()).collect());

        let flows = each.iter_mut().map(|worker| worker.flows().to_vec()).collect_vec();
        let (peers, hosts) = (wiring.peer_ranks(), &group.world.hosts);
        let is_timed_there = |flow: &Flow| flow.is_outgoing && !flow.keeps_time;
        let timed_by = peers.first().copied().filter(|_| flows[0].iter().any(is_timed_there));
        let mut counts = [
            flows.iter().flatten().filter(|flow| flow.keeps_time).count() as u64,
            (role != Part::IDLE && flows.iter().any(Vec::is_empty)).into(),
            peers.iter().any(|&peer| hosts[peer] != hosts[control.rank]).into(),
        ];
        control.sum(&mut counts);
        let [timed_flows, without_flows, crossing] = counts;
        let outgoing = |flows: &Vec<Flow>| flows.iter().filter(|flow| flow.is_outgoing).count();
        let links = flows.iter().map(outgoing).fold(1, usize::max) as u64;
        let mut most = [granule.next_multiple_of(shape.window as u64), links];
        if !spec.is_pairwise() {
            control.max(&mut most);
        }
        let is_adjustable = spec.variant.headline == Headline::Rate && spec.messages.is_none();
        let role = Role { name: role.into(), peers, keeps_time, competes, timed_by };
        Ok(Self {
            scope,
            spec,
            workers: Workers { each, peers: wiring.threads.clone(), role, window: shape.window },
            wiring,
            kept,
            checker,
            filling: (!shape.checking).then_some((resources.visits % 255) as u8 + 1),
            resources,
            resolved,
            granule: most[0],
            links: most[1],
            has_rivals: is_adjustable
                && !spec.is_pairwise()
                && timed_flows > 1
                && without_flows == 0,
            crosses_hosts: crossing > 0,
            iteration_seconds: 0.0,
        })
    }

    /// The iterations in which each buffer of any rank is used once.
    pub fn buffers(&self) -> u64 {
        let rotates = self.wiring.rotate || self.wiring.checking || self.wiring.exposure.is_some();
        if self.scope.group.control.any(rotates, || ()) { self.wiring.window as u64 } else { 1 }
    }

    /// Pairs that are measured each on its own go from batch to batch without waiting for the
    /// others. A link that rests gains credit with a shaper, and would then read above its rate.
    pub fn is_lined_up(&self) -> bool {
        let step = self.scope.step;
        !self.spec.is_pairwise() || step.flush_cache || step.counters.is_some()
    }

    /// Runs a pass, and gives its samples and what this rank found besides.
    pub fn pass(&mut self, mut pass: Pass) -> Result<(Samples, Findings)> {
        let (Scope { job, group, step, .. }, is_lined_up) = (self.scope, self.is_lined_up());
        let iterations = pass.warm_up as f64 + pass.count as f64 * pass.samples as f64;
        let mut expected =
            [pass.count.max(pass.warm_up) as f64, iterations].map(|it| it * self.iteration_seconds);
        if self.spec.is_pairwise() {
            let [batch, whole, samples] =
                group.control.greatest([expected[0], expected[1], pass.samples as f64]);
            expected = [if is_lined_up { batch } else { whole }, whole];
            pass.samples = if is_lined_up { samples as usize } else { pass.samples };
        }
        job.watchdog.expect(expected[0], expected[1].min(expected[0] + pass.time_limit.max(0.0)));
        let Workers { each, role, .. } = &mut self.workers;
        let conditions = Conditions {
            pass,
            is_lined_up,
            filling: self.filling,
            cpus: self.wiring.cpus.clone(),
            yielding: self.wiring.yielding,
            survives_failures: self.wiring.timeout.is_some(),
            is_idle: role.name == Part::IDLE,
            evictor: self.resources.evictor.clone().filter(|_| pass.purpose != Purpose::Untimed),
            counters: step.counters.clone(),
            reads_host_counters: group.world.is_first_on_host(group.world.rank),
        };
        let logs = conditions.run(group.control, &mut self.resources.threads, each);
        if self.wiring.timeout.is_some() {
            agree_on_failures(self.scope, &logs)?;
        }
        let (variant, started) = (&self.spec.variant, self.resources.started);
        let samples =
            sample::reduce(group, variant, role, &logs, pass.count, is_lined_up, started)?;
        self.resources.clock = samples.clock;
        let mut findings = Findings::default();
        for Log { readings, usage, tail, longest, .. } in logs {
            let tail = tail.filter(|_| role.keeps_time).map(|it| it.counts()).unwrap_or_default();
            findings.merge(Findings { readings, usage, tail, longest });
        }
        Ok((samples, findings))
    }

    /// Lets `work` drive the rank's thread itself, outside any pass.
    pub fn with_only_worker<T>(
        &mut self,
        work: impl FnOnce(&mut dyn Worker) -> Result<T>,
    ) -> Result<T> {
        let [worker] = &mut self.workers.each[..] else {
            return Err(failed!("a load has one thread in each rank"));
        };
        affinity::on(self.wiring.cpus.first(), || work(worker.as_mut())).flatten()
    }

    /// Checks what can be checked only when all ranks are done.
    pub fn close(self) -> Result<()> {
        let (control, mut workers) = (self.scope.group.control, self.workers.each);
        let balance = workers.iter_mut().map(|worker| worker.close()).fold_ok(0, i64::wrapping_add);
        let finished = self.checker.as_ref().map_or(Ok(()), |checker| checker.finish());
        let mut balance = [control.agree_here(finished.and(balance))? as u64];
        control.sum(&mut balance);
        if let Some((place, resolved)) = self.kept {
            let endpoints = workers.into_iter().map(|worker| worker.into_endpoint()).collect();
            self.resources.connections.put_back(place, Connected { endpoints, resolved });
        }
        match balance[0] as i64 {
            0 => Ok(()),
            off => Err(failed!(
                "verification failed: the successful atomics and the targets' counters differ by \
                 {off}. Check the adapter and the library"
            )),
        }
    }
}

/// Gives every rank one error with all the links that failed, if any did.
fn agree_on_failures(scope: Scope, logs: &[Log]) -> Result<()> {
    let control = scope.group.control;
    let own = logs.iter().filter_map(|log| log.failure.clone()).collect_vec();
    let Err(Error::Link(first)) = control.agree_here(own.first().cloned().map_or(Ok(()), Err))
    else {
        return Ok(());
    };
    let links = |failure| if let Error::Link(failure) = failure { failure.links } else { vec![] };
    let links = control.all_gather(&own).into_iter().flatten().flat_map(links).collect();
    Err(Error::Link(Box::new(LinkError { links, ..*first })))
}
