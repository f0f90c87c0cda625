//! A sliding window of one-sided operations. An iteration is one operation.

use rankbench::kernel::Access;
use rankbench::pattern::{Flow, Kernel, leftovers};
use rankbench::record::Params;
use rankbench::schedule::Share;
use rankbench::transport::{Endpoint, Ledger, Operation, RemoteMemory, Request, Tally, content};
use rankbench::{Result, failed};

use super::work::{Slice, Work};

pub struct Initiator {
    operation: Operation,
    window: usize,
    slice: Slice,
    flow: [Flow; 1],
    checking: bool,
    /// Whether a word may have changed in ways that this thread cannot foresee.
    is_contended: bool,
    /// Whether two operations of a window may be on one place.
    may_repeat: bool,
    waits_for_target: bool,
    /// What each word is expected to hold when the operations in flight are done. Empty where
    /// results are not looked at.
    expected: Vec<u64>,
    /// The place and request of each operation in flight, where results are looked at.
    in_flight: Vec<(usize, Request)>,
    successes: u64,
}

impl Initiator {
    pub fn new(work: &Work, slice: Slice, checking: bool) -> Self {
        let operation = work.setup.operation;
        let tracks_words =
            operation == Operation::CompareSwap || (checking && operation.is_atomic());
        Self {
            operation,
            window: work.window,
            checking,
            is_contended: work.setup.contention.is_some(),
            may_repeat: work.setup.walk.access != Access::Sequential || slice.places < work.window,
            waits_for_target: work.waits_for_target(checking),
            flow: [Flow::acknowledged(0, true, Share::ALL)],
            expected: vec![0; if tracks_words { slice.places } else { 0 }],
            in_flight: Vec::with_capacity(work.window),
            successes: 0,
            slice,
        }
    }

    #[inline]
    fn looks_at_results(&self) -> bool {
        self.checking || !self.expected.is_empty()
    }

    #[inline]
    fn post(&mut self, port: &mut impl Endpoint, count: usize, last: bool) -> Result<()> {
        if !self.looks_at_results() {
            let requests =
                self.slice.take(count).map(|(_, offset)| Request { offset, expected: 0 });
            return port.remote_memory()?.post_operations(self.operation, requests, last);
        }
        let (before, key, words) = (self.in_flight.len(), self.slice.key, &mut self.expected[..]);
        self.in_flight.extend(self.slice.take(count).map(|(place, offset)| {
            // Each swap counts on the one before it, so that a window of them can all succeed.
            let expected =
                words.get_mut(place).map_or(0, |word| std::mem::replace(word, *word + 1));
            (place, Request { offset, expected })
        }));
        let requests = self.in_flight[before..].iter().map(|&(_, request)| request);
        let slots = requests.clone().zip(port.ledger().free_slots(0));
        match self.operation {
            Operation::Write => slots.for_each(|(it, slot)| content::fill(key, it.offset, slot)),
            // The slot may hold the right bytes from an earlier read of the same place.
            Operation::Read => slots.for_each(|(_, slot)| slot.fill(0)),
            Operation::FetchAdd | Operation::CompareSwap => drop(slots),
        }
        port.remote_memory()?.post_operations(self.operation, requests, last)
    }

    /// Counts the atomics that took effect among the latest `count`.
    #[inline]
    fn completed(&mut self, port: &mut impl Endpoint, count: usize) {
        let ledger = port.ledger();
        let failures = if self.looks_at_results() { self.look_at(ledger, count) } else { 0 };
        let successes = if self.operation.is_atomic() { count as u64 - failures } else { 0 };
        ledger.tally.own[0] += successes;
        self.successes += successes;
    }

    /// Checks what the latest `count` operations brought back, and counts the swaps that failed.
    #[inline]
    fn look_at(&mut self, ledger: &mut Ledger, count: usize) -> u64 {
        let (target, free) = (ledger.rank(0), self.window - ledger.operations_in_flight());
        let (mut failures, mut wrong) = (0, None);
        let results = self.in_flight.drain(..count).zip(ledger.free_slots(free - count));
        match self.operation {
            // The target checks these.
            Operation::Write => return 0,
            Operation::Read => {
                for ((_, Request { offset, .. }), result) in results {
                    if content::first_difference(self.slice.key, offset, result).is_some() {
                        wrong.get_or_insert(offset);
                    }
                }
            }
            Operation::FetchAdd | Operation::CompareSwap => {
                for ((place, Request { offset, expected }), result) in results {
                    let found =
                        u64::from_ne_bytes(*result.first_chunk().expect("an atomic's size"));
                    if found != expected && !self.is_contended {
                        wrong.get_or_insert(offset);
                    } else if found != expected && self.operation == Operation::CompareSwap {
                        self.expected[place] = found;
                        failures += 1;
                    }
                }
            }
        }
        let verdict = wrong.map_or(Ok(count as u64), |offset| {
            Err(failed!(
                "verification failed: the operation at offset {offset} of rank {target}'s region \
                 brought back wrong data. Check the link, the adapter and the library"
            ))
        });
        leftovers::report(ledger, verdict);
        failures
    }

    /// Posts `count` operations and waits for all of them.
    #[inline]
    pub fn operate(&mut self, port: &mut impl Endpoint, count: u64) -> Result<()> {
        let (mut to_post, mut to_reap) = (count, count);
        while to_reap > 0 {
            let burst = to_post.min(port.remote_memory()?.room() as u64);
            if burst > 0 {
                to_post -= burst;
                self.post(port, burst as usize, to_post == 0)?;
            } else {
                let reaped = port.remote_memory()?.reap_operations()?;
                to_reap -= reaped as u64;
                self.completed(port, reaped);
            }
        }
        if self.checking && self.operation == Operation::Write && count > 0 {
            self.slice.next_window();
        }
        Ok(())
    }
}

/// Signals the peer, and waits for its signal.
#[inline]
pub fn handshake(port: &mut impl Endpoint) -> Result<()> {
    port.expect_acknowledgement(0)?;
    port.acknowledge(0)?;
    port.reap(0)
}

impl Kernel for Initiator {
    fn open(&mut self, port: &mut impl Endpoint, _: &mut Params) -> Result<()> {
        self.is_contended |= self.may_repeat && !port.remote_memory()?.keeps_order();
        Ok(())
    }

    fn prepare(&mut self, _: &mut impl Endpoint, iterations: u64) -> Result<()> {
        self.slice.order.draw(self.flow[0].count(iterations));
        Ok(())
    }

    fn flows(&mut self) -> &mut [Flow] {
        &mut self.flow
    }

    fn fill(&mut self, port: &mut impl Endpoint, byte: u8) -> Result<()> {
        let byte = if self.operation == Operation::Write { byte } else { leftovers::UNTOUCHED };
        port.ledger().send_buffers().into_iter().for_each(|buffer| buffer.fill(byte));
        Ok(())
    }

    fn mark(&mut self, port: &mut impl Endpoint, byte: u8) -> Result<()> {
        let buffers = port.ledger().send_buffers();
        if self.operation == Operation::Write {
            let stamp = self.slice.next_stamp(byte);
            buffers.into_iter().filter_map(<[u8]>::first_mut).for_each(|first| *first = stamp);
        } else if self.operation == Operation::Read {
            leftovers::mark(buffers);
        }
        Ok(())
    }

    /// The target checks writes, and its counters account for every atomic.
    fn check_leftovers(
        &mut self,
        port: &mut impl Endpoint,
        byte: u8,
        landed: Tally,
    ) -> Result<u64> {
        match self.operation {
            Operation::Read => {
                leftovers::check(port.ledger().send_buffers(), landed, |found| found == byte)
            }
            _ => Ok(0),
        }
    }

    #[inline]
    fn run(&mut self, port: &mut impl Endpoint, iterations: u64) -> Result<()> {
        let mut count = self.flow[0].count(iterations);
        while count > 0 {
            let batch = if self.waits_for_target { count.min(self.window as u64) } else { count };
            self.operate(port, batch)?;
            count -= batch;
            if self.waits_for_target {
                handshake(port)?;
            }
        }
        Ok(())
    }

    fn close(&mut self, _: &mut impl Endpoint) -> Result<i64> {
        Ok(self.successes as i64)
    }
}
