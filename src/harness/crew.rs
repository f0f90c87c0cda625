//! A rank's threads through the samples of one pass. Each reads its own clock.

use std::hint::black_box;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use crate::host::counters::{self, Counters, Reading, Scope, Selection};
use crate::host::cpus::{self, Usage};
use crate::host::{clock, machine};
use crate::kernel::{Details, Worker};
use crate::memory::CACHE_LINE;
use crate::pattern::Detail;
use crate::transport::Tally;
use crate::transport::mpi::Control;
use crate::{Error, Result, failed};

/// Twice the cache, since replacement is not strictly by age.
pub(super) fn evictor_len() -> usize {
    2 * machine::last_level_cache()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Verifying or calibrating.
    Untimed,
    Timed,
    /// Timing single steps or their phases.
    Detail(Detail),
}

/// Batches that run one after the other.
#[derive(Clone, Copy)]
pub(super) struct Pass {
    /// Steps in a first batch that is thrown away; none if zero.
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

    /// Each batch's steps, and whether it is a sample.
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
    pub details: Option<Details>,
    pub readings: Vec<Reading>,
    pub usage: Usage,
}

/// What the threads of a pass share.
pub(super) struct Crew<'a> {
    pub pass: Pass,
    /// Whether all ranks start each batch together, or only the first.
    pub is_lined_up: bool,
    /// What timed messages carry, unless each is checked as it comes.
    pub filling: Option<u8>,
    pub cpus: &'a [usize],
    pub yielding: bool,
    /// This rank has nothing to do, not even to serve its peers.
    pub is_idle: bool,
    pub evictor: Option<&'a [u8]>,
    pub counters: Option<&'a Selection>,
    pub reads_host_counters: bool,
}

/// A barrier that spins: waking a sleeper takes longer than a sample may.
struct Gate {
    threads: usize,
    arrivals: AtomicUsize,
    /// Whether some rank's time is up.
    is_late: AtomicBool,
}

impl Crew<'_> {
    /// The first worker runs on the calling thread, which also speaks for the rank.
    pub fn run(&self, control: &Control, workers: &mut [Box<dyn Worker>]) -> Vec<Log> {
        let gate = &Gate { threads: workers.len(), arrivals: 0.into(), is_late: false.into() };
        let work = |thread: usize, worker: &mut Box<dyn Worker>, control| {
            let work = || self.work(worker.as_mut(), gate, control);
            cpus::on(self.cpus.get(thread), work).flatten().unwrap_or_else(|error| error.raise())
        };
        let (first, others) = workers.split_first_mut().expect("every rank has a worker");
        std::thread::scope(|scope| {
            let spawn = |(worker, thread)| {
                let helper = std::thread::Builder::new()
                    .spawn_scoped(scope, move || work(thread, worker, None));
                helper.unwrap_or_else(|why| failed!("cannot start a thread: {why}; use fewer, or raise `ulimit -u` or `ulimit -v`").raise())
            };
            let helpers: Vec<_> = others.iter_mut().zip(1..).map(spawn).collect();
            let own = work(0, first, Some(control));
            [own]
                .into_iter()
                .chain(helpers.into_iter().map(|it| it.join().expect("a panic ends the job")))
                .collect()
        })
    }

    fn work(&self, worker: &mut dyn Worker, gate: &Gate, control: Option<&Control>) -> Result<Log> {
        let is_timed = self.pass.purpose == Purpose::Timed;
        let open = |scope, wanted: bool| {
            self.counters
                .filter(|_| wanted && is_timed)
                .map_or_else(Counters::default, |it| it.open(scope))
        };
        let mut own_counters = open(Scope::Thread, !self.is_idle);
        let mut host_counters = open(Scope::Host, self.reads_host_counters && control.is_some());
        let mut log = Log::default();
        if let Purpose::Detail(detail) = self.pass.purpose {
            log.details = Some(Details::new(detail));
        }
        let filling = self.filling.filter(|_| is_timed);
        filling.into_iter().try_for_each(|byte| worker.fill(byte))?;
        let (mut before, mut landed, began) = (None, None, clock::now());
        for (index, (count, is_sample)) in self.pass.batches().enumerate() {
            let meets = self.is_lined_up || index == 0;
            worker.prepare(count)?;
            // As late as no peer can be sending.
            if filling.is_some() && landed.is_none() && (is_sample || !self.is_lined_up) {
                worker.mark();
                landed = Some(Tally::default());
            }
            if is_sample {
                before.get_or_insert_with(|| (worker.library_counts(), Usage::now()));
                self.evictor.into_iter().for_each(read_through);
                host_counters.start();
            }
            if meets {
                self.meet(worker, gate, control, |control, idle| control.barrier(idle));
            }
            if is_sample {
                own_counters.start();
            }
            let details = log.details.as_mut().filter(|_| is_sample);
            let start = clock::now();
            let busy = worker.run(count, details)?;
            let end = clock::now();
            own_counters.stop();
            let tally = worker.take_tally()?;
            landed.iter_mut().chain([&mut log.total]).for_each(|sum| *sum += tally);
            if is_sample {
                let timed = worker.flows().iter().filter(|flow| flow.keeps_time);
                let flow_ends = timed.map(|flow| flow.end.unwrap_or(end)).collect();
                let busy = busy.unwrap_or(end - start);
                log.laps.push(Lap { start, end, busy, tally, flow_ends });
            }
            // Nobody prepares the next batch while another is still being timed.
            let is_late = clock::seconds(end - began) > self.pass.time_limit;
            let stops = self.is_lined_up && self.finish(worker, gate, control, is_late);
            host_counters.stop();
            if stops {
                break;
            }
        }
        // A pair that needs no more batches still lets the others start.
        if self.pass.batches().next().is_none() {
            self.meet(worker, gate, control, |control, idle| control.barrier(idle));
        }
        let (counts_before, usage) = before.unzip();
        log.usage =
            usage.filter(|_| is_timed && !self.is_idle).map(Usage::elapsed).unwrap_or_default();
        if !self.is_lined_up {
            self.finish(worker, gate, control, false);
        }
        if let Some(landed) = landed {
            worker.check_leftovers(landed);
            log.total += worker.take_tally()?;
        }
        log.fault = worker.take_fault();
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
    fn finish(
        &self,
        worker: &mut dyn Worker,
        gate: &Gate,
        control: Option<&Control>,
        is_late: bool,
    ) -> bool {
        // An idle rank leaves its CPU to those at work.
        let dozes = self.is_idle && self.yielding;
        self.meet(worker, gate, control, |control, progress| {
            let idle =
                || if dozes { std::thread::sleep(Duration::from_micros(50)) } else { progress() };
            gate.is_late.store(control.any(is_late, idle), Relaxed);
        });
        gate.is_late.load(Relaxed)
    }

    /// Gathers the rank's threads, lets the first `wait` for the other ranks, and releases them.
    fn meet(
        &self,
        worker: &mut dyn Worker,
        gate: &Gate,
        control: Option<&Control>,
        wait: impl FnOnce(&Control, &mut dyn FnMut()),
    ) {
        self.pass_gate(worker, gate);
        if let Some(control) = control {
            wait(control, &mut || worker.progress());
        }
        self.pass_gate(worker, gate);
    }

    fn pass_gate(&self, worker: &mut dyn Worker, gate: &Gate) {
        let open_at = (gate.arrivals.fetch_add(1, AcqRel) + 1).next_multiple_of(gate.threads);
        while gate.arrivals.load(Acquire) < open_at {
            worker.progress();
            if self.yielding { std::thread::yield_now() } else { std::hint::spin_loop() }
        }
    }
}

fn read_through(bytes: &[u8]) {
    black_box(bytes.iter().step_by(CACHE_LINE).fold(0, |all, byte| all | black_box(*byte)));
}
