//! A kernel joined to its endpoint: what the harness drives, with one dynamic call a batch.

use crate::host::clock;
use crate::pattern::Detail;
use crate::stats::Recorder;
use crate::transport::{Endpoint, Pulse, Tally};
use crate::{Result, failed};

/// What a pass in detail found, in nanoseconds.
pub(crate) enum Details {
    Steps(Recorder),
    /// Building, copying, posting and waiting.
    Phases([u64; 4]),
}

impl Details {
    pub fn new(detail: Detail) -> Self {
        match detail {
            Detail::Tail => Self::Steps(Recorder::default()),
            Detail::Phases => Self::Phases([0; 4]),
        }
    }
}

/// A kernel with the hooks that the built-in families need.
pub(super) trait Job<E>: Send + 'static {
    /// Untimed, before `count` steps, and before any rank starts them.
    fn prepare(&mut self, _port: &mut E, _count: u64) -> Result<()> {
        Ok(())
    }

    /// Gives the nanoseconds that count, if the kernel does untimed work between its steps.
    fn run(&mut self, port: &mut E, count: u64) -> Result<Option<u64>>;

    /// Runs as `run` does, and adds the nanoseconds of each phase if the kernel has any.
    fn run_in_phases(&mut self, port: &mut E, count: u64, _phases: &mut [u64; 4]) -> Result<()> {
        self.run(port, count).map(drop)
    }

    /// Times each step. One reading of the clock ends a step and starts the next.
    fn run_singly(&mut self, port: &mut E, count: u64, steps: &mut Recorder) -> Result<()> {
        let mut start = clock::now();
        for _ in 0..count {
            let (own, end) = (self.run(port, 1)?, clock::now());
            steps.record(own.unwrap_or(end - start));
            start = end;
        }
        Ok(())
    }

    /// Called when all ranks are done. The numbers of all threads must add up to zero.
    fn close(&mut self, _port: &mut E) -> Result<i64> {
        Ok(0)
    }
}

/// A [`Job`] with its endpoint.
pub(crate) trait Worker: Send {
    fn prepare(&mut self, count: u64) -> Result<()>;
    fn run(&mut self, count: u64, details: Option<&mut Details>) -> Result<Option<u64>>;
    fn close(&mut self) -> Result<i64>;
    /// What has been done since the last call.
    fn take_tally(&mut self) -> Result<Tally>;
    fn pulses(&mut self) -> Vec<Pulse>;
    fn progress(&mut self);
    fn library_counts(&self) -> Vec<(&'static str, u64)>;
}

struct Hired<E, J> {
    endpoint: E,
    job: J,
}

pub(super) fn hire<E: Endpoint>(endpoint: E, job: impl Job<E>) -> Box<dyn Worker> {
    Box::new(Hired { endpoint, job })
}

impl<E: Endpoint, J: Job<E>> Worker for Hired<E, J> {
    fn prepare(&mut self, count: u64) -> Result<()> {
        self.job.prepare(&mut self.endpoint, count)
    }

    fn run(&mut self, count: u64, details: Option<&mut Details>) -> Result<Option<u64>> {
        match details {
            Some(Details::Steps(steps)) => self.job.run_singly(&mut self.endpoint, count, steps)?,
            Some(Details::Phases(phases)) => {
                self.job.run_in_phases(&mut self.endpoint, count, phases)?
            }
            None => return self.job.run(&mut self.endpoint, count),
        }
        Ok(None)
    }

    fn close(&mut self) -> Result<i64> {
        if self.endpoint.has_stray_message()? {
            return Err(failed!("verification failed: a message was repeated or misdelivered"));
        }
        self.job.close(&mut self.endpoint)
    }

    fn take_tally(&mut self) -> Result<Tally> {
        let ledger = self.endpoint.ledger();
        if ledger.is_busy() {
            return Err(failed!("the pattern's kernel returned without reaping what it posted"));
        }
        Ok(std::mem::take(&mut ledger.tally))
    }

    fn pulses(&mut self) -> Vec<Pulse> {
        self.endpoint.ledger().pulses().collect()
    }

    fn progress(&mut self) {
        self.endpoint.progress();
    }

    fn library_counts(&self) -> Vec<(&'static str, u64)> {
        self.endpoint.library_counts()
    }
}
