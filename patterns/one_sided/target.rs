//! A rank that exposes its memory. It replays its initiators' places to check or flush them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use itertools::Itertools;
use rankbench::kernel::{Pump, Turn, Window};
use rankbench::memory::{Exposed, PAGE, View};
use rankbench::pattern::{Flow, Kernel, leftovers};
use rankbench::record::Params;
use rankbench::schedule::Share;
use rankbench::transport::{Endpoint, Landing, Link, Operation, Tally, content};
use rankbench::{Result, failed};

use super::work::{Persist, Slice, Work};

/// Of each initiator's last timed writes, at most this many and these bytes are looked at.
const MOST_LEFTOVERS: u64 = 1024;
const MOST_LEFTOVER_BYTES: usize = 4 << 20;

pub struct Target {
    operation: Operation,
    checking: bool,
    pump: Pump,
    pub replay: Replay,
}

/// The places of each link's initiator, and what is done with them after each window.
pub struct Replay {
    /// Whether the initiators wait for this rank after each window.
    answers: bool,
    /// Whether each write is a signal too.
    immediate: bool,
    size: usize,
    stride: usize,
    slices: Vec<Slice>,
    flushes: bool,
    checks: bool,
    /// The window's offsets, and room for one operation.
    offsets: Vec<usize>,
    bytes: Vec<u8>,
}

impl Target {
    pub fn new(work: &Work, initiators: &[usize], region: usize, checking: bool) -> Self {
        let operation = work.setup.operation;
        let replay = Replay {
            slices: initiators.iter().map(|&number| work.slice(number, region)).collect(),
            answers: work.waits_for_target(checking),
            immediate: work.setup.immediate,
            size: work.size,
            stride: work.stride(),
            flushes: work.setup.persist == Persist::Target,
            checks: checking && operation == Operation::Write,
            offsets: Vec::with_capacity(work.window),
            bytes: vec![0; work.size],
        };
        let flows = (0..initiators.len()).map(|link| Flow::acknowledged(link, false, Share::ALL));
        Self { operation, checking, pump: Pump::new(work.window, flows.collect()), replay }
    }

    /// The words that atomics work on.
    fn counters<'a>(&self, region: &'a Exposed) -> impl Iterator<Item = &'a AtomicU64> {
        let len = if self.operation.is_atomic() { region.len() } else { 0 };
        (0..len).step_by(size_of::<u64>()).filter_map(|offset| region.atomic(offset))
    }
}

impl Replay {
    /// The signals of so many operations, and the one that says that they have landed.
    pub fn expect_window(&self, port: &mut impl Endpoint, link: Link, count: usize) -> Result<()> {
        let signals = usize::from(self.answers) + if self.immediate { count } else { 0 };
        (0..signals).try_for_each(|_| port.expect_acknowledgement(link))
    }

    /// Checks or flushes a window that has landed.
    pub fn settle_window(
        &mut self,
        port: &mut impl Endpoint,
        link: Link,
        count: usize,
    ) -> Result<()> {
        port.synchronise()?;
        self.offsets.clear();
        self.offsets.extend(self.slices[link].take(count).map(|(_, offset)| offset));
        if self.checks {
            self.check_window(port, link)?;
        }
        if self.flushes {
            self.flush_window(port.ledger().region()?)?;
        }
        Ok(())
    }

    fn check_window(&mut self, port: &mut impl Endpoint, link: Link) -> Result<()> {
        let (slice, ledger) = (&mut self.slices[link], port.ledger());
        for &offset in &self.offsets {
            ledger.region()?.read(offset, &mut self.bytes)?;
            let difference = content::first_difference(slice.key, offset, &self.bytes);
            ledger.checked(difference.map_or(Ok(()), |at| {
                Err(failed!(
                    "verification failed: the write of rank {} at offset {offset} is wrong at \
                     byte {at}. Check the link, the adapter and the library",
                    ledger.rank(link)
                ))
            }));
        }
        slice.next_window();
        Ok(())
    }

    /// Adjacent ranges are flushed together.
    fn flush_window(&self, region: &Exposed) -> Result<()> {
        let ranges = self.offsets.iter().map(|&offset| (offset, self.stride));
        let joined = |a: (usize, usize), b: (usize, usize)| {
            if a.0 + a.1 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) }
        };
        ranges.coalesce(joined).try_for_each(|(offset, len)| region.persist(offset, len))
    }
}

impl Turn for Replay {
    fn post(&mut self, port: &mut impl Endpoint, link: Link, window: Window) -> Result<()> {
        self.expect_window(port, link, window.count)
    }

    fn reaped(&mut self, port: &mut impl Endpoint, link: Link, count: usize) -> Result<()> {
        if self.answers {
            self.settle_window(port, link, count)?;
            port.acknowledge(link)?;
        }
        Ok(())
    }
}

impl Kernel for Target {
    fn open(&mut self, port: &mut impl Endpoint, resolved: &mut Params) -> Result<()> {
        let region = port.ledger().region()?;
        resolved.insert("region".into(), region.len().into());
        resolved.insert("mapping".into(), serde_json::json!(region.kind()));
        self.counters(region).for_each(|word| word.store(0, Relaxed));
        port.synchronise()
    }

    fn prepare(&mut self, port: &mut impl Endpoint, iterations: u64) -> Result<()> {
        let (Replay { slices, bytes, answers, .. }, region) =
            (&mut self.replay, port.ledger().region()?);
        let serves_reads = self.checking && self.operation == Operation::Read;
        for (slice, flow) in slices.iter_mut().zip(&self.pump.flows) {
            let (count, key) = (flow.count(iterations), slice.key);
            if *answers || serves_reads {
                slice.order.draw(count)
            } else {
                slice.order.skip(count)
            }
            if serves_reads {
                for (_, offset) in slice.take(count as usize).unique() {
                    content::fill(key, offset, bytes);
                    region.write(offset, bytes)?;
                }
            }
        }
        port.synchronise()
    }

    /// Without signals there is nothing to do. The wait for the other ranks keeps MPI going.
    fn run(&mut self, port: &mut impl Endpoint, iterations: u64) -> Result<()> {
        if self.replay.answers || self.replay.immediate {
            self.pump.run(port, iterations, &mut self.replay)?;
        }
        Ok(())
    }

    fn flows(&mut self) -> &mut [Flow] {
        &mut self.pump.flows
    }

    fn fill(&mut self, port: &mut impl Endpoint, byte: u8) -> Result<()> {
        let (region, page) = (port.ledger().region()?, [byte; PAGE]);
        for slice in self.replay.slices.iter().filter(|_| self.operation == Operation::Read) {
            let end = slice.start + slice.places * slice.stride;
            let mut starts = (slice.start..end).step_by(PAGE);
            starts.try_for_each(|start| region.write(start, &page[..PAGE.min(end - start)]))?;
        }
        Ok(())
    }

    fn mark(&mut self, _: &mut impl Endpoint, byte: u8) -> Result<()> {
        self.replay.slices.iter_mut().for_each(|slice| _ = slice.next_stamp(byte));
        Ok(())
    }

    fn check_leftovers(&mut self, port: &mut impl Endpoint, byte: u8, _: Tally) -> Result<u64> {
        let Replay { size, slices, bytes, .. } = &mut self.replay;
        if self.operation != Operation::Write || *size == 0 {
            return Ok(0);
        }
        port.synchronise()?;
        let most = MOST_LEFTOVERS.min(MOST_LEFTOVER_BYTES.div_ceil(*size) as u64);
        let (region, mut checked) = (port.ledger().region()?, 0);
        for slice in slices {
            let (count, stamp) = (slice.order.redraw(most), slice.stamp);
            for (_, offset) in slice.take(count as usize).unique() {
                region.read(offset, bytes)?;
                if Some(std::mem::replace(&mut bytes[0], byte)) != stamp {
                    return Err(leftovers::wrong_at(0));
                }
                let wrong =
                    Landing::from(&mut bytes[..]).first_unsound(*size, |found| found == byte);
                wrong.map_or(Ok(()), |at| Err(leftovers::wrong_at(at)))?;
                checked += 1;
            }
        }
        Ok(checked)
    }

    fn close(&mut self, port: &mut impl Endpoint) -> Result<i64> {
        port.synchronise()?;
        Ok(self
            .counters(port.ledger().region()?)
            .fold(0, |sum: i64, word| sum.wrapping_sub_unsigned(word.load(Relaxed))))
    }
}
