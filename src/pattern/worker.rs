//! A kernel joined to its endpoint: what the engine drives, with one dynamic call a batch.

use super::flow::Flow;
use super::kernel::Kernel;
use super::leftovers;
use crate::record::Params;
use crate::stats::Recorder;
use crate::transport::{AnyEndpoint, Endpoint, EndpointUser, Ledger, Peer, Tally, with_endpoint};
use crate::{Result, failed};

/// A thread's links, and the kernel that it runs on them.
pub struct Task {
    pub(crate) peers: Vec<Peer>,
    pub(crate) worker: Box<dyn FnOnce(AnyEndpoint) -> Box<dyn Worker>>,
}

impl Task {
    /// The kernel names each peer by its index in `peers`.
    pub fn new(peers: Vec<Peer>, kernel: impl Kernel) -> Self {
        Self { peers, worker: Box::new(|endpoint| with_endpoint(endpoint, WorkerFactory(kernel))) }
    }
}

struct WorkerFactory<K>(K);

impl<K: Kernel> EndpointUser for WorkerFactory<K> {
    type Output = Box<dyn Worker>;

    fn take(self, endpoint: Box<impl Endpoint>) -> Box<dyn Worker> {
        Box::new(Joined { endpoint, kernel: self.0, byte: None })
    }
}

pub(crate) enum Timing<'a> {
    Whole,
    /// Also each iteration but the first, which may wait for a rank that started late.
    Each(&'a mut Recorder),
    /// Also chunks of so many iterations, which hide the clock, and then a few of them singly.
    Chunks(&'a mut Recorder, u64),
    Profile,
}

/// A batch on the endpoint's clock, and the nanoseconds of it that count.
pub(crate) struct Timed {
    pub start: u64,
    pub end: u64,
    pub busy: u64,
    /// Of the slowest iteration, as far as that was looked for.
    pub longest: u64,
}

pub(crate) trait Worker: Send {
    fn open(&mut self, resolved: &mut Params) -> Result<()>;
    fn prepare(&mut self, count: u64) -> Result<()>;
    fn run(&mut self, count: u64, timing: Timing) -> Result<Timed>;
    fn run_on(&mut self, count: u64) -> Result<()>;
    fn flows(&mut self) -> &mut [Flow];
    /// Until this is called, the next two do nothing.
    fn fill(&mut self, byte: u8) -> Result<()>;
    fn mark(&mut self) -> Result<()>;
    fn check_leftovers(&mut self, landed: Tally);
    fn close(&mut self) -> Result<i64>;
    fn ledger(&mut self) -> &mut Ledger;
    fn now(&self) -> u64;
    fn progress(&mut self);
    fn library_counts(&self) -> Vec<(&'static str, u64)>;
    fn into_endpoint(self: Box<Self>) -> AnyEndpoint;

    /// What has been done since the last call.
    fn take_tally(&mut self) -> Result<Tally> {
        if self.ledger().is_busy() {
            return Err(failed!("the pattern's kernel returned without reaping what it posted"));
        }
        Ok(std::mem::take(&mut self.ledger().tally))
    }
}

struct Joined<E, K> {
    endpoint: Box<E>,
    kernel: K,
    /// What timed messages carry, once they do.
    byte: Option<u8>,
}

impl<E: Endpoint, K: Kernel> Joined<E, K> {
    /// The one copy of the loop.
    #[inline(never)]
    fn iterate(kernel: &mut K, endpoint: &mut E, count: u64) -> Result<()> {
        kernel.run(endpoint, count)
    }

    fn time_each(&mut self, start: u64, count: u64, times: &mut Recorder) -> Result<Timed> {
        let (kernel, endpoint) = (&mut self.kernel, &mut *self.endpoint);
        let mut timed = Timed { start, end: start, busy: 0, longest: 0 };
        for iteration in 0..count {
            Self::iterate(kernel, endpoint, 1)?;
            // One reading of the clock ends an iteration and starts the next.
            let before = std::mem::replace(&mut timed.end, endpoint.now());
            let nanos = kernel.timed_nanos().unwrap_or(timed.end - before);
            if iteration > 0 || count == 1 || kernel.timed_nanos().is_some() {
                times.record(nanos);
            }
            (timed.busy, timed.longest) = (timed.busy + nanos, timed.longest.max(nanos));
        }
        Ok(timed)
    }

    /// The slowest chunk's other iterations are taken to have been as quick as any.
    fn time_chunks(
        &mut self,
        start: u64,
        count: u64,
        chunk: u64,
        times: &mut Recorder,
    ) -> Result<Timed> {
        const ONE_SINGLY_IN: u64 = 64;
        let chunks = (count - count.div_ceil(ONE_SINGLY_IN)) / chunk;
        let (mut end, mut shortest, mut longest) = (start, u64::MAX, 0);
        for _ in 0..chunks {
            Self::iterate(&mut self.kernel, &mut self.endpoint, chunk)?;
            let before = std::mem::replace(&mut end, self.endpoint.now());
            (shortest, longest) = (shortest.min(end - before), longest.max(end - before));
        }
        let rest = self.time_each(end, count - chunks * chunk, times)?;
        let longest = rest.longest.max(longest.saturating_sub(shortest - shortest / chunk));
        Ok(Timed { start, end: rest.end, busy: rest.end - start, longest })
    }
}

impl<E: Endpoint, K: Kernel> Worker for Joined<E, K> {
    fn open(&mut self, resolved: &mut Params) -> Result<()> {
        self.kernel.open(&mut *self.endpoint, resolved)
    }

    fn prepare(&mut self, count: u64) -> Result<()> {
        self.kernel.prepare(&mut *self.endpoint, count)
    }

    fn run(&mut self, count: u64, timing: Timing) -> Result<Timed> {
        let (kernel, endpoint) = (&mut self.kernel, &mut *self.endpoint);
        let start = endpoint.now();
        match timing {
            Timing::Whole => Self::iterate(kernel, endpoint, count)?,
            Timing::Profile => kernel.profile(endpoint, count)?,
            Timing::Each(times) => return self.time_each(start, count, times),
            Timing::Chunks(times, chunk) => return self.time_chunks(start, count, chunk, times),
        }
        let end = endpoint.now();
        Ok(Timed { start, end, busy: kernel.timed_nanos().unwrap_or(end - start), longest: 0 })
    }

    fn run_on(&mut self, count: u64) -> Result<()> {
        self.kernel.run_on(&mut *self.endpoint, count)
    }

    fn flows(&mut self) -> &mut [Flow] {
        self.kernel.flows()
    }

    fn fill(&mut self, byte: u8) -> Result<()> {
        if self.byte.is_some() {
            return Ok(());
        }
        self.kernel.fill(&mut *self.endpoint, *self.byte.insert(byte))
    }

    fn mark(&mut self) -> Result<()> {
        self.byte.map_or(Ok(()), |byte| self.kernel.mark(&mut *self.endpoint, byte))
    }

    fn check_leftovers(&mut self, landed: Tally) {
        let Some(byte) = self.byte else { return };
        let checked = self.kernel.check_leftovers(&mut *self.endpoint, byte, landed);
        leftovers::report(self.endpoint.ledger(), checked);
    }

    fn close(&mut self) -> Result<i64> {
        if self.endpoint.has_stray_message()? {
            return Err(failed!("verification failed: a message was repeated or misdelivered"));
        }
        self.kernel.close(&mut *self.endpoint)
    }

    fn ledger(&mut self) -> &mut Ledger {
        self.endpoint.ledger()
    }

    fn now(&self) -> u64 {
        self.endpoint.now()
    }

    fn progress(&mut self) {
        self.endpoint.progress();
    }

    fn library_counts(&self) -> Vec<(&'static str, u64)> {
        self.endpoint.library_counts()
    }

    fn into_endpoint(self: Box<Self>) -> AnyEndpoint {
        self.endpoint
    }
}
