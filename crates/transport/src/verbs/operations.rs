//! One-sided operations over verbs.

use ibverbs_sys::ibv_wr_opcode as opcode;

use super::endpoint::VerbsEndpoint;
use super::queues::{Ticket, entry};
use crate::memory::View;
use crate::{Operation, RemoteMemory, Request};
use crate::{Result, failed};

impl RemoteMemory for VerbsEndpoint {
    fn region_len(&self) -> usize {
        self.connections.first().and_then(|it| it.remote).map_or(0, |(region, _)| region.len())
    }

    /// A whole post list; or less, if no completion is coming that would make room for one.
    #[inline]
    fn room(&self) -> usize {
        let free = self.window - self.ledger.operations_in_flight();
        let is_coming = self.operations.signalled > self.operations.reaped;
        if free < self.depths.post_list && is_coming { 0 } else { free.min(self.depths.post_list) }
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
        if count > self.depths.post_list
            || (operation.is_atomic() && !self.ledger.has_atomic_slots())
        {
            return Err(self.ledger.misuse(0));
        }
        let (size, local_key, [_, signal]) =
            (self.ledger.size(), self.sends.key, self.ledger.signals());
        let code = match operation {
            Operation::Write => opcode::IBV_WR_RDMA_WRITE,
            Operation::Read => opcode::IBV_WR_RDMA_READ,
            Operation::CompareSwap => opcode::IBV_WR_ATOMIC_CMP_AND_SWP,
            Operation::FetchAdd => opcode::IBV_WR_ATOMIC_FETCH_AND_ADD,
        };
        let counts = &mut self.operations;
        let final_number = if last { counts.posted + count as u64 } else { 0 };
        let mut next_slot = self.ledger.take_operation_slots(count)?;
        let offsets = (end + 1).saturating_sub(size);
        for Request { offset, expected } in requests.take(count) {
            if offset >= offsets {
                return Err(self.ledger.misuse(0));
            }
            let (slot, address) = (next_slot(), base + offset as u64);
            counts.posted += 1;
            let signalled = counts.posted == final_number
                || counts.posted - counts.signalled >= self.depths.signal_every as u64;
            let ticket = Ticket::Operated(counts.posted);
            let wr = &mut self
                .sends
                .stage(code, entry(slot, size, local_key), ticket, signalled && !counts.read_back)
                .wr;
            if operation.is_atomic() {
                let compare_add = if operation == Operation::FetchAdd { 1 } else { expected };
                (wr.atomic.remote_addr, wr.atomic.rkey) = (address, key);
                (wr.atomic.compare_add, wr.atomic.swap) = (compare_add, expected + 1);
            } else {
                (wr.rdma.remote_addr, wr.rdma.rkey) = (address, key);
            }
            if signalled {
                counts.signalled = counts.posted;
            }
            if signalled && counts.read_back {
                // A read cannot pass earlier writes, on the wire or on the target's PCIe bus.
                let read = entry(signal, size.min(1), local_key);
                let wr = &mut self.sends.stage(opcode::IBV_WR_RDMA_READ, read, ticket, true).wr;
                (wr.rdma.remote_addr, wr.rdma.rkey) = (address, key);
            }
        }
        self.post(0)
    }

    #[inline]
    fn reap_operations(&mut self) -> Result<usize> {
        self.poll_until(0, |this| this.operations.completed > this.operations.reaped)?;
        let count = (self.operations.completed - self.operations.reaped) as usize;
        self.operations.reaped = self.operations.completed;
        // SAFETY: requests complete in order, and a completion stands for all before it.
        unsafe { self.ledger.operations_completed(count) };
        Ok(count)
    }
}
