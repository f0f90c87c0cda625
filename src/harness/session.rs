//! One visit to a point: its connections, and passes whose figures all ranks agree on.

use itertools::Itertools;

use super::crew::{Crew, Lap, Log, Pass, Purpose};
use super::plan::Plan;
use super::reduce::{Findings, Role};
use super::{Bench, Spec};
use crate::host::{clock, counters};
use crate::kernel::Worker;
use crate::pattern::{Headline, Part, Point, Visit};
use crate::record::Params;
use crate::transport::Tally;
use crate::transport::content::Checker;
use crate::transport::mpi::Scope;
use crate::{Error, Result, failed};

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

/// One batch, over the whole job. Times are in seconds.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub headline: f64,
    /// The mean over the threads that keep time, per operation.
    pub mean: f64,
    /// From the common start to the last end.
    pub span: f64,
    pub tally: Tally,
    /// This rank's own, per message; none if it keeps no time or had no message.
    pub own: Option<f64>,
    pub own_messages: u64,
}

/// A batch as it is reduced. By maximum: the span, the slowest thread's time per step, and the
/// clock. By sum: the timekeepers' times per step, their count, and the tally.
type Words = ([u64; 3], [u64; 2 + Tally::WORDS]);

/// Sums are exact in integers, and so the same on every rank.
const PICOS_PER_NANO: u64 = 1000;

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
        let mut samples = self.reduce(&logs, pass)?;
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

    /// Combines the threads' laps, then the ranks', for all batches at once.
    fn reduce(&self, logs: &[Log], pass: Pass) -> Result<Vec<Sample>> {
        let (control, variant) = (self.bench.site.control, &self.spec.variant);
        let batches = (0..logs[0].laps.len())
            .map(|batch| logs.iter().map(|log| log.laps[batch]).collect_vec())
            .collect_vec();
        let is_working = self.role.name != Part::IDLE;
        // Ranks that share CPUs may run one after the other, so they go by their machine's first start.
        const LATEST: u64 = i64::MAX as u64;
        let first_start = |laps: &Vec<Lap>| {
            laps.iter().filter(|_| is_working).map(|lap| LATEST - lap.start).max().unwrap_or(0)
        };
        let mut starts = batches.iter().map(first_start).collect_vec();
        control.max(Scope::Machine, &mut starts);

        let (mut maxima, mut sums) = (vec![], vec![]);
        for (laps, start) in batches.iter().zip(starts) {
            let end = laps.iter().filter(|_| is_working).map(|lap| lap.end).max().unwrap_or(0);
            let timers = laps.iter().filter(|_| self.role.keeps_time);
            let picos = timers
                .map(|lap| {
                    (u128::from(lap.busy) * u128::from(PICOS_PER_NANO) / u128::from(pass.count))
                        as u64
                })
                .collect_vec();
            let tally = laps.iter().fold(Tally::default(), |mut sum, lap| {
                sum += lap.tally;
                sum
            });
            maxima.push([
                end.saturating_sub(LATEST - start),
                picos.iter().copied().max().unwrap_or(0),
                self.bench.elapsed(),
            ]);
            let [a, b, c, d, e] = tally.words();
            sums.push([picos.iter().sum(), picos.len() as u64, a, b, c, d, e]);
        }
        let own = maxima.iter().copied().zip(sums.iter().copied()).collect_vec();
        control.max(Scope::Job, maxima.as_flattened_mut());
        control.sum(Scope::Job, sums.as_flattened_mut());
        self.bench.clock.set(maxima.last().map_or(0.0, |&[.., elapsed]| clock::seconds(elapsed)));

        let per_leg =
            |picos: u64, timers: u64| picos as f64 / 1e12 / (timers * variant.legs()) as f64;
        let sample = |(all, own): (Words, Words)| {
            let ([span, slowest, _], [picos, timers, tally @ ..]) = all;
            let ([own_span, ..], [own_picos, own_timers, own_tally @ ..]) = own;
            let (tally, own_tally, span) =
                (balanced(Tally::of(tally))?, Tally::of(own_tally), clock::seconds(span));
            if timers == 0 {
                return Err(failed!("no rank of the pattern keeps time"));
            }
            let own_messages = if own_tally.sent > 0 { own_tally.sent } else { own_tally.received };
            let (mean, own_mean) = (per_leg(picos, timers), per_leg(own_picos, own_timers));
            let (headline, own) = match variant.headline {
                Headline::Latency { .. } => (mean, own_mean),
                Headline::SlowestRank => (per_leg(slowest, 1), own_mean),
                Headline::Rate => {
                    (span / tally.sent as f64, clock::seconds(own_span) / own_messages as f64)
                }
            };
            let own = (own_timers > 0 && own_messages > 0).then_some(own);
            Ok(Sample { headline, mean, span, tally, own, own_messages })
        };
        let samples = maxima.into_iter().zip(sums).zip(own).map(sample).collect::<Result<_>>();
        samples.map_err(|error: Error| error.at(self.bench.step.outcome(self.spec).label()))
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

/// Every pass, timed or not, must have received what it sent.
fn balanced(tally: Tally) -> Result<Tally> {
    let Tally { sent, sent_bytes, received, received_bytes, .. } = tally;
    if sent == 0 {
        return Err(failed!("the pattern sent no message"));
    }
    if (sent, sent_bytes) != (received, received_bytes) {
        return Err(failed!(
            "verification failed: {sent} messages of {sent_bytes} bytes in all were sent, but \
             {received} of {received_bytes} bytes were received"
        ));
    }
    Ok(tally)
}
