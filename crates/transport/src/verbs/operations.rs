//! One-sided operations over verbs.

use ibverbs_sys::ibv_wr_opcode as opcode;

use super::connection::{Kind, QueuePair, deal};
use super::endpoint::VerbsEndpoint;
use super::sends::{Chain, ReadBack, entry};
use super::ticket::Ticket;
use crate::memory::View;
use crate::{Operation, RemoteMemory, Request};
use crate::{Result, failed};

impl VerbsEndpoint {
    /// How many operations are complete with all before them.
    #[inline(always)]
    fn completed_operations(&self) -> u64 {
        let step = self.depths.queue_pairs as u64;
        self.connections[0].least(|it| it.operations.completed * step + it.stripe.number as u64)
    }

    /// Whether a completion is coming for the oldest operation.
    #[inline(always)]
    fn is_completion_coming(&self) -> bool {
        let step = self.depths.queue_pairs as u64;
        let covered = |it: &QueuePair| it.operations.signalled * step + it.stripe.number as u64;
        self.connections[0].least(covered) > self.operations.reaped
    }

    fn read_back(&self, key: u32) -> ReadBack {
        let [_, signal] = self.ledger.signals();
        ReadBack { into: entry(signal, self.ledger.size().min(1), self.memory.key), key }
    }

    /// A queue pair that the last post did not reach may end in operations that were not
    /// signalled. A small read completes for them.
    #[cold]
    fn signal_stragglers(&mut self, address: u64, key: u32) -> Result<()> {
        let ReadBack { into, .. } = self.read_back(key);
        let is_open = |it: &&mut QueuePair| it.operations.posted > it.operations.signalled;
        for QueuePair { pair, stripe, operations, .. } in
            self.connections[0].pairs.iter_mut().filter(is_open)
        {
            let read = self.sends.stage(opcode::IBV_WR_RDMA_READ, into);
            (read.wr.rdma.remote_addr, read.wr.rdma.rkey) = (address, key);
            self.sends.take_staged();
            let signal = |_| Some(Ticket::Operated(operations.signal(true, 1)?).pack(*stripe));
            // SAFETY: it reads into the endpoint's own memory, and has an entry kept for it.
            unsafe { self.sends.post(pair, Chain::ONE, None, signal) }?;
        }
        Ok(())
    }
}

impl RemoteMemory for VerbsEndpoint {
    fn region_len(&self) -> usize {
        self.connections.first().and_then(|it| it.remote).map_or(0, |(region, _)| region.len())
    }

    fn keeps_order(&self) -> bool {
        self.depths.queue_pairs == 1
    }

    /// Whole post lists; or less, if no completion is coming that would make room for them.
    #[inline]
    fn room(&self) -> usize {
        let free = self.window - self.ledger.operations_in_flight();
        let burst = self.depths.burst().min(self.window);
        if free < burst && self.is_completion_coming() { 0 } else { free.min(burst) }
    }

    #[inline]
    fn post_operations(
        &mut self,
        operation: Operation,
        requests: impl ExactSizeIterator<Item = Request>,
        last: bool,
    ) -> Result<()> {
        let remote = self.connections[0].remote.as_ref();
        let (region, key) =
            remote.ok_or_else(|| failed!("this thread has no peer that exposes memory"))?;
        let (base, end, key, count) = (region.address(), region.len(), *key, requests.len());
        if count > self.depths.burst() || (operation.is_atomic() && !self.ledger.has_atomic_slots())
        {
            return Err(self.ledger.misuse(0));
        }
        let is_signal = operation == Operation::Write && self.operations.immediate;
        if is_signal {
            let needed = count.div_ceil(self.depths.queue_pairs);
            self.poll_until(0, |this| this.connections[0].least(|it| it.credits) >= needed)?;
        }
        let code = match operation {
            Operation::Write if is_signal => opcode::IBV_WR_RDMA_WRITE_WITH_IMM,
            Operation::Write => opcode::IBV_WR_RDMA_WRITE,
            Operation::Read => opcode::IBV_WR_RDMA_READ,
            Operation::CompareSwap => opcode::IBV_WR_ATOMIC_CMP_AND_SWP,
            Operation::FetchAdd => opcode::IBV_WR_ATOMIC_FETCH_AND_ADD,
        };
        let (size, local_key) = (self.ledger.size(), self.memory.key);
        let mut next_slot = self.ledger.take_operation_slots(count)?;
        let offsets = (end + 1).saturating_sub(size);
        for Request { offset, expected } in requests.take(count) {
            if offset >= offsets {
                return Err(self.ledger.misuse(0));
            }
            let request = self.sends.stage(code, entry(next_slot(), size, local_key));
            Kind::Acknowledgement.mark(request);
            let (wr, address) = (&mut request.wr, base + offset as u64);
            if operation.is_atomic() {
                let compare_add = if operation == Operation::FetchAdd { 1 } else { expected };
                (wr.atomic.remote_addr, wr.atomic.rkey) = (address, key);
                (wr.atomic.compare_add, wr.atomic.swap) = (compare_add, expected + 1);
            } else {
                (wr.rdma.remote_addr, wr.rdma.rkey) = (address, key);
            }
        }
        let read_back = self.operations.read_back.then(|| self.read_back(key));
        let (pairs, sends) = (&mut self.connections[0].pairs, &mut self.sends);
        deal(pairs, &mut self.operations.next_pair, sends.take_staged(), |pair, chain| {
            let QueuePair { pair, stripe, operations, signal_every, credits, .. } = pair;
            let before = operations.posted;
            let signal = |is_last| {
                operations.posted += 1;
                let count = operations.signal(last && is_last, *signal_every)?;
                Some(Ticket::Operated(count).pack(*stripe))
            };
            // SAFETY: the slots stay taken until they are reaped, and the queue holds a window.
            unsafe { sends.post(pair, chain, read_back, signal) }?;
            if is_signal {
                *credits -= (operations.posted - before) as usize;
            }
            Ok(())
        })?;
        if last && count < self.depths.queue_pairs {
            self.signal_stragglers(base, key)?;
        }
        Ok(())
    }

    #[inline]
    fn reap_operations(&mut self) -> Result<usize> {
        self.poll_until(0, |this| this.completed_operations() > this.operations.reaped)?;
        let count = self.completed_operations() - self.operations.reaped;
        self.operations.reaped += count;
        // SAFETY: a queue pair's requests complete in order, each standing for all before it.
        unsafe { self.ledger.operations_completed(count as usize) };
        Ok(count as usize)
    }
}
