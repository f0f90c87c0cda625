//! One visit to a point: its connections, and passes whose figures all ranks agree on.

use itertools::Itertools;

use super::balance::{FlowName, Quotas};
use super::crew::{Crew, Pass, Purpose};
use super::plan::Plan;
use super::reduce::{Findings, Role};
use super::sample::{self, Samples};
use super::{Bench, Spec};
use crate::host::counters;
use crate::kernel::{Flow, Worker};
use crate::pattern::{Headline, Part, Point, Visit};
use crate::record::Params;
use crate::transport::content::Checker;
use crate::transport::mpi::Scope;
use crate::transport::{Peer, Tally};
use crate::{Result, failed};

pub(super) struct Session<'a> {
    bench: &'a Bench<'a>,
    spec: &'a Spec,
    plan: &'a Plan,
    workers: Vec<Box<dyn Worker>>,
    peers: Vec<Vec<Peer>>,
    cpus: Vec<usize>,
    checker: Option<std::sync::Arc<dyn Checker>>,
    filling: Option<u8>,
    pub role: Role,
    /// What the transport and the kernel chose.
    pub resolved: Params,
    pub window: usize,
    /// A batch should be a multiple of this.
    pub granule: u64,
    /// The most links that a sender deals its messages over.
    pub links: u64,
    /// Whether the job has several flows, and nothing else, so that their work can be balanced.
    pub has_rivals: bool,
    /// Whether some link of the job joins two hosts.
    pub crosses_hosts: bool,
    /// The seconds that a step takes, as far as is known.
    pub step_seconds: f64,
    /// Of all passes and all ranks.
    pub total: Tally,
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
            control.agree((spec.variant.cast)(&point).and_then(|part| plan.allow(part)))?;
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

        let flows = workers.iter_mut().map(|worker| worker.flows().to_vec()).collect_vec();
        let (peers, hosts) = (wiring.peer_ranks(), &site.world.hosts);
        let is_timed_there = |flow: &Flow| flow.is_outgoing && !flow.keeps_time;
        let timed_by = peers.first().copied().filter(|_| flows[0].iter().any(is_timed_there));
        let own_granule = granule.next_multiple_of(visit.window as u64);
        let mut counts = [
            flows.iter().flatten().filter(|flow| flow.keeps_time).count() as u64,
            (role != Part::IDLE && flows.iter().any(Vec::is_empty)).into(),
            peers.iter().any(|&peer| hosts[peer] != hosts[site.world.rank]).into(),
        ];
        control.sum(Scope::Job, &mut counts);
        let [timed_flows, without_flows, crossing] = counts;
        let outgoing = |flows: &Vec<Flow>| flows.iter().filter(|flow| flow.is_outgoing).count();
        let mut most = [own_granule, flows.iter().map(outgoing).fold(1, usize::max) as u64];
        if !spec.is_pairwise() {
            control.max(Scope::Job, &mut most);
        }
        let is_adjustable = spec.variant.headline == Headline::Rate && spec.messages.is_none();
        Ok(Self {
            bench,
            spec,
            plan,
            workers,
            peers: wiring.threads,
            cpus: wiring.cpus,
            checker: wiring.checker,
            filling: (!visit.checking).then_some((number % 255) as u8 + 1),
            role: Role { name: role.into(), peers, keeps_time, competes, timed_by },
            resolved,
            window: visit.window,
            granule: most[0],
            links: most[1],
            has_rivals: is_adjustable
                && !spec.is_pairwise()
                && timed_flows > 1
                && without_flows == 0,
            crosses_hosts: crossing > 0,
            step_seconds: 0.0,
            total: Tally::default(),
        })
    }

    /// The flows of this rank's threads, in order.
    pub fn flows(&mut self) -> impl Iterator<Item = (FlowName, &mut Flow)> {
        let threads = self.workers.iter_mut().zip(&self.peers).enumerate();
        threads.flat_map(|(thread, (worker, peers))| {
            let named = move |flow: &'_ mut Flow| FlowName::new(thread, peers[flow.link], flow);
            worker.flows().iter_mut().map(move |flow| (named(flow), flow))
        })
    }

    pub fn set_quotas(&mut self, quotas: &Quotas) {
        self.flows().for_each(|(name, flow)| flow.quota = quotas.get(&name).copied());
    }

    /// Pairs that are measured each on its own go from batch to batch without waiting for the
    /// others. A link that rests gains credit with a shaper, and would then read above its rate.
    pub fn is_lined_up(&self) -> bool {
        let step = self.bench.step;
        !self.spec.is_pairwise() || step.flush_cache || step.counters.is_some()
    }

    /// Runs a pass, and adds what it found besides the samples to `findings`.
    pub fn pass(&mut self, mut pass: Pass, findings: &mut Findings) -> Result<Samples> {
        let (site, step, is_lined_up) = (self.bench.site, self.bench.step, self.is_lined_up());
        let steps = pass.warm_up as f64 + pass.count as f64 * pass.samples as f64;
        let mut expected =
            [pass.count.max(pass.warm_up) as f64, steps].map(|it| it * self.step_seconds);
        if self.spec.is_pairwise() {
            let [batch, whole, samples] =
                site.control.greatest([expected[0], expected[1], pass.samples as f64]);
            expected = [if is_lined_up { batch } else { whole }, whole];
            pass.samples = if is_lined_up { samples as usize } else { pass.samples };
        }
        site.watchdog.expect(expected[0], expected[1].min(expected[0] + pass.time_limit.max(0.0)));
        let mut evictor = self.bench.evictor.borrow_mut();
        let evictor = evictor.as_mut().and_then(|buffer| buffer.as_mut_slice());
        let crew = Crew {
            pass,
            is_lined_up,
            filling: self.filling,
            cpus: &self.cpus,
            yielding: self.plan.oversubscribed,
            is_idle: self.role.name == Part::IDLE,
            evictor: evictor.as_deref().filter(|_| pass.purpose != Purpose::Untimed),
            counters: step.counters.as_ref(),
            reads_host_counters: site.world.hosts[site.world.rank] as usize == site.world.rank,
        };
        let logs = crew.run(site.control, &mut self.workers);
        let samples =
            sample::reduce(self.bench, self.spec, &self.role, &logs, pass.count, is_lined_up)?;
        self.total += samples.total;
        for log in logs {
            counters::merge(&mut findings.readings, log.readings);
            findings.usage.add(log.usage);
            if let Some(details) = log.details.filter(|_| self.role.keeps_time) {
                findings.add_details(&details, log.laps.iter().map(|lap| lap.tally.sent).sum());
            }
        }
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
