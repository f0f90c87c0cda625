//! The loop of one thread, and what the engine calls around it.

use super::flow::Flow;
use super::leftovers;
use crate::Result;
use crate::record::Params;
use crate::transport::{Endpoint, Tally};

/// The timed loop of one thread. It is compiled for each transport, and made anew for each visit.
///
/// Only `run` is needed. It may ask for no more than `impl Messaging`.
pub trait Kernel: Send + 'static {
    /// Carries out `count` iterations. Every thread of every rank is given the same count, and must
    /// have reaped all that it posted when it returns.
    fn run(&mut self, port: &mut impl Endpoint, count: u64) -> Result<()>;

    /// The same in a load, for whole windows or none. It may leave messages on their way, for the next
    /// call to take up, so that its links never run dry. The last call is one of `run`.
    fn run_on(&mut self, port: &mut impl Endpoint, count: u64) -> Result<()> {
        self.run(port, count)
    }

    /// Once, before any rank runs. What the kernel chose goes into `resolved`.
    fn open(&mut self, _port: &mut impl Endpoint, _resolved: &mut Params) -> Result<()> {
        Ok(())
    }

    /// Untimed, before `count` iterations, and before any rank starts them.
    fn prepare(&mut self, _port: &mut impl Endpoint, _count: u64) -> Result<()> {
        Ok(())
    }

    /// The nanoseconds of the last run that count, if it did untimed work between its iterations.
    fn timed_nanos(&self) -> Option<u64> {
        None
    }

    /// Runs as `run` does, in the untimed pass of a [profiled](super::Variant::profiled) variant.
    /// It may read the clock, and adds what it finds to the tally's own counts.
    fn profile(&mut self, port: &mut impl Endpoint, count: u64) -> Result<()> {
        self.run(port, count)
    }

    /// None, if every link must have the same count.
    fn flows(&mut self) -> &mut [Flow] {
        &mut []
    }

    /// Gives all timed messages of the visit their content.
    fn fill(&mut self, port: &mut impl Endpoint, byte: u8) -> Result<()> {
        port.ledger().send_buffers().into_iter().for_each(|buffer| buffer.fill(byte));
        Ok(())
    }

    /// Makes sure that what comes from now on can be told from what came before.
    fn mark(&mut self, port: &mut impl Endpoint, _byte: u8) -> Result<()> {
        leftovers::mark(port.landing_buffers());
        Ok(())
    }

    /// Checks what has `landed` since the mark, and says how many messages that was.
    fn check_leftovers(
        &mut self,
        port: &mut impl Endpoint,
        byte: u8,
        landed: Tally,
    ) -> Result<u64> {
        leftovers::check(port.landing_buffers(), landed, |found| found == byte)
    }

    /// Called when all ranks are done: the changes that this thread has made to remote memory,
    /// less those that it finds in its own. Those of all threads must add up to zero.
    fn close(&mut self, _port: &mut impl Endpoint) -> Result<i64> {
        Ok(0)
    }
}
