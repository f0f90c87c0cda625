//! A kernel joined to its endpoint: what the harness drives, with one dynamic call a batch.

use super::{Flow, leftovers};
use crate::host::clock;
use crate::pattern::Detail;
use crate::stats::Recorder;
use crate::transport::{Endpoint, Pulse, Tally};
use crate::{Error, Result, failed};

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
pub(super) trait Job<E: Endpoint>: Send + 'static {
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

    /// Times each step but the first, which may wait for a rank that started late. One reading
    /// of the clock ends a step and starts the next.
    fn run_singly(&mut self, port: &mut E, count: u64, steps: &mut Recorder) -> Result<()> {
        self.run(port, 1)?;
        let mut start = clock::now();
        for _ in 1..count {
            let (own, end) = (self.run(port, 1)?, clock::now());
            steps.record(own.unwrap_or(end - start));
            start = end;
        }
        Ok(())
    }

    /// None, if every link must have the same count.
    fn flows(&mut self) -> &mut [Flow] {
        &mut []
    }

    /// Gives all timed messages of the visit their content.
    fn fill(&mut self, port: &mut E, byte: u8) -> Result<()> {
        port.ledger().send_buffers().into_iter().for_each(|buffer| buffer.fill(byte));
        Ok(())
    }

    /// Makes sure that what comes from now on can be told from what came before.
    fn mark(&mut self, port: &mut E, _byte: u8) {
        leftovers::mark(port.landing_buffers());
    }

    /// Checks what has `landed` since the mark, and says how many messages that was.
    fn check_leftovers(&mut self, port: &mut E, byte: u8, landed: Tally) -> Result<u64> {
        leftovers::check(port.landing_buffers(), landed, |found| found == byte)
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
    fn flows(&mut self) -> &mut [Flow];
    /// Until this is called, the next two do nothing.
    fn fill(&mut self, byte: u8) -> Result<()>;
    fn mark(&mut self);
    fn check_leftovers(&mut self, landed: Tally);
    /// The first wrong data that was found.
    fn take_fault(&mut self) -> Option<Error>;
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
    /// What timed messages carry, once they do.
    byte: Option<u8>,
}

pub(super) fn hire<E: Endpoint>(endpoint: E, job: impl Job<E>) -> Box<dyn Worker> {
    Box::new(Hired { endpoint, job, byte: None })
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

    fn flows(&mut self) -> &mut [Flow] {
        self.job.flows()
    }

    fn fill(&mut self, byte: u8) -> Result<()> {
        if self.byte.is_some() {
            return Ok(());
        }
        self.job.fill(&mut self.endpoint, *self.byte.insert(byte))
    }

    fn mark(&mut self) {
        self.byte.into_iter().for_each(|byte| self.job.mark(&mut self.endpoint, byte));
    }

    fn check_leftovers(&mut self, landed: Tally) {
        let Some(byte) = self.byte else { return };
        let checked = self.job.check_leftovers(&mut self.endpoint, byte, landed);
        leftovers::report(self.endpoint.ledger(), checked);
    }

    fn take_fault(&mut self) -> Option<Error> {
        self.endpoint.ledger().fault.take()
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
