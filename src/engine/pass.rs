//! A rank's threads through the samples of one pass. Each reads its own clock.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use super::threads::Threads;
use crate::host::counters::{self, Counters, Reading, Scope, Selection};
use crate::host::cpus::Usage;
use crate::host::machine;
use crate::memory::CACHE_LINE;
use crate::pattern::{Timed, Timing, Worker};
use crate::stats::Recorder;
use crate::transport::abort::or_end_job;
use crate::transport::{Control, Tally, affinity, clock};
use crate::{Error, Result};

/// Twice the cache, since replacement is not strictly by age.
pub(super) fn evictor_len() -> usize {
    2 * machine::last_level_cache()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Verifying or calibrating.
    Untimed,
    Timed,
    /// Samples whose iterations are also timed singly, since that costs them nothing.
    TimedWithTail,
    /// Samples that are timed in chunks of so many iterations, and in small part singly.
    TimedInChunks(u64),
    /// Timing single iterations.
    Tail,
    Profile,
}

/// Batches that run one after the other.
#[derive(Clone, Copy)]
pub(super) struct Pass {
    /// Iterations in a first batch that is thrown away; none if zero.
    pub warm_up: u64,
    pub count: u64,
    pub samples: usize,
    pub purpose: Purpose,
    /// A pass whose batches are lined up ends with the one during which these seconds run out.
    pub time_limit: f64,
}

impl Pass {
    pub fn untimed(count: u64, samples: usize) -> Self {
        Self { warm_up: 0, count, samples, purpose: Purpose::Untimed, time_limit: f64::INFINITY }
    }

    /// Each batch's iterations, and whether it is a sample.
    fn batches(self) -> impl Iterator<Item = (u64, bool)> {
        let warm_up = (self.warm_up > 0).then_some((self.warm_up, false));
        warm_up.into_iter().chain(std::iter::repeat_n((self.count, true), self.samples))
    }
}

/// One sample of one thread, in nanoseconds.
#[derive(Clone)]
pub(super) struct Lap {
    pub start: u64,
    pub end: u64,
    /// The part that counts.
    pub busy: u64,
    pub tally: Tally,
    /// The end of each flow that the thread keeps the time of.
    pub flow_ends: Vec<u64>,
}

/// All that one thread found in a pass.
#[derive(Default)]
pub(super) struct Log {
    pub laps: Vec<Lap>,
    /// With the warm-up and the check of what was left behind.
    pub total: Tally,
    pub fault: Option<Error>,
    /// A link of this thread has failed, and the rest of the log is void.
    pub failure: Option<Error>,
    pub tail: Option<Recorder>,
    /// The nanoseconds of the slowest iteration that was seen.
    pub longest: u64,
    pub readings: Vec<Reading>,
    pub usage: Usage,
}

/// What the threads of a pass share.
pub(super) struct Conditions {
    pub pass: Pass,
    /// Whether all ranks start each batch together, or only the first.
    pub is_lined_up: bool,
    /// What timed messages carry, unless each is checked as it comes.
    pub filling: Option<u8>,
    pub cpus: Vec<usize>,
    pub yielding: bool,
    /// Whether a link's failure is logged. Otherwise it ends the job.
    pub survives_failures: bool,
    /// This rank has nothing to do, not even to serve its peers.
    pub is_idle: bool,
    pub evictor: Option<Arc<Vec<u8>>>,
    pub counters: Option<Selection>,
    pub reads_host_counters: bool,
}

/// It spins, since waking a sleeper takes longer than a sample may.
struct ThreadBarrier {
    threads: usize,
    arrivals: AtomicUsize,
    /// Whether some rank's time is up.
    is_late: AtomicBool,
}

/// A thread of a pass. The first speaks for its rank, and has the `control`.
struct Member<'a> {
    conditions: &'a Conditions,
    barrier: &'a ThreadBarrier,
    control: Option<&'a Control>,
}

impl Conditions {
    /// The first worker runs on the calling thread.
    pub fn run(
        self,
        control: &Control,
        threads: &mut Threads,
        workers: &mut Vec<Box<dyn Worker>>,
    ) -> Vec<Log> {
        let barrier =
            ThreadBarrier { threads: workers.len(), arrivals: 0.into(), is_late: false.into() };
        let shared = Arc::new((self, barrier));
        let work = |(conditions, barrier): &(Self, _),
                    thread,
                    worker: &mut dyn Worker,
                    control: Option<&_>| {
            let work = || Member { conditions, barrier, control }.work_or_sit_out(worker);
            or_end_job(affinity::on(conditions.cpus.get::<usize>(thread), work).flatten())
        };
        let start = |(helper, mut worker): (usize, Box<dyn Worker>)| {
            let shared = shared.clone();
            threads
                .start(helper, move || (work(&shared, helper + 1, worker.as_mut(), None), worker))
        };
        let helpers: Vec<_> = workers.drain(1..).enumerate().map(start).collect();
        let mut logs = vec![work(&shared, 0, workers[0].as_mut(), Some(control))];
        for (log, worker) in helpers.into_iter().map(|wait| wait()) {
            logs.push(log);
            workers.push(worker);
        }
        logs
    }
}

impl Member<'_> {
    fn work_or_sit_out(&self, worker: &mut dyn Worker) -> Result<Log> {
        match self.work(worker) {
            Err(failure @ Error::Link(_)) if self.conditions.survives_failures => {
                // That ends the pass for all.
                self.finish(&mut || (), true);
                Ok(Log { failure: Some(failure), ..Log::default() })
            }
            log => log,
        }
    }

    fn work(&self, worker: &mut dyn Worker) -> Result<Log> {
        let Conditions { pass, is_lined_up, is_idle, .. } = *self.conditions;
        let is_timed = !matches!(pass.purpose, Purpose::Untimed | Purpose::Tail | Purpose::Profile);
        let open = |scope, wanted: bool| {
            self.conditions
                .counters
                .as_ref()
                .filter(|_| wanted && is_timed)
                .map_or_else(Counters::default, |it| it.open(scope))
        };
        let mut own_counters = open(Scope::Thread, !is_idle);
        let mut host_counters =
            open(Scope::Host, self.conditions.reads_host_counters && self.control.is_some());
        let times_each = matches!(
            pass.purpose,
            Purpose::Tail | Purpose::TimedWithTail | Purpose::TimedInChunks(_)
        );
        let mut log = Log { tail: times_each.then(Recorder::default), ..Log::default() };
        let filling = self.conditions.filling.filter(|_| is_timed);
        filling.into_iter().try_for_each(|byte| worker.fill(byte))?;
        let (mut before, mut landed, began) = (None, None, worker.now());
        for (index, (count, is_sample)) in pass.batches().enumerate() {
            let meets = is_lined_up || index == 0;
            worker.prepare(count)?;
            // As late as no peer can be sending.
            if filling.is_some() && landed.is_none() && (is_sample || !is_lined_up) {
                worker.mark()?;
                landed = Some(Tally::default());
            }
            if is_sample {
                before.get_or_insert_with(|| (worker.library_counts(), Usage::now()));
                self.conditions.evictor.iter().for_each(|bytes| read_through(bytes));
                host_counters.start();
            }
            if meets {
                self.start_together(worker);
            }
            if is_sample {
                own_counters.start();
            }
            let timing = match (&mut log.tail, pass.purpose) {
                _ if !is_sample => Timing::Whole,
                (Some(times), Purpose::TimedInChunks(chunk)) => Timing::Chunks(times, chunk),
                (Some(times), _) => Timing::Each(times),
                (None, Purpose::Profile) => Timing::Profile,
                (None, _) => Timing::Whole,
            };
            let Timed { start, end, busy, longest } = worker.run(count, timing)?;
            log.longest = log.longest.max(longest);
            own_counters.stop();
            let tally = worker.take_tally()?;
            landed.iter_mut().chain([&mut log.total]).for_each(|sum| *sum += tally);
            if is_sample {
                let timed = worker.flows().iter().filter(|flow| flow.keeps_time);
                let flow_ends = timed.map(|flow| flow.end.unwrap_or(end)).collect();
                log.laps.push(Lap { start, end, busy, tally, flow_ends });
            }
            // Nobody prepares the next batch while another is still being timed.
            let is_late = clock::seconds(end - began) > pass.time_limit;
            let stops = is_lined_up && self.finish(&mut || worker.progress(), is_late);
            host_counters.stop();
            if stops {
                break;
            }
        }
        // A pair that needs no more batches still lets the others start.
        if pass.batches().next().is_none() {
            self.start_together(worker);
        }
        let (counts_before, usage) = before.unzip();
        log.usage = usage.filter(|_| is_timed && !is_idle).map(Usage::elapsed).unwrap_or_default();
        if !is_lined_up {
            self.finish(&mut || worker.progress(), false);
        }
        if let Some(landed) = landed {
            worker.check_leftovers(landed);
            log.total += worker.take_tally()?;
        }
        log.fault = worker.ledger().fault.take();
        let counts = worker
            .library_counts()
            .into_iter()
            .zip(counts_before.unwrap_or_default())
            .filter(|_| is_timed);
        let reading = |((name, after), (_, before)): ((&str, u64), (_, u64))| Reading {
            name: name.into(),
            unit: None,
            total: Ok((after - before) as f64),
        };
        log.readings = counts.map(reading).collect();
        [own_counters, host_counters]
            .into_iter()
            .for_each(|mut it| counters::merge(&mut log.readings, it.read()));
        Ok(log)
    }

    /// Waits for every thread of every rank, and says whether any rank is late.
    fn finish(&self, progress: &mut dyn FnMut(), is_late: bool) -> bool {
        // An idle rank leaves its CPU to those at work.
        let dozes = self.conditions.is_idle && self.conditions.yielding;
        if is_late {
            self.barrier.is_late.store(true, Relaxed);
        }
        self.meet(progress, |control, progress| {
            let idle =
                || if dozes { std::thread::sleep(Duration::from_micros(50)) } else { progress() };
            self.barrier
                .is_late
                .store(control.any(self.barrier.is_late.load(Relaxed), idle), Relaxed);
        });
        self.barrier.is_late.load(Relaxed)
    }

    fn start_together(&self, worker: &mut dyn Worker) {
        self.meet(&mut || worker.progress(), |control, idle| control.barrier(idle));
    }

    /// Gathers the rank's threads, lets the first `wait` for the other ranks, and releases them.
    fn meet(&self, progress: &mut dyn FnMut(), wait: impl FnOnce(&Control, &mut dyn FnMut())) {
        self.wait_for_threads(progress);
        if let Some(control) = self.control {
            wait(control, progress);
        }
        self.wait_for_threads(progress);
    }

    fn wait_for_threads(&self, progress: &mut dyn FnMut()) {
        let ThreadBarrier { threads, arrivals, .. } = self.barrier;
        let open_at = (arrivals.fetch_add(1, AcqRel) + 1).next_multiple_of(*threads);
        while arrivals.load(Acquire) < open_at {
            progress();
            if self.conditions.yielding { std::thread::yield_now() } else { std::hint::spin_loop() }
        }
    }
}

fn read_through(bytes: &[u8]) {
    black_box(bytes.iter().step_by(CACHE_LINE).fold(0, |all, byte| all | black_box(*byte)));
}
