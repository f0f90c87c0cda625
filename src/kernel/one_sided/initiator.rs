//! A sliding window of one-sided operations. A step is one operation.

use std::collections::VecDeque;

use super::{Persist, Slice, Work};
use crate::kernel::worker::Job;
use crate::transport::{Operation, RemoteMemory, Request, content};
use crate::{Result, failed};

pub(super) struct Initiator {
    operation: Operation,
    window: usize,
    slice: Slice,
    checking: bool,
    is_contended: bool,
    waits_for_target: bool,
    /// What each word is expected to hold when the operations in flight are done. Empty where
    /// results are not looked at.
    expected: Vec<u64>,
    /// The place and request of each operation in flight, where results are looked at.
    in_flight: VecDeque<(usize, Request)>,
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
            waits_for_target: work.setup.persist == Persist::Target,
            expected: vec![0; if tracks_words { slice.places } else { 0 }],
            in_flight: VecDeque::with_capacity(work.window),
            successes: 0,
            slice,
        }
    }

    #[inline]
    fn looks_at_results(&self) -> bool {
        self.checking || !self.expected.is_empty()
    }

    #[inline]
    fn post(&mut self, port: &mut impl RemoteMemory, count: usize, last: bool) -> Result<()> {
        if !self.looks_at_results() {
            let requests =
                self.slice.take(count).map(|(_, offset)| Request { offset, expected: 0 });
            return port.post_operations(self.operation, requests, last);
        }
        let (before, key) = (self.in_flight.len(), self.slice.key);
        for (ahead, (place, offset)) in self.slice.take(count).enumerate() {
            // Each swap counts on the one before it, so that a window of them can all succeed.
            let expected =
                self.expected.get_mut(place).map_or(0, |word| std::mem::replace(word, *word + 1));
            self.in_flight.push_back((place, Request { offset, expected }));
            if self.operation == Operation::Write {
                content::fill(key, offset, port.ledger().free_slot(ahead));
            } else if self.operation == Operation::Read {
                // The slot may hold the right bytes from an earlier read of the same place.
                port.ledger().free_slot(ahead).fill(0);
            }
        }

        port.post_operations(self.operation, self.in_flight.range(before..).map(|it| it.1), last)
    }

    /// Counts the atomics that took effect among the latest `count`, and checks what came back.
    #[inline]
    fn completed(&mut self, port: &mut impl RemoteMemory, count: usize) -> Result<()> {
        let ledger = port.ledger();
        let mut successes = if self.operation.is_atomic() { count as u64 } else { 0 };
        let free = self.window - ledger.operations_in_flight();
        let looked_at = if self.looks_at_results() { count } else { 0 };
        for ((place, Request { offset, expected }), ahead) in
            self.in_flight.drain(..looked_at).zip(free - count..)
        {
            let result = ledger.free_slot(ahead);
            let is_right = match self.operation {
                Operation::Write => true,
                Operation::Read => {
                    content::first_difference(self.slice.key, offset, result).is_none()
                }
                Operation::FetchAdd | Operation::CompareSwap => {
                    let found =
                        u64::from_ne_bytes(*result.first_chunk().expect("an atomic's size"));
                    if found != expected && self.operation == Operation::CompareSwap {
                        self.expected[place] = found;
                        successes -= 1;
                    }
                    found == expected || self.is_contended
                }
            };
            if !is_right {
                return Err(failed!(
                    "verification failed: the operation at offset {offset} of rank {}'s region \
                     brought back wrong data. Check the link, the adapter and the library",
                    ledger.rank(0)
                ));
            }
        }
        ledger.tally.successes += successes;
        self.successes += successes;
        Ok(())
    }

    /// Posts `count` operations and waits for all of them.
    #[inline]
    fn operate(&mut self, port: &mut impl RemoteMemory, count: u64) -> Result<()> {
        let (mut to_post, mut to_reap) = (count, count);
        while to_reap > 0 {
            let burst = to_post.min(port.room() as u64);
            if burst > 0 {
                to_post -= burst;
                self.post(port, burst as usize, to_post == 0)?;
            } else {
                let reaped = port.reap_operations()?;
                to_reap -= reaped as u64;
                self.completed(port, reaped)?;
            }
        }
        Ok(())
    }
}

impl<E: RemoteMemory> Job<E> for Initiator {
    fn prepare(&mut self, _: &mut E, count: u64) -> Result<()> {
        self.slice.order.draw(count);
        Ok(())
    }

    #[inline]
    fn run(&mut self, port: &mut E, mut count: u64) -> Result<Option<u64>> {
        while count > 0 {
            let batch = if self.waits_for_target { count.min(self.window as u64) } else { count };
            self.operate(port, batch)?;
            count -= batch;
            if self.waits_for_target {
                port.expect_acknowledgement(0)?;
                port.acknowledge(0)?;
                port.reap(0)?;
            }
        }
        Ok(None)
    }

    fn close(&mut self, _: &mut E) -> Result<i64> {
        Ok(self.successes as i64)
    }
}
