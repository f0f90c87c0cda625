//! A rank that lends its memory. It replays its initiators' places to check or flush them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use itertools::Itertools;

use super::{Persist, Slice, Work};
use crate::kernel::stream::{Pump, Turn, Window};
use crate::kernel::worker::Job;
use crate::memory::{Exposed, View};
use crate::schedule::Share;
use crate::transport::{Endpoint, Link, Operation, content};
use crate::{Result, failed};

pub(super) struct Target {
    operation: Operation,
    checking: bool,
    /// Present when the target flushes.
    pump: Option<Pump>,
    flusher: Replay,
    checker: Replay,
    count: u64,
}

/// The places of each link's initiator; none where they are not needed.
struct Replay {
    region: Exposed,
    size: usize,
    slices: Vec<Slice>,
}

impl Target {
    pub fn new(work: &Work, initiators: &[usize], region: Exposed, checking: bool) -> Self {
        let (operation, flushes) = (work.setup.operation, work.setup.persist == Persist::Target);
        let replay = |needed: bool| {
            let slices = initiators
                .iter()
                .filter(|_| needed)
                .map(|&number| work.slice(number, region.len()));
            Replay { region: region.clone(), size: work.size, slices: slices.collect() }
        };
        let pump = flushes.then(|| Pump::new(work.window, initiators.iter().map(|_| Share::ALL)));
        let (flusher, checker) = (replay(flushes), replay(checking && !operation.is_atomic()));
        let target = Self { operation, checking, pump, flusher, checker, count: 0 };
        target.counters().for_each(|word| word.store(0, Relaxed));
        target
    }

    /// The words that atomics work on.
    fn counters(&self) -> impl Iterator<Item = &AtomicU64> {
        let region = &self.checker.region;
        let len = if self.operation.is_atomic() { region.len() } else { 0 };
        (0..len).step_by(size_of::<u64>()).filter_map(|offset| region.atomic(offset))
    }
}

impl Replay {
    /// Calls `visit` with the link, the content key, the offset and a buffer for `count` operations
    /// of each initiator.
    fn each(
        &mut self,
        count: u64,
        mut visit: impl FnMut(&Exposed, Link, u64, usize, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let mut bytes = vec![0; if self.slices.is_empty() { 0 } else { self.size }];
        self.slices.iter_mut().enumerate().try_for_each(|(link, slice)| {
            let key = slice.key;
            slice
                .take(count as usize)
                .try_for_each(|(_, offset)| visit(&self.region, link, key, offset, &mut bytes))
        })
    }
}

impl<E: Endpoint> Turn<E> for Replay {
    fn post(&mut self, port: &mut E, link: Link, _: Window) -> Result<()> {
        port.expect_acknowledgement(link)
    }

    /// The initiator says that a window has landed: flush its ranges, adjacent ones together.
    fn reaped(&mut self, port: &mut E, link: Link, count: usize) -> Result<()> {
        port.synchronise()?;
        let ranges = self.slices[link].take(count).map(|(_, offset)| (offset, self.size));
        let joined = |a: (usize, usize), b: (usize, usize)| {
            if a.0 + a.1 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) }
        };
        ranges.coalesce(joined).try_for_each(|(offset, len)| self.region.persist(offset, len))?;
        port.acknowledge(link)
    }
}

impl<E: Endpoint> Job<E> for Target {
    fn prepare(&mut self, port: &mut E, count: u64) -> Result<()> {
        self.count = count;
        self.flusher
            .slices
            .iter_mut()
            .chain(&mut self.checker.slices)
            .for_each(|it| it.order.draw(count));
        if self.checking && self.operation == Operation::Read {
            self.checker.each(count, |region, _, key, offset, bytes| {
                content::fill(key, offset, bytes);
                Ok(region.write(offset, bytes)?)
            })?;
        }
        port.synchronise()
    }

    /// Without flushing there is nothing to do. The wait for the other ranks keeps MPI going.
    fn run(&mut self, port: &mut E, count: u64) -> Result<Option<u64>> {
        let Some(pump) = &mut self.pump else { return Ok(None) };
        pump.run(port, count, &mut self.flusher).map(|()| None)
    }

    fn close(&mut self, port: &mut E) -> Result<i64> {
        port.synchronise()?;
        if self.checking && self.operation == Operation::Write {
            self.checker.each(self.count, |region, link, key, offset, bytes| {
                region.read(offset, bytes)?;
                content::first_difference(key, offset, bytes).map_or(Ok(()), |at| {
                    Err(failed!(
                        "verification failed: the write of rank {} at offset {offset} is wrong at \
                         byte {at}. Check the link, the adapter and the library",
                        port.ledger().rank(link)
                    ))
                })
            })?;
        }
        Ok(self.counters().fold(0, |sum: i64, word| sum.wrapping_sub_unsigned(word.load(Relaxed))))
    }
}
